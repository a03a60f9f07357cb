import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { InterpreterPool } from "../../src/simulated/isolation/pool.ts";

// The pool's choices, on a clock of our own. isolation.test.ts has it with real processes.

const KIND = { key: "a", memoryBytes: 1, modules: [] };
const START_MS = 300;

beforeEach(() => void vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout", "performance"] }));
afterEach(() => void vi.useRealTimers());

function newPool(size, { fails = () => false, atOnce = false } = {}) {
  const live = new Set();
  let launches = 0;
  const pool = new InterpreterPool(
    size,
    () => {
      const error = fails(++launches) && new Error("no start");
      if (error && atOnce) throw error;
      const process = {
        ready: new Promise((resolve, reject) => setTimeout(() => (error ? reject(error) : resolve()), START_MS)),
        died: new Promise(() => {}),
        isHeld: true,
        hold: (isHeld) => Object.assign(process, { isHeld }),
        demote: () => Object.assign(process, { isDemoted: true }),
        restore: () => true,
        kill: () => live.delete(process),
      };
      live.add(process);
      return process;
    },
    2,
  );
  /** A command that holds its interpreter for `ms`. */
  function run(tenant, ms = Infinity, kind = KIND, caller = undefined) {
    const abort = new AbortController();
    const command = { abort: () => abort.abort(), state: "waiting" };
    pool.acquire(kind, tenant, abort.signal, caller).then(
      (process) => {
        Object.assign(command, { state: process ? "running" : "left", process });
        command.end = () => {
          command.state = "done";
          pool.release(process, true);
        };
        if (process && ms < Infinity) setTimeout(command.end, ms);
      },
      () => Object.assign(command, { state: "failed" }),
    );
    return command;
  }
  return { run, live, launches: () => launches };
}

const pass = (ms) => vi.advanceTimersByTimeAsync(ms);
const many = (count, make) => Array.from({ length: count }, make);
const running = (commands) => commands.filter(({ state }) => state === "running").length;

test("a burst of short commands shares four interpreters, of which one stays for a while", async () => {
  const { run, live, launches } = newPool(16);
  const commands = many(500, () => run({}, 5));
  await pass(2000);
  expect([commands.every(({ state }) => state === "done"), launches()]).toEqual([true, 4]);
  expect([...live].filter(({ isHeld }) => isHeld)).toEqual([]);
  await pass(10_000);
  expect(live.size).toBe(1);
  await pass(600_000);
  expect(live.size).toBe(0);
});

test("a burst of commands that are slow only because they share two cores does not fill the pool", async () => {
  const { run, launches } = newPool(16);
  const commands = many(200, () => run({}, 180));
  await pass(20_000);
  expect(commands.every(({ state }) => state === "done")).toBe(true);
  expect(launches()).toBeLessThanOrEqual(8);
});

test("long commands get one each up to the bound, and a waiter can leave", async () => {
  const { run, live } = newPool(16);
  const commands = many(20, () => run({}));
  await pass(5000);
  expect([running(commands), live.size]).toEqual([16, 16]);
  commands[16].abort();
  commands[0].end();
  await pass(0);
  expect(commands.slice(16).map(({ state }) => state)).toEqual(["left", "running", "waiting", "waiting"]);
});

test("one is ready beside long commands, and they yield the processor to whoever waits", async () => {
  const { run } = newPool(16);
  const runaways = many(4, () => run({}));
  await pass(60_000);
  const [next, later] = [run({}), run({})];
  await pass(0);
  expect([next.state, later.state]).toEqual(["running", "waiting"]);
  expect([...runaways, next].map(({ process }) => process.isDemoted)).toEqual([true, true, true, true, undefined]);
});

test("no tenant gets more than half, and greedy ones leave a quarter to newcomers", async () => {
  const { run } = newPool(16);
  const counts = [];
  for (const tenant of [{}, {}, {}]) {
    const commands = many(50, () => run(tenant));
    await pass(5000);
    counts.push(running(commands));
  }
  expect(counts).toEqual([8, 4, 1]);
});

test("a newcomer goes before a tenant's queue", async () => {
  const { run } = newPool(16);
  const greedy = {};
  const queue = many(500, () => run(greedy, 20));
  await pass(1000);
  const newcomer = run({}, 1);
  await pass(25);
  expect([newcomer.state, queue.at(-1).state]).toEqual(["done", "waiting"]);
});

test("an idle interpreter of another kind makes room", async () => {
  const { run, live } = newPool(1);
  const commands = [run({}, 5), run({}, 5, { ...KIND, key: "b" })];
  await pass(1000);
  expect([...commands.map(({ state }) => state), live.size]).toEqual(["done", "done", 1]);
});

test.each([false, true])("waiters fail if no interpreter starts, and wait if one has (at once: %s)", async (atOnce) => {
  const alone = newPool(16, { fails: () => true, atOnce }).run({});
  const { run, launches } = newPool(16, { fails: (launch) => launch > 1, atOnce });
  const commands = many(2, () => run({}, 5000));
  await pass(11_000);
  expect([alone, ...commands].map(({ state }) => state)).toEqual(["failed", "done", "done"]);
  expect(launches()).toBeLessThan(10);
});

test("a full pool lets one command at a time past for each that waits on it, and no other", async () => {
  const { run, live } = newPool(2);
  const callers = many(2, () => run({}));
  await pass(2000);
  const stranger = run({});
  const nested = callers.flatMap((caller) => many(3, () => run({}, Infinity, KIND, caller)));
  await pass(2000);
  expect([running(callers), running(nested), live.size]).toEqual([2, 2, 4]);
  for (const _ of [1, 2, 3]) {
    for (const command of nested.filter(({ state }) => state === "running")) command.end();
    await pass(100);
  }
  expect([stranger.state, ...new Set(nested.map(({ state }) => state))]).toEqual(["waiting", "done"]);
  await pass(10_000);
  expect([stranger.state, live.size]).toEqual(["waiting", 2]);
});
