import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { pipeline } from "node:stream/promises";
import { Agent } from "@mastra/core/agent";
import { createWorkspaceTools, LocalFilesystem, Workspace } from "@mastra/core/workspace";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { S3CachedFilesystem, S3CachedSandbox } from "../../src/adapters/mastra/index.ts";
import { hasBubblewrap } from "../support/bubblewrap.ts";
import { tempDir } from "../support/temp.ts";
import { folder, mount, reader } from "../workspace/helpers.ts";
import { NO_AUTOSAVE, startBuild } from "./build.ts";
import { scriptedModel } from "./model.ts";
import { PROVIDERS } from "./providers.ts";

const T = "mastra_workspace_";

async function open(options = {}) {
  const config = folder();
  const fs = await mount(config);
  const both = { filesystem: fs, ...options };
  const [filesystem, sandbox] = [new S3CachedFilesystem(both), new S3CachedSandbox(both)];
  const workspace = new Workspace({ filesystem, sandbox });
  onTestFinished(() => workspace.destroy());
  return { config, fs, filesystem, sandbox, workspace };
}

describe.each(PROVIDERS)("on %s", (provider) => {
  test("an agent's file, command and process tools share one durable workspace", async () => {
    const { config, workspace } = await open({ provider });
    const pid = (results) => /PID: (\w+)/.exec(results[5])[1];
    const { model, results } = scriptedModel([
      [`${T}write_file`, { path: "src/a.ts", content: "const needle = 1;\n" }],
      [`${T}edit_file`, { path: "src/a.ts", old_string: "1", new_string: "2" }],
      [`${T}execute_command`, { command: "cp src/a.ts src/b.ts; cat src/b.ts" }],
      [`${T}grep`, { pattern: "need\\w+" }],
      [`${T}list_files`, { path: "." }],
      [`${T}execute_command`, { command: "echo building; echo built > out.txt", background: true }],
      (results) => [`${T}get_process_output`, { pid: pid(results), wait: true }],
      [`${T}read_file`, { path: "out.txt" }],
      [`${T}execute_command`, { command: "sleep 1000", timeout: 0.2 }],
    ]);
    await new Agent({ id: "a", name: "a", instructions: "work", model, workspace }).generate("go", { maxSteps: 20 });
    expect(results[2]).toBe("const needle = 2;\n");
    expect(results[3]).toContain("./src/a.ts:1:7: const needle = 2;\n./src/b.ts:1:7: const needle = 2;");
    expect(results[4]).toMatch(/src\n.*a\.ts\n.*b\.ts/);
    expect(results[6]).toMatch(/building\n+Exit code: 0/);
    expect(results[7]).toContain("built");
    expect(results[8]).toMatch(/timed out/);
    expect(await (await reader(config)).readFile("/workspace/out.txt", "utf8")).toBe("built\n");
  });

  test("arguments stay text, output is streamed and bounded, and a stop ends its processes", async () => {
    const { fs, sandbox } = await open({ provider });
    const heard = [];
    const onStdout = (data) => heard.push(data);
    const result = await sandbox.executeCommand("printf", ["%s|", "a b", "$(x)", "it's", ""], { onStdout });
    expect(result).toMatchObject({ success: true, stdout: "a b|$(x)|it's||", timedOut: false });
    expect(heard.join("")).toBe(result.stdout);
    expect(await sandbox.executeCommand("printf 0123456789; exit 124", [], { maxRetainedBytes: 4 })).toMatchObject({
      stdout: "6789",
      stdoutTruncated: true,
      stdoutDroppedBytes: 6,
      timedOut: false,
    });

    const [first, second] = [await sandbox.processes.spawn("sleep 1000"), await sandbox.processes.spawn("sleep 1001")];
    expect(await sandbox.processes.kill(first.pid)).toBe(true);
    expect(await first.wait()).toMatchObject({ exitCode: 137, killed: true, success: false });
    expect(await sandbox.processes.list()).toEqual([{ pid: second.pid, command: "sleep 1001", running: true }]);
    await sandbox._stop();
    expect(await second.wait()).toMatchObject({ success: false });
    expect((await sandbox.executeCommand("echo again > f")).success).toBe(true);
    expect(await fs.readFile("/workspace/f", "utf8")).toBe("again\n");
  });

  test("a process has the stdin that its mode asks for, and a real one answers while it runs", async () => {
    const { fs, sandbox } = await open({ provider });
    const { processes } = sandbox;
    const isReal = provider !== "just-bash";
    const deaf = await processes.spawn("cat", isReal ? { stdinMode: "ignore" } : {});
    await expect(deaf.sendStdin("x")).rejects.toThrow(/EINVAL.*stdinMode: "pipe"/);
    expect([(await deaf.wait()).exitCode, (await sandbox.executeCommand("cat")).exitCode]).toEqual([0, 0]);

    const copy = await processes.spawn("cat > copy", { stdinMode: "pipe" });
    await copy.sendStdin("a");
    await pipeline([Buffer.of(0xc3), Buffer.of(0xa9, 0xff)], copy.writer);
    await copy.wait();
    expect([...(await fs.readFile("/workspace/copy"))]).toEqual([0x61, 0xc3, 0xa9, 0xff]);
    const tty = { cols: 80, rows: 24 };
    for (const options of [{ stdinMode: "inherit" }, { stdinMode: "ignore", tty }]) {
      await expect(processes.spawn("true", options)).rejects.toMatchObject({ code: "EINVAL" });
    }
    if (!isReal) return;

    // As Mastra's client of language servers does: no mode, and framed messages through both streams.
    const server = await processes.spawn("cat");
    const answers = server.reader[Symbol.asyncIterator]();
    for (const body of ['{"id":1}', `{"id":"${"é😀".repeat(30_000)}"}`]) {
      const message = Buffer.from(`Content-Length: ${Buffer.byteLength(body)}\r\n\r\n${body}`);
      server.writer.write(message);
      let answer = Buffer.of();
      while (answer.length < message.length) answer = Buffer.concat([answer, (await answers.next()).value]);
      expect(answer.equals(message)).toBe(true);
    }
    await server.closeStdin();
    expect([(await answers.next()).done, server.exitCode]).toEqual([true, 0]);

    const terminal = await processes.spawn("read -r _; stty size >&2", { tty });
    await terminal.resize(100, 30);
    await terminal.sendStdin("\n");
    expect(await terminal.wait()).toMatchObject({ exitCode: 0, stdout: expect.stringContaining("30 100"), stderr: "" });
  });

  test("another sandbox finds a process, with its output and exit code", async () => {
    const { fs, sandbox } = await open({ provider });
    const spawned = await sandbox.processes.spawn("echo hello; exit 5");
    await spawned.wait();
    const found = await new S3CachedSandbox({ filesystem: fs, provider }).processes.get(spawned.pid);
    expect([found.stdout, found.exitCode]).toEqual(["hello\n", 5]);
    expect(await sandbox.processes.get("../..")).toBeUndefined();
  });
});

test.runIf(hasBubblewrap)("the file tools see what a process has written, and write on top of it", async () => {
  const { sandbox, workspace } = await open({ provider: NO_AUTOSAVE });
  const tools = await createWorkspaceTools(workspace);
  const step = await startBuild(sandbox.shell);
  for (const [made, name, input, expected] of [
    ["a", "read_file", { path: "build.log" }, "built a"],
    ["b", "grep", { pattern: "built b" }, "build.log:2:1: built b"],
    ["c", "list_files", { path: "." }, "c.o"],
    ["d", "file_stat", { path: "d.o" }, "Type: file"],
    ["e", "edit_file", { path: "build.log", old_string: "built e", new_string: "seen" }, "Replaced 1"],
  ]) {
    await step(made);
    expect(await tools[T + name].execute(input, { workspace })).toContain(expected);
  }
  expect((await sandbox.executeCommand("tail -2 build.log")).stdout).toBe("built d\nseen\n");
});

/** A local folder is listed in the order of the disk, which Node sorts and Bun does not. */
const inOrder = (answer) => (Array.isArray(answer) ? answer.toSorted((a, b) => (a.name < b.name ? -1 : 1)) : answer);

/** The same files in a workspace and in Mastra's own LocalFilesystem. */
async function twins(files: Record<string, string>) {
  const basePath = tempDir();
  for (const [path, content] of Object.entries(files)) {
    mkdirSync(dirname(join(basePath, path)), { recursive: true });
    writeFileSync(join(basePath, path), content);
  }
  const { fs, filesystem } = await open();
  await fs.importFrom({ directory: basePath }, { to: "/workspace" });
  return [filesystem, new LocalFilesystem({ basePath })];
}

test("each file method answers, or fails, as Mastra's own filesystem does", async () => {
  const pair = await twins({ f: "one", "d/g.ts": "two", "d/e/h.md": "three" });
  const calls = [
    ["readFile", "f"],
    ["readFile", "f", { encoding: "base64" }],
    ["readFile", "absent"],
    ["readFile", "d"],
    ["stat", "absent"],
    ["exists", "d/e/"],
    ["writeFile", "f", "x", { overwrite: false }],
    ["writeFile", "f", "x", { expectedMtime: new Date(5) }],
    ["writeFile", "new/f", "x", { recursive: false }],
    ["writeFile", "new/f", Buffer.of(255)],
    ["appendFile", "log/l", "x"],
    ["copyFile", "absent", "c"],
    ["copyFile", "d", "c"],
    ["copyFile", "d", "c", { recursive: true }],
    ["copyFile", "f", "c/g.ts", { overwrite: false }],
    ["copyFile", "f", "c/g.ts"],
    ["moveFile", "absent", "m"],
    ["moveFile", "f", "c/g.ts", { overwrite: false }],
    ["moveFile", "c", "m/n"],
    ["mkdir", "f"],
    ["mkdir", "d"],
    ["mkdir", "p/q"],
    ["rmdir", "d"],
    ["rmdir", "f"],
    ["rmdir", "absent"],
    ["rmdir", "absent", { force: true }],
    ["rmdir", "p/q"],
    ["deleteFile", "d"],
    ["deleteFile", "absent"],
    ["deleteFile", "absent", { force: true }],
    ["deleteFile", "log/l"],
    ["readdir", "absent"],
    ["readdir", "f"],
    ["readdir", "d", { recursive: true, extension: "md" }],
    ["readdir", ".", { recursive: true, maxDepth: 1 }],
    ["rmdir", "d", { recursive: true }],
    ["readdir", ".", { recursive: true }],
  ];
  for (const [method, ...args] of calls) {
    const [ours, theirs] = await Promise.all(pair.map((fs) => fs[method](...args).catch((error) => error.name)));
    expect(inOrder(ours), `${method} ${JSON.stringify(args)}`).toEqual(inOrder(theirs));
  }
});

test("the grep and list tools print what they do on a local folder, and read no file one by one", async () => {
  const pair = await twins({
    ".gitignore": "node_modules\n",
    ".hidden/h.ts": "needle\n",
    "node_modules/m/index.js": "needle\n".repeat(1500),
    "src/a.ts": "a\nb\n😀é Needle ٣ 42\nc\nneedle needle\r\nd",
    "src/b c.md": "éneedle\n-e\n",
    "src/pic.png": "needle\n",
  });
  const [ours, theirs] = await Promise.all(
    pair.map(async (filesystem) => {
      const workspace = new Workspace({ filesystem });
      const tools = await createWorkspaceTools(workspace);
      return async (name, input) => (await tools[T + name].execute(input, { workspace })).split("\n").sort();
    }),
  );
  const reads = vi.spyOn(pair[0], "readFile");
  const listings = vi.spyOn(pair[0], "readdir");
  for (const input of [
    { pattern: "needle" },
    { pattern: "needle", caseSensitive: false, contextLines: 1 },
    { pattern: "needle", caseSensitive: false, maxCount: 1, includeHidden: true },
    { pattern: "\\bneedle\\b", path: "src" },
    { pattern: "\\d+|^-e$", path: "src/**/*.{ts,md}" },
    { pattern: "(?<=N)e{2}" },
    { pattern: "absent" },
  ]) {
    expect(await ours("grep", input), JSON.stringify(input)).toEqual(await theirs("grep", input));
  }
  for (const input of [{ path: "." }, { path: "src", maxDepth: 1 }, { path: ".", showHidden: true }]) {
    expect(await ours("list_files", input)).toEqual(await theirs("list_files", input));
  }
  expect(reads.mock.calls.filter(([path]) => !path.endsWith(".gitignore"))).toEqual([]);
  expect(listings).not.toHaveBeenCalled();
  // These are left to Mastra.
  for (const pattern of ["\\u00e9 N", "\\A", "[^]42"]) {
    expect(await ours("grep", { pattern })).toEqual(await theirs("grep", { pattern }));
  }
  const capped = { pattern: "needle", path: ".", caseSensitive: true, includeHidden: false, maxTotalMatches: 5 };
  expect((await pair[0].grep(capped)).flatMap(({ matches }) => matches)).toHaveLength(5);
});

test("it refuses a write on a read-only mount, and an edit that would damage a file", async () => {
  const { config, filesystem } = await open();
  await filesystem.writeFile("old.txt", Buffer.from("café", "latin1"));
  const text = await filesystem.readFile("old.txt", { encoding: "utf8" });
  await expect(filesystem.writeFile("old.txt", `${text}!`)).rejects.toThrow("not valid UTF-8");
  const readOnly = new S3CachedFilesystem({ filesystem: await reader(config) });
  expect(readOnly.readOnly).toBe(true);
  await expect(readOnly.deleteFile("old.txt")).rejects.toMatchObject({ name: "WorkspaceReadOnlyError" });
  expect(await readOnly.stat("/workspace/old.txt")).toMatchObject({ size: 4, mimeType: "text/plain" });
});
