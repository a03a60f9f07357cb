import pLimit from "p-limit";

/** After a failure it starts no more, and rejects only when nothing is running any longer. */
export async function forEachParallel<T>(items: T[], width: number, work: (item: T) => Promise<void>): Promise<void> {
  const failures: unknown[] = [];
  await pLimit(width).map(items, async (item) => {
    if (failures.length === 0) await work(item).catch((error) => failures.push(error));
  });
  if (failures.length > 0) throw failures[0];
}
