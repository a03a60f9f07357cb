import { once } from "node:events";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { expect, test } from "vitest";
import { RELEASED } from "../docs/manual.ts";
import { checkout } from "../support/packed.ts";
import { tempDir } from "../support/temp.ts";
import { folderOf } from "../support/tree.ts";
import { json, mount, ok, onTerminal, s3cfs, start } from "./s3cfs.ts";

const COMMANDS =
  "shell exec run ps logs wait kill mcp import export log show diff restore revert merge ls prune copy snapshot fork status config gc check destroy doctor".split(
    " ",
  );
const read = (path: string) => readFileSync(join(checkout, path), "utf8");

test("--version, and --help with examples for every command: all of it in the manual, and all that was released", async () => {
  expect((await ok(["--version"])).stdout).toBe(`${JSON.parse(read("package.json")).version}\n`);
  const overview = (await ok(["--help"])).stdout;
  const manual = read("docs/reference/cli.md");
  const helps = await Promise.all(
    COMMANDS.map(async (name) => {
      const { stdout } = await ok([name, "--help"]);
      expect(overview).toContain(`\n  ${name} `);
      expect(stdout).toContain(`Examples:\n  s3cfs ${name}`);
      for (const word of [`s3cfs ${name}`, ...stdout.match(/--[a-z-]+/g)]) expect(manual).toContain(word);
      return stdout;
    }),
  );
  const offered = new Set([overview, ...helps].join().match(/--[a-z-]+|s3cfs [a-z]+/g));
  const released = RELEASED.page("cli.md").match(/(?<=^\| .*`)(--[a-z-]+|s3cfs [a-z]+)/gm);
  expect(released.length).toBeGreaterThan(50);
  // That one is a second spelling, which flags.test.ts uses.
  expect(released.filter((word) => !offered.has(word))).toEqual(["--endpoint-url"]);
});

test.each([
  [[], "Usage:"],
  [["stats"], "Did you mean status?"],
  [["log", "--nope"], "unknown option '--nope'"],
  [["log", "-n", "-1"], "whole number"],
  [["diff"], "missing required argument"],
  [["gc", "--keep", "7"], "a unit"],
  [["snapshot", "a", "--list"], "exactly one of"],
  [["destroy"], "--yes"],
  [["status", "-w", "https://example.test/bucket"], "--endpoint"],
  [["status", "-w", "s3:/bucket"], "s3://bucket/prefix"],
  [["status", "-w", ""], "Give a folder"],
])("misuse exits with 2: %j", async (args, message) => {
  const cwd = tempDir();
  expect(await s3cfs(args, { cwd })).toMatchObject({ code: 2, stdout: "", stderr: expect.stringContaining(message) });
  expect(readdirSync(cwd)).toEqual([]);
});

test.each([
  ["log"],
  ["diff", "0"],
  ["status"],
  ["check"],
  ["export", "out"],
  ["snapshot", "name"],
  ["restore", "0"],
  ["gc"],
  ["import", "absent"],
])("an expected error is one line, and creates no workspace: %s", async (...args) => {
  const cwd = tempDir();
  const stderr = expect.stringMatching(/^s3cfs: (ENODEV|ENOENT): .*\n$/);
  expect(await s3cfs(args, { cwd })).toMatchObject({ code: 1, stdout: "", stderr });
  expect(readdirSync(cwd)).toEqual([]);
});

test("the workspace is -w, then $S3CFS_WORKSPACE, then ./.s3cfs, which `import .` leaves out", async () => {
  const cwd = folderOf({ file: "x" });
  const imported = await ok(["import", ".", "--cache-dir", join(tempDir(), "cache")], { cwd });
  expect(imported).toMatchObject({
    stdout: "",
    stderr: expect.stringMatching(
      /^Created a workspace at .*\.s3cfs\.\nImported 1 file \(1 B\) into \/workspace as revision \d+\.\n$/,
    ),
  });
  expect(await (await mount({ directory: join(cwd, ".s3cfs"), mode: "readonly" })).readdir("/workspace")).toEqual([
    "file",
  ]);

  const env = { S3CFS_WORKSPACE: join(cwd, ".s3cfs/") };
  expect(await json(["status"], { env })).toMatchObject({ workspace: join(cwd, ".s3cfs"), files: 1 });
  const [other, cache] = [tempDir(), join(tempDir(), "cache")];
  await ok(["-w", other, "--prefix", "a/b", "exec", "true", "--cache-dir", cache], { env });
  expect([join(other, "a/b/.s3cfs/head"), cache].map(existsSync)).toEqual([true, true]);
});

test("a closed pipe ends it quietly", async () => {
  const directory = tempDir();
  await (await mount({ directory })).writeFile("/long", "a line\n".repeat(300_000));
  for (const args of [
    ["diff", "0"],
    ["exec", "--readonly", "cat /long"],
  ]) {
    const child = start([...args, "-w", directory]);
    child.stdout.once("data", () => child.stdout.destroy());
    expect(await Promise.all([text(child.stderr), once(child, "close")])).toEqual(["", [0, null]]);
  }
});

test("colour and the progress bar are for terminals, and NO_COLOR turns colour off", async () => {
  const env = { S3CFS_WORKSPACE: tempDir() };
  const imported = await onTerminal(["import", folderOf({ file: "x" })], { env }).ended;
  expect(imported.raw).toMatch(/Importing \[.*\] \d+%.*Imported 1 file/s);
  expect((await onTerminal(["log"], { env }).ended).raw).toContain("\x1b[33m");
  expect((await onTerminal(["log"], { env: { ...env, NO_COLOR: "1" } }).ended).raw).toMatch(
    /^\d+ +\S+Z {2}import \S+\r\n$/,
  );
  expect((await ok(["log"], { env })).stdout).toMatch(/^\d+ +\S+Z {2}import \S+\n$/);
});

test("an agent's control characters never reach the terminal raw", async () => {
  const hostile = "\x1b]0;owned\x07\x9b2J\x7f\r\b\u202eé\n";
  const directory = tempDir();
  const fs = await mount({ directory, name: hostile, leaseMs: 600_000 });
  const work = async (fs) => {
    await fs.writeFile(`/${hostile}`, "plain \u202e\r\n");
    await fs.writeFile("/contents", hostile);
    await fs.symlink(hostile, "/link");
  };
  await fs.batch(work, { label: hostile });
  const env = { S3CFS_WORKSPACE: directory, NO_COLOR: "1" };
  const unsafe = /[^\P{Cc}\n\t]|\u202e/u;

  const commands = [["log"], ["log", "--json"], ["diff", "0"], ["diff", "0", "--name-status"], ["status"], ["gc"]];
  for (const args of commands) {
    const shown = (await onTerminal(args, { env }).ended).raw.replaceAll("\r\n", "\n");
    expect(shown).toContain("owned");
    expect(shown).not.toMatch(unsafe);
  }
  const piped = (await ok(["diff", "0"], { env })).stdout;
  expect(piped.replace("+plain \u202e\r\n", "")).not.toMatch(unsafe);
  expect(await json(["log"], { env })).toMatchObject([{ label: hostile }]);
});
