import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { createEditTool, sandboxFromDriver } from "@flue/runtime";
import { createWorkspaceTools, Workspace } from "@mastra/core/workspace";
import { describe, expect, test, vi } from "vitest";
import { AcceleratedFlueSandboxApi, acceleratedFsSandbox } from "../../flue/index.ts";
import { workspaceSandbox } from "../../src/adapters/ai/index.ts";
import { S3CachedFilesystem } from "../../src/adapters/mastra/index.ts";
import { Workspace as Internal } from "../../src/workspace/internal.ts";
import { failure, folder, mount, reader } from "../workspace/helpers.ts";

/** Each makes an adapter, and gives its way to replace text in a file. */
const EDITORS = {
  async "Flue's factory"(filesystem) {
    const factory = acceleratedFsSandbox({ filesystem });
    const tools = factory.tools(await factory.createSandbox({ id: "a" }), { subagents: {} });
    const tool = tools.find(({ name }) => name === "edit");
    return (path, oldText, newText) => tool.execute("call", { path, oldText, newText });
  },
  async "Flue's bare driver"(filesystem) {
    const tool = createEditTool(sandboxFromDriver(new AcceleratedFlueSandboxApi({ filesystem }), "/workspace"));
    return (path, oldText, newText) => tool.execute("call", { path, oldText, newText });
  },
  async Mastra(filesystem) {
    const workspace = new Workspace({ filesystem: new S3CachedFilesystem({ filesystem }) });
    const tool = (await createWorkspaceTools(workspace)).mastra_workspace_edit_file;
    return (path, old_string, new_string) => tool.execute({ path, old_string, new_string }, { workspace });
  },
  async "the AI SDK"(filesystem) {
    const sandbox = workspaceSandbox({ filesystem });
    return async (path, from, to) =>
      sandbox.writeTextFile({ path, content: (await sandbox.readTextFile({ path })).replace(from, to) });
  },
  async "bash-tool"(filesystem) {
    const sandbox = workspaceSandbox({ filesystem });
    return async (path, from, to) =>
      sandbox.writeFiles([{ path, content: (await sandbox.readFile(path)).replace(from, to) }]);
  },
};

const NAMES = ["AGENTS.md", "CLAUDE.md", "hard.md", "here/AGENTS.md"];

async function project() {
  const config = folder();
  const fs = await mount(config);
  await fs.batch(async (fs) => {
    await fs.mkdir("/workspace");
    await fs.writeFile("/workspace/AGENTS.md", "a\nb\nc\nd\n");
    await fs.symlink("AGENTS.md", "/workspace/CLAUDE.md");
    await fs.link("/workspace/AGENTS.md", "/workspace/hard.md");
    await fs.symlink(".", "/workspace/here");
  });
  return { fs, saved: async () => (await reader(config)).readFile("/workspace/AGENTS.md", "utf8") };
}

describe.each(Object.keys(EDITORS))("under %s", (name) => {
  test("parallel edits of one file, each by another name, are all made", async () => {
    const { fs, saved } = await project();
    const edit = await EDITORS[name](fs);
    await Promise.all([..."abcd"].map((line, at) => edit(NAMES[at], line, line.toUpperCase())));
    expect(await saved()).toBe("A\nB\nC\nD\n");
    expect((await fs.lstat("/workspace/CLAUDE.md")).type).toBe("symlink");
  });

  test("and so are those of two adapters by one name", async () => {
    const { fs, saved } = await project();
    const [one, other] = [await EDITORS[name](fs), await EDITORS[name](fs)];
    await Promise.all([one("AGENTS.md", "a", "A"), other("AGENTS.md", "b", "B")]);
    expect(await saved()).toBe("A\nB\nc\nd\n");
  });

  test("an edit is refused if anything else writes the file up to the moment of its own write", async () => {
    const { fs, saved } = await project();
    const edit = await EDITORS[name](fs);
    const { replaceIf } = Internal.prototype;
    const meanwhile = vi.spyOn(Internal.prototype, "replaceIf").mockImplementationOnce(async function (...args) {
      // Of the same size, and after the edit has compared the bytes.
      const [replaced] = await Promise.allSettled([
        replaceIf.apply(this, args),
        fs.writeFile("/workspace/hard.md", "a\nb\nc\nX\n"),
      ]);
      if (replaced.status === "rejected") throw replaced.reason;
    });
    await expect(edit("CLAUDE.md", "a", "A")).rejects.toThrow("changed during the edit");
    meanwhile.mockRestore();
    expect(await saved()).toBe("a\nb\nc\nX\n");
    await edit("CLAUDE.md", "a", "A");
    expect(await saved()).toBe("A\nb\nc\nX\n");
  });
});

test("a write that comes long after its read is refused if another name was written since, until it is read again", async () => {
  const { fs, saved } = await project();
  const sandbox = workspaceSandbox({ filesystem: fs });
  const [agents, claude] = await Promise.all(NAMES.slice(0, 2).map((path) => sandbox.readTextFile({ path })));
  await sleep(5);
  await sandbox.writeTextFile({ path: "AGENTS.md", content: agents.replace("a", "A") });
  const late = () => sandbox.writeTextFile({ path: "CLAUDE.md", content: claude.replace("b", "B") });
  await expect(late()).rejects.toMatchObject(failure("ESTALE", "read it again"));
  expect(await saved()).toBe("A\nb\nc\nd\n");
  await sandbox.readTextFile({ path: "CLAUDE.md" });
  await late();
  expect(await saved()).toBe("a\nB\nc\nd\n");
});

test("a plain write is not refused for what a command did after an earlier read", async () => {
  const { fs, saved } = await project();
  const sandbox = workspaceSandbox({ filesystem: fs });
  (await sandbox.readBinaryFile({ path: "AGENTS.md" })).fill(0);
  await sandbox.writeTextFile({ path: "AGENTS.md", content: "first\n" });
  await sandbox.readTextFile({ path: "AGENTS.md" });
  await sandbox.run({ command: "echo more >> CLAUDE.md" });
  await sandbox.writeTextFile({ path: "AGENTS.md", content: "new\n" });
  expect(await saved()).toBe("new\n");
});

test("an edit that fails holds up no other", async () => {
  const { fs, saved } = await project();
  const edit = await EDITORS["Flue's factory"](fs);
  const results = await Promise.allSettled([edit("AGENTS.md", "absent", "x"), edit("CLAUDE.md", "b", "B")]);
  expect(results.map(({ status }) => status)).toEqual(["rejected", "fulfilled"]);
  expect(await saved()).toBe("a\nB\nc\nd\n");
});

test("Flue's bare driver does not damage a file that is not UTF-8 either", async () => {
  const { fs } = await project();
  const latin1 = Buffer.from("café old", "latin1");
  await fs.writeFile("/workspace/latin1", latin1);
  await expect((await EDITORS["Flue's bare driver"](fs))("latin1", "old", "new")).rejects.toThrow("not valid UTF-8");
  expect(latin1.equals(await fs.readFile("/workspace/latin1"))).toBe(true);
});

test("two edits of one path are both made, however they are staggered", async () => {
  const { fs } = await project();
  const edit = await EDITORS["the AI SDK"](fs);
  for (let ticks = 0; ticks < 120; ticks += 2) {
    await fs.writeFile("/workspace/f", "one two");
    const first = edit("f", "one", "1");
    for (let tick = 0; tick < ticks; tick++) await undefined;
    await Promise.all([first, edit("f", "two", "2")]);
    expect(await fs.readFile("/workspace/f", "utf8"), `after ${ticks} ticks`).toBe("1 2");
  }
});

test.each([0, 2 ** 21])("of two parallel edits by streams, one is refused (%i more bytes)", async (padding) => {
  const { fs } = await project();
  await fs.writeFile("/workspace/f", `one two${" ".repeat(padding)}`);
  await fs.utimes("/workspace/f", new Date(0), new Date(0));
  const sandbox = workspaceSandbox({ filesystem: fs });
  const read = async () => text(await sandbox.readFile({ path: "f" }));
  const write = (content) => sandbox.writeFile({ path: "f", content: new Blob([content]).stream() });
  const [a, b] = await Promise.all([read(), read()]);
  const results = await Promise.allSettled([write(a.replace("one", "1")), write(b.replace("two", "2"))]);
  expect(results.map(({ reason }) => reason?.code).sort()).toEqual(["ESTALE", undefined]);
  expect((await read()).trim()).toBe(results[0].reason ? "one 2" : "1 two");
});

test("a stream that is being written may read its own file", async () => {
  const { fs, saved } = await project();
  const sandbox = workspaceSandbox({ filesystem: fs });
  async function* parts() {
    yield Buffer.from("top\n");
    yield await sandbox.readBinaryFile({ path: "AGENTS.md" });
  }
  await sandbox.writeFile({ path: "AGENTS.md", content: ReadableStream.from(parts()) });
  expect(await saved()).toBe("top\na\nb\nc\nd\n");
});

test("a stream to a new path shows nothing until it is whole, and its failure takes no other write with it", async () => {
  const { fs } = await project();
  const sandbox = workspaceSandbox({ filesystem: fs });
  const [begun, broken] = [Promise.withResolvers(), Promise.withResolvers()];
  async function* parts() {
    yield Buffer.from("half");
    begun.resolve();
    await broken.promise;
  }
  const streaming = sandbox.writeFile({ path: "new/a", content: ReadableStream.from(parts()) });
  await begun.promise;
  expect(await fs.exists("/workspace/new/a")).toBe(false);
  await sandbox.writeTextFile({ path: "new/a", content: "acknowledged" });
  broken.reject(new Error("the upload broke"));
  await expect(streaming).rejects.toThrow("the upload broke");
  expect(await fs.readFile("/workspace/new/a", "utf8")).toBe("acknowledged");
});
