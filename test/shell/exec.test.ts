import * as justBash from "just-bash";
import { describe, expect, test, vi } from "vitest";
import * as entry from "../../src/shell/just-bash.ts";
import { WorkspaceShell } from "../../src/shell/shell.ts";
import * as shellFiles from "../../src/workspace/io/shell-files.ts";
import { ok, waypoint, workbench } from "./workbench.ts";

const { AcceleratedJustBashShell } = entry;

test("the entry exports two classes", () => {
  expect(Object.keys(entry).sort()).toEqual(["AcceleratedJustBashFs", "AcceleratedJustBashShell"]);
});

test("env comes from the options alone, is exported, and lasts one command", async () => {
  vi.stubEnv("HOST_SECRET", "leaked");
  const { shell } = await workbench().shell({
    env: { A: "shell", B: "shell" },
    bashOptions: { env: { C: "options" } },
  });
  const show = "echo $A $B $C $D $HOST_SECRET; bash -c 'echo $B'";
  expect(await shell.exec(`${show}; export D=set`, { env: { B: "$(call)" } })).toEqual(
    ok("shell $(call) options\n$(call)\n"),
  );
  expect(await shell.exec(show)).toEqual(ok("shell shell options\nshell\n"));
  vi.unstubAllEnvs();
});

test("stdin is UTF-8", async () => {
  const { shell } = await workbench().shell();
  expect(await shell.exec("tee f | wc -c; cat f", { stdin: "é日\r\n" })).toEqual(ok("7\né日\r\n"));
});

describe("cwd", () => {
  test.each(["d", "./d/", "/workspace//d", "../workspace/d"])("%s is one folder, for one command", async (cwd) => {
    const { shell } = await workbench().shell();
    await shell.exec("mkdir d; cd d");
    expect(await shell.exec("pwd; echo $PWD", { cwd, env: { PWD: "/" } })).toEqual(ok("/workspace/d\n/workspace/d\n"));
    expect(await shell.exec("pwd")).toEqual(ok("/workspace\n"));
  });

  test.each([
    ["/nowhere", "No such file or directory"],
    ["/workspace/f", "Not a directory"],
  ])("%s is an error, and nothing runs", async (cwd, fault) => {
    const { fs, shell } = await workbench().shell();
    await shell.exec("touch f");
    const stderr = `bash: cannot run in '${cwd}': ${fault}\n`;
    expect(await shell.exec("touch /ran", { cwd })).toEqual({ stdout: "", stderr, exitCode: 1 });
    expect(await fs.readdir("/")).toEqual(["workspace"]);
  });
});

describe("parallel commands", () => {
  test("share files at once, and never cwd, env or /dev/fd", async () => {
    const { command, reached, release } = waypoint();
    const { shell } = await workbench().shell({ bashOptions: { customCommands: [command] } });
    const first = shell.exec("echo shared > f; cd /tmp; X=1; f() { waypoint; cat $1; }; f <(echo first); pwd; echo $X");
    await reached;
    const second = await shell.exec("ls /dev/fd; cat f <(echo second); pwd; echo $X; cd /; X=2");
    expect(second).toEqual(ok("shared\nsecond\n/workspace\n\n"));
    release();
    expect(await first).toEqual(ok("first\n/tmp\n1\n"));
  });

  test("lose no append", async () => {
    const { shell } = await workbench().shell();
    await Promise.all(Array.from({ length: 16 }, (_, i) => shell.exec(`echo ${i} >> log`)));
    expect(await shell.exec("sort -u log | wc -l")).toEqual(ok("16\n"));
  });
});

describe("a script as people save it", () => {
  test.each([
    ["\uFEFFecho a", "a\n"],
    ["# it's so\r\nif true; then\r\n  echo 'a' \\\r\n  b > f\r\nfi\r\ncat f\r\n", "a b\n"],
    ["printf %s 'a\r\nb'", "a\r\nb"],
    ["cat <<EOF\na\r\nEOF", "a\r\n"],
    ["cat <<\\END\n  indented\nEND", "  indented\n"],
  ])("%j", async (script, stdout) => {
    const { shell } = await workbench().shell();
    expect(await shell.exec(script)).toEqual(ok(stdout));
  });
});

test("a redirection that cannot open its file is an error, not a rejection", async () => {
  const { shell } = await workbench().shell();
  const result = await shell.exec("touch f; echo x > f/g");
  expect(result).toMatchObject({ exitCode: 1, stderr: expect.stringContaining("Not a directory") });
  expect(await shell.exec("ls")).toEqual(ok("f\n"));
});

describe("editing in place", () => {
  async function edit(bytes, command) {
    const { fs, shell } = await workbench().shell({ cwd: "/" });
    await fs.writeFile("/f", Buffer.from(bytes, "latin1"));
    return { ...(await shell.exec(command)), bytes: Buffer.from(await fs.readFile("/f")).toString("latin1") };
  }

  test.each([
    ["\xef\xbb\xbfa\r\n", "sed -i s/a/b/ f", "\xef\xbb\xbfb\r\n"],
    ["\xef\xbb\xbfa\n", "sed p f; echo b > f", "b\n"],
    ["a \xef\xbf\xbd\n", "sed -i s/a/b/ f", "b \xef\xbf\xbd\n"],
    ["a caf\xe9\n", "sed -i s/a/b/ f", "b caf\xe9\n"],
    ["\xef\xbb\xbfa: caf\xe9\n", "yq -i '.b = 1' f", "\xef\xbb\xbfa: caf\xe9\nb: 1\n"],
  ])("%j under %s keeps what it should", async (before, command, bytes) => {
    expect(await edit(before, command)).toMatchObject({ exitCode: 0, bytes });
  });
});

test.each(["Bash", "justBashModule"])("an injected %s is used", async (option) => {
  class Bash extends justBash.Bash {
    exec(_script, options) {
      return super.exec("echo injected", options);
    }
  }
  const { shell } = await workbench().shell({ [option]: option === "Bash" ? Bash : { ...justBash, Bash } });
  expect(await shell.exec("true")).toEqual(ok("injected\n"));
});

test.each([true, false])("globs see everything with primePathCache: %s", async (primePathCache) => {
  const bench = workbench();
  await bench.seed("mkdir a; touch a/1.ts");
  const filesystem = await bench.mount();
  const prime = vi.spyOn(shellFiles, "primePaths").mockClear();
  const shell = new AcceleratedJustBashShell({ filesystem, primePathCache });
  await filesystem.writeFile("/workspace/a/2.ts", "");
  expect(await shell.exec("echo */*.ts")).toEqual(ok("a/1.ts a/2.ts\n"));
  expect(prime).toHaveBeenCalledTimes(primePathCache ? 1 : 0);
});

describe("a malformed option is named", () => {
  const refusal = (text) => expect.objectContaining({ code: "EINVAL", message: expect.stringContaining(text) });

  test.each([
    [{ filesystem: undefined }, "manager.mount"],
    [{ filesystem: Promise.resolve() }, "await"],
    [{ cwd: "work" }, "cwd must be an absolute path"],
    [{ env: { PORT: 80 } }, "env.PORT must be a string"],
    [{ Bash: {} }, "Bash must be"],
    [{ justBashModule: {} }, "justBashModule must be"],
    [{ bashOptions: { files: {} } }, "neither fs nor files"],
    [{ output: { maxBytes: 0 } }, "output.maxBytes"],
    [{ output: { spillPath: "/dev/" } }, "output.spillPath"],
  ])("%o", async (options, text) => {
    const filesystem = await workbench().mount();
    expect(() => new AcceleratedJustBashShell({ filesystem, ...options })).toThrow(refusal(text));
  });

  test.each([
    [["ls"], {}, "the command must be a string"],
    ["ls", { timeoutMs: -1 }, "timeoutMs"],
    ["ls", { timeoutMs: "5" }, "timeoutMs"],
    ["ls", { signal: new AbortController() }, "signal"],
    ["ls", { stdin: 5 }, "stdin"],
    ["ls", { cwd: "a\0" }, "NUL"],
  ])("exec(%j, %o)", async (command, options, text) => {
    const { shell } = await workbench().shell();
    await expect(shell.exec(command, options)).rejects.toEqual(refusal(text));
  });

  test("a limit that just-bash refuses, which leaves no command open", async () => {
    const { fs, shell } = await workbench().shell({ bashOptions: { executionLimits: { maxCallDepth: -1 } } });
    await expect(shell.exec("ls")).rejects.toEqual(refusal("maxCallDepth"));
    await fs.close();
  });
});

describe("the runner", () => {
  const newRunner = async () => new WorkspaceShell({ filesystem: await workbench().mount() });

  test("returns cwd and variables, for the next command of a session", async () => {
    const runner = await newRunner();
    const first = await runner.run("mkdir d; cd d; A=1; export B=2; set -- x; false");
    const second = await runner.run("echo $PWD $A $B $# $?; cd -", { cwd: first.cwd, env: first.env });
    expect(second).toMatchObject({ stdout: "/workspace/d 1 2 0 0\n/workspace\n", cwd: "/workspace" });
  });

  test.each([
    ["cat", "\0\xff\xe9\r\n"],
    ["cat > f; echo é; for i in 1; do cat f; done; echo x >&2", "\xc3\xa9\n\0\xff\xe9\r\n"],
    ["f() { echo a; exit 3; }; x=$(echo b); echo $x | cat; { echo c; } > f; f", "b\na\n"],
    ["echo a; exec > f; echo b", "a\n"],
  ])("carries bytes in and out: %s", async (command, expected) => {
    const stdin = Buffer.from("\0\xff\xe9\r\n", "latin1");
    const { stdoutBytes } = await (await newRunner()).run(command, { stdin, binary: true });
    expect(Buffer.from(stdoutBytes).toString("latin1")).toBe(expected);
  });
});

test.each([
  ["rm dangling folder", "d\n-\nf\n", 0],
  ["rm -v -- folder/f folder", "removed 'folder/f'\nremoved 'folder'\nd\ndangling\n-\n", 0],
  ["rm -rf folder", "d\ndangling\n-\nf\n", 0],
  ["rm d dangling", "d\nfolder\n-\nf\n", 1],
  ["rm --nonsense dangling", "d\ndangling\nfolder\n-\nf\n", 1],
])("rm takes a symlink for what it is: %s", async (command, stdout, exitCode) => {
  const { shell } = await workbench().shell();
  await shell.exec("mkdir d; touch d/f; ln -s d folder; ln -s nowhere dangling");
  expect(await shell.exec(`${command}; code=$?; ls; echo -; ls d; exit $code`)).toMatchObject({ stdout, exitCode });
});
