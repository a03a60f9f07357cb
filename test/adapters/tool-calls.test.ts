import { setImmediate } from "node:timers/promises";
import { createWorkspaceTools, Workspace as MastraWorkspace } from "@mastra/core/workspace";
import { expect, onTestFinished, test, vi } from "vitest";
import { AcceleratedFlueSandboxApi, acceleratedFsSandbox } from "../../flue/index.ts";
import { workspaceSandbox } from "../../src/adapters/ai/index.ts";
import { S3CachedFilesystem } from "../../src/adapters/mastra/index.ts";
import { FsError } from "../../src/index.ts";
import { systemRuntime } from "../../src/runtime.ts";
import { Workspace } from "../../src/workspace/internal.ts";
import { folder, mount } from "../workspace/helpers.ts";

// How often the tools save background work. That they then see it is tested with each adapter, under bubblewrap.

async function setUp() {
  const filesystem = await mount(folder());
  await filesystem.mkdir("/workspace");
  await filesystem.writeFile("/workspace/f", "one\n");
  const save = vi.spyOn(Workspace.prototype, "saveBackground");
  const batch = vi.spyOn(filesystem, "batch");
  onTestFinished(() => void vi.restoreAllMocks());
  async function expectOneSaveEach(calls) {
    for (const call of calls) {
      await setImmediate();
      vi.clearAllMocks();
      await call();
      expect(save, String(call)).toHaveBeenCalledTimes(1);
      expect(save.mock.invocationCallOrder[0]).toBeLessThan(batch.mock.invocationCallOrder[0] ?? Infinity);
    }
  }
  return { filesystem, save, expectOneSaveEach };
}

test("each of Flue's tools saves once, before its batch", async () => {
  const { filesystem, expectOneSaveEach } = await setUp();
  const factory = acceleratedFsSandbox({ filesystem });
  const sandbox = await factory.createSandbox({ id: "a" });
  const tools = factory.tools(sandbox, {});
  const tool = (wanted, input) => tools.find(({ name }) => name === wanted).execute("id", input);
  await expectOneSaveEach([
    () => tool("read", { path: "f" }),
    () => tool("write", { path: "d/g", content: "x" }),
    () => tool("edit", { path: "f", oldText: "one", newText: "two" }),
    () => tool("grep", { pattern: "two" }),
    () => tool("glob", { pattern: "*" }),
    () => sandbox.stat("f"),
    () => sandbox.exists("f"),
    () => sandbox.readdir("."),
    () => sandbox.readFileBuffer("f"),
    () => sandbox.mkdir("e"),
    () => sandbox.rm("f"),
  ]);
});

test("each of Mastra's tools saves once, before its batch", async () => {
  const { filesystem, expectOneSaveEach } = await setUp();
  const workspace = new MastraWorkspace({ filesystem: new S3CachedFilesystem({ filesystem }) });
  const tools = await createWorkspaceTools(workspace, { requireReadBeforeWrite: true });
  const tool = (name, input) => tools[`mastra_workspace_${name}`].execute(input, { workspace });
  await expectOneSaveEach([
    () => tool("read_file", { path: "f" }),
    () => tool("edit_file", { path: "f", old_string: "one", new_string: "two" }),
    () => tool("write_file", { path: "d/g.txt", content: "é" }),
    () => tool("grep", { pattern: "two" }),
    () => tool("grep", { pattern: "\\u00e9" }),
    () => tool("list_files", { path: "." }),
    () => tool("file_stat", { path: "f" }),
    () => tool("mkdir", { path: "e" }),
    () => tool("delete", { path: "f" }),
    () => workspace.filesystem.moveFile("d", "m"),
  ]);
});

test("each of the AI SDK's file calls saves once, and so does an edit made of two", async () => {
  const { filesystem, expectOneSaveEach } = await setUp();
  const sandbox = workspaceSandbox({ filesystem });
  const path = "f";
  await expectOneSaveEach([
    () => sandbox.readFile(path),
    () => sandbox.readFile({ path }),
    () => sandbox.readBinaryFile({ path }),
    async () => sandbox.writeTextFile({ path, content: `${await sandbox.readTextFile({ path })}more` }),
    () => sandbox.writeFile({ path, content: new Blob(["x"]).stream() }),
    () => sandbox.writeFiles([{ path, content: "" }]),
    () => sandbox.writeFiles(["a", "b"].map((path) => ({ path, content: "" }))),
    () => sandbox.stat({ path }),
    () => sandbox.listDirectory({ path: "." }),
    () => sandbox.deleteFile({ path }),
  ]);
});

test("a failed save is never a missing file, changes nothing, and is tried again", async () => {
  const { filesystem, save } = await setUp();
  const ai = workspaceSandbox({ filesystem });
  const mastra = new S3CachedFilesystem({ filesystem });
  const flue = new AcceleratedFlueSandboxApi({ filesystem });
  save.mockRejectedValue(new FsError("ENOENT", "the checkout is gone"));
  for (const call of [
    () => ai.readTextFile({ path: "f" }),
    () => ai.writeTextFile({ path: "f", content: "" }),
    () => mastra.stat("f"),
    () => mastra.deleteFile("f", { force: true }),
    () => flue.exists("f"),
  ]) {
    await expect(call(), String(call)).rejects.toMatchObject({ code: "EIO" });
  }
  save.mockRestore();
  expect(await flue.readFile("f")).toBe("one\n");
});

test("a loop that waits for a file, and for nothing else, saves again", async () => {
  const { filesystem, save } = await setUp();
  const flue = new AcceleratedFlueSandboxApi({ filesystem });
  const now = vi.spyOn(systemRuntime, "now").mockReturnValue(Date.now());
  for (const [passedMs, saves] of [
    [0, 1],
    [600, 1],
    [600, 2],
  ]) {
    now.mockReturnValue(now() + passedMs);
    await flue.exists("done");
    expect(save).toHaveBeenCalledTimes(saves);
  }
});

test("a file call saves again after any wait, also one that ends within the same turn of the event loop", async () => {
  const { filesystem, save } = await setUp();
  const mastra = new S3CachedFilesystem({ filesystem });
  await mastra.stat("f");
  // As a process's answer can be, it is due before the call ends.
  await setImmediate();
  const answer = setImmediate();
  await mastra.stat("f");
  await answer;
  save.mockClear();
  await mastra.stat("f");
  expect(save).toHaveBeenCalledTimes(1);
});
