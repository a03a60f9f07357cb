import fc from "fast-check";
import { expect, test } from "vitest";
import { cut, fits } from "../../src/shell/cut-output.ts";
import { WorkspaceShell } from "../../src/shell/shell.ts";
import { ok, stopper, workbench } from "./workbench.ts";

const FLUE = { maxBytes: 51_200, maxLines: 2000 };
const SMALL = { output: { maxBytes: 1000 } };

const seq = (count) => Array.from({ length: count }, (_, index) => `${index + 1}\n`).join("");
const spillPath = ({ stderr }) => /Full output: (\S+)\n$/.exec(stderr)[1];

test("the whole output goes to a private file in the command's commit, and outlasts a restart", async () => {
  const bench = workbench();
  const { fs, shell } = await bench.shell(SMALL);
  const puts = fs.stats().requests.put;
  const result = await shell.exec("touch f; seq 5000; echo oops >&2; exit 3");
  expect(fs.stats().requests.put).toBe(puts + 1);
  expect(result.exitCode).toBe(3);
  expect(result.stdout).toMatch(/^4\d{3}\n[\d\n]+\n5000\n$/);
  expect(result.stderr).toMatch(/^oops\n\[Output truncated: 23898 bytes, 5001 lines in all\] Full output: \/tmp\//);
  expect(Buffer.byteLength(result.stdout + result.stderr)).toBeLessThanOrEqual(1000);
  await fs.close();

  const later = await bench.shell();
  const path = spillPath(result);
  expect(await later.fs.readFile(path, "utf8")).toBe(`${seq(5000)}oops\n`);
  expect(await later.shell.exec(`stat -c %a ${path}; grep -x 17 ${path}`)).toEqual(ok("600\n17\n"));
});

test("output at the limit is whole and leaves no file; one byte more is cut", async () => {
  const { fs, shell } = await workbench().shell(SMALL);
  expect(await shell.exec("printf %1000s x")).toEqual(ok("x".padStart(1000)));
  expect(await fs.exists("/tmp")).toBe(false);
  expect((await shell.exec("printf %1001s x")).stderr).toContain("1001 bytes, 1 line");
});

test("without maxBytes, exec gets everything", async () => {
  const { fs, shell } = await workbench().shell({ output: { spillPath: "/spill" } });
  expect(await shell.exec("seq 30000")).toEqual(ok(seq(30_000)));
  expect(await fs.readdir("/")).toEqual(["workspace"]);
});

test("the runner takes limits for each call, in lines too", async () => {
  const runner = new WorkspaceShell({
    filesystem: await workbench().mount(),
    output: { maxBytes: 10, spillPath: "/o/" },
  });
  expect(await runner.run("seq 2001")).toMatchObject(ok(seq(2001)));
  expect(await runner.run("seq 2000", { output: FLUE })).toMatchObject(ok(seq(2000)));
  const result = await runner.run("seq 2001", { output: FLUE });
  expect(`${result.stdout}\n${result.stderr}`.trim().split("\n")).toHaveLength(2000);
  expect(spillPath(result)).toMatch(/^\/o\/shell-output-/);
});

test.each(["é", "日", "😀"])("one huge last line of %s is cut between characters", async (letter) => {
  const { fs, shell } = await workbench().shell(SMALL);
  const line = letter.repeat(5000);
  const result = await shell.exec("echo first; cat", { stdin: line });
  expect(result.stdout).toMatch(new RegExp(`^${letter}{200,}$`, "u"));
  expect(await fs.readFile(spillPath(result), "utf8")).toBe(`first\n${line}`);
});

test("a cut keeps tails of both streams, and the notice, within the limits", () => {
  const text = fc.string({ unit: fc.constantFrom("a", "\n", "é", "日", "😀", "word "), maxLength: 200, size: "max" });
  const limits = fc.record({ maxBytes: fc.integer({ min: 40, max: 300 }), maxLines: fc.integer({ min: 4, max: 40 }) });
  const property = fc.property(text, text, limits, (stdout, stderr, limits) => {
    const result = cut({ stdout, stderr }, limits, "NOTICE\n");
    expect(fits(result, limits)).toBe(true);
    expect(stdout.endsWith(result.stdout) && result.stdout.isWellFormed()).toBe(true);
    expect(result.stderr).toMatch(/(^|\n)NOTICE\n$/);
    const errTail = result.stderr.slice(0, -"NOTICE\n".length);
    expect((stderr.endsWith("\n") ? stderr : `${stderr}\n`).endsWith(errTail) && errTail.isWellFormed()).toBe(true);
    expect([result.stdout === "", errTail === ""]).toEqual([stdout === "", stderr === ""]);
  });
  fc.assert(property, { seed: 7, numRuns: 500 });
});

test("a cancelled command is cut but leaves no file", async () => {
  const { bashOptions, signal } = stopper();
  const { fs, shell } = await workbench().shell({ ...SMALL, bashOptions });
  const result = await shell.exec("seq 5000; stop; sleep 600", { signal });
  expect(result).toMatchObject({ exitCode: 130, stderr: expect.stringMatching(/aborted\n.*The rest was not kept/) });
  expect(await fs.exists("/tmp")).toBe(false);
});

test("only the newest 20 spill files stay, and other files are left alone", async () => {
  const { fs, shell } = await workbench().shell(SMALL);
  await shell.exec("touch /tmp/mine /tmp/shell-output-notes.txt");
  const paths = [];
  for (let i = 0; i < 23; i++) paths.push(spillPath(await shell.exec("seq 500")));
  const left = (await fs.readdir("/tmp")).map((name) => `/tmp/${name}`);
  expect(left).toEqual(["/tmp/mine", ...paths.slice(3), "/tmp/shell-output-notes.txt"]);
});

test("parallel commands get a file each", async () => {
  const { fs, shell } = await workbench().shell(SMALL);
  const counts = [500, 600, 700, 800];
  const results = await Promise.all(counts.map((count) => shell.exec(`seq ${count}`)));
  expect(await Promise.all(results.map((result) => fs.readFile(spillPath(result), "utf8")))).toEqual(counts.map(seq));
});

test("old spill files keep to a quarter of the quota", async () => {
  const { fs, shell } = await workbench().shell(SMALL, { quota: { bytes: 16_000 } });
  for (let i = 0; i < 6; i++) await shell.exec("seq 500");
  expect(await fs.readdir("/tmp")).toHaveLength(2);
});

test("a spill that the quota refuses is said to be missing, and the command still succeeds", async () => {
  const { fs, shell } = await workbench().shell(SMALL, { quota: { bytes: 2000 } });
  const result = await shell.exec("seq 5000");
  expect(result).toMatchObject({ exitCode: 0, stderr: expect.stringContaining("could not be kept: EDQUOT") });
  expect(await fs.readdir("/tmp")).toEqual([]);
});

test("no path is named when the commit fails", async () => {
  const bench = workbench();
  const { shell } = await bench.shell(SMALL, { storeTimeoutMs: 500 });
  bench.fail("put");
  const result = await shell.exec("seq 5000");
  expect(result).toMatchObject({ exitCode: 74, stderr: expect.stringMatching(/EIO.*\n.*The rest was not kept/) });
});

test("on a read-only mount the file is in scratch space", async () => {
  const bench = workbench();
  await bench.seed("true");
  const { shell } = await bench.shell(SMALL, { mode: "readonly" });
  const path = spillPath(await shell.exec("seq 5000"));
  expect(await shell.exec(`stat -c %a ${path}; wc -l < ${path}`)).toEqual(ok("600\n5000\n"));
});
