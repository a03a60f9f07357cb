import { forEachParallel } from "../../parallel.ts";

/** Files up to this size are held whole in memory, many at a time. Larger ones are streamed, a few at a time. */
export const SMALL_FILE_BYTES = 1024 * 1024;
export const SMALL_FILES_AT_ONCE = 32;
export const LARGE_FILES_AT_ONCE = 2;

export async function forEachFile<T extends { size: number }>(
  files: T[],
  work: (file: T) => Promise<void>,
): Promise<void> {
  await forEachParallel(files.filter(isSmall), SMALL_FILES_AT_ONCE, work);
  await forEachParallel(files.filter(isLarge), LARGE_FILES_AT_ONCE, work);
}

/** Results in the order of `items`, with at most `width` of them made or being made ahead of the consumer. */
export async function* mapAhead<T, R>(
  items: Iterable<T>,
  width: number,
  work: (item: T) => Promise<R>,
): AsyncGenerator<R> {
  const ahead: Promise<R>[] = [];
  try {
    for (const item of items) {
      const result = work(item);
      // A failure is raised in its turn; until then it must not count as unhandled.
      result.catch(() => {});
      ahead.push(result);
      if (ahead.length >= width) yield await (ahead.shift() as Promise<R>);
    }
    while (ahead.length > 0) yield await (ahead.shift() as Promise<R>);
  } finally {
    await Promise.allSettled(ahead);
  }
}

export function isSmall(file: { size: number }): boolean {
  return file.size <= SMALL_FILE_BYTES;
}

export function isLarge(file: { size: number }): boolean {
  return !isSmall(file);
}
