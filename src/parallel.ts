// p-map rejects at the first failure, while other calls are still running. Callers here clean up after a failure, so
// both functions also wait for those calls to end.
import pMap, { pMapIterable } from "p-map";
import { allSettled } from "./debug.ts";

/** After a failure it starts no more, and rejects only when nothing is running any longer. */
export async function forEachParallel<T>(items: T[], width: number, work: (item: T) => Promise<void>): Promise<void> {
  const calls = trackCalls(work);
  await pMap(items, calls.start, { concurrency: width }).finally(calls.settled);
}

/**
 * Results in the order of `items`, with at most `width` of them made or being made ahead of the consumer. A failure is
 * thrown in its turn. However the loop ends, nothing is running afterwards.
 */
export async function* mapAhead<T, R>(items: T[], width: number, work: (item: T) => Promise<R>): AsyncGenerator<R> {
  const calls = trackCalls(work);
  try {
    yield* pMapIterable(items, calls.start, { concurrency: width }) as AsyncIterable<R>;
  } finally {
    await calls.settled();
  }
}

function trackCalls<T, R>(work: (item: T) => Promise<R>): { start(item: T): Promise<R>; settled(): Promise<unknown> } {
  const running = new Set<Promise<R>>();
  return {
    start(item) {
      const call = work(item);
      running.add(call);
      return call.finally(() => running.delete(call));
    },
    settled: () => allSettled(running),
  };
}
