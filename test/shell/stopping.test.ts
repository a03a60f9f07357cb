import { getEventListeners } from "node:events";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { systemRuntime } from "../../src/runtime.ts";
import { ok, stopper, waypoint, workbench } from "./workbench.ts";

const TIMED_OUT = /^bash: the command timed out after \d+ ms\n$/;
const ABORTED = "bash: the command was aborted\n";
/** Out of the way, so that only the stop can end a loop. */
const UNLIMITED = {
  executionLimits: { maxCommandCount: Infinity, maxLoopIterations: Infinity, maxAwkIterations: 1e8 },
};

const ISOLATION = [{}, false];

/** Gives a function that moves the clock on. */
function skipAhead() {
  let ahead = 0;
  const now = vi.spyOn(systemRuntime, "now").mockImplementation(() => Date.now() + ahead);
  onTestFinished(() => now.mockRestore());
  return (ms) => {
    ahead += ms;
  };
}

const ENDLESS = [
  "sleep 600",
  "sleep 600 && echo late > late",
  'echo "$(sleep 600)" > late',
  "while true; do :; done",
  "for ((;;)); do x=$((x + 1)); done",
  "until false; do echo x >> log; done",
  "f() { while :; do :; done; }; x=$(f)",
  "bash -c 'while :; do :; done'",
];

describe("a timeout gives 124", () => {
  test.each([...ENDLESS, "eval 'while :; do :; done'", "awk 'BEGIN { while (1) {} }'"])("%s", async (command) => {
    const { fs, shell } = await workbench().shell({ bashOptions: UNLIMITED });
    const result = await shell.exec(command, { timeoutMs: 100 });
    expect(result).toEqual({ stdout: "", stderr: expect.stringMatching(TIMED_OUT), exitCode: 124 });
    expect(await fs.exists("/workspace/late")).toBe(false);
  });
});

describe("an abort gives 130", () => {
  test.each(ENDLESS)("%s", async (command) => {
    const { fs, shell } = await workbench().shell({ bashOptions: UNLIMITED });
    const result = await shell.exec(command, { signal: AbortSignal.timeout(100), timeoutMs: 600_000 });
    expect(result).toEqual({ stdout: "", stderr: ABORTED, exitCode: 130 });
    expect(await fs.exists("/workspace/late")).toBe(false);
  });

  test("and runs nothing if it came first", async () => {
    const { fs, shell } = await workbench().shell();
    const result = await shell.exec("echo x > /f", { signal: AbortSignal.abort() });
    expect(result).toEqual({ stdout: "", stderr: ABORTED, exitCode: 130 });
    expect(await fs.readdir("/")).toEqual([]);
  });
});

test.each(ISOLATION)("what was printed and written before a stop is kept, with isolation %j", async (isolation) => {
  const bench = workbench();
  const { bashOptions, signal } = stopper();
  const { fs, shell } = await bench.shell({ bashOptions, isolation });
  const script = "echo out; echo err >&2; echo 1 > before; stop; sleep 600; echo late; echo 2 > after";
  expect(await shell.exec(script, { signal })).toEqual({
    stdout: "out\n",
    stderr: `err\n${ABORTED}`,
    exitCode: 130,
  });
  expect((await fs.history())[0].exitCode).toBe(130);
  expect(await (await bench.mount({ mode: "readonly" })).readdir("/workspace")).toEqual(["before"]);
});

test.each(ISOLATION)("a deaf command starts no write after exec has resolved, with isolation %j", async (isolation) => {
  const reached = Promise.withResolvers();
  const released = Promise.withResolvers();
  const tried = Promise.withResolvers();
  async function execute(_args, { fs }) {
    reached.resolve();
    await released.promise;
    tried.resolve(
      (async () => fs.writeFile("/late", "x"))().then(
        () => "written",
        () => "refused",
      ),
    );
    return ok();
  }
  const { fs, shell } = await workbench().shell({
    bashOptions: { customCommands: [{ name: "deaf", execute }] },
    isolation,
  });
  const abort = new AbortController();
  const running = shell.exec("deaf", { signal: abort.signal });
  await reached.promise;
  abort.abort();
  expect((await running).exitCode).toBe(130);
  released.resolve();
  expect(await tried.promise).toBe("refused");
  expect(await fs.exists("/late")).toBe(false);
});

describe("a command that ends in time is not marked", () => {
  test("when its own exit code is 124", async () => {
    const { shell } = await workbench().shell();
    const result = await shell.exec("timeout 0.01 sleep 600", { timeoutMs: 600_000 });
    expect(result).toEqual({ stdout: "", stderr: "", exitCode: 124 });
  });

  test.each([2 ** 31, Infinity])("under a timeout of %d", async (timeoutMs) => {
    const { shell } = await workbench().shell();
    expect(await shell.exec("sleep 0.02; echo done", { timeoutMs })).toEqual(ok("done\n"));
  });

  test("when its deadline passes during the commit", async () => {
    const bench = workbench();
    const { shell } = await bench.shell();
    const skip = skipAhead();
    bench.before("put", () => skip(61_000));
    expect(await shell.exec("echo x > f", { timeoutMs: 60_000 })).toEqual(ok());
  });

  test("when it is aborted during the commit", async () => {
    const bench = workbench();
    const { shell } = await bench.shell();
    const abort = new AbortController();
    bench.before("put", () => abort.abort());
    expect(await shell.exec("echo x > f", { signal: abort.signal })).toEqual(ok());
  });
});

test("no timer or listener outlives its command", async () => {
  const { shell } = await workbench().shell();
  await shell.exec("true");
  const live = new Set();
  const { after } = systemRuntime;
  const spy = vi.spyOn(systemRuntime, "after").mockImplementation((ms, task, options) => {
    const timer = {};
    if (!options?.background) live.add(timer);
    const ending = (action) => () => {
      live.delete(timer);
      action();
    };
    return ending(after(ms, ending(task), options));
  });
  onTestFinished(() => spy.mockRestore());
  const { signal } = new AbortController();
  await shell.exec("timeout 0.01 sleep 600; true", { timeoutMs: 600_000, signal });
  await shell.exec("sleep 600", { timeoutMs: 20, signal });
  expect(spy).toHaveBeenCalledWith(600_000, expect.any(Function));
  expect(live.size).toBe(0);
  expect(getEventListeners(signal, "abort")).toEqual([]);
});

describe("when the store hangs", () => {
  test("in the commit, exec returns and says that the writes are unconfirmed", async () => {
    const bench = workbench();
    const { shell } = await bench.shell({}, { storeTimeoutMs: 600_000 });
    bench.hang("put");
    const result = await shell.exec("echo x > f", { timeoutMs: 300 });
    expect(result).toMatchObject({ exitCode: 124, stderr: expect.stringMatching(/timed out.*unconfirmed/) });
    bench.heal();
    expect((await shell.exec("true")).exitCode).toBe(0);
  });

  test.each(["cat f", "read line < f"])("in a read, exec returns: %s", async (command) => {
    const bench = workbench();
    await bench.seed("echo x > f");
    const { shell } = await bench.shell({}, { storeTimeoutMs: 600_000 });
    bench.hang("get");
    const result = await shell.exec(command, { timeoutMs: 100 });
    expect(result).toEqual({ stdout: "", stderr: expect.stringMatching(/^[^\n]*timed out.*\n$/), exitCode: 124 });
  });

  test("before the command, exec returns and the command never runs", async () => {
    const bench = workbench();
    const { fs, shell } = await bench.shell({}, { storeTimeoutMs: 600_000, leaseMs: 100 });
    // The lease has lapsed, so the command must first read the log.
    skipAhead()(1000);
    bench.hang("get", "list");
    const result = await shell.exec("echo x > /f", { signal: AbortSignal.timeout(50) });
    expect(result).toMatchObject({ exitCode: 130, stderr: expect.stringContaining("not started") });
    bench.heal();
    expect(await fs.exists("/f")).toBe(false);
    await fs.close();
  });
});

test("the pauses in a loop leave $?, $_, PIPESTATUS, stdin, set -e and set -x alone", async () => {
  // Each turn lasts longer than a slice, so a pause is due at the start of the next.
  const skip = skipAhead();
  async function execute([code]) {
    skip(15);
    return { ...ok(), exitCode: Number(code) };
  }
  const slow = { name: "slow", execute };
  const { shell } = await workbench().shell({ bashOptions: { customCommands: [slow] }, isolation: false });
  const script = `set -e; printf 'a\\nb\\n' | until (exit 3) | slow 7; do
    echo $? \${PIPESTATUS[*]}; read line || break; echo $line; done
    for i in 1 2; do echo $_ > last; slow 0; done; cat last
    set -x; for i in 1 2; do slow 0; done`;
  expect(await shell.exec(script)).toEqual({
    stdout: "7 3 7\na\n7 3 7\nb\n7 3 7\n0\n",
    stderr: "+ slow 0\n+ slow 0\n",
    exitCode: 0,
  });
});

test("stopping one command leaves a parallel one alone", async () => {
  const { command, reached, release } = waypoint();
  const { shell } = await workbench().shell({ bashOptions: { customCommands: [command] } });
  const other = shell.exec("echo 1 > f; waypoint; echo 2 >> f; cat f");
  await reached;
  expect((await shell.exec("sleep 600", { timeoutMs: 20 })).exitCode).toBe(124);
  release();
  expect(await other).toEqual(ok("1\n2\n"));
});
