import { randomBytes } from "node:crypto";
import { buffer, text } from "node:stream/consumers";
import { generateText, jsonSchema, stepCountIs, tool } from "ai";
import { createBashTool } from "bash-tool";
import { describe, expect, onTestFinished, test } from "vitest";
import { workspaceSandbox } from "../../src/adapters/ai/index.ts";
import { hasBubblewrap } from "../support/bubblewrap.ts";
import { bucketBehindProxy, folder, mount, reader } from "../workspace/helpers.ts";
import { NO_AUTOSAVE, startBuild } from "./build.ts";
import { scriptedModel } from "./model.ts";
import { PROVIDERS } from "./providers.ts";

async function open(options = {}, config = folder()) {
  const filesystem = await mount(config);
  const sandbox = workspaceSandbox({ filesystem, ...options });
  onTestFinished(() => sandbox.close());
  return { filesystem, sandbox, config };
}

describe.each(PROVIDERS)("on %s", (provider) => {
  test("a model drives bash-tool's three tools, and their work is durable and can be taken back", async () => {
    const { filesystem, sandbox, config } = await open({ provider, tags: { turn: "1" } });
    const { tools } = await createBashTool({ sandbox, files: { "a.txt": "one\n", "deep/b.txt": "two\n" } });
    const { model, results } = scriptedModel([
      ["writeFile", { path: "notes/c.txt", content: "drei\n" }],
      ["bash", { command: "cat a.txt deep/b.txt notes/c.txt | sort > sorted; wc -l < sorted; exit 3" }],
      ["readFile", { path: "sorted" }],
      ["readFile", { path: "absent" }],
    ]);
    await generateText({ model, tools, prompt: "go", stopWhen: stepCountIs(9) });
    expect(JSON.parse(results[1])).toEqual({ stdout: "3\n", stderr: "", exitCode: 3 });
    expect(JSON.parse(results[2])).toEqual({ content: "drei\none\ntwo\n" });
    expect(results[3]).toContain("ENOENT");
    expect(await (await reader(config)).readFile("/workspace/sorted", "utf8")).toBe("drei\none\ntwo\n");

    await filesystem.revert({ tags: { turn: "1" } });
    expect(await filesystem.exists("/workspace/sorted")).toBe(false);
    expect(await filesystem.exists("/workspace/a.txt")).toBe(false);
  });

  test("the SDK hands it to a tool as its sandbox", async () => {
    const { sandbox } = await open({ provider, env: { A: "shell", B: "shell" } });
    await sandbox.writeTextFile({ path: "sub/f", content: "x" });
    const run = tool({
      inputSchema: jsonSchema({ type: "object" }),
      execute: (input, { experimental_sandbox }) => experimental_sandbox.run(input),
    });
    const { model, results } = scriptedModel([
      ["run", { command: "echo $A $B; ls", workingDirectory: "sub", env: { B: "call" } }],
      ["run", { command: "printf 'ab😀cd'", maxOutputLength: 3 }],
    ]);
    await generateText({
      model,
      tools: { run },
      prompt: "go",
      stopWhen: stepCountIs(9),
      experimental_sandbox: sandbox,
    });
    expect(results.map((result) => JSON.parse(result))).toEqual([
      { stdout: "shell call\nf\n", stderr: "", exitCode: 0 },
      { stdout: "ab", stderr: "", exitCode: 0, stdoutLength: 6, stderrLength: 0 },
    ]);
    expect(sandbox.description).toBe(sandbox.shell.describe());
  });

  test("a spawned process has two streams, commits at its end, and can be killed or aborted", async () => {
    const { filesystem, sandbox } = await open({ provider });
    const build = await sandbox.spawn({ command: "echo é; echo warn >&2; echo built > out; exit 2" });
    expect(await Promise.all([text(build.stdout), text(build.stderr), build.wait()])).toEqual([
      "é\n",
      "warn\n",
      { exitCode: 2 },
    ]);
    expect(await filesystem.readFile("/workspace/out", "utf8")).toBe("built\n");
    await build.kill();

    const server = await sandbox.spawn({ command: "sleep 1000" });
    await server.kill();
    expect(await server.wait()).toEqual({ exitCode: 143 });

    const controller = new AbortController();
    const request = { command: "sleep 1000", abortSignal: controller.signal };
    const aborted = await sandbox.spawn(request);
    const running = expect(sandbox.run(request)).rejects.toBe("enough");
    controller.abort("enough");
    await expect(aborted.wait()).rejects.toBe("enough");
    await running;
  });

  test("a process has a stdin only if it asks, and that is live under a real provider", async () => {
    const { filesystem, sandbox } = await open({ provider });
    const plain = await sandbox.spawn({ command: "cat" });
    expect(["stdin" in plain, await plain.wait()]).toEqual([false, { exitCode: 0 }]);
    const bytes = randomBytes(200_000);
    const copy = await sandbox.spawn({ command: "cat > copy", stdin: true });
    await new Blob([bytes]).stream().pipeTo(copy.stdin);
    await copy.wait();
    expect(bytes.equals(await filesystem.readFile("/workspace/copy"))).toBe(true);
    const tty = { cols: 80, rows: 24 };
    await expect(sandbox.spawn({ command: "true", tty })).rejects.toThrow(/EINVAL.*stdin: true/);
    if (provider === "just-bash") return;

    for (const [options, steps] of [
      [
        {},
        [
          ["echo $((6 * 7))", "42\n"],
          ["echo $((7 * 7))", "49\n"],
        ],
      ],
      [
        { tty },
        [
          ["stty size", "24 80"],
          ["stty size", "30 100"],
        ],
      ],
    ]) {
      const repl = await sandbox.spawn({ command: "sh", stdin: true, ...options });
      const [keys, screen] = [repl.stdin.getWriter(), repl.stdout.getReader()];
      for (const [line, answer] of steps) {
        await keys.write(Buffer.from(`${line}\n`));
        for (let shown = ""; !shown.includes(answer); ) shown += Buffer.from((await screen.read()).value);
        if (options.tty) await repl.resize(100, 30);
      }
      await keys.write(Buffer.from("exit 3\n"));
      expect(await repl.wait()).toEqual({ exitCode: 3 });
    }
  });

  test("its file methods keep the SDK's contract", async () => {
    const { sandbox } = await open({ provider });
    await sandbox.writeTextFile({ path: "d/f", content: "\ufeffa\r\nb\r\nc\r\n" });
    await sandbox.run({ command: "ln -s f d/link; ln -s nowhere d/dangling; mkdir d/sub" });
    for (const method of ["readFile", "readBinaryFile", "readTextFile", "stat", "listDirectory"]) {
      expect(await sandbox[method]({ path: "absent/x" }), method).toBeNull();
    }
    expect(await sandbox.readTextFile({ path: "d/link" })).toBe("\ufeffa\r\nb\r\nc\r\n");
    expect(await sandbox.readTextFile({ path: "d/f", startLine: 2, endLine: 3 })).toBe("b\r\nc");
    expect(await sandbox.readTextFile({ path: "d/f", startLine: 3, endLine: 99 })).toBe("c\r\n");
    expect(await sandbox.stat({ path: "d/link" })).toEqual({ type: "file", size: 12 });
    expect(await sandbox.listDirectory({ path: "d/" })).toEqual([
      { name: "dangling", type: "symlink" },
      { name: "f", type: "file" },
      { name: "link", type: "symlink" },
      { name: "sub", type: "directory" },
    ]);
    await expect(sandbox.listDirectory({ path: "d/f" })).rejects.toThrow("ENOTDIR");
    await expect(sandbox.writeTextFile({ path: "d/sub", content: "" })).rejects.toThrow("EISDIR");
    await expect(sandbox.deleteFile({ path: "d/sub" })).rejects.toThrow("EISDIR");
    for (const [path, wasThere] of [
      ["d/link", true],
      ["d/dangling", true],
      ["d/link", false],
    ]) {
      expect(await sandbox.deleteFile({ path })).toBe(wasThere);
    }

    await sandbox.writeTextFile({ path: "old", content: "café", encoding: "ISO-8859-1" });
    expect([...(await sandbox.readBinaryFile({ path: "old" }))]).toEqual([99, 97, 102, 233]);
    const damaged = await sandbox.readFile("old");
    await expect(sandbox.writeFiles([{ path: "old", content: damaged }])).rejects.toThrow("not valid UTF-8");
    await expect(sandbox.writeTextFile({ path: "old", content: "€", encoding: "latin1" })).rejects.toThrow("lacks");
    expect(await sandbox.readTextFile({ path: "old", encoding: "latin1" })).toBe("café");
  });
});

test("a streamed write is whole or absent, and never lands under an attached folder", async () => {
  const library = await mount(folder());
  await library.mkdir("/workspace");
  const { filesystem, sandbox } = await open({ attach: { "/shared": library } });
  const bytes = randomBytes(3 << 20);
  await sandbox.writeFile({ path: "big/file", content: new Blob([bytes]).stream() });
  const broken = () => new ReadableStream({ pull: (controller) => controller.error(new Error("cut")) });
  for (const path of ["big/file", "big/new"]) {
    await expect(sandbox.writeFile({ path, content: broken() })).rejects.toThrow("cut");
  }
  expect(await filesystem.readdir("/workspace/big")).toEqual(["file"]);
  expect((await buffer(await sandbox.readFile({ path: "big/file" }))).equals(bytes)).toBe(true);
  await expect(sandbox.writeFile({ path: "/shared/f", content: new Blob(["x"]).stream() })).rejects.toThrow("EROFS");
  expect(await filesystem.exists("/shared/f")).toBe(false);
});

test("a failure of the store is never a missing file, and a default deadline holds", async () => {
  const { direct, proxy, proxied } = await bucketBehindProxy();
  const writer = await mount(direct);
  await writer.mkdir("/workspace");
  await writer.writeStream("/workspace/f", new Blob([randomBytes(1 << 20)]).stream());
  await writer.close();
  const { sandbox } = await open({ timeoutMs: 50 }, { ...proxied, storeTimeoutMs: 1000 });
  expect((await sandbox.executeCommand("sleep 1000")).exitCode).toBe(124);
  await proxy.close();
  await expect(sandbox.readTextFile({ path: "f" })).rejects.toThrow("EIO");
  expect(() => workspaceSandbox({ filesystem: writer, provder: "local" })).toThrow("did you mean");
});

test.runIf(hasBubblewrap)("file calls see what a process has written, and do not take it for their own", async () => {
  const { filesystem, sandbox } = await open({ provider: NO_AUTOSAVE, tags: { turn: "1" } });
  const step = await startBuild(sandbox.shell);
  await step("a");
  expect(await sandbox.readFile("build.log")).toBe("built a\n");
  await step("b");
  expect(await sandbox.stat({ path: "b.o" })).toEqual({ type: "file", size: 0 });
  await step("c");
  expect(await sandbox.listDirectory({ path: "." })).toContainEqual({ name: "c.o", type: "file" });
  await step("d");
  await sandbox.writeTextFile({ path: "build.log", content: "mine\n" });
  expect((await sandbox.run({ command: "cat build.log" })).stdout).toBe("mine\n");
  await filesystem.revert({ tags: { turn: "1" } });
  expect(await sandbox.readFile("build.log")).toBe("built a\nbuilt b\nbuilt c\nbuilt d\n");
});
