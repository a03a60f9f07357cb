import { randomBytes } from "node:crypto";
import { existsSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import { AgentFiles } from "../../src/adapters/agent-files.ts";
import { CheckoutSession } from "../../src/machines/checkout-session.ts";
import { WorkspaceShell } from "../../src/shell/index.ts";
import { workspaceOf } from "../../src/workspace/index.ts";
import { names, text } from "../checkout/rig.ts";
import { processesNaming, sleeper, until } from "../sandbox/rig.ts";
import { gate, output, printed, site, write } from "./helpers.ts";

/** What holds of a spawned process under a real provider, while its server lives. */
export function journalSuite(type: string): void {
  describe("the journal", () => {
    it("streams output, lets file calls through, and commits at the end with nobody waiting", async () => {
      const here = site(type);
      const { shell, fs } = await here.open();
      const process = await shell.spawn(`echo first; ${gate("go")}; echo second; cp go made`);
      const cursor = await printed(process, "first");
      expect(await output(process)).toEqual({ stdout: "first\n", stderr: "" });
      await write(fs, "/workspace/go", "through");
      expect((await output(process, { cursor, follow: true })).stdout).toBe("second\n");
      await until(() => fs.exists("/workspace/made"));
      await process.wait();
      expect(await text(await here.stored(), "made")).toBe("through");
    });

    it("signals all that a process started, and what it left behind", async () => {
      const { shell } = await site(type).open();
      const [child, left] = [sleeper(), sleeper()];
      const parent = await shell.spawn(`(setsid ${child.command} &); trap '' TERM; ${gate("never")}`);
      const gone = await shell.spawn(`${left.command} &`);
      await gone.wait();
      await until(() => child.count() + left.count() === 2);
      await parent.kill("SIGKILL");
      await parent.wait();
      expect([child.count(), left.count()]).toEqual([0, 1]);
      await gone.kill();
      await until(() => left.count() === 0);
    });

    it("lists no process whose start has failed", async () => {
      const here = site(type);
      const { shell, sh } = await here.open();
      await expect(shell.spawn("a\0")).rejects.toThrow(/EINVAL/);
      await sh("true");
      // The journal cannot be made.
      writeFileSync(join(here.homes()[0], "journal"), "");
      const sleep = sleeper();
      await expect(shell.spawn(sleep.command)).rejects.toThrow(/EIO/);
      rmSync(join(here.homes()[0], "journal"));
      expect(sleep.count()).toBe(0);
      expect([await shell.listProcesses(), await sh("ls")]).toEqual([[], ""]);
    });

    it("calls a process that left no exit record lost, and stops what remains of it", async () => {
      const here = site(type);
      const { shell } = await here.open();
      const sleep = sleeper();
      const spawned = await shell.spawn(`echo ready; ${sleep.command}`);
      await printed(spawned, "ready");
      process.kill(here.supervisorPid(), "SIGKILL");
      await expect(spawned.wait()).rejects.toThrow(/EIO.*is lost/);
      expect([await spawned.status(), sleep.count()]).toEqual([{ state: "lost" }, 0]);
      expect((await output(spawned, { follow: true })).stdout).toBe("ready\n");
    });

    it("does not mark a process that ended in time while its supervisor was not running", async () => {
      const here = site(type);
      const { shell } = await here.open();
      const spawned = await shell.spawn(gate("go"), { timeoutMs: 1500 });
      const deadline = Date.now() + 1700;
      const supervisor = here.supervisorPid();
      process.kill(supervisor, "SIGSTOP");
      try {
        writeFileSync(here.onDisk("/workspace/go"), "");
        await until(() => Date.now() > deadline);
      } finally {
        process.kill(supervisor, "SIGCONT");
      }
      await spawned.wait();
      expect(await spawned.status()).toEqual({ state: "exited", exitCode: 0 });
    });

    it("keeps the end of an endless log, within its cap", async () => {
      const here = site(type);
      const { shell } = await here.open();
      const process = await shell.spawn("head -c 45000000 /dev/zero | tr '\\0' x; echo last");
      await process.wait();
      const entry = join(here.homes()[0], "state/processes", process.id);
      expect(readdirSync(entry).reduce((sum, name) => sum + statSync(join(entry, name)).size, 0)).toBeLessThan(
        34 * 2 ** 20,
      );
      const { stdout, stderr } = await output(process);
      expect([stderr, stdout.slice(-6)]).toEqual(["[Earlier output was dropped]\n", "xlast\n"]);
      expect(stdout.length).toBeGreaterThan(27 * 2 ** 20);
    });

    it("stores no variable's value or input, and the command only as history.commands allows", async () => {
      const secret = randomBytes(8).toString("hex");
      for (const commands of [false, true]) {
        const here = site(type);
        const { shell, fs } = await here.open({ history: { commands } });
        const process = await shell.spawn(`${gate("go")}; touch made-by-it`, { env: { A: secret }, stdin: secret });
        expect(processesNaming(secret)).toEqual([]);
        await write(fs, "/workspace/go", "");
        await process.wait();
        const files = readdirSync(here.entryOf()).filter((name) => name.endsWith(".json"));
        const stored = files.map((name) => readFileSync(join(here.entryOf(), name), "utf8")).join();
        expect([stored.includes(secret), stored.includes("made-by-it")]).toEqual([false, commands]);
        const [commit] = await fs.history();
        expect([commit.process, commit.label]).toEqual([process.id, commands ? process.command : undefined]);
        expect((await shell.getProcess(process.id))?.command).toBe(commands ? process.command : "");
      }
    });

    it("defers an idle close, which what & left behind does not", async () => {
      const { shell, sh } = await site(type).open({ idleMs: 20 });
      const [spawned, left] = [sleeper(), sleeper()];
      const process = await shell.spawn(`sleep 0.7; echo late; ${spawned.command}`);
      await sh(`${left.command} &`);
      await printed(process, "late");
      expect(left.count()).toBe(1);
      await process.kill();
      await until(() => left.count() === 0);
      expect(await process.wait()).toMatchObject({ exitCode: 143 });
    });

    it("stops and commits a process when the workspace is closed", async () => {
      const here = site(type);
      const { shell, manager } = await here.open();
      const process = await shell.spawn(`trap 'echo bye >last; exit 5' TERM; echo ready; sleep 300 & wait`);
      await printed(process, "ready");
      await manager.close();
      expect(await text(await here.stored(), "last")).toBe("bye\n");
      expect(await process.wait()).toMatchObject({ exitCode: 5 });
      await until(() => processesNaming(here.checkoutRoot).length === 0);
    });

    it("rejects with ESTALE if the quota refuses its writes, and stops the others", async () => {
      const { shell, fs, sh } = await site(type).open({ quota: { bytes: 1000 } });
      const bystander = await shell.spawn("sleep 300");
      const process = await shell.spawn("head -c 5000 /dev/zero >big");
      await expect(process.wait()).rejects.toThrow(/^ESTALE.*refused: EDQUOT/);
      await expect(bystander.wait()).rejects.toThrow(/^ESTALE/);
      expect([await sh("ls"), await fs.exists("/workspace/big")]).toEqual(["", false]);
    });

    it("rejects while the store fails, and commits once at a later wait", async () => {
      const here = site(type);
      const { shell, fs, sh } = await here.open({ storeTimeoutMs: 300 });
      await sh("touch before");
      here.faults.put = () => Promise.reject(new Error("down"));
      const process = await shell.spawn("echo kept >file");
      await expect(process.wait()).rejects.toThrow(/^EIO/);
      delete here.faults.put;
      expect(await process.wait()).toMatchObject({ exitCode: 0 });
      expect(await text(await here.stored(), "file")).toBe("kept\n");
      expect((await fs.history()).filter((commit) => commit.process === process.id)).toHaveLength(1);
    });

    it("runs on a read-only mount, and changes nothing", async () => {
      const here = site(type);
      await (await here.open()).sh("echo stored >file");
      const { shell, fs } = await here.open({ mode: "readonly" });
      const process = await shell.spawn("cat file");
      expect(await process.wait()).toEqual({ exitCode: 0, revision: fs.revision });
      expect((await output(process)).stdout).toBe("stored\n");
    });
  });
}

/** What the next server on the machine finds. */
export function restartSuite(type: string): void {
  const BUILD = `echo one; echo 1 >a; rm old; ${gate("../tmp/go")}; echo two >&2; echo 2 >b`;
  const SETUP = { exec: "touch old" };
  const release = (here) => writeFileSync(here.onDisk("/tmp/go"), "");
  const crashed = async (steps: object[]) => {
    const here = site(type);
    const server = await here.server(steps);
    await server.kill();
    return { here, id: server.ids[0] as string };
  };
  const commitsOf = async (fs, id: string) => (await fs.history()).filter((commit) => commit.process === id);

  describe("after a restart", () => {
    it("finds a build still running and nothing else, replays its output once, and commits its files once", async () => {
      const here = site(type);
      const [left, unfinished] = [sleeper(), sleeper()];
      const server = await here.server([
        { exec: `touch old; env -i setsid ${left.command} &` },
        { spawn: BUILD },
        { write: "by-a-file-call" },
        { begin: unfinished.command },
      ]);
      await until(() => left.count() + unfinished.count() === 2);
      await server.kill();
      await until(() => left.count() + unfinished.count() === 0);

      const { shell, fs, sh } = await here.next();
      await fs.writeFile("/workspace/by-the-next", "");
      const [process, ...others] = await shell.listProcesses();
      expect([process.id, process.command, others]).toEqual([server.ids[0], BUILD, []]);
      expect(await process.status()).toEqual({ state: "running" });
      const following = output(process, { follow: true });
      const waiting = process.wait();
      await write(fs, "/tmp/go", "");
      expect(await waiting).toEqual({ exitCode: 0, revision: fs.revision });
      expect(await following).toEqual({ stdout: "one\n", stderr: "two\n" });
      expect(await names(fs)).toEqual(["a", "b", "by-a-file-call", "by-the-next"]);
      expect(await commitsOf(fs, process.id)).toMatchObject([{ label: BUILD, exitCode: 0 }]);
      expect(await sh("cat a b")).toBe("1\n2\n");
    });

    it("shows a file tool what a build has written, before any command and after an idle close", async () => {
      const { here, id } = await crashed([SETUP, { spawn: BUILD }]);
      await until(() => !existsSync(here.onDisk("/workspace/old")));
      const { shell, fs } = await here.next({ idleMs: 20 });
      await new WorkspaceShell({ filesystem: fs, provider: type }).close();
      const { log } = await workspaceOf(fs).withMount(({ context }) => context);
      await until(() => log.isClosed);
      const tree = await new AgentFiles(fs, shell).tree();
      expect(await tree.readdir("/workspace")).toEqual([{ name: "a", type: "file" }]);
      const process = await shell.getProcess(id);
      expect(await process.status()).toEqual({ state: "running" });
      release(here);
      expect(await process.wait()).toMatchObject({ exitCode: 0 });
      expect(await names(fs)).toEqual(["a", "b"]);
    });

    it("saves a process's work before a restore, which stops it and is no other writer's", async () => {
      const { here, id } = await crashed([
        { exec: "echo first >log" },
        { spawn: "exec >>log; echo second; sleep 300" },
      ]);
      await until(() => readFileSync(here.onDisk("/workspace/log"), "utf8").includes("second"));
      const { shell, fs, sh } = await here.next();
      const { revision } = fs;
      await fs.restore(revision);
      expect(await (await shell.getProcess(id)).wait()).toMatchObject({ exitCode: 143 });
      expect(await sh("cat log")).toBe("first\n");
      const save = (await fs.history()).find(({ background }) => background);
      const saved = await here.manager().mount({ directory: here.directory, at: save.revision });
      expect(await text(saved, "log")).toBe("first\nsecond\n");
    });

    it("has a snapshot wait for the takeover that a wait has begun", async () => {
      const { here, id } = await crashed([SETUP, { spawn: BUILD }]);
      await until(() => !existsSync(here.onDisk("/workspace/old")));
      const { shell, fs } = await here.next();
      let snapshot: Promise<unknown> | undefined;
      const { open } = CheckoutSession;
      const slow = vi.spyOn(CheckoutSession, "open").mockImplementation(async (...args) => {
        snapshot = fs.snapshot("early");
        await Promise.race([snapshot, delay(1500)]);
        return open(...args);
      });
      onTestFinished(() => slow.mockRestore());
      const waiting = (await shell.getProcess(id)).wait();
      await until(() => snapshot !== undefined);
      await snapshot;
      expect(await names(await here.manager().mount({ directory: here.directory, at: "early" }))).toEqual(["a"]);
      release(here);
      await waiting;
    });

    it("starts a service again that a restore has stopped before any command", async () => {
      const spawn = "exec >>log; echo started; sleep 300";
      const { here, id } = await crashed([{ exec: "touch log" }, { spawn, options: { service: "web" } }]);
      await until(() => readFileSync(here.onDisk("/workspace/log"), "utf8") !== "");
      const { shell, fs } = await here.next();
      await fs.restore(fs.revision);
      const [first, second] = await shell.listProcesses();
      expect([first.id, (await first.status()).state]).toEqual([id, "exited"]);
      expect(await second.status()).toEqual({ state: "running" });
    });

    it("commits one that ended with no server, under other provider options too, and is not evicted meanwhile", async () => {
      const { here, id } = await crashed([SETUP, { spawn: BUILD }]);
      release(here);
      await until(() => processesNaming(here.checkoutRoot).length === 0);
      const tidy = await here.next({ prefix: "another", manager: { checkoutBytes: 0 } });
      await tidy.sh("true");
      await tidy.manager.close();
      expect(here.homes()).toHaveLength(1);

      const reader = await here.next({ mode: "readonly" });
      await expect((await reader.shell.getProcess(id)).wait()).rejects.toThrow(/EROFS/);
      const { shell, fs, manager } = await here.next({ provider: { passEnv: ["NEW"] }, manager: { checkoutBytes: 0 } });
      expect(await (await shell.getProcess(id)).wait()).toEqual({ exitCode: 0, revision: fs.revision });
      expect(await names(fs)).toEqual(["a", "b"]);
      await manager.close();
      expect(here.homes()).toEqual([]);
    });

    it("does not double a commit that the last server made just before it died", async () => {
      const here = site(type);
      const spawn = `${gate("../tmp/go")}; head -c 20000 /dev/urandom >>made`;
      const server = await here.server([SETUP, { spawn }, { dieAfterPut: 20_000 }]);
      release(here);
      expect(await server.ended).toBe("SIGKILL");
      const other = await here.otherMachine();
      const { revision } = other;
      await other.writeFile("/workspace/made", "replaced since");
      await other.close();

      const { shell, fs, sh } = await here.next();
      expect(await (await shell.getProcess(server.ids[0])).wait()).toEqual({ exitCode: 0, revision });
      expect(await commitsOf(fs, server.ids[0])).toHaveLength(1);
      expect(await sh("cat made")).toBe("replaced since");
    });

    it("takes in what another machine has written meanwhile", async () => {
      const { here, id } = await crashed([SETUP, { spawn: BUILD }]);
      const other = await here.otherMachine();
      await other.writeFile("/workspace/theirs", "");
      await other.close();
      const { shell, sh } = await here.next();
      expect(await sh("ls theirs; touch ../tmp/go")).toBe("theirs\n");
      expect(await (await shell.getProcess(id)).wait()).toMatchObject({ exitCode: 0 });
      expect(await sh("ls")).toBe("a\nb\ntheirs\n");
    });

    it("says ESTALE, and stops it, if that meets its unsaved work", async () => {
      const { here, id } = await crashed([SETUP, { spawn: BUILD }]);
      await until(() => existsSync(here.onDisk("/workspace/a")));
      const other = await here.otherMachine();
      await other.writeFile("/workspace/a", "");
      await other.close();
      const { shell, sh } = await here.next();
      const process = await shell.getProcess(id);
      await expect(process.wait()).rejects.toThrow(/^ESTALE.*another writer/);
      expect(await process.status()).toMatchObject({ state: "exited", exitCode: 143 });
      expect(await sh("ls")).toBe("a\nold\n");
    });

    it("has kept a deadline with no server, and left no process", async () => {
      const sleep = sleeper();
      const here = site(type);
      const spawn = `(trap '' TERM; exec ${sleep.command}) & wait`;
      const server = await here.server([{ spawn, options: { timeoutMs: 1500 } }]);
      await server.kill();
      await until(() => processesNaming(here.checkoutRoot).length === 0);
      expect(sleep.count()).toBe(0);
      const process = await (await here.next()).shell.getProcess(server.ids[0]);
      expect(await process.status()).toMatchObject({ state: "exited", exitCode: 124, timedOut: true });
    });

    it("shares the sandbox of a detached process with later commands, whose close leaves it be", async () => {
      const here = site(type);
      const server = await here.server([{ spawn: "echo $$ >pid; echo ready; exec sleep 300" }, { detach: true }]);
      expect(await server.ended).toBe(0);
      const first = await here.next();
      expect(await first.fs.history()).toEqual([]);
      await printed(await first.shell.getProcess(server.ids[0]), "ready");
      expect(await first.sh("kill -0 $(cat pid) && echo there")).toBe("there\n");
      await first.shell.close();
      await first.manager.close();

      const process = await (await here.next()).shell.getProcess(server.ids[0]);
      expect(await process.status()).toEqual({ state: "running" });
      await process.kill();
      expect(await process.wait()).toMatchObject({ exitCode: 143 });
    });

    it("waits, from a second server, for the commit of the one that has the checkout", async () => {
      const here = site(type);
      const server = await here.server([SETUP, { spawn: BUILD }]);
      const { shell, fs } = await here.next({ mode: "readonly" });
      const waiting = (await shell.getProcess(server.ids[0])).wait();
      release(here);
      const past = await here.manager().mount({ directory: here.directory, at: (await waiting).revision });
      expect([await names(past), fs.revision > 0]).toEqual([["a", "b"], true]);
    });

    const edit = (path: string, change: object) =>
      writeFileSync(path, JSON.stringify({ ...JSON.parse(readFileSync(path, "utf8")), ...change }));
    it.each([
      ["the machine has restarted", (here) => edit(join(here.entryOf(), "process.json"), { boot: "earlier" })],
      ["the checkout's files are gone", (here) => rmSync(here.onDisk(), { recursive: true })],
      ["the manifest is gone", (here) => rmSync(join(here.homes()[0], "manifest"))],
    ])("says EIO, and commits nothing, if %s", async (_, damage) => {
      const { here, id } = await crashed([SETUP, { spawn: BUILD }]);
      release(here);
      await until(() => processesNaming(here.checkoutRoot).length === 0);
      damage(here);
      const { shell, sh } = await here.next();
      await expect((await shell.getProcess(id)).wait()).rejects.toThrow(/^EIO.*is lost/);
      expect(await sh("ls")).toBe("old\n");
    });

    it("stops a sandbox that it cannot prove its own", async () => {
      const sleep = sleeper();
      const { here, id } = await crashed([{ spawn: sleep.command }]);
      edit(join(here.homes()[0], "sandbox/sandbox.json"), { shape: "another's" });
      const { shell, sh } = await here.next();
      await until(() => sleep.count() === 1);
      await sh("true");
      expect(sleep.count()).toBe(0);
      expect(await (await shell.getProcess(id)).wait()).toMatchObject({ exitCode: 143 });
      expect(existsSync(join(here.homes()[0], "sandbox"))).toBe(true);
    });
  });
}
