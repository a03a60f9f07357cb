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

export function isSmall(file: { size: number }): boolean {
  return file.size <= SMALL_FILE_BYTES;
}

export function isLarge(file: { size: number }): boolean {
  return !isSmall(file);
}
