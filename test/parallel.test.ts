import { setImmediate as nextTurn } from "node:timers/promises";
import { describe, expect, test } from "vitest";
import { forEachParallel, mapAhead } from "../src/parallel.ts";

const ITEMS = [0, 1, 2, 3, 4, 5, 6, 7];

/** Work that ends when the test says so. */
function gatedWork() {
  const gates = ITEMS.map(() => Promise.withResolvers<unknown>());
  const started: number[] = [];
  const work = (item: number) => {
    started.push(item);
    return gates[item].promise;
  };
  return { gates, started, work };
}

async function hasSettled(promise: Promise<unknown>) {
  return Promise.race([Promise.allSettled([promise]).then(() => true), nextTurn(false)]);
}

describe("forEachParallel", () => {
  test("after a failure it starts no more, and throws the first failure once the rest have ended", async () => {
    const { gates, started, work } = gatedWork();
    const done = forEachParallel(ITEMS, 3, work);
    await nextTurn();
    gates[1].reject(new Error("first"));
    gates[0].resolve(undefined);
    expect(await hasSettled(done)).toBe(false);
    gates[2].reject(new Error("second"));
    await expect(done).rejects.toThrow("first");
    expect(started).toEqual([0, 1, 2]);
  });
});

describe("mapAhead", () => {
  test("results come in order, and work runs only so far ahead of the consumer", async () => {
    const { gates, started, work } = gatedWork();
    const results = mapAhead(ITEMS, 3, work);
    const first = results.next();
    for (const item of ITEMS.toReversed()) gates[item].resolve(item);
    expect((await first).value).toBe(0);
    await nextTurn();
    expect(started).toEqual([0, 1, 2, 3]);
    expect(await Array.fromAsync(results)).toEqual(ITEMS.slice(1));
  });

  test("a failure starts no more, and is thrown in its turn once the rest have ended", async () => {
    const { gates, started, work } = gatedWork();
    const results = mapAhead(ITEMS, 3, work);
    const first = results.next();
    await nextTurn();
    gates[1].reject(new Error("first"));
    await nextTurn();
    gates[0].resolve(0);
    expect((await first).value).toBe(0);
    const second = results.next();
    expect(await hasSettled(second)).toBe(false);
    gates[2].reject(new Error("second"));
    await expect(second).rejects.toThrow("first");
    expect(started).toEqual([0, 1, 2]);
  });

  test("a consumer that leaves waits for what is running", async () => {
    const { gates, work } = gatedWork();
    const results = mapAhead(ITEMS, 2, work);
    gates[0].resolve(0);
    await results.next();
    const left = results.return(undefined);
    expect(await hasSettled(left)).toBe(false);
    for (const gate of gates) gate.resolve(0);
    expect((await left).done).toBe(true);
  });
});
