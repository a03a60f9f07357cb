import { describe, expect, test } from "vitest";
import { shells } from "./shells.ts";

const ok = (stdout) => ({ stdout, stderr: "", exitCode: 0 });
const commands = ["grep -rn", "grep -rnH", "rg -n"];

describe("a failure is never taken for no match", () => {
  test.each(commands)("%s on a file that cannot be read", async (command) => {
    const { fs, ours } = await shells({ "d/a": "needle\n", "d/b": "needle\n" });
    expect((await ours(`${command} needle d`)).exitCode).toBe(0);
    const read = fs.readFileBuffer.bind(fs);
    const failWith = (text) => {
      fs.readFileBuffer = (path) => (path === "/w/d/a" ? Promise.reject(new Error(text)) : read(path));
    };
    // A failure of the store ends the search, and a fault of one path does not.
    failWith("EIO: no answer");
    expect(await ours(`${command} needle d`)).toMatchObject({ stderr: expect.stringContaining("EIO"), exitCode: 74 });
    failWith("EPERM: no answer");
    expect(await ours(`${command} needle d`)).toEqual({
      stdout: "d/b:1:needle\n",
      stderr: expect.stringContaining("d/a: EPERM: no answer"),
      exitCode: 2,
    });
  });

  test.each(commands)("%s on a folder that cannot be listed", async (command) => {
    const { fs, ours } = await shells({ "d/a": "needle\n" });
    fs.readdirWithFileTypes = () => Promise.reject(new Error("EIO: no answer"));
    expect(await ours(`${command} needle d`)).toMatchObject({ stderr: expect.stringContaining("EIO"), exitCode: 74 });
  });

  test.each(commands)("%s on a missing path, a bad pattern or nothing to find", async (command) => {
    const { ours } = await shells({ "d/a": "hay\n" });
    expect(await ours(`${command} needle gone`)).toMatchObject({
      stderr: expect.stringContaining("gone: No such file or directory"),
      exitCode: 2,
    });
    expect((await ours(`${command} 'needle[' d`)).exitCode).toBe(2);
    expect(await ours(`${command} needle d`)).toEqual({ stdout: "", stderr: "", exitCode: 1 });
  });

  test.each([
    ["grep --nope a f", "unrecognized option '--nope'"],
    ["grep -H a f -m", "requires an argument"],
    ["grep -H -A x a f", "invalid number"],
    ["rg --crlf a f", "unrecognized option '--crlf'"],
    ["rg --sort modified a", "not supported"],
    ["rg '[a-z&&[^b]]' f", "not supported"],
    ["rg 'a\\nb' f", "--multiline"],
    ["rg -t nope a", "unrecognized file type"],
    ["grep -H", "missing pattern"],
    ["grep -E '(a)\\2' f", "Invalid back reference"],
    ["grep -P '(a(?R))' f", "(?R is not supported"],
    ["grep -P '\\X' f", "\\X is not supported"],
    ["grep -HE '(a{2000}){2000}' f", "too big"],
  ])("%s", async (command, message) => {
    const { ours } = await shells({ f: "a\n" });
    expect(await ours(command)).toEqual({ stdout: "", stderr: expect.stringContaining(message), exitCode: 2 });
  });
});

describe("past a limit there is an error, never a shorter answer", () => {
  const files = { "d/big": `${"hay\n".repeat(2000)}needle\n`, "d/small": "needle\n" };
  test.each([...commands, "rg -vc"])("%s is not cut short by just-bash's limits on its own work", async (command) => {
    const line = `${command} '[n][e]\\w*' d`;
    const whole = await (await shells(files)).ours(line);
    const executionLimits = { maxArrayElements: 1000, maxStringLength: 1000, maxLoopIterations: 100 };
    expect(whole.exitCode).toBe(0);
    expect(await (await shells(files, { executionLimits })).ours(line)).toEqual(whole);
  });

  test.each(["grep -r", "rg"])("%s with too much output", async (command) => {
    const { ours } = await shells(files, { executionLimits: { maxOutputSize: 1000 } });
    expect(await ours(`${command} hay d`)).toMatchObject({ stdout: "", exitCode: 2 });
    expect((await ours(`${command} needle d`)).exitCode).toBe(0);
  });
});

describe("grep", () => {
  test("searches dot-files, names that look like globs, and the current folder by default", async () => {
    const { ours } = await shells({ ".hidden/a": "x\n", "[id].ts": "x\n", "i.ts": "y\n" });
    expect(await ours("grep -r x")).toEqual(ok(".hidden/a:x\n[id].ts:x\n"));
    expect(await ours("echo x | grep x /dev/stdin")).toEqual(ok("x\n"));
    expect(await ours("grep x '[id].ts'")).toEqual(ok("x\n"));
  });

  test("passes text through pipes, substitutions and files, and leaves stdin alone", async () => {
    const { ours } = await shells({ é: "ü 1\n" });
    const script = `echo ä; grep -H ü é | cat; echo "$(grep -H ü é)"; grep -H ü é > o; cat o; egrep -H 'ü|x' é; fgrep -H . é
      printf '1\\n1\\n' | while read n; do grep -cH $n é; done`;
    expect((await ours(script)).stdout).toBe(`ä\n${"é:ü 1\n".repeat(4)}é:1\né:1\n`);
  });

  test.each([
    ["-E", "(?:a|b)\\t\\d"],
    ["-E", "(?i)A\\s1"],
    ["-E", "(?P<x>a)\\W"],
    ["-G", "\\x61\\t"],
    ["-E", "^\\p{Ll}\\P{L}"],
    ["-G", "[[:<:]]a[[:>:]]"],
    ["-G", "a[^[:word:]][[:ascii:]]"],
  ])("%s reads %s, which GNU leaves open, as just-bash does", async (dialect, pattern) => {
    const { ours } = await shells({ f: "a\t1\natd\n" });
    expect(await ours(["grep", dialect, pattern, "f"])).toEqual(ok("a\t1\n"));
  });

  test("gives up loudly where back-references would take for ever", async () => {
    const { ours } = await shells({ f: `${"a".repeat(60)}!\n` });
    expect(await ours("grep -E '^(a+)+\\1$' f")).toMatchObject({
      stderr: expect.stringContaining("backtracking limit"),
      exitCode: 2,
    });
  });

  test("takes linear time where a regular expression would not", async () => {
    const { ours } = await shells({ f: `${"a".repeat(5000)}!\n` });
    expect((await ours("grep -HE '^(a+)+$' f")).exitCode).toBe(1);
  });

  test("lets timers run, and stops when cancelled, within one line", async () => {
    const { ours } = await shells({ f: Array.from({ length: 400_000 }, (_, index) => index.toString(2)).join("") });
    const result = await ours("grep -HE '1.{900}[^01]' f; echo late", { signal: AbortSignal.timeout(50) });
    expect(result).toMatchObject({ exitCode: 124, stdout: "" });
  });
});

describe("rg", () => {
  test("takes --, and searches standard input", async () => {
    const { ours } = await shells({ "-f": "-x\n", g: "y\n" });
    expect(await ours("rg -- -x -f")).toEqual(ok("-x\n"));
    expect(await ours("rg -- -x")).toEqual(ok("-f:-x\n"));
    expect(await ours("echo z | rg -N z")).toEqual(ok("z\n"));
  });

  test("--pre is just-bash's", async () => {
    const { ours } = await shells({ f: "abc\n" });
    expect(await ours("rg --pre rev cba f")).toEqual(ok("cba\n"));
  });

  test("--version fails, so that Flue's grep tool uses grep", async () => {
    const { ours } = await shells({ f: "" });
    expect((await ours("rg --version")).exitCode).not.toBe(0);
  });
});

describe("just-bash still needs these overrides", () => {
  test.each(["grep -H x f", "grep -r x d", "grep x '[id]'", "grep -r x gone", "rg x gone", "rg -- x f"])(
    "%s exits 1 there",
    async (command) => {
      const { ours, plain } = await shells({ f: "x\n", "d/.hidden": "x\n", "[id]": "x\n" });
      expect((await plain(command)).exitCode).toBe(1);
      expect((await ours(command)).exitCode).not.toBe(1);
    },
  );
});
