import { randomBytes } from "node:crypto";
import { createBashTool, createGlobTool, createGrepTool } from "@flue/runtime";
import { afterAll, afterEach, beforeAll, describe, expect, test } from "vitest";
import { acceleratedFsSandbox, closeAllSandboxes } from "../../flue/index.ts";
import { startAgent, type TestAgent } from "./agent.ts";
import { bash, edit, failed, glob, grep, ok, read, type Step, write } from "./script.ts";
import { newSite, pausingCommand } from "./site.ts";

let agent: TestAgent;
let conversations = 0;
beforeAll(async () => {
  agent = await startAgent();
});
afterEach(closeAllSandboxes);
afterAll(() => agent.stop());

const send = (...steps: Step[]) => agent.send(`conversation-${conversations++}`, ...steps);
const containing = (text: string) => expect.stringContaining(text);

function setUp(options = {}, mount = {}, site = newSite()) {
  const factory = () => acceleratedFsSandbox({ ...site.options(mount), ...options });
  agent.use(factory);
  return { site, factory };
}

/** A file whose bytes are in the store and in no cache. */
async function coldSite() {
  const site = newSite();
  await site.elsewhere({}, async (fs) => {
    await fs.mkdir("/workspace");
    await fs.writeFile("/workspace/cold.txt", `needle\n${randomBytes(300_000).toString("hex")}\n`);
  });
  return site;
}

test("all six tools work on one workspace", async () => {
  const { site } = setUp();
  const results = await send(
    write("src/a.ts", "const needle = 1;\nconst hay = 2;\n"),
    edit("src/a.ts", "hay", "straw"),
    read("/workspace/src/a.ts"),
    bash("mkdir .hidden && echo 'needle (a.b)' > .hidden/b.md && ls src"),
    grep("need+le"),
    grep("(a.b)", { literal: true, include: "*.md" }),
    grep("straw", { path: "src/a.ts" }),
    grep("absent"),
    glob("*.ts"),
    glob("*.none"),
    read("missing"),
    bash("echo oops >&2; exit 3"),
  );
  expect(results).toEqual([
    ok(containing("Successfully wrote")),
    ok(containing("Successfully edited")),
    ok("const needle = 1;\nconst straw = 2;\n"),
    ok("a.ts"),
    ok("./.hidden/b.md:1:needle (a.b)\n./src/a.ts:1:const needle = 1;"),
    ok("./.hidden/b.md:1:needle (a.b)"),
    ok("src/a.ts:2:const straw = 2;"),
    ok("No matches found."),
    ok("./src/a.ts"),
    ok("No files found matching pattern."),
    failed("ENOENT: no such file or directory, open '/workspace/missing'"),
    ok("oops\n\nCommand exited with code 3"),
  ]);
  expect(await site.read("/workspace/src/a.ts")).toBe("const needle = 1;\nconst straw = 2;\n");
});

test("a tool call that writes costs one PUT, and one that looks costs nothing", async () => {
  const { site } = setUp();
  const costs: string[] = [];
  const tally = () =>
    costs.push(
      site.requests
        .splice(0)
        .map(({ kind }) => kind)
        .join(),
    );
  const writing = [
    write("new/deep/file", "one"),
    edit("new/deep/file", "one", "two"),
    bash("for i in $(seq 200); do echo $i > f$i; done"),
    bash("cd / && rm -r workspace"),
    write("new/file", "in a cwd that was missing"),
    bash("cd / && rm -r workspace"),
    bash("echo again > file"),
    bash("seq 5000"),
  ];
  const looking = [read("file"), grep("again"), glob("*"), bash("ls -lR; cat file > /dev/null")];
  const results = await send(tally, ...[...writing, ...looking].flatMap((call) => [call, tally]));
  expect(results.filter(({ isError, text }) => isError || text.includes("exited with"))).toEqual([]);
  expect(costs.slice(1)).toEqual([...writing.map(() => "put"), ...looking.map(() => "")]);
});

test("parallel calls all land, edits of one file included", async () => {
  const { site } = setUp();
  const numbers = [0, 1, 2, 3, 4, 5, 6, 7];
  const results = await send(
    write("shared", numbers.map((n) => `old${n}`).join()),
    { parallel: numbers.flatMap((n) => [edit("shared", `old${n}`, `new${n}`), write(`same/parent/${n}`, `${n}`)]) },
    bash("cat same/parent/*"),
  );
  expect(results.filter(({ isError }) => isError)).toEqual([]);
  expect(results.at(-1)).toEqual(ok("01234567"));
  expect(await site.read("/workspace/shared")).toBe(numbers.map((n) => `new${n}`).join());
});

test("the agent's own cwd applies on top of the sandbox's, and a missing one is an error in every tool", async () => {
  const { factory } = setUp({ cwd: "/base" });
  agent.use(factory, { cwd: "repo" });
  expect(await send(bash("pwd"), grep("x"), glob("*"), write("file", "x"), bash("pwd"), grep("x"))).toEqual([
    ok(containing("cannot run in '/base/repo': No such file")),
    failed(containing("/base/repo")),
    failed(containing("/base/repo")),
    ok(containing("Successfully")),
    ok("/base/repo"),
    ok("./file:1:x"),
  ]);
});

test("an agent that has replaced its cwd with a dangling link can take the next message", async () => {
  setUp();
  await send(bash("cd / && rmdir workspace && ln -s gone/away workspace"));
  expect(await send(write("/gone/away/file", "back"), bash("cat file"))).toEqual([ok(expect.any(String)), ok("back")]);
});

test("an abort reaches the command, which writes nothing more", async () => {
  const { bashOptions, started, resume } = pausingCommand();
  const { site, factory: render } = setUp({ bashOptions });
  const factory = render();
  const tools = factory.tools(await factory.createSandbox({ id: "a" }), { subagents: {} });
  const controller = new AbortController();
  const input = { command: "echo kept > file; pause; echo late > file", timeout: 100 };
  const call = tools.find(({ name }) => name === "bash").execute("call", input, controller.signal);
  await started;
  controller.abort();
  await expect(call).rejects.toMatchObject({ name: "AbortError" });
  resume();
  await factory.close();
  expect(await site.read("/workspace/file")).toBe("kept\n");
});

describe("edit", () => {
  test("keeps a byte order mark and line ends, and refuses a file that it would damage", async () => {
    const { factory } = setUp();
    const fs = await factory().filesystem();
    const latin1 = Buffer.from("café old", "latin1");
    await fs.writeFile("/workspace/marked", "\ufeffcafé\r\nold\r\n");
    await fs.writeFile("/workspace/latin1", latin1);
    expect(await send(edit("marked", "old", "new"), edit("latin1", "old", "new"), read("latin1"))).toEqual([
      ok(containing("Successfully")),
      failed(containing("is not valid UTF-8")),
      ok("caf\ufffd old"),
    ]);
    expect(await fs.readFile("/workspace/marked", "utf8")).toBe("\ufeffcafé\r\nnew\r\n");
    expect(latin1.equals(await fs.readFile("/workspace/latin1"))).toBe(true);
  });

  test.each([
    ["file", "old\nadded\n"],
    ["another", "new\n"],
  ])("loses nothing written to %s between its read and its write", async (name, expected) => {
    const factory = setUp().factory();
    const sandbox = await factory.createSandbox({ id: "a" });
    const fs = await factory.filesystem();
    await sandbox.writeFile("file", "old\n");
    const readFile = (path) => sandbox.readFile(path).finally(() => fs.appendFile(`/workspace/${name}`, "added\n"));
    const tool = factory.tools({ ...sandbox, readFile }, { subagents: {} }).find(({ name }) => name === "edit");
    const editing = tool.execute("call", { path: "file", oldText: "old", newText: "new" });
    if (name === "file") await expect(editing).rejects.toThrow("changed during the edit");
    else await editing;
    expect(await sandbox.readFile("file")).toBe(expected);
  });
});

describe("a failure is no result", () => {
  test("grep, read and bash report file data that cannot be fetched", async () => {
    const { site } = setUp({}, {}, await coldSite());
    const results = await send(
      () => site.refuse("get"),
      grep("needle"),
      read("cold.txt"),
      bash("cat cold.txt 2>/dev/null || true"),
      () => site.refuse(),
      grep("needle"),
    );
    expect(results).toEqual([
      failed(containing("EACCES")),
      failed(containing("EACCES")),
      ok(expect.stringMatching(/EACCES.*exited with code 74$/s)),
      ok("./cold.txt:1:needle"),
    ]);
  });

  test("glob reports a store that is down, where Flue's own finds no files", async () => {
    const { site, factory } = setUp({}, { leaseMs: 1 }, await coldSite());
    const sandbox = await factory().createSandbox({ id: "a" });
    let flues: unknown;
    const results = await send(
      () => site.refuse("get", "list"),
      glob("*.txt"),
      async () => {
        const exec = async () => ({ stdout: "", stderr: "bash: EACCES", exitCode: 74 });
        flues = (await createGlobTool({ ...sandbox, exec }).execute("call", { pattern: "*.txt" })).content;
        site.refuse();
      },
      glob("*.txt"),
    );
    expect(results).toEqual([failed(containing("EACCES")), ok("./cold.txt")]);
    expect(flues).toEqual([{ type: "text", text: "No files found matching pattern." }]);
  });

  test("grep reports a malformed pattern and a missing path", async () => {
    setUp();
    const results = await send(write("file", "x"), grep("a(b"), grep("x", { path: "gone" }));
    expect(results.slice(1)).toEqual([failed(expect.any(String)), failed(containing("No such file"))]);
  });

  test("a write past the quota changes nothing, not even its parents", async () => {
    const { factory } = setUp({}, { quota: { bytes: 100, files: 2 } });
    const fs = await factory().filesystem();
    const { revision } = fs;
    const refused = await send(write("new/folder/big", "x".repeat(101)), bash("ls -A"));
    expect(refused).toEqual([failed(containing("EDQUOT")), ok("(no output)")]);
    expect(fs.revision).toBe(revision);
    expect(
      await send(write("a/full", "x".repeat(100)), bash("echo more >> a/full || true"), bash("rm a/full; touch b c")),
    ).toEqual([ok(containing("Successfully")), ok(expect.stringMatching(/EDQUOT.*code 74$/s)), ok("(no output)")]);
    expect(await send(write("d", ""))).toEqual([failed(containing("EDQUOT"))]);
  });

  test("a read-only mount refuses writes and serves the rest, oversized output included", async () => {
    setUp({}, { mode: "readonly" }, await coldSite());
    const results = await send(
      write("file", ""),
      bash("rm -f cold.txt"),
      grep("needle"),
      bash("seq 3000"),
      bash("ls /tmp"),
    );
    expect(results.slice(0, 3)).toEqual([
      failed(containing("EROFS")),
      ok(expect.stringMatching(/EROFS.*code 74$/s)),
      ok("./cold.txt:1:needle"),
    ]);
    expect(results[3].text).toContain(`/tmp/${results[4].text}`);
    expect((await send(bash("echo scratch > /tmp/note"), read("/tmp/note")))[1]).toEqual(ok("scratch\n"));
  });

  test("a write that the store refuses is tried once", async () => {
    const { site, factory } = setUp({}, { storeTimeoutMs: 200 });
    const sandbox = await factory().createSandbox({ id: "a" });
    site.refuse("put");
    site.requests.length = 0;
    await expect(sandbox.writeFile("a/b", "")).rejects.toMatchObject({ code: "EACCES" });
    expect(site.requests.filter(({ kind }) => kind === "put")).toHaveLength(1);
    site.refuse();
  });

  test("a timeout is answered only once the command's writes are durable", async () => {
    const { site } = setUp();
    let stored: string | undefined;
    const results = await send(bash("echo kept > file; sleep 60", 1.5), async () => {
      stored = await site.read("/workspace/file");
    });
    expect(results).toEqual([ok(expect.stringMatching(/timed out after 1500 ms.*code 124$/s))]);
    expect(stored).toBe("kept\n");
    expect(await send(bash("sleep 0.1; echo in time", 100))).toEqual([ok("in time")]);
  });
});

describe("oversized output", () => {
  const spillPath = (text: string) => /Full output: (\S+)/.exec(text)?.[1];

  test("is kept in a private file that the model can search after a restart", async () => {
    const { site } = setUp();
    const [{ text }] = await send(bash("seq 5000; exit 2"));
    expect(text).toMatch(/\n4999\n5000\n+.*23893 bytes, 5000 lines.*\n\nCommand exited with code 2$/);
    await closeAllSandboxes();
    setUp({ managerConfig: newSite().managerConfig }, {}, site);
    const path = spillPath(text);
    expect(await send(grep("^17$", { path }), bash(`stat -c %a ${path}`))).toEqual([ok(`${path}:17:17`), ok("600")]);
  });

  test("of one long line is cut between characters, and the notice survives", async () => {
    const { site, factory } = setUp({ output: { spillPath: "/spills" } });
    const line = "😀".repeat(40_000);
    await (await factory().filesystem()).writeFile("/workspace/line", line);
    const [{ text }] = await send(bash("cat line"));
    expect(text).toMatch(/^(😀){10000,}\n+\[Output truncated: 160000 bytes.* \/spills\/\S+$/u);
    expect(await site.read(spillPath(text))).toBe(line);
  });

  test("starts just past what Flue shows", async () => {
    setUp();
    const [whole, none, cut] = await send(bash("seq 2000"), bash("ls -A /tmp"), bash("seq 2001"));
    expect(whole.text.split("\n")).toHaveLength(2000);
    expect(whole.text).toMatch(/^1\n.*\n2000$/s);
    expect(none).toEqual(ok("(no output)"));
    expect(spillPath(cut.text)).toMatch(/^\/tmp\//);
  });

  test("is not cut for grep and glob, which read from the top, nor for the application unless it asks", async () => {
    const { factory } = setUp({ output: { maxBytes: 400 } });
    const results = await send(
      bash("seq 3000 > many; touch file{100..199}"),
      grep("."),
      glob("file*"),
      bash("seq 500"),
    );
    expect(results[1].text).toMatch(/^.\/many:1:1\n.*Showing 100 of 3000 matches/s);
    expect(results[2].text.split("\n")).toHaveLength(100);
    expect(results[3].text).toContain("Output truncated");
    expect((await (await factory().createSandbox({ id: "a" })).exec("cat many")).stderr).toContain("Output truncated");
    const unlimited = await setUp().factory().createSandbox({ id: "a" });
    expect((await unlimited.exec("seq 20000")).stdout).toHaveLength(108_894);
  });

  test("is not cut for a custom command's own use of the sandbox", async () => {
    const execute = async () => ({
      stdout: `${(await inner.exec("seq 20000")).stdout.length}`,
      stderr: "",
      exitCode: 0,
    });
    const inner = await setUp().factory().createSandbox({ id: "a" });
    setUp({ bashOptions: { customCommands: [{ name: "nested", trusted: true, execute }] } });
    expect(await send(bash("nested"))).toEqual([ok("108894")]);
  });
});

describe("what the adapter works around in Flue", () => {
  test("its bash tool cuts output without a word, at the limits that the adapter assumes", async () => {
    const sandbox = await setUp().factory().createSandbox({ id: "a" });
    const shown = async (command) => (await createBashTool(sandbox).execute("call", { command })).content[0].text;
    expect(await shown("seq 2001")).toMatch(/^2\n[\d\n]*\n2001$/);
    expect(await shown("printf %51201s x | tr ' ' x")).toBe("x".repeat(51_200));
  });

  test("its grep tool uses grep, which searches dot-directories, and not rg", async () => {
    const sandbox = await setUp().factory().createSandbox({ id: "a" });
    const commands: string[] = [];
    const exec = (command, options) => commands.push(command) && sandbox.exec(command, options);
    await createGrepTool({ ...sandbox, exec }).execute("call", { pattern: "x" });
    expect(commands).toEqual(["rg --version", "grep -rnH -E -- 'x' '.'"]);
  });
});
