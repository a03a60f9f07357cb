import { readdirSync } from "node:fs";
import { setImmediate } from "node:timers/promises";
import { describe, expect, test } from "vitest";
import { acceleratedFsSandbox, closeAllSandboxes } from "../../flue/index.ts";
import { workspaceSandbox } from "../../src/adapters/ai/index.ts";
import { S3CachedSandbox } from "../../src/adapters/mastra/sandbox.ts";
import { S3CachedFs, S3CachedFsManager } from "../../src/index.ts";
import { registerSandboxProvider, WorkspaceShell } from "../../src/shell/index.ts";
import { AcceleratedJustBashShell } from "../../src/shell/just-bash-shell.ts";
import { tempDir } from "../support/temp.ts";
import { failure, folder, machine, mount, objects } from "./helpers.ts";

const dryRun = { dryRun: true };

async function setUp() {
  const config = folder();
  const manager = machine();
  const fs = await manager.mount(config);
  await fs.mkdir("/workspace");
  await fs.writeFile("/workspace/f", "kept");
  await fs.snapshot("s");
  const shell = new WorkspaceShell({ filesystem: fs, provider: "just-bash", isolation: false });
  return { config, manager, fs, shell };
}

/** Each entry is what the message must say, and the call. */
async function expectRefused(config, calls) {
  const before = objects(config);
  for (const [said, call] of calls) {
    await expect((async () => call())(), String(call)).rejects.toMatchObject(failure("EINVAL", said));
  }
  expect(objects(config)).toEqual(before);
}

test("every method of a handle refuses a surplus argument, and passes one that is undefined", async () => {
  const { config, fs } = await setUp();
  const methods = Object.entries(Object.getOwnPropertyDescriptors(S3CachedFs.prototype))
    .filter(([name, { value }]) => value && name !== "constructor")
    .map(([name]) => name);
  expect(methods.length).toBeGreaterThan(30);
  const call = (name) => {
    const result = fs[name]("/workspace/f", undefined, undefined, dryRun);
    return name === "readStream" ? result.getReader().read() : result;
  };
  await expectRefused(
    config,
    methods.map((name) => [`the call is ${name}(`, () => call(name)]),
  );
  await fs.rename("/workspace/f", "/workspace/g", undefined);
  await fs.rm("/workspace/g", { dryRun: undefined });
});

test("a handle and a manager refuse what they would ignore", async () => {
  const { config, manager, fs } = await setUp();
  const keys = { accessKeyId: "id", secretAccessKey: "key" };
  const target = folder();
  await expectRefused(config, [
    ["the options are path", () => fs.restore(0, dryRun)],
    ["the options are keepMs", () => fs.gc({ keepMs: 0, ...dryRun })],
    ["the options are keepMs", () => fs.gc(0)],
    ["the options are path", () => fs.restore(0, "/workspace/f")],
    ["the options are path", () => fs.restore(0, new Map([["path", "/workspace/f"]]))],
    ["'dryRun'", () => fs.restore(0, Object.create(dryRun))],
    ["delete", () => fs.importFrom(folder(), { delete: true, ...dryRun })],
    ["exclude", () => fs.exportTo(target, { ignore: [".env"] })],
    ["directory, bucket, prefix", () => fs.exportTo({ ...target, exclude: [".env"] })],
    ["recursive, force", () => fs.rm("/workspace/f", true)],
    ["true or false", () => fs.rm("/workspace", { recursive: "false" })],
    ["true or false", () => fs.cp("/workspace", "/copy", { recursive: "false" })],
    ["true or false", () => fs.mkdir("/a/b", { recursive: 1 })],
    ["the options are tags", () => fs.revert({ tags: { turn: "1" }, ...dryRun })],
    ["the options are encoding", () => fs.appendFile("/workspace/f", "x", { flag: "ax" })],
    ["destroy(config)", () => manager.destroy(config, dryRun)],
    ["'dryRun'", () => manager.destroy({ ...config, ...dryRun })],
    ["mount(config)", () => manager.mount(config, { mode: "readonly" })],
    ["list(place)", () => Array.fromAsync(manager.list(config, { limit: 1 }))],
    ["copy(from, to", () => manager.copy(config, target, {}, dryRun)],
    ["close()", () => manager.close(dryRun)],
    ["new S3CachedFsManager(config)", () => new S3CachedFsManager({}, dryRun)],
    [
      "prefix, snapshot",
      () => manager.mount({ ...config, prefix: "b", from: { prefix: "", snapshot: "s", path: "/a" } }),
    ],
    ["sessionToken", () => manager.mount({ ...config, credentials: { ...keys, token: "t" } })],
  ]);
  expect(readdirSync(target.directory)).toEqual([]);
  await mount({ ...folder(), credentials: { ...keys, sessionToken: "t", expiration: new Date(), $source: {} } });
});

test("a shell and its processes refuse what they would ignore", async () => {
  const { config, fs: filesystem, shell } = await setUp();
  const process = await shell.spawn("true");
  await process.wait();
  const withBash = (bashOptions) => new WorkspaceShell({ filesystem, bashOptions });
  const provider = { confines: false, options: [], reservedPaths: () => [], describe: () => "", plan() {} };
  await expectRefused(config, [
    ["'readOnly'", () => new WorkspaceShell({ filesystem, readOnly: true })],
    ["new WorkspaceShell(options)", () => new WorkspaceShell({ filesystem }, { readOnly: true })],
    ["new AcceleratedJustBashShell(options)", () => new AcceleratedJustBashShell({ filesystem }, dryRun)],
    ["exec(command, options)", () => new AcceleratedJustBashShell({ filesystem }).exec("rm f", {}, dryRun)],
    ["executionLimits", () => withBash({ readOnly: true })],
    ["maxCommandCount", () => withBash({ executionLimits: { commands: 1 } })],
    ["denyPrivateRanges", () => withBash({ network: { dangerouslyAllowFullInternetAccess: true, deny: [] } })],
    ["true or false", () => withBash({ python: "false" })],
    ["timeoutMs", () => shell.exec("rm f", AbortSignal.abort())],
    ["exec(command, options)", () => shell.exec("rm f", {}, dryRun)],
    ["spawn(command, options)", () => shell.spawn("rm f", {}, dryRun)],
    ["listProcesses()", () => shell.listProcesses({ running: true })],
    ["close({ detach })", () => shell.close({}, dryRun)],
    ["kill(signal)", () => process.kill("SIGTERM", dryRun)],
    ["status()", () => process.status(dryRun)],
    ["wait({ signal })", () => process.wait({}, 5)],
    ["logs({", () => Array.fromAsync(process.logs({}, 5))],
    ["did you mean check?", () => registerSandboxProvider("mine", { ...provider, chek() {} })],
    ["registerSandboxProvider(type, provider)", () => registerSandboxProvider("mine", provider, dryRun)],
    [
      "is async",
      () => {
        registerSandboxProvider("late", { ...provider, check: () => Promise.reject(new Error("no")) });
        new WorkspaceShell({ filesystem, provider: "late" });
      },
    ],
  ]);
});

test("the adapters refuse what they would ignore", async () => {
  const { config, fs: filesystem } = await setUp();
  const flue = acceleratedFsSandbox({ mount: config, managerConfig: { cacheRoot: tempDir() } });
  const ai = workspaceSandbox({ filesystem });
  const mastra = new S3CachedSandbox({ filesystem });
  await expectRefused(config, [
    ["'prefix'", () => acceleratedFsSandbox({ mount: config, prefix: "tenant" })],
    ["acceleratedFsSandbox(options)", () => acceleratedFsSandbox({ mount: config }, { prefix: "tenant" })],
    ["all that destroy takes", () => flue.destroy(dryRun)],
    ["destroy(id)", () => flue.destroy("alice", dryRun)],
    ["filesystem(id)", () => flue.filesystem("alice", { mode: "readonly" })],
    ["close()", () => flue.close(dryRun)],
    ["closeAllSandboxes()", () => closeAllSandboxes(dryRun)],
    ["did you mean workingDirectory?", () => ai.run({ command: "rm f", cwd: "/tmp" })],
    ["abortSignal", () => ai.spawn({ command: "rm f", timeoutMs: 1 })],
    ["executeCommand(command)", () => ai.executeCommand("rm f", { cwd: "/tmp" })],
    ["path, content", () => ai.writeFiles([{ path: "f", content: "", append: true }])],
    ["timeout", () => mastra.executeCommand("rm f", [], { timeoutMs: 1 })],
    ["a list of strings", () => mastra.executeCommand("rm f", { cwd: "/tmp" })],
    ["cwd", () => mastra.processes.spawn("rm f", dryRun)],
  ]);
});

describe("a callback that rejects counts as one that throws", () => {
  const error = new Error("the listener failed");
  /** Rejects only after whatever called it has had the time to end. */
  const late = () => new Promise((_, reject) => setTimeout(reject, 200, error));

  test("onOutput: exec rejects once it has committed", async () => {
    const { fs, shell } = await setUp();
    for (const [name, onOutput] of Object.entries({ late, early: () => Promise.reject(error) })) {
      await expect(shell.exec(`echo hi; echo x > ${name}`, { onOutput })).rejects.toBe(error);
      expect(await fs.readFile(`/workspace/${name}`, "utf8")).toBe("x\n");
    }
    expect(await shell.exec("echo hi", { onOutput: () => setImmediate() })).toMatchObject({ exitCode: 0 });
  });

  test("onProgress: an import and a copy leave nothing", async () => {
    const { config, manager, fs } = await setUp();
    const [plain, copy] = [folder(), folder()];
    await expect(fs.exportTo(plain, { onProgress: late })).rejects.toBe(error);
    await expect(fs.importFrom(plain, { to: "/in", onProgress: late })).rejects.toBe(error);
    expect(await fs.exists("/in")).toBe(false);
    await expect(manager.copy(config, copy, { onProgress: late })).rejects.toBe(error);
    await manager.copy(config, copy);
  });

  test("Mastra's listeners", async () => {
    const sandbox = new S3CachedSandbox({ filesystem: (await setUp()).fs, isolation: false });
    await expect(sandbox.executeCommand("echo hi", [], { onStdout: late })).rejects.toBe(error);
    await expect((await sandbox.processes.spawn("echo hi >&2", { onStderr: late })).wait()).rejects.toBe(error);
    await expect((await sandbox.processes.spawn("echo hi")).wait({ onStdout: late })).rejects.toBe(error);
  });
});
