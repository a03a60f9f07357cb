import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { join } from "node:path";
import { parse } from "just-bash";
import { describe, expect, test } from "vitest";
import { mayReadStdin } from "../../src/cli/shell/reads-stdin.ts";
import { isUnfinished } from "../../src/cli/shell/syntax.ts";
import { bytesUnder } from "../support/files.ts";
import { tempDir } from "../support/temp.ts";
import { json, mount, ok, onTerminal, s3cfs, start } from "./s3cfs.ts";

describe("exec", () => {
  test("passes on stdin, output and exit code, byte for byte", async () => {
    const env = { S3CFS_WORKSPACE: tempDir() };
    const input = randomBytes(300_000);
    expect(await s3cfs(["exec", "cat > 'my file'; echo ü; echo err >&2; exit 7"], { env, input })).toMatchObject({
      code: 7,
      stdout: "ü\n",
      stderr: `Created a workspace at ${env.S3CFS_WORKSPACE}.\nerr\n`,
    });
    // Here stdin stays open, which must not hold up a command that does not read it.
    expect((await ok(["exec", "--", "cat", "my file"], { env })).bytes.equals(input)).toBe(true);
    expect(await json(["exec", "--cwd", "/", "-n", "pwd; cat; echo $S3CFS_WORKSPACE"], { env })).toEqual({
      stdout: "/\n\n",
      stderr: "",
      exitCode: 0,
    });
    expect((await s3cfs(["exec", "--timeout", "50ms", "sleep 600"], { env })).code).toBe(124);
  });

  test("waits for a slow producer", async () => {
    const clock = join(import.meta.dirname, "hasty-clock.ts");
    const env = process.versions.bun ? { BUN_OPTIONS: `--preload ${clock}` } : { NODE_OPTIONS: `--import "${clock}"` };
    const child = start(["exec", "grep -q late"], { env });
    let said = "";
    child.stderr.on("data", (chunk) => {
      said += chunk;
    });
    await expect.poll(() => said, { timeout: 60_000, interval: 10 }).toContain("reading");
    child.stdin.end("late\n");
    expect(await once(child, "close")).toEqual([0, null]);
  });

  test("--readonly and --at work beside a writer, which bars everything else", async () => {
    const directory = tempDir();
    const fs = await mount({ directory, name: "the-agent", leaseMs: 600_000 });
    await fs.writeFile("/file", "one");
    const at = String(fs.revision);
    await fs.writeFile("/file", "two");
    const env = { S3CFS_WORKSPACE: directory };

    expect((await ok(["exec", "--readonly", "cat /file"], { env })).stdout).toBe("two");
    expect((await ok(["exec", "--at", at, "cat /file"], { env })).stdout).toBe("one");
    expect((await ok(["shell", "--readonly"], { env, input: "cat /file" })).stdout).toBe("two");
    expect(await s3cfs(["shell", "--at", at], { env, input: "cat /file\nrm /file\n" })).toMatchObject({
      code: 74,
      stdout: "one",
      stderr: expect.stringContaining("EROFS"),
    });
    expect(await s3cfs(["exec", "rm /file"], { env })).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/EBUSY.*the-agent.*--readonly/s),
    });
  });

  test.each([
    ...[
      "cat",
      "cat -",
      "cat -n",
      "cat $f",
      "grep x",
      "grep -e a -e b",
      "grep -A 3 x",
      "head -n 3",
      "sed -n p",
      "ls; read x",
    ],
    ...[
      "echo $(cat) < f",
      "cp /dev/stdin f",
      "while read x; do :; done",
      "ls() { cat; }; ls",
      "$cmd",
      "tee f | ls",
      "if",
    ],
    ...["find . -exec cat ;", "cat 3< f", "cat <<E\n$(cat)\nE", "{ ls; } > $(cat)"],
  ])("stdin is read for %j", (script) => expect(mayReadStdin(script, parse)).toBe(true));

  test.each([
    ...["ls -l", "cat a *.b", "echo x | cat", "grep -rn x . | head", "cat < f", "x=1; echo $x > f", "tail -n 3 f"],
    ...["while read x; do echo; done < f", "cat > f <<E\ntext\nE", "find . -name x", "sed -i s/a/b/ f"],
  ])("stdin is left alone for %j", (script) => expect(mayReadStdin(script, parse)).toBe(false));
});

describe("shell", () => {
  test("keeps cwd and variables, has history and completion, and survives Ctrl-C", async () => {
    const [directory, cache] = [tempDir(), tempDir()];
    const cold = randomBytes(300_000);
    const earlier = await mount({ directory });
    await earlier.writeFile("/cold", cold);
    await earlier.close();
    const shell = onTerminal(["shell", "-w", directory, "--cache-dir", cache]);
    async function enter(keys: string, output: string, prompt = "$ ") {
      shell.type(`${keys}\r`);
      await shell.see(output);
      await shell.see(prompt);
    }
    await shell.see("s3cfs:/workspace$ ");
    await enter("mkdir 'my $(dir)' && cd my*; n=40", "\n", "s3cfs:/workspace/my $(dir)$ ");
    await enter("n=$((n + 1)); echo is-$n | tee notes.txt", "is-41");
    await enter("\x1b[A", "is-42");

    shell.type("cat /workspace/m\t");
    await shell.see("my\\ \\$\\(dir\\)/");
    shell.type("n\t");
    await shell.see("otes.txt ");
    await enter("", "is-42");

    await enter("for word in a b; do", "\n", "> ");
    await enter("printf $word-$n; done", "a-42b-42\r\n");

    await enter("echo never > discarded\x03echo line-$((1 + 1))", "line-2");
    expect(bytesUnder(cache)).toBeLessThan(cold.length);
    shell.type("echo kept > before; cat /cold > /dev/null; sleep 600; echo late > after\recho queued > queued\r");
    await shell.see("queued > queued");
    // A running command prints nothing, but the cache shows how far it has come.
    await expect.poll(() => bytesUnder(cache), { timeout: 60_000 }).toBeGreaterThanOrEqual(cold.length);
    shell.type("\x03");
    await shell.see("aborted");
    await enter("echo code-$? still-$n", "code-130 still-42");
    shell.type("exit 3\r");

    expect((await shell.ended).code).toBe(3);
    const fs = await mount({ directory });
    expect(await fs.readdir("/workspace/my $(dir)")).toEqual(["before", "notes.txt"]);
  });

  test("leaves a deleted folder, and ends at Ctrl-D", async () => {
    const shell = onTerminal(["shell"]);
    await shell.see("$ ");
    shell.type("mkdir -p a/b; cd a/b; rm -r /workspace/a/b\rpwd\r");
    await shell.see("is gone; now in /workspace/a");
    await shell.see("s3cfs:/workspace/a$ ");
    shell.type("\x04");
    expect((await shell.ended).code).toBe(0);
  });

  test("runs a script from a pipe, as Windows saves it, up to its exit", async () => {
    const input = "\ufeffx=1\r\ncat <<E\r\nx is $x\r\n\r\nE\r\n(exit 1)\r\necho on; exit 4\r\necho never\r\n";
    expect(await s3cfs(["shell"], { input })).toMatchObject({
      code: 4,
      stdout: "x is 1\n\non\n",
      stderr: expect.stringMatching(/^Created .*\n$/),
    });
    expect(await s3cfs(["shell"], { input: "echo 'open" })).toMatchObject({ code: 2, stdout: "" });
  });

  test.each([
    "if true; then",
    "while true; do",
    "echo 'a",
    "echo a |",
    "true &&",
    "cat <<E\nx",
    "echo \\",
    "f()",
    "echo $(ls",
  ])("%j needs another line", (script) => expect(isUnfinished(script, parse)).toBe(true));

  test.each([
    "",
    "# a comment |",
    "fi",
    "echo >",
    "echo a\\\\",
    "x=1",
    "> f",
    "echo '|'",
    "cat <<E\nx\nE",
    "sleep 1 &",
  ])("%j does not", (script) => expect(isUnfinished(script, parse)).toBe(false));
});
