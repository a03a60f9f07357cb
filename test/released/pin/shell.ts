import * as justBash from "just-bash";
import { describe, expect, test } from "vitest";
import type { Packed } from "../../support/packed.ts";
import { importEntry } from "../../support/released.ts";
import { codeOf, rig } from "./rig.ts";

/** `open` gives something with `exec`: the shell, Flue's driver and Flue's sandbox all take these options. */
export function pinShellOptions(build: Packed, open): void {
  const fresh = async (options) => {
    const filesystem = await (await rig(build)).mount();
    return { filesystem, shell: await open({ filesystem, ...options }) };
  };

  test("a command is one commit, in /workspace", async () => {
    const { filesystem, shell } = await fresh({});
    const command = "pwd; echo 1 > a; echo 2 > b; echo bad >&2; exit 3";
    expect(await shell.exec(command)).toMatchObject({ stdout: "/workspace\n", stderr: "bad\n", exitCode: 3 });
    expect(await filesystem.history({ limit: 1, path: "/workspace/a" })).toMatchObject([
      { label: command, exitCode: 3 },
    ]);
  });

  test("cwd, env, primePathCache and bashOptions", async () => {
    const hello = justBash.defineCommand("hello", async ([name]) => ({
      stdout: `hi ${name}\n`,
      stderr: "",
      exitCode: 0,
    }));
    const bashOptions = { customCommands: [hello], executionLimits: { maxLoopIterations: 5 } };
    const { shell } = await fresh({ cwd: "/home/me", env: { A: "1" }, primePathCache: true, bashOptions });
    expect((await shell.exec("pwd; hello $A; mkdir sub")).stdout).toBe("/home/me\nhi 1\n");
    expect((await shell.exec("pwd; echo $A$B", { cwd: "sub", env: { B: "2" } })).stdout).toBe("/home/me/sub\n12\n");
    expect((await shell.exec("echo $A$B")).stdout).toBe("1\n");
    expect((await shell.exec("for i in 1 2 3 4 5 6 7 8 9; do :; done")).exitCode).not.toBe(0);
  });

  test.each(["Bash", "justBashModule"])("%s stands in for the import", async (option) => {
    let made = 0;
    class Bash extends justBash.Bash {
      constructor(options) {
        super(options);
        made++;
      }
    }
    const { shell } = await fresh(option === "Bash" ? { Bash } : { justBashModule: { ...justBash, Bash } });
    expect((await shell.exec("echo hi")).stdout).toBe("hi\n");
    expect(made).toBeGreaterThan(0);
  });

  test("output cuts to the tail, and spills the whole", async () => {
    const { filesystem, shell } = await fresh({ output: { maxBytes: 400, spillPath: "/spill" } });
    const { stdout, stderr } = await shell.exec("seq 1000");
    const [name] = await filesystem.readdir("/spill");
    expect(stdout).toContain("999\n1000\n");
    expect(stdout).not.toContain("\n500\n");
    expect(stderr).toContain(`/spill/${name}`);
    expect(await filesystem.readFile(`/spill/${name}`, "utf8")).toMatch(/^1\n2\n.*\n1000\n$/s);
  });
}

/** For the shell and Flue's driver. Flue's own wrapper drops `stdin`, and answers an abort itself. */
export function pinExecOptions(build: Packed, open): void {
  test("exec takes stdin, timeoutMs and signal", async () => {
    const shell = await open({ filesystem: await (await rig(build)).mount() });
    expect((await shell.exec("cat", { stdin: "é\n" })).stdout).toBe("é\n");
    expect((await shell.exec("sleep 600", { timeoutMs: 20 })).exitCode).toBe(124);
    expect((await shell.exec("sleep 600", { signal: AbortSignal.timeout(20) })).exitCode).toBe(130);
    expect(await codeOf(() => shell.exec("true", { timeoutMs: -1 }))).toBe("EINVAL");
  });

  test("a refused write is exit code 74, and history.commands keeps the text out", async () => {
    const filesystem = await (await rig(build)).mount({ quota: { bytes: 4 }, history: { commands: false } });
    const shell = await open({ filesystem });
    await shell.exec("echo 1 > secret; exit 3");
    const [commit] = await filesystem.history();
    expect([commit.label, commit.exitCode]).toEqual([undefined, 3]);
    expect(await shell.exec("echo too much > b")).toMatchObject({
      exitCode: 74,
      stderr: expect.stringContaining("EDQUOT"),
    });
  });
}

export function pinShell(build: Packed): void {
  describe("AcceleratedJustBashShell", () => {
    const open = async (options) => new (await importEntry(build, "./just-bash")).AcceleratedJustBashShell(options);
    pinShellOptions(build, open);
    pinExecOptions(build, open);
  });

  describe("AcceleratedJustBashFs", () => {
    const fresh = async (options?) => {
      const { AcceleratedJustBashFs } = await importEntry(build, "./just-bash");
      const filesystem = await (await rig(build)).mount();
      return { filesystem, fs: new AcceleratedJustBashFs(filesystem, options) };
    };

    test("serves a plain Bash", async () => {
      const { filesystem, fs } = await fresh({ primePathCache: true });
      const bash = new justBash.Bash({ fs, cwd: "/" });
      expect((await bash.exec("mkdir /d; echo é > /d/a; cat /d/*")).stdout).toBe("é\n");
      expect(await filesystem.readFile("/d/a", "utf8")).toBe("é\n");
    });

    test("has each method of just-bash's filesystem", async () => {
      const { filesystem, fs } = await fresh();
      const mtime = new Date(1_000_000);
      await fs.mkdir("/d/sub", { recursive: true });
      await fs.writeFile("/d/a", "c3", "hex");
      await fs.appendFile("/d/a", new Uint8Array([0xa9]));
      expect([await fs.readFile("/d/a"), await fs.readFile("/d/a", { encoding: "base64" })]).toEqual(["é", "w6k="]);
      expect([...(await fs.readFileBuffer("/d/a"))]).toEqual([0xc3, 0xa9]);
      expect(await fs.readFileBytes("/d/a")).toBe("\xc3\xa9");
      await fs.createExclusive("/d/new", { mode: 0o600 });
      expect(await codeOf(() => fs.createExclusive("/d/new", { mode: 0o600 }))).toBe("EEXIST");
      await fs.symlink("a", "/d/soft");
      await fs.link("/d/a", "/d/hard");
      await fs.chmod("/d/a", 0o700);
      await fs.utimes("/d/a", mtime, mtime);
      expect(await fs.stat("/d/hard")).toMatchObject({ isFile: true, isDirectory: false, size: 2, mode: 0o700, mtime });
      expect(await fs.lstat("/d/soft")).toMatchObject({ isSymbolicLink: true });
      expect([await fs.readlink("/d/soft"), await fs.realpath("/d/soft")]).toEqual(["a", "/d/a"]);
      await fs.cp("/d", "/copy", { recursive: true });
      await fs.mv("/copy", "/moved");
      await fs.rm("/d", { recursive: true, force: true });
      expect([await fs.exists("/d"), await filesystem.exists("/moved/a")]).toEqual([false, true]);
      expect(await fs.readdir("/moved")).toEqual(["a", "hard", "new", "soft", "sub"]);
      expect((await fs.readdirWithFileTypes("/moved")).at(-1)).toMatchObject({ name: "sub", isDirectory: true });
      expect(fs.getAllPaths()).toContain("/moved/sub");
      expect(fs.resolvePath("/moved/sub", "../a")).toBe("/moved/a");
      expect([typeof fs.mkdirSync, typeof fs.writeFileSync]).toEqual(["function", "function"]);
    });
  });
}
