import { getEventListeners } from "node:events";
import pLimit from "p-limit";
import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { FsError } from "../../src/errors.ts";
import { withCounts } from "../../src/storage/store/counting-store.ts";
import { listAll } from "../../src/storage/store/list-all.ts";
import { RequestQueue } from "../../src/storage/store/request-queue.ts";
import { withRetries } from "../../src/storage/store/retrying-store.ts";

let clock: number;
let skew: number;
let chance: number;
const timers = new Set<{ at: number; task: () => void }>();
const runtime = {
  now: () => clock + skew,
  random: () => chance,
  id: () => "",
  after(ms, task) {
    const timer = { at: clock + ms, task };
    timers.add(timer);
    return () => void timers.delete(timer);
  },
};

beforeEach(() => {
  [clock, skew, chance] = [0, 0, 0.5];
  timers.clear();
});
afterEach(() => expect(timers.size, "timers left").toBe(0));

/** Moves the clock from timer to timer until the call is over. */
async function run(call) {
  let over = false;
  const outcome = call.catch((error) => error).finally(() => (over = true));
  for (await new Promise(setImmediate); !over; await new Promise(setImmediate)) {
    let next = { at: Infinity };
    for (const timer of timers) {
      if (timer.at < next.at) next = timer;
      if (next.at <= clock) break;
    }
    timers.delete(next);
    clock = next.at;
    next.task();
  }
  return outcome;
}

const wait = (ms) => new Promise((resolve) => runtime.after(ms, resolve));
const never = () => new Promise(() => {});
const fail = (error) => () => Promise.reject(error);

/** Each attempt takes the next step, and the last step repeats. */
function scripted(steps, timeoutMs = 30_000) {
  const attempts = [];
  const step = (...args) => {
    attempts.push({ at: clock, options: args.at(-1) });
    return steps[Math.min(attempts.length, steps.length) - 1](args.at(-1));
  };
  const raw = { get: step, put: step, list: step, delete: step };
  return { attempts, store: withRetries(raw, { timeoutMs: () => timeoutMs, runtime }) };
}

test("an answer costs one attempt, which gets the caller's options", async () => {
  const { store, attempts } = scripted([async () => ({ stored: false })]);
  expect(await run(store.put("k", new Uint8Array(), { ifMatch: "e" }))).toEqual({ stored: false });
  expect(attempts).toMatchObject([{ at: 0, options: { ifMatch: "e" } }]);
});

test("passing failures are repeated, soon at first and with jitter", async () => {
  const times = async (random) => {
    [clock, chance] = [0, random];
    const thrown = () => {
      throw new Error("at once");
    };
    const { store, attempts } = scripted([fail(new Error("a")), fail(new FsError("EIO", "b")), thrown, async () => 7]);
    expect(await run(store.get("k"))).toBe(7);
    return attempts.map(({ at }) => at);
  };
  expect(await times(0)).toEqual([0, 3, 8, 18]);
  expect(await times(0.999)).toEqual([0, 5, 15, 35]);
});

test.each(["EACCES", "ENODEV", "ENOTSUP", "EINVAL", "EDQUOT"])("%s is not repeated", async (code) => {
  const error = new FsError(code, "no");
  const { store, attempts } = scripted([fail(error)]);
  expect(await run(store.list("p/"))).toBe(error);
  expect(attempts).toHaveLength(1);
});

test("it gives up after the timeout, naming action, key, cause and cure", async () => {
  const cause = new Error("connect ECONNREFUSED");
  const { store } = scripted([fail(new FsError("EIO", "refused", { cause }))]);
  const error = await run(store.delete(["a", "b", "c"]));
  expect(error.code).toBe("EIO");
  expect(error.cause).toBe(cause);
  expect(error.message).toMatch(/delete 'a' and 2 more within 30000 ms \(refused\).*storeTimeoutMs/);
  expect(clock).toBe(30_000);
});

test.each([[fail(new Error("reset"))], [never]])("a refusal after an unanswered put says resent", async (first) => {
  const { store } = scripted([first, async () => ({ stored: false })]);
  expect(await run(store.put("k", new Uint8Array()))).toEqual({ stored: false, resent: true });
});

test("a silent store that ignores its signal is tried three times", async () => {
  const { store, attempts } = scripted([never]);
  expect(await run(store.get("k"))).toMatchObject({ code: "EIO", cause: { name: "TimeoutError" } });
  expect(attempts.map(({ options }) => options.signal.aborted)).toEqual([true, true, true]);
  expect(clock).toBe(30_000);
  attempts[0].options.onProgress();
});

test("a transfer that keeps moving may take any time, and is tried again if it then breaks", async () => {
  const slowly = (end) => async (options) => {
    for (let second = 0; second < 100; second++) await wait(1000).then(options.onProgress);
    return end();
  };
  const { store, attempts } = scripted([slowly(fail(new Error("reset"))), slowly(() => "whole")]);
  const onProgress = vi.fn();
  expect(await run(store.get("k", { onProgress }))).toBe("whole");
  expect(attempts).toHaveLength(2);
  expect(onProgress).toHaveBeenCalledTimes(200);
});

test.each([[fail(new Error("500"))], [never]])("progress that always comes to nothing still ends", async (end) => {
  const { store } = scripted([(options) => end(options.onProgress())]);
  expect(await run(store.get("k"))).toMatchObject({ code: "EIO" });
  expect(clock).toBe(30_000);
});

test.each([
  [8 * 2 ** 20, 1],
  [100, 3],
])("a put of %i bytes that is silent for 12 s takes %i attempts", async (size, count) => {
  const slow = ({ signal }) =>
    new Promise((resolve) => {
      signal.onabort = runtime.after(12_000, () => resolve({ stored: true }));
    });
  const { store, attempts } = scripted([slow]);
  expect(await run(store.put("k", new Uint8Array(size)))).toEqual({ stored: true });
  expect(attempts).toHaveLength(count);
});

test("a clock that jumps ahead does not use up the timeout", async () => {
  const jump = () => {
    skew += 3_600_000;
    return Promise.reject(new Error("reset"));
  };
  expect(await run(scripted([jump, async () => "fine"]).store.get("k"))).toBe("fine");
});

test.each([
  ["an attempt", never],
  ["a pause", fail(new Error("down"))],
])("the caller's signal ends %s at once", async (_, step) => {
  const { store, attempts } = scripted([step]);
  const controller = new AbortController();
  runtime.after(2000, () => controller.abort("enough"));
  expect(await run(store.get("k", { signal: controller.signal }))).toBe("enough");
  expect(clock).toBe(2000);
  expect(getEventListeners(controller.signal, "abort")).toEqual([]);
  const made = attempts.length;
  expect(await run(store.get("k", { signal: controller.signal }))).toBe("enough");
  expect(attempts).toHaveLength(made);
});

test("listAll follows short pages, each counted, and refuses a listing that stands still", async () => {
  const counts = { get: 0, put: 0, list: 0, delete: 0 };
  const page = (key, more) => async () => ({ objects: [{ key }], more });
  const { store } = scripted([page("a", true), page("b", false), page("c", true)]);
  expect((await listAll(withCounts(store, counts), "")).objects).toEqual([{ key: "a" }, { key: "b" }]);
  expect(counts).toEqual({ get: 0, put: 0, list: 2, delete: 0 });
  await expect(listAll(store, "")).rejects.toMatchObject({ code: "ENOTSUP" });
});

const listing = (lasts) =>
  scripted(lasts.map((key, n) => async () => ({ objects: key ? [{ key }] : [], more: n < lasts.length - 1 }))).store;

test.each([
  ["has an empty page", ["a", "", "z"]],
  ["goes backwards", ["b", "a", "z"]],
  ["goes in a circle", ["a/b", "a-b", "a/b", "z"]],
])("a listing that %s is refused", async (_, lasts) => {
  await expect(listAll(listing(lasts), "")).rejects.toMatchObject({ code: "ENOTSUP", cure: expect.any(String) });
});

test.each([[["a-b", "a/b", "\uffff", "😀", "😁"]], [["a/b", "a-b", "z"]]])(
  "a listing of %j advances",
  async (lasts) => {
    expect((await listAll(listing(lasts), "")).objects.map(({ key }) => key)).toEqual(lasts);
  },
);

/** A store with this many connections, for which calls wait in order. */
function pooled(connections, serve) {
  const limit = pLimit(connections);
  const sent = [];
  const get = (key, options) => {
    sent.push(key);
    const aborted = () => new Promise((resolve) => options.signal.addEventListener("abort", resolve));
    return limit(() => options.signal.aborted || Promise.race([serve(key, options), aborted()]));
  };
  const store = withRetries({ get }, { timeoutMs: () => 30_000, runtime, queue: new RequestQueue() });
  const getAll = (count) =>
    run(Promise.all(Array.from({ length: count }, (_, n) => store.get(n).catch(({ code }) => code))));
  return { sent, store, getAll };
}

async function trickle(seconds, { onProgress }) {
  for (let second = 0; second < seconds; second++) await wait(1000).then(onProgress);
  return "ok";
}

test.each([
  ["answers", 2000, 256, () => wait(4500).then(() => "ok")],
  ["slow transfers", 100, 50, (_, options) => trickle(40, options)],
])("waiting in our own queue behind %s is no silence", async (_, count, connections, serve) => {
  const { sent, getAll } = pooled(connections, serve);
  expect(new Set(await getAll(count))).toEqual(new Set(["ok"]));
  expect([sent.length, clock > 30_000]).toEqual([count, true]);
});

test.each([
  ["silent", never],
  ["failing", () => wait(1000).then(fail(new Error("503")))],
])("a whole queue at a %s store ends in about one timeout", async (_, serve) => {
  expect(new Set(await pooled(8, serve).getAll(100))).toEqual(new Set(["EIO"]));
  expect(clock).toBeLessThanOrEqual(35_000);
  timers.clear();
});

test("a request that is ignored is not hidden by later answers, nor by an earlier transfer", async () => {
  const { store } = pooled(8, (key, options) => (key === "lost" ? never() : trickle(key, options)));
  const earlier = store.get(60);
  const lost = store.get("lost").catch(({ code }) => [code, clock]);
  for (let second = 0; second < 40; second++) await run(store.get(1));
  const [code, at] = await lost;
  expect(code).toBe("EIO");
  // Each repeat joins the queue behind the one short request that is under way.
  expect(at).toBeLessThan(33_000);
  await run(earlier);
});

test("a put that got 429 waits out R2's second, and a get does not", async () => {
  const refused = fail(new FsError("EIO", "429", { cause: { $metadata: { httpStatusCode: 429 } } }));
  await run(scripted([refused, async () => "ok"]).store.get("k"));
  expect(clock).toBeLessThan(10);
  await run(scripted([refused, async () => ({ stored: true })]).store.put("k", new Uint8Array()));
  expect(clock).toBeGreaterThan(1000);
});
