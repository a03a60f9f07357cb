import { createHash, randomBytes } from "node:crypto";
import { existsSync, mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { PassThrough } from "node:stream";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import { Sandbox } from "../../src/machines/sandbox/sandbox.ts";
import type { ProviderConfig } from "../../src/machines/sandbox/types.ts";
import { startChild } from "../support/child.ts";
import { enginePid, expectNothingLeft, newSetup, open, processesNaming, sleeper, until } from "./rig.ts";

const SERVER = join(import.meta.dirname, "server-process.ts");

export interface Abilities {
  /** Whether the host's /proc shows the guest's processes. */
  sharesKernel?: boolean;
  /** Whether the guest has util-linux's `script`. */
  terminal?: boolean;
}

/** What every provider must do. The commands need a POSIX shell and busybox's tools, no more. */
export function sandboxContract(provider: ProviderConfig, { sharesKernel = true, terminal = true }: Abilities = {}) {
  const fresh = (options = {}) => open(newSetup({ ...provider, ...options }));

  describe("a command", () => {
    it("works on the checkout, and gives its streams and exit code", async () => {
      const { run, workspace, sandbox } = await fresh();
      writeFileSync(join(workspace, "in"), "from the host\n");
      expect(await run("cat in; echo made >out; pwd >/dev/stderr; exit 3")).toEqual({
        exitCode: 3,
        stdout: "from the host\n",
        stderr: `${sandbox.pathOf("/workspace")}\n`,
      });
      expect(readFileSync(join(workspace, "out"), "utf8")).toBe("made\n");
      expect(statSync(join(workspace, "out"))).toMatchObject({ uid: process.getuid?.(), mode: 0o100644 });
    });

    it("tells a signal from an exit code, and starts with none ignored", async () => {
      const { run } = await fresh();
      expect(await run("kill -TERM $$")).toEqual({ exitCode: 143, signal: "SIGTERM", stdout: "", stderr: "" });
      expect(await run("exit 143")).toEqual({ exitCode: 143, stdout: "", stderr: "" });
      expect(await run("kill -INT $$; echo ignored")).toMatchObject({ exitCode: 130, stdout: "" });
      expect(await run("kill -KILL 0")).toMatchObject({ exitCode: 137, signal: "SIGKILL" });
      expect(await run("yes | head -n 1")).toEqual({ exitCode: 0, stdout: "y\n", stderr: "" });
    });

    // Node does not tell of it, and the supervisor's look misses it if another child ends at that moment. So it waits for those.
    it.runIf(sharesKernel)("fails if a real-time signal ends it", async () => {
      const { run } = await fresh();
      const sibling = 'grep -ls "^PPid:.$PPID$" /proc/[0-9]*/status | grep -qv "^/proc/$$/"';
      expect(await run(`while ${sibling}; do sleep 0.02; done; sleep 0.05; kill -40 $$`)).toMatchObject({
        exitCode: 168,
      });
    });

    it("takes words, paths and values as data", async () => {
      const { run, out, workspace, sandbox } = await fresh();
      const odd = " $(touch x) `touch x` 'a\" \\n * ü😀\r\n=+\n\n";
      mkdirSync(join(workspace, odd));
      const env = { A: odd, EMPTY: "", value: "1" };
      expect(await out('printf %s "$A|$EMPTY|$value|$PWD"', { env, cwd: `/workspace/${odd}` })).toBe(
        `${odd}||1|${sandbox.pathOf(`/workspace/${odd}`)}`,
      );
      expect((await run(["printf", "%s|", odd, "", "-n"])).stdout).toBe(`${odd}||-n|`);
      expect(readdirSync(workspace, { recursive: true })).toEqual([odd]);
      expect(await run(["no-such-program"])).toMatchObject({
        exitCode: 127,
        stderr: "no-such-program: command not found\n",
      });
    });

    it("may be longer than one argument can be", async () => {
      const { out } = await fresh();
      expect((await out(`wc -c <<'END'\n${"é😀 $x\n".repeat(15_000)}END\necho $#`)).trim()).toBe("150000\n0");
    });

    it("is missed by its own pkill, and so is the supervisor", async () => {
      const { run, out } = await fresh();
      const sleep = sleeper();
      await out(`${sleep.command} & until grep -q ^sleep /proc/$!/cmdline; do :; done`);
      const kill = `pkill -f '${sleep.command}'; echo "$? $# $(env | grep -c ^S3CFS_[0-9])"`;
      if (!(await out("command -v pkill"))) return;
      expect(await run(kill)).toEqual({ exitCode: 0, stdout: "0 0 0\n", stderr: "" });
    });

    it("is refused if no process could be given it, without showing a value", async () => {
      const { start } = await fresh();
      expect(() => start("a\0b")).toThrow(/EINVAL.*NUL/);
      expect(() => start("x".repeat(1e6))).toThrow(/EINVAL.*900 KiB/);
      expect(() => start(":", { env: { "A=hush": "hush" } })).toThrow(/^EINVAL: env.A must (?!.*hush)/);
      expect(() => start(":", { env: { A: "hush\0" } })).toThrow(/^EINVAL: env.A holds a NUL character$/);
    });

    it("does not run in a folder that is not there", async () => {
      const { run, workspace } = await fresh();
      writeFileSync(join(workspace, "file"), "");
      for (const [name, fault] of Object.entries({ none: "No such file or directory", file: "Not a directory" })) {
        const result = await run("echo ran", { cwd: `/workspace/${name}` });
        expect(result).toMatchObject({ exitCode: 1, stdout: "" });
        expect(result.stderr).toMatch(new RegExp(`^bash: cannot run in '.*/workspace/${name}': ${fault}\n$`));
      }
    });

    it("passes bytes through whole, and need not read its input", async () => {
      const { start, run } = await fresh();
      const stdin = Buffer.concat([randomBytes(3_000_000), Buffer.from([0xff])]);
      const cat = start("cat", { stdin });
      await cat.ended;
      const digest = (bytes: Uint8Array) => createHash("sha256").update(bytes).digest("hex");
      expect(digest(cat.bytes())).toBe(digest(stdin));
      expect(await run("true", { stdin })).toMatchObject({ exitCode: 0 });
      expect(await run("cat")).toMatchObject({ exitCode: 0, stdout: "" });
    });

    it("streams its output, and reads input that is still to come", async () => {
      const { start } = await fresh();
      const stdin = new PassThrough();
      const talk = start('printf "name? "; read -r name; echo "hello $name"', { stdin });
      await talk.printed("name? ");
      stdin.write("you\n");
      expect((await talk.result()).stdout).toBe("name? hello you\n");
    });

    it("waits for a slow reader", async () => {
      const { start, out, workspace } = await fresh();
      const gate = Promise.withResolvers<void>();
      let bytes = 0;
      const writer = start("head -c 50000000 /dev/zero; touch done", {
        onOutput(_, chunk) {
          bytes += chunk.length;
          return gate.promise;
        },
      });
      await until(() => bytes > 0);
      await out("head -c 100000000 /dev/zero | cat >/dev/null");
      expect(existsSync(join(workspace, "done"))).toBe(false);
      gate.resolve();
      await writer.ended;
      expect(bytes).toBe(50_000_000);
    });

    it("runs beside many others, and leaves no descriptor open", async () => {
      const { out } = await fresh();
      await out("true");
      const before = readdirSync("/proc/self/fd").length;
      const numbers = Array.from({ length: 35 }, (_, n) => `${n}\n`);
      expect(await Promise.all(numbers.map((n) => out(`echo ${n}`)))).toEqual(numbers);
      await until(() => readdirSync("/proc/self/fd").length <= before + 2);
    });

    it.runIf(terminal)("gets a terminal only if it asks, which follows resizes and Ctrl-C", async () => {
      const { start, out } = await fresh();
      expect(await out("test -t 0 || test -t 1 || echo none")).toBe("none\n");
      const stdin = new PassThrough();
      const script = 'test -t 0 && test -t 1 && echo "$0 $(stty size)"; while sleep 0.05; do stty size; done';
      const session = start(["sh", "-c", script, "it's $HOME"], { stdin, terminal: { columns: 91, rows: 17 } });
      await session.printed("it's $HOME 17 91\r\n");
      session.resize(120, 40);
      await session.printed("40 120");
      stdin.write("\x03");
      expect((await session.ended).exitCode).toBe(130);
    });
  });

  describe("the environment", () => {
    it("holds a short list, what is passed and what is given, and no value shows in the process list", async () => {
      const [kept, passed, given] = [1, 2, 3].map(() => randomBytes(8).toString("hex")) as [string, string, string];
      vi.stubEnv("KEPT_OUT", kept).stubEnv("PASSED", passed);
      onTestFinished(() => void vi.unstubAllEnvs());
      const setup = newSetup({ ...provider, passEnv: ["PASSED", "UNSET_ON_THE_HOST"] });
      const { start, sandbox } = await open(setup);
      const stdin = new PassThrough();
      const command = start("env; echo listed; read _", { env: { GIVEN: given }, stdin });
      await command.printed("listed");
      if (sharesKernel) expect(processesNaming("env; echo listed")).not.toEqual([]);
      expect([...processesNaming(passed), ...processesNaming(given)]).toEqual([]);
      stdin.end();
      const { stdout } = await command.result();
      const home = `HOME=${sandbox.pathOf("/home/user")}`;
      expect(stdout.split("\n")).toEqual(
        expect.arrayContaining([`PASSED=${passed}`, `GIVEN=${given}`, "LANG=C.UTF-8", home]),
      );
      expect(stdout).not.toMatch(new RegExp(`${kept}|UNSET_ON|S3CFS_TEST`));
      for (const file of ["", "shared"].flatMap((at) => readdirSync(join(setup.folder, at), { withFileTypes: true }))) {
        if (!file.isFile() || file.name === "init") continue;
        expect(readFileSync(join(file.parentPath, file.name), "latin1")).not.toMatch(new RegExp(`${passed}|${given}`));
      }
    });
  });

  describe("what a command leaves running", () => {
    it("does not hold up its end, can still write, and is there for the next command", async () => {
      const { out, sandbox, workspace } = await fresh();
      expect(await sandbox.isEmpty()).toBe(true);
      const child = "until [ -e go ]; do sleep 0.05; done; head -c 1000000 /dev/zero && touch wrote; exec sleep 300";
      expect(await out(`(${child}) & echo $! >pid; echo started`)).toBe("started\n");
      expect(await sandbox.isEmpty()).toBe(false);
      expect(await out("sleep 0.2; touch go; kill -0 $(cat pid) && echo alive")).toBe("alive\n");
      await until(() => existsSync(join(workspace, "wrote")));
      await out("kill $(cat pid)");
      await until(() => sandbox.isEmpty());
    });

    it("does not hold up its end by writing without a break, and costs none of its output", async () => {
      const { run } = await fresh();
      const { stdout, stderr } = await run("yes >&2 & sleep 300 & head -c 300000 /dev/zero; echo last >&2");
      expect([stdout.length, stderr.includes("last\n")]).toEqual([300_000, true]);
    });

    it("is told from nothing, right after each command", async () => {
      const { out, sandbox } = await fresh();
      for (let round = 0; round < 5; round++) {
        await out("echo a | cat");
        expect(await sandbox.isEmpty()).toBe(true);
      }
      await out("env -i setsid sleep 300 </dev/null >/dev/null 2>&1 &");
      expect(await sandbox.isEmpty()).toBe(false);
    });
  });

  describe("a stop", () => {
    /** Each child writes its pid to a file of its name. */
    const living = (names: string) => `for n in ${names}; do kill -0 $(cat $n) 2>/dev/null && echo $n; done; true`;
    const child = (name: string, before = "") => `sh -c '${before} echo $$ >${name}; exec sleep 300'`;
    const ready = (names: string) => `for n in ${names}; do until [ -s $n ]; do sleep 0.02; done; done; echo ready`;

    it("sends SIGTERM first, and waits for what the command does about it", async () => {
      const { start, workspace } = await fresh();
      const command = start("trap 'echo tidy >note; exit 7' TERM; echo ready; sleep 300 & wait");
      await command.printed("ready");
      await command.stop();
      expect(readFileSync(join(workspace, "note"), "utf8")).toBe("tidy\n");
      expect((await command.ended).exitCode).toBe(7);
    });

    it("ends all that the command started, and nothing of another's", async () => {
      const { start, out } = await fresh();
      await out(`${child("other")} & ${ready("other")}`);
      const names = "plain deaf daemon bare";
      const command = start(
        `${child("plain")} & ${child("deaf", 'trap "" TERM;')} & (setsid ${child("daemon")} &); ` +
          `(env -i /bin/${child("bare")} &); ${ready(names)}; wait`,
      );
      await command.printed("ready");
      expect(await out(living(names))).toBe("plain\ndeaf\ndaemon\nbare\n");
      await command.stop();
      expect((await command.ended).exitCode).toBe(143);
      await until(async () => (await out(living(`${names} other`))) === "other\n");
    });

    it("works before the command has started, and after it has ended", async () => {
      const { start, sandbox } = await fresh();
      const early = start("sleep 300");
      await early.stop();
      expect([137, 143]).toContain((await early.ended).exitCode);
      const late = start(`${child("left")} & ${ready("left")}`);
      await late.ended;
      await late.stop();
      await until(() => sandbox.isEmpty());
    });

    it("is not what another signal is", async () => {
      const { start } = await fresh();
      const command = start("trap 'echo hup' HUP; echo ready; while :; do sleep 0.05; done");
      await command.printed("ready");
      expect(() => command.signal("SIGNOPE")).toThrow(/EINVAL/);
      command.signal("hup");
      await command.printed("hup");
      command.signal("SIGKILL");
      expect(await command.ended).toEqual({ exitCode: 137, signal: "SIGKILL" });
    });
  });

  describe("the sandbox", () => {
    it("ends every guest at its stop, and leaves nothing", async () => {
      const setup = newSetup(provider);
      const { start, out, sandbox } = await open(setup);
      const sleep = sleeper();
      await out(`(trap '' TERM; env -i setsid ${sleep.command} >/dev/null 2>&1 &)`);
      const running = start(`echo ready; ${sleep.command}`);
      await running.printed("ready");
      if (sharesKernel) await until(() => sleep.count() === 2);
      expect(processesNaming(setup.folder)).not.toEqual([]);
      await Promise.all([sandbox.stop(), sandbox.stop()]);
      expect(sleep.count()).toBe(0);
      expect((await running.ended).exitCode).toBe(143);
      expect(sandbox.alive).toBe(false);
      await expect(start("true").ended).rejects.toThrow(/EIO.*has ended/);
      await expectNothingLeft(setup);
    });

    it("ends with a server that is killed", async () => {
      const setup = newSetup(provider);
      const sleep = sleeper();
      const finished = `env -i setsid ${sleep.command} &`;
      const server = startChild(SERVER, { setup, finished, unfinished: `touch ready; ${sleep.command}` });
      onTestFinished(() => server.kill());
      await until(() => existsSync(join(setup.root, "workspace/ready")) && (!sharesKernel || sleep.count() === 2));
      await server.kill();
      await until(() => sleep.count() === 0 && processesNaming(setup.folder).length === 0);
      await Sandbox.stopIn(setup.folder);
      await expectNothingLeft(setup);
    });

    it("does not keep a server from exiting", async () => {
      const setup = newSetup(provider);
      const sleep = sleeper();
      const server = startChild(SERVER, { setup, finished: `${sleep.command} &` });
      onTestFinished(() => server.kill());
      expect(await server.ended).toBe(0);
      await until(() => sleep.count() === 0 && processesNaming(setup.folder).length === 0);
    });

    it("fails the command under which it dies, and can be started again", async () => {
      const setup = newSetup(provider);
      const { start, sandbox } = await open(setup);
      const sleep = sleeper();
      const command = start(`echo ready; ${sleep.command}`);
      await command.printed("ready");
      const failure = expect(command.ended).rejects.toThrow(/EIO.*ended under the command/);
      process.kill(enginePid(setup), "SIGKILL");
      await failure;
      await until(() => !sandbox.alive && sleep.count() === 0);
      await sandbox.stop();
      expect(await (await open(setup)).out("echo again")).toBe("again\n");
    });
  });
}
