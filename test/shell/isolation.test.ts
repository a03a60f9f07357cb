import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import * as justBash from "just-bash";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { FsError } from "../../src/index.ts";
import { MiB } from "../../src/limits.ts";
import { systemRuntime } from "../../src/runtime.ts";
import { AcceleratedJustBashShell } from "../../src/shell/just-bash.ts";
import { CallQueue } from "../../src/simulated/isolation/call-queue.ts";
import { encode, TO_SERVER } from "../../src/simulated/isolation/protocol.ts";
import { StoredFiles } from "../../src/vfs/stored.ts";
import { tempDir } from "../support/temp.ts";
import { ok, workbench } from "./workbench.ts";

const PROBES = { commandModules: [new URL("./probe-commands.ts", import.meta.url)] };
const PATIENCE = { timeout: 100_000, interval: 20 };
const RECURSIVE_AWK = "awk 'function f(n) { return n < 2 ? 1 : f(n - 1) + f(n - 2) } BEGIN { print f(60) }'";

const refusal = (code, text) => expect.objectContaining({ code, message: expect.stringContaining(text) });
const appears = (fs, path) => vi.waitUntil(() => fs.exists(path), PATIENCE);

/** Starts `script`, and resolves once it is running. */
async function started({ fs, shell }, script) {
  const abort = new AbortController();
  onTestFinished(() => abort.abort());
  const result = shell.exec(`: > started; ${script}`, { signal: abort.signal });
  await appears(fs, "/workspace/started");
  return { result, abort: () => abort.abort() };
}

function isRunning(pid) {
  try {
    process.kill(pid, 0);
    return process.platform !== "linux" || !/\) Z/.test(readFileSync(`/proc/${pid}/stat`, "utf8"));
  } catch {
    return false;
  }
}

describe("where a command runs", () => {
  const pidWith = async (options) =>
    Number((await (await workbench().shell({ ...PROBES, ...options })).shell.exec("pid")).stdout);

  test.each([{}, { bashOptions: { customCommands: [], executionLimits: { maxCommandCount: Infinity } } }])(
    "%j: in another process",
    async (options) => expect([0, process.pid]).not.toContain(await pidWith(options)),
  );

  const CODE = {
    Bash: { Bash: justBash.Bash },
    justBashModule: { justBashModule: justBash },
  };

  test.each([["isolation: false", { isolation: false }], ...Object.entries(CODE)])(
    "%s: in the server",
    async (_, options) => expect(await pidWith(options)).toBe(process.pid),
  );

  test.each([
    ...Object.entries(CODE).map(([name, options]) => [`which ${name} cannot reach`, { ...options, isolation: {} }]),
    ["customCommands.0 is no command", { bashOptions: { customCommands: [{ name: "idle" }] } }],
    [
      "bashOptions.network.allowedUrlPrefixes.0 cannot be copied",
      { bashOptions: { network: { allowedUrlPrefixes: [new URL("https://example.invalid/")] } } },
    ],
    ["16 MiB or more", { isolation: { memoryBytes: 512 } }],
    ["did you mean memoryBytes", { isolation: { memoryByte: MiB } }],
    ["a list of paths", { commandModules: "./a.js" }],
    ["there is no module './nowhere.js'", { commandModules: ["./nowhere.js"] }],
  ])("is refused: %s", async (text, options) => {
    await expect(workbench().shell(options)).rejects.toEqual(refusal("EINVAL", text));
  });

  test.each([
    ["export default {}", "no list of commands"],
    ["throw new Error('it broke')", "failed to load: it broke"],
  ])("a module that says %s is refused", async (code, text) => {
    const path = join(tempDir(), "my commands#1.mjs");
    writeFileSync(path, code);
    const { shell } = await workbench().shell({ commandModules: [path] });
    await expect(shell.exec("true")).rejects.toEqual(refusal("EINVAL", text));
  });
});

test("an interpreter is used again, and carries nothing over, nor anything of the server's environment", async () => {
  vi.stubEnv("SERVER_SECRET", "leaked");
  onTestFinished(() => void vi.unstubAllEnvs());
  const options = { ...PROBES, isolation: { memoryBytes: 900 * MiB } };
  const [first, second] = [await workbench().shell(options), await workbench().shell(options)];
  const before = await first.shell.exec(
    "pid; count; f() { :; }; export A=1; echo x > f; echo y > /dev/fd/9; cat f; cd /",
  );
  const after = await second.shell.exec("pid; count; type -t f; echo $A $PWD; ls /dev/fd; paths; secret");
  const [pid] = before.stdout.split("\n");
  expect(after.stdout).toBe(`${pid}\n1\n/workspace\n\nundefined\n`);
});

describe("a command that never yields", () => {
  test.each(["spin", RECURSIVE_AWK, "eval 'while :; do :; done'"])(
    "ends, and keeps its writes: %s",
    async (endless) => {
      const bench = workbench();
      const tenant = await bench.shell(PROBES);
      const after = vi.spyOn(systemRuntime, "after");
      onTestFinished(() => after.mockRestore());
      const abort = new AbortController();
      const script = `for i in $(seq 30); do echo $i > f$i; done; ${endless}; echo late > late`;
      const running = tenant.shell.exec(script, { signal: abort.signal });
      await vi.waitUntil(async () => (await tenant.fs.stat("/workspace/f30").catch(() => ({}))).size, PATIENCE);
      after.mockClear();
      abort.abort();
      // Whatever ends it is on a timer that has been set by now.
      expect(Math.max(...after.mock.calls.map(([ms]) => ms))).toBeLessThanOrEqual(1000);
      expect(await running).toEqual({ stdout: "", stderr: "bash: the command was aborted\n", exitCode: 130 });
      const reader = await bench.shell(PROBES, { mode: "readonly" });
      expect(await reader.shell.exec("ls | wc -l; cat f30")).toEqual(ok("30\n30\n"));
    },
  );

  test("is killed soon enough after an abort for a server to commit within 500 ms", async () => {
    const { result, abort } = await started(await workbench().shell(PROBES), "spin");
    const after = vi.spyOn(systemRuntime, "after");
    onTestFinished(() => after.mockRestore());
    abort();
    expect(Math.min(...after.mock.calls.map(([ms]) => ms))).toBe(200);
    expect((await result).exitCode).toBe(130);
  });

  test("gets 124 at its timeout, and its process is gone", async () => {
    const { shell } = await workbench().shell({ ...PROBES, isolation: { memoryBytes: 901 * MiB } });
    const pid = Number((await shell.exec("pid")).stdout);
    expect((await shell.exec("spin", { timeoutMs: 3000 })).exitCode).toBe(124);
    await vi.waitUntil(() => !isRunning(pid), PATIENCE);
  });

  test("holds up no other tenant, even four times over", async () => {
    const tenants = await Promise.all([1, 2, 3, 4].map(() => workbench().shell(PROBES)));
    const runaways = await Promise.all(tenants.map((tenant) => started(tenant, "spin")));
    expect(await (await workbench().shell(PROBES)).shell.exec("echo a > f; cat f")).toEqual(ok("a\n"));
    for (const { abort } of runaways) abort();
    for (const { result } of runaways) expect((await result).exitCode).toBe(130);
  });
});

test("what a script had printed before a stop is kept", async () => {
  // The stop is left all the time that a slow machine needs.
  const { after } = systemRuntime;
  const spy = vi.spyOn(systemRuntime, "after").mockImplementation((ms, ...rest) => after(ms * 100, ...rest));
  onTestFinished(() => spy.mockRestore());
  const { result, abort } = await started(await workbench().shell(), "echo out; sleep 600; echo late");
  await new Promise((resolve) => {
    const add = vi.spyOn(CallQueue.prototype, "add");
    onTestFinished(() => add.mockRestore());
    resolve(vi.waitUntil(() => add.mock.calls.filter(([call]) => call[1] === "poll").length > 5, PATIENCE));
  });
  abort();
  expect(await result).toEqual({ stdout: "out\n", stderr: "bash: the command was aborted\n", exitCode: 130 });
});

describe("memory", () => {
  const capped = () => workbench().shell({ ...PROBES, isolation: { memoryBytes: 128 * MiB } });

  test.each([
    "hold 400 spin",
    `awk 'BEGIN { s = sprintf("%9000s", "x"); for (i = 0; i < 50000; i++) a[i] = toupper(i s) }'`,
  ])("past the limit gives 126, and keeps the writes: %s", async (hog) => {
    const { fs, shell } = await capped();
    const result = await shell.exec(`echo 1 > before; ${hog} 2>/dev/null || true; echo 2 > after`);
    expect(result).toMatchObject({ exitCode: 126, stderr: expect.stringContaining("more than 128 MiB of memory") });
    expect((await fs.history())[0].exitCode).toBe(126);
    expect(await shell.exec("ls")).toEqual(ok("before\n"));
  });

  test("that is garbage does not count", async () => {
    const { shell } = await capped();
    expect(await shell.exec("for i in $(seq 30); do seq 50000 | sort -r > /dev/null; done")).toEqual(ok());
  });

  test("within it is no fault, however often", async () => {
    const { shell } = await capped();
    for (let i = 0; i < 4; i++) expect(await shell.exec("hold 60")).toEqual(ok("held\n"));
  });
});

test("an interpreter that dies gives 74, and the next command another", async () => {
  const { shell } = await workbench().shell(PROBES);
  const result = await shell.exec("echo 1 > f; crash || true");
  expect(result).toMatchObject({ exitCode: 74, stderr: expect.stringContaining("died in mid-command: SIGKILL") });
  expect(await shell.exec("cat f")).toEqual(ok("1\n"));
});

test.each([
  ["no message", Buffer.from("0100000000000000017b", "hex")],
  ...[
    [],
    ["report", "toString"],
    ["report", "done", 5],
    ["report", "failed"],
    ["report", "output", "stdin", "text"],
    ["question", "constructor"],
    ["order", "write", "writeFile", "/f"],
    ["order", "write", "rm", "/workspace/f", Buffer.of()],
  ].map((message) => [JSON.stringify(message), Buffer.concat(encode(message))]),
])("an interpreter that sends %s is ended, and gives 74", async (_, bytes) => {
  const { shell } = await workbench().shell(PROBES);
  const result = await shell.exec(`echo 1 > f; scribble ${TO_SERVER} ${bytes.toString("hex")}; sleep 600`);
  expect(result).toMatchObject({ exitCode: 74, stderr: expect.stringContaining("it sent a malformed message") });
  expect(await shell.exec("cat f")).toEqual(ok("1\n"));
});

describe("a server", () => {
  async function serve(code, { flags = [], env = {} }) {
    const source = (path) => JSON.stringify(new URL(path, import.meta.url).href);
    const cwd = tempDir();
    const program = `
      import { S3CachedFsManager } from ${source("../../src/index.ts")};
      import { WorkspaceShell } from ${source("../../src/shell/index.ts")};
      const filesystem = await new S3CachedFsManager({ cacheRoot: "cache" }).mount({ directory: "store" });
      const shellWith = (options) => new WorkspaceShell({ filesystem, ...options });
      const commandModules = [${source("./probe-commands.ts")}];
      ${code}`;
    writeFileSync(join(cwd, "main.mjs"), program);
    return promisify(execFile)(process.execPath, [...flags, "main.mjs"], { cwd, env: { ...process.env, ...env } });
  }

  test("prints its interpreter's debug log, which is no part of an account of its death", async () => {
    const words = Buffer.from("last words").toString("hex");
    const code = `
      const shell = shellWith({ commandModules });
      const { stdout: pid } = await shell.exec("pid");
      await shell.exec("true", { cwd: "/out of memory" });
      console.log(JSON.stringify([pid.trim(), await shell.exec("scribble 2 ${words}; crash")]));`;
    const { stdout, stderr } = await serve(code, { env: { NODE_DEBUG: "s3cfs" } });
    const [pid, death] = JSON.parse(stdout);
    expect(stderr).toMatch(new RegExp(`^S3CFS ${pid}: caught "ENOENT: .*out of memory`, "m"));
    expect(death).toMatchObject({ exitCode: 74, stderr: expect.stringMatching(/mid-command: SIGKILL: last words\n$/) });
  });

  test("with one interpreter runs the commands that a custom command asks a shell for", async () => {
    const code = `
      const execute = ([depth]) => shell.exec(depth > 0 ? "nested " + (depth - 1) : "echo inner");
      const shell = shellWith({ bashOptions: { customCommands: [{ name: "nested", execute }] } });
      for (const { stdout } of await Promise.all([shell.exec("nested 1"), shell.exec("nested 0")])) console.log(stdout.trim());`;
    expect((await serve(code, { env: { S3CFS_INTERPRETERS: "1" } })).stdout).toBe("inner\ninner\n");
  });

  test("without isolation can choose its own defenses", async () => {
    const options = "{ isolation: false, bashOptions: { defenseInDepth: { auditMode: true } } }";
    expect((await serve(`console.log((await shellWith(${options}).exec("echo ran")).stdout)`, {})).stdout).toBe(
      "ran\n\n",
    );
  });

  test.skipIf(process.versions.bun)("that may start no process is told to switch isolation off", async () => {
    const code = `
      try { shellWith({}); } catch (error) { console.log(error.message); }
      console.log(shellWith({ isolation: false }).cwd);`;
    const stub = "data:text/javascript,process.permission={has:(scope)=>scope!='child'}";
    const { stdout } = await serve(code, { flags: ["--import", stub] });
    expect(stdout).toMatch(/^ENOTSUP: .* may not start others; .*isolation: false.*\n\/workspace\n$/);
  });
});

describe("reading ahead and writing without waiting", () => {
  const FILES = "mkdir -p d/e; for i in $(seq 100); do echo $i > d/$i; done";

  /** Counts the calls for which an interpreter waits, but for those that only the clock causes. */
  function questions() {
    const add = vi.spyOn(CallQueue.prototype, "add");
    onTestFinished(() => add.mockRestore());
    return () => add.mock.calls.filter(([[kind, name]]) => kind === "question" && name !== "poll").length;
  }

  test("take a few questions for a hundred files", async () => {
    const { shell } = await workbench().shell();
    const count = questions();
    await shell.exec(FILES);
    expect(await shell.exec("cat d/[0-9]* | wc -l; find d -size +0 -type f | wc -l")).toEqual(ok("100\n100\n"));
    expect(count()).toBeLessThan(40);
  });

  test.each([
    "cat d/[0-9]* > all; echo new > d/99; echo more >> d/98; cat d/9? all; stat -c %s d/9?",
    "ln d/50 d/hard; ln -s 51 d/soft; ls -l d > /dev/null; for i in 1 2 3; do echo x$i > d/hard; echo y$i >> d/soft; cat d/5[01]; done",
    "for i in $(seq 20); do echo $i > d/e/n$i; ls d/e | wc -l; test -f d/e/n$i; rm -f d/e/n$((i - 3)); done; ls d/e",
    "ln -s d l; for i in $(seq 20); do echo a > d/x; echo $i > l/x; cat d/x; echo b$i > d/x; cat l/x; done",
    "for i in $(seq 20); do echo $i > d/e/n$i; done; echo x > d/e/n1/f",
    `for i in $(seq 20); do echo $i > d/n$i; done; echo x > d/e; echo x > d/${"n".repeat(256)}`,
    "cat d/[0-9]* > all; chmod 0 d; cat d/5; chmod 755 d; mv d m; ln -s m/e d; echo x > d/../f; ls m/f; : > m/5; cat m/5",
    "cat d/[0-9]* > /dev/null; mv d moved; cat d/5 moved/5; mkdir d; ls d /tmp /workspace",
    "touch -d 2020-01-01 d/e; for i in $(seq 20); do : > d/n$i; ls -l d/e d >&2; done 2>/dev/null; touch -d 2020-01-01 d/e; touch -d 2021-01-01 m; find . -newer m -type d; : > d/e/f; find . -newer m -type d",
  ])("change no answer: %s", async (script) => {
    const results = [{}, { isolation: false }].map(async (options) => {
      const { shell } = await workbench().shell(options);
      await shell.exec(FILES);
      return [await shell.exec(script), await shell.exec("find . -type f | sort | xargs cat")];
    });
    expect(await results[0]).toEqual(await results[1]);
  });

  test("hide no write of a parallel call", async () => {
    const tenant = await workbench().shell();
    await tenant.shell.exec(FILES);
    const { result } = await started(
      tenant,
      "until [ -e d/new ]; do [ -s d/1 ] && [ -e d/2 ]; : > d/own; done; cat d/new",
    );
    await vi.waitUntil(() => tenant.fs.exists("/workspace/d/own"), PATIENCE);
    await tenant.fs.writeFile("/workspace/d/new", "seen\n");
    expect(await result).toEqual(ok("seen\n"));
  });

  test("hide no failure: a write that is refused after all gives 74, and none follows it", async () => {
    const { fs, shell } = await workbench().shell();
    const { appendFile } = StoredFiles.prototype;
    const spy = vi.spyOn(StoredFiles.prototype, "appendFile").mockImplementation(function (path, data) {
      return path.endsWith("/50") ? Promise.reject(new FsError("EIO", "no")) : appendFile.call(this, path, data);
    });
    onTestFinished(() => spy.mockRestore());
    const result = await shell.exec("for i in $(seq 100); do echo $i >> $i || true; done 2>/dev/null");
    expect(result).toMatchObject({ exitCode: 74, stderr: "bash: EIO: no\n" });
    expect(await fs.readdir("/workspace")).toHaveLength(49);
  });

  test("carry a large file and a large output whole", async () => {
    const { fs, shell } = await workbench().shell();
    const text = "é日0123456789\n".repeat(1_100_000);
    await fs.writeFile("/f", text);
    const { stdout, exitCode } = await shell.exec("cat /f; cat /f > /g; cat /f | tee /h > /dev/null");
    const copies = [stdout, await fs.readFile("/g", "utf8"), await fs.readFile("/h", "utf8")];
    expect([exitCode, ...copies.map((copy) => copy === text)]).toEqual([0, true, true, true]);
    expect((await fs.history())[1].label).toBeUndefined();
    expect(await fs.check()).toEqual({ problems: [] });
  });

  test("cut and keep an output that comes in parts", async () => {
    const { fs, shell } = await workbench().shell({ output: { maxBytes: 1000 } });
    const text = `${"é日0123456789\n".repeat(200_000)}open`;
    await fs.writeFile("/f", text);
    const { stdout, stderr } = await shell.exec("cat /f; printf last >&2");
    const [, path] = /^last\n\[Output truncated: 3200009 bytes, 200002 lines in all\] Full output: (\S+)\n$/.exec(
      stderr,
    );
    expect([text.endsWith(stdout), (await fs.readFile(path, "utf8")) === `${text}\nlast`]).toEqual([true, true]);
  });

  test("refuse a large write past the quota whole", async () => {
    const { fs, shell } = await workbench().shell({ cwd: "/" }, { quota: { bytes: 30 * MiB } });
    await fs.writeFile("/f", Buffer.alloc(17 * MiB, "a"));
    for (const script of ["cat f > g", "cat f >> g", "tee g < f > /dev/null"]) {
      expect((await shell.exec(`echo old > g; ${script}`)).exitCode).toBe(74);
      expect(await fs.readFile("/g", "utf8")).toBe("old\n");
    }
  });
});

describe("a read-only shell's /tmp is bounded", () => {
  test.each([
    ["in bytes", "for i in $(seq 9); do cp big /tmp/$i; echo >> /tmp/$i; done"],
    [
      "in entries",
      "mkdir /tmp/a; touch /tmp/a/{1..100}; for i in $(seq 7); do cp -r /tmp/a /tmp/b; mv /tmp/b /tmp/a/$i.d; done",
    ],
  ])("%s", async (_, script) => {
    const bench = workbench();
    await (await bench.mount()).writeFile("/big", Buffer.alloc(8 * MiB));
    const filesystem = await bench.mount({ mode: "readonly" });
    const shell = new AcceleratedJustBashShell({ filesystem, cwd: "/" });
    expect(await shell.exec(script)).toMatchObject({ exitCode: 74, stderr: expect.stringContaining("holds at most") });
    expect(await shell.exec("rm -r /tmp/*; cp big /tmp/again")).toEqual(ok());
  });
});

describe("an interpreter ends with its server", () => {
  async function server(last) {
    const source = (path) => JSON.stringify(new URL(path, import.meta.url).href);
    const folder = tempDir();
    const program = `
      import { S3CachedFsManager } from ${source("../../src/index.ts")};
      import { WorkspaceShell } from ${source("../../src/shell/index.ts")};
      const filesystem = await new S3CachedFsManager({ cacheRoot: "cache" }).mount({ directory: "store" });
      const shell = new WorkspaceShell({ filesystem, commandModules: [${source("./probe-commands.ts")}] });
      const { stdout } = await shell.exec("pid");
      const running = shell.exec(": > /started; ${last}");
      while (!(await filesystem.exists("/started"))) await new Promise((resolve) => setTimeout(resolve, 20));
      process.stdout.write(stdout);
      await running;`;
    writeFileSync(join(folder, "main.mjs"), program);
    const child = spawn(process.execPath, ["main.mjs"], { cwd: folder, stdio: ["ignore", "pipe", "ignore"] });
    const exited = once(child, "exit");
    onTestFinished(() => void child.kill("SIGKILL"));
    const pid = Number(String(await once(child.stdout, "data")));
    onTestFinished(() => void (isRunning(pid) && process.kill(pid, "SIGKILL")));
    return { child, exited, pid };
  }

  test("which it does not keep alive", async () => {
    const { exited, pid } = await server("true");
    expect(await exited).toEqual([0, null]);
    await vi.waitUntil(() => !isRunning(pid), PATIENCE);
  });

  test("even in the middle of a command that never yields", async () => {
    const { child, pid } = await server("spin");
    child.kill("SIGKILL");
    await vi.waitUntil(() => !isRunning(pid), PATIENCE);
  });
});
