import { setImmediate as nextTurn } from "node:timers/promises";
import pLimit from "p-limit";
import { CountingPacer } from "../../pacer.ts";

// History pauses by a count of work and not by the clock, so that the simulation repeats exactly.

const STEPS_A_SLICE = 256;
const FILES_AT_ONCE = 16;

export function paced<T>(steps: Generator<unknown, T>): Promise<T> {
  return new CountingPacer(STEPS_A_SLICE).finish(steps);
}

/** For work on each item that needs no store. */
export function pacedEach<T>(items: Iterable<T>, work: (item: T) => unknown): Promise<void> {
  return paced(
    (function* () {
      for (const item of items) yield void work(item);
    })(),
  );
}

/** For work that may read files, a few at once. What is cached never lets the event loop turn, so this does. */
export async function pacedMap<T, R>(items: Iterable<T>, work: (item: T) => Promise<R>): Promise<R[]> {
  const all = [...items];
  const results: R[] = [];
  for (let start = 0; start < all.length; start += STEPS_A_SLICE / 2) {
    if (start > 0) await nextTurn();
    results.push(...(await pLimit(FILES_AT_ONCE).map(all.slice(start, start + STEPS_A_SLICE / 2), work)));
  }
  return results;
}
