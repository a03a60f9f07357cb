import { once } from "node:events";
import { readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { describe, expect, test } from "vitest";
import { hasBubblewrap } from "../support/bubblewrap.ts";
import { tempDir } from "../support/temp.ts";
import { json, mount, ok, onTerminal, s3cfs, start } from "./s3cfs.ts";

/** Where bubblewrap is missing, all that needs no wall is tried without one. */
const provider = hasBubblewrap ? "bubblewrap" : "local";

function setUp(variables = {}) {
  const directory = tempDir();
  const env = { S3CFS_WORKSPACE: directory, S3CFS_PROVIDER: provider, XDG_DATA_HOME: tempDir(), ...variables };
  const stored = async () => mount({ directory, mode: "readonly" });
  return {
    env,
    read: async (name: string) => (await stored()).readFile(`/workspace/${name}`, "utf8"),
    labels: async () => (await (await stored()).history()).map(({ label }) => label),
  };
}

describe("run", () => {
  test("passes on words, bytes and the exit code, and makes one commit", async () => {
    const { env, read, labels } = setUp();
    const input = Buffer.from([0, 255, 13, 10, 0xe2]);
    const script = 'cat; printf %s "$1" > a; mkdir b; echo oops >&2; exit 3';
    const result = await s3cfs(["run", "--", "sh", "-c", script, "sh", "it's $(x) *"], { env, input });
    expect(result).toMatchObject({ code: 3, bytes: input, stderr: expect.stringMatching(/^Created .*\noops\n$/) });
    expect(await read("a")).toBe("it's $(x) *");
    expect(await labels()).toEqual([expect.stringMatching(/^sh -c 'cat; printf/)]);
  });

  test("leaves all that follows the program to it", async () => {
    const { env } = setUp();
    const args = ["--wait", "1s", "run", "--cwd", "/tmp", "--json", "echo", "--version", "-w", "--", "-n"];
    expect(JSON.parse((await ok(args, { env })).stdout)).toEqual({
      stdout: "--version -w -- -n\n",
      stderr: "",
      exitCode: 0,
      revision: expect.any(Number),
    });
  });

  test("is live in both directions, and ends though stdin stays open", async () => {
    const child = start(["run", "sh", "-c", "echo ready; read -r word; echo got $word"], setUp());
    expect(String(await once(child.stdout, "data"))).toBe("ready\n");
    child.stdin.write("it\n");
    expect(await Promise.all([text(child.stdout), once(child, "exit")])).toEqual(["got it\n", [0, null]]);
  });

  test("gives the first Ctrl-C to the program, stops it at the second, and keeps what it wrote", async () => {
    const { env, read } = setUp();
    const script = "trap 'echo caught | tee heard' INT; echo ready; while :; do sleep 0.05; done";
    const child = start(["run", "sh", "-c", script], { env });
    for (const line of ["ready\n", "caught\n"]) {
      expect(String(await once(child.stdout, "data"))).toBe(line);
      child.kill("SIGINT");
    }
    expect(await once(child, "exit")).toEqual([130, null]);
    expect(await read("heard")).toBe("caught\n");
  });

  test("stops the program at SIGTERM, and when its reader has gone", async () => {
    const { env, read } = setUp();
    for (const [how, code] of [
      ["SIGTERM", 143],
      ["pipe", 0],
    ] as const) {
      const child = start(
        ["run", "sh", "-c", `echo ${how} > file; trap '' PIPE; while :; do echo y; sleep 0.01; done`],
        {
          env,
        },
      );
      await once(child.stdout, "data");
      if (how === "pipe") child.stdout.destroy();
      else child.kill(how);
      expect(await once(child, "exit")).toEqual([code, null]);
      expect(await read("file")).toBe(`${how}\n`);
    }
  });

  test.skipIf(process.platform !== "linux")("lends the terminal, with its size, its echo and Ctrl-C", async () => {
    const { env, read } = setUp();
    const script = `trap 'echo "$word" > file; exit 7' INT; stty size; read -r word; echo "<$word $TERM>"; read -r _`;
    const terminal = onTerminal(["run", "sh", "-c", script], { env });
    await terminal.see("50 200\r\n");
    terminal.type("tpyo\x7f\x7f\x7fypo\r");
    await terminal.see("<typo xterm>");
    terminal.type("\x03");
    expect((await terminal.ended).code).toBe(7);
    expect(await read("file")).toBe("typo\n");
  });

  // Bun makes one by itself.
  test.runIf(hasBubblewrap && !process.versions.bun)(
    "keeps the terminal to itself where the sandbox cannot make one",
    async () => {
      const withoutScript = ["bwrap", "--dev-bind", "/", "/", "--ro-bind", "/dev/null", "/usr/bin/script"];
      const script = '[ -t 1 ] || echo pipes; read -r word; echo "<$word>"';
      const terminal = onTerminal(["run", "--provider", "local", "sh", "-c", script], setUp(), withoutScript);
      await terminal.see("pipes\r\n");
      terminal.type("line\r");
      await terminal.see("line\r\n<line>");
      expect((await terminal.ended).code).toBe(0);
    },
  );

  test.skipIf(!hasBubblewrap)("is confined by default, and lets in only what its flags name", async () => {
    const { env, labels } = setUp({ S3CFS_PROVIDER: "", ONE: "1", TWO: "2", THREE: "3" });
    const script = 'echo "$(id -un) $PWD $ONE$TWO$THREE"; mkdir node_modules';
    const flags = ["--pass-env", "ONE, TWO", "--local-path", "node_modules"];
    expect((await ok(["run", ...flags, "sh", "-c", script], { env })).stdout).toBe("user /workspace 12\n");
    expect(JSON.stringify(await json(["diff", "0"], { env }))).not.toContain("node_modules");
    const before = await labels();
    expect(await s3cfs(["run", "--readonly", "touch", "file"], { env })).toMatchObject({ code: 1 });
    expect(await labels()).toEqual(before);
  });

  test.each([
    [["run", "--provider", "bubblewarp", "ls"], 2, "there is no provider 'bubblewarp'"],
    [["run", "--memory", "2", "ls"], 2, "such as 512M"],
    [["exec", "--network", "host", "ls"], 2, "add --provider bubblewrap"],
    [["run", "--provider", "local", "--network", "none", "ls"], 1, "cannot restrict the network"],
  ])("%j is refused before anything is created", async (args, code, message) => {
    const cwd = tempDir();
    expect(await s3cfs(args, { cwd })).toMatchObject({ code, stderr: expect.stringContaining(message) });
    expect(readdirSync(cwd)).toEqual([]);
  });
});

test("exec runs a script on a real provider", async () => {
  const { env, read } = setUp({ S3CFS_PROVIDER: "" });
  await ok(["exec", "--provider", provider, "git hash-object --stdin > hash"], { env, input: "" });
  expect(await read("hash")).toBe("e69de29bb2d1d6434b8b29ae775ad8c2e48c5391\n");
});

test("shell carries the folder, variables and $? over on a real provider, and commits each line", async () => {
  const { env, labels } = setUp();
  const lines = [
    "mkdir -p a/b && cd a/b",
    `X="it's"; export Y='two`,
    "lines'; false",
    'echo "$? $X $Y" | tee ../file',
    "for i in 1 2; do",
    "printf '%s\\0' $i >&2; done",
    'rmdir "$PWD"',
    "cat file",
    "exit 4",
    "echo never",
  ];
  expect(await s3cfs(["shell"], { env, input: lines.join("\n") })).toMatchObject({
    code: 4,
    stdout: "1 it's two\nlines\n".repeat(2),
    stderr: expect.stringMatching(/^Created .*\n1\W2\Ws3cfs: .*\/workspace\/a\/b is gone; now in .*\/workspace\/a\n$/),
  });
  expect(await labels()).toEqual([lines[6], lines[3], lines[0]]);
});

test("doctor starts each provider, and fails only for one that was asked for", async () => {
  const { env } = setUp({ S3CFS_PROVIDER: "" });
  const works = (name: string) => expect.objectContaining({ name, status: "ok" });
  const lacks = (name: string) => expect.objectContaining({ name, status: "unavailable", advice: expect.any(String) });
  expect((await json(["doctor"], { env })).providers).toEqual(
    expect.arrayContaining([...["just-bash", "local", provider].map(works), ...["ssh", "kubernetes"].map(lacks)]),
  );
  if (process.platform !== "linux") return;

  const bin = tempDir();
  const refusal = "bwrap: setting up uid map: Permission denied";
  writeFileSync(join(bin, "bwrap"), `#!/bin/sh\necho '${refusal}' >&2; exit 1\n`, { mode: 0o755 });
  const broken = { env: { ...env, PATH: `${bin}:${process.env.PATH}` } };
  expect((await ok(["doctor"], broken)).stdout).toMatch(new RegExp(`\nno +provider bubblewrap .*${refusal}.*AppArmor`));
  expect(await s3cfs(["doctor", "--provider", "bubblewrap"], broken)).toMatchObject({
    code: 1,
    stdout: expect.stringMatching(/\nFAILED +provider bubblewrap/),
  });
  expect(await s3cfs(["run", "true"], broken)).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(new RegExp(`^Created .*\\ns3cfs: ENOTSUP: .*${refusal}.*AppArmor.*\n$`)),
  });
});
