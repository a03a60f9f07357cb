import { describe, expect, it } from "vitest";
import { rig, shellOn, text } from "../checkout/rig.ts";
import { output, write } from "./helpers.ts";

/** What holds of a spawned process under every provider, just-bash too. */
export function handleSuite(type: string): void {
  describe("a spawned process", () => {
    it("runs as exec would, and is one commit that history knows by its id", async () => {
      const site = rig(type);
      const { shell, fs, sh } = await site.open();
      await sh("mkdir sub");
      const tags = { turn: "7" };
      const command = 'cat >file; echo "$A"; echo wrong >&2; exit 3';
      const process = await shell.spawn(command, { cwd: "sub", env: { A: "ü😀" }, stdin: "input", tags });
      const result = await process.wait();
      expect(result).toEqual({ exitCode: 3, revision: fs.revision });
      expect(await text(await site.stored(), "sub/file")).toBe("input");
      expect(await process.wait()).toEqual(result);
      expect(await process.status()).toEqual({ state: "exited", exitCode: 3 });
      expect(await output(process)).toEqual({ stdout: "ü😀\n", stderr: "wrong\n" });
      expect(await fs.history()).toMatchObject([
        { label: command, exitCode: 3, tags, process: process.id },
        { label: "mkdir sub" },
      ]);
    });

    it("is found by any shell of the workspace, and by nothing but its id", async () => {
      const { shell, fs, manager } = await rig(type).open();
      expect(await shell.listProcesses()).toEqual([]);
      const first = await shell.spawn("echo one");
      const second = await shell.spawn("sleep 300");
      const other = shellOn(fs, type).shell;
      expect(await other.listProcesses()).toMatchObject([first, second].map(({ id, command }) => ({ id, command })));
      expect(await (await other.getProcess(second.id))?.status()).toEqual({ state: "running" });
      for (const id of ["", ".", "..", "../journal", `${first.id}/..`, `x/../${first.id}`, "/etc/passwd", "a\0b"]) {
        expect(await other.getProcess(id)).toBeUndefined();
      }
      await expect(other.getProcess(1 as never)).rejects.toThrow(/EINVAL/);
      const neighbour = shellOn(await manager.mount({ directory: rig(type).top }), type).shell;
      expect([await neighbour.getProcess(first.id), await neighbour.listProcesses()]).toEqual([undefined, []]);
      await shell.close();
    });

    it.each([
      [undefined, "SIGTERM", 143],
      ["SIGKILL", "SIGKILL", 137],
      ["hup", "SIGHUP", 129],
    ])("gives 128 + n for the signal %s", async (given, signal, exitCode) => {
      const { shell } = await rig(type).open();
      const process = await shell.spawn("sleep 300");
      await expect(process.kill("SIGNOPE")).rejects.toThrow(/EINVAL/);
      await process.kill(given);
      expect(await process.wait()).toMatchObject({ exitCode });
      await process.kill();
      expect(await process.status()).toEqual({ state: "exited", exitCode, signal });
    });

    it("ends with 124 at its deadline and 130 at its abort, and is not marked if it is in time", async () => {
      const { shell } = await rig(type).open();
      const abort = new AbortController();
      const late = await shell.spawn("sleep 300", { timeoutMs: 50 });
      const aborted = await shell.spawn("sleep 300", { signal: abort.signal });
      const punctual = await shell.spawn("exit 124", { timeoutMs: 2 ** 32 });
      abort.abort();
      const results = await Promise.all([late, aborted, punctual].map((process) => process.wait()));
      expect(results.map(({ exitCode }) => exitCode)).toEqual([124, 130, 124]);
      expect(await late.status()).toMatchObject({ timedOut: true });
      expect((await output(late)).stderr).toBe("bash: the command timed out after 50 ms\n");
      expect(await punctual.status()).toEqual({ state: "exited", exitCode: 124 });
      await expect(shell.spawn("true", { signal: abort.signal })).rejects.toThrow(/abort/);
    });

    it("replays its log from any cursor, cut between characters", async () => {
      const { shell, fs } = await rig(type).open();
      const long = `a${"é😀".repeat(60_000)}`;
      await write(fs, "/workspace/long", long);
      const [process, other] = [await shell.spawn("cat long"), await shell.spawn("echo other")];
      const chunks = await Array.fromAsync(process.logs({ follow: true }));
      expect(chunks.length).toBeGreaterThan(1);
      expect(chunks.every(({ text }) => text.isWellFormed())).toBe(true);
      let seen = "";
      for (const { text, cursor } of chunks) {
        seen += text;
        expect(seen + (await output(process, { cursor })).stdout === long).toBe(true);
      }
      const [foreign] = await Array.fromAsync(other.logs({ follow: true }));
      for (const cursor of ["", "nonsense", `${process.id}:99999999`, foreign?.cursor]) {
        await expect(output(process, { cursor })).rejects.toThrow(/EINVAL.*no cursor/);
      }
    });

    it("lets a follower or a waiter abort, and runs on", async () => {
      const { shell } = await rig(type).open();
      const process = await shell.spawn("sleep 300");
      const abort = new AbortController();
      const { signal } = abort;
      const calls = Promise.allSettled([process.wait({ signal }), output(process, { follow: true, signal })]);
      await process.status();
      abort.abort("enough");
      expect(await calls).toMatchObject([{ reason: "enough" }, { reason: "enough" }]);
      expect(await process.status()).toEqual({ state: "running" });
      await shell.close();
    });

    it("ends with its own shell and no other, unless that detaches", async () => {
      const { shell, fs } = await rig(type).open();
      const [second, third] = [shellOn(fs, type).shell, shellOn(fs, type).shell];
      const processes = [
        await shell.spawn("sleep 300"),
        await second.spawn("sleep 300"),
        await third.spawn("sleep 300"),
      ];
      await shell.close();
      await second.close({ detach: true });
      const states = await Promise.all(processes.map(async (process) => (await process.status()).state));
      expect(states).toEqual(["exited", "running", "running"]);
      await expect(shell.spawn("true")).rejects.toThrow(/EBADF/);
      await processes[1]?.kill();
      expect(await processes[1]?.wait()).toMatchObject({ exitCode: 143 });
      await third.close();
    });

    it("is refused for a wrong option", async () => {
      const { shell } = await rig(type).open();
      await expect(shell.spawn(1 as never)).rejects.toThrow(/EINVAL/);
      await expect(shell.spawn("true", { timeoutMs: -1 })).rejects.toThrow(/EINVAL/);
      expect(await shell.listProcesses()).toEqual([]);
    });
  });
}
