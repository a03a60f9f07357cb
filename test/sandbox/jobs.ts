import { randomBytes, randomUUID } from "node:crypto";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import type { SpawnedJob } from "../../src/machines/sandbox/job-client.ts";
import { jobControl } from "../../src/machines/sandbox/job-control.ts";
import { Sandbox } from "../../src/machines/sandbox/sandbox.ts";
import { SpawnedFiles } from "../../src/machines/sandbox/spawned-files.ts";
import type { ProviderConfig } from "../../src/machines/sandbox/types.ts";
import { newSetup, open, until } from "./rig.ts";

export async function logOf(files: SpawnedFiles) {
  const log = { stdout: "", stderr: "" };
  for (let chunks = await files.read(0); chunks?.length; chunks = await files.read(chunks.at(-1)?.position as number)) {
    for (const { stream, text } of chunks) log[stream] += text;
  }
  return log;
}

/** What the supervisor does for spawned processes, under every provider. */
export function jobContract(provider: ProviderConfig): void {
  async function fresh() {
    const setup = newSetup(provider);
    const opened = await open(setup);
    const { sandbox } = opened;
    const spawn = async (command: string, more: Partial<SpawnedJob> = {}) => {
      const id = randomUUID();
      await sandbox.jobs.spawn({ id, command, cwd: "/workspace", env: {}, notices: "", ...more });
      const files = new SpawnedFiles(setup.state, id);
      const control = jobControl(sandbox.peer, id);
      return {
        ...control,
        id,
        files,
        printed: (text: string) => until(async () => (await logOf(files)).stdout.includes(text)),
        result: () => control.ended().then(async () => ({ ...files.exit(), ...(await logOf(files)) })),
      };
    };
    return { ...opened, setup, spawn };
  }
  const bytes = (text: string) => Buffer.from(text);

  describe("a spawned process", () => {
    it("has its log and exit on record, however it ends", async () => {
      const { spawn, sandbox } = await fresh();
      const plain = await spawn("cat; echo wrong >/dev/stderr; exit 3", { stdin: bytes("ü"), notices: "first\n" });
      expect(await plain.result()).toEqual({ exitCode: 3, stopped: false, stdout: "ü", stderr: "first\nwrong\n" });
      const late = await spawn("sleep 300", { timeoutMs: 30 });
      const [aborted, killed] = [await spawn("sleep 300"), await spawn("setsid sleep 300 & echo up; wait")];
      await aborted.stop("abort");
      expect(aborted.files.exit()).toMatchObject({ exitCode: 130, stopped: true });
      await killed.printed("up");
      await killed.signal("hup");
      expect(await killed.result()).toMatchObject({ exitCode: 129, signal: "SIGHUP", stopped: true });
      const stderr = "bash: the command timed out after 30 ms\n";
      expect(await late.result()).toMatchObject({ exitCode: 124, timedOut: true, stderr });
      expect(await sandbox.jobs.living()).toEqual([]);
    });

    it("takes input as it comes and in order, holds up no other call, and refuses it after the end", async () => {
      const { spawn, out, workspace } = await fresh();
      const copy = await spawn("until [ -e go ]; do sleep 0.02; done; cat >copy", { stdin: "pipe" });
      const pieces = [randomBytes(3_000_000), bytes("a"), bytes("b"), randomBytes(100_000)];
      let isWritten = false;
      const writes = Promise.all([...pieces.map(copy.write), copy.end()]);
      void copy.write(bytes("late")).catch(() => (isWritten = true));
      expect([await out("echo free"), isWritten]).toEqual(["free\n", false]);
      await out("touch go");
      await writes;
      expect(await copy.result()).toMatchObject({ exitCode: 0 });
      expect(readFileSync(join(workspace, "copy")).equals(Buffer.concat(pieces))).toBe(true);
      await expect(copy.write(bytes("x"))).rejects.toThrow(/^EBADF/);

      const closed = await spawn("sleep 300");
      await expect(closed.write(bytes("x"))).rejects.toThrow(/^EINVAL.*no pipe/);
      await expect(closed.resize(80, 24)).rejects.toThrow(/^EINVAL.*no terminal/);
      const deaf = await spawn("sleep 300", { stdin: "pipe" });
      const blocked = expect(deaf.write(randomBytes(3_000_000))).rejects.toThrow(/^EBADF/);
      await deaf.stop();
      await blocked;
    });

    it("keeps its pipe open from one server to the next, and outlives a sweep", async () => {
      const { spawn, sandbox, setup, out } = await fresh();
      const echo = await spawn("cat", { stdin: "pipe" });
      await out("sleep 300 &");
      await echo.write(bytes("one "));
      await sandbox.detach();
      const next = (await Sandbox.adopt(setup)) as Sandbox;
      try {
        expect(await next.jobs.living()).toEqual([echo.id]);
        const control = jobControl(next.peer, echo.id);
        await Promise.all([control.write(bytes("two")), control.end(), control.ended()]);
        expect([echo.files.exit()?.exitCode, (await logOf(echo.files)).stdout]).toEqual([0, "one two"]);
      } finally {
        await next.stop();
      }
    });

    it("has a terminal of the right size, with resizes, Ctrl-C and an end of input", async () => {
      const { spawn, sandbox } = await fresh();
      const terminal = { columns: 91, rows: 17 };
      const script = `trap 'stty size' WINCH; echo "$TERM $(stty size)" >/dev/stderr; while :; do sleep 0.02; done`;
      // Without a trap, bash overlooks a SIGINT that comes just as its child exits.
      const session = await spawn(`trap 'exit 130' INT; ${script}`, { terminal });
      await session.printed("xterm-256color 17 91\r\n");
      expect(await sandbox.jobs.living()).toEqual([session.id]);
      await session.resize(120, 40);
      await session.printed("40 120");
      await session.write(bytes("\x03"));
      expect(await session.result()).toMatchObject({ exitCode: 130, stderr: "" });

      const counter = await spawn("stty -echo; echo ready; wc -c; exit 4", { terminal });
      await counter.printed("ready");
      await counter.write(bytes(`${"line\n".repeat(20_000)}half`));
      await counter.end();
      expect(await counter.result()).toMatchObject({ exitCode: 4, stdout: "ready\r\n100004\r\n" });

      const flood = await spawn("head -c 300000 /dev/zero | tr '\\0' x", { terminal });
      expect((await flood.result()).stdout.length).toBe(300_000);
      const stopped = await spawn("sleep 300", { terminal });
      await stopped.stop();
      expect(await stopped.result()).toMatchObject({ exitCode: 143, signal: "SIGTERM", stdout: "" });
      expect(await sandbox.jobs.living()).toEqual([]);
    });

    it("leaves nothing if it is refused", async () => {
      const { spawn, setup } = await fresh();
      await expect(spawn("true", { id: "../up" })).rejects.toThrow(/^EINVAL/);
      await expect(spawn("true", { terminal: { columns: -1, rows: 1 } })).rejects.toThrow(/^EINVAL/);
      expect(existsSync(join(setup.state, "processes"))).toBe(false);
    });
  });

  describe("a job", () => {
    it("is told of when its last process goes, and its open files are listed until then", async () => {
      const { start, sandbox, out } = await fresh();
      const ends: string[] = [];
      sandbox.jobs.onEnd((id) => ends.push(id));
      await out("touch read");
      const job = start("exec 3<read 4>>'a log' 5<>both 6>gone; rm gone; (exec env -i setsid sleep 300) &");
      await job.ended;
      expect([await sandbox.jobs.living(), ends]).toEqual([[job.id], []]);
      expect(await sandbox.jobs.openFiles()).toEqual(
        ["/workspace/a log", "/workspace/both"].map((path) => ({ path, job: job.id, isMapped: false })),
      );
      job.signal("KILL");
      await until(() => ends.length > 0);
      expect([await sandbox.jobs.openFiles(), ends]).toEqual([[], [job.id]]);
    });

    it("is not missed while it hops from fork to fork, and can be stopped", async () => {
      const { start, sandbox } = await fresh();
      const job = start(["sh", "-c", "trap '' TERM; hop() { [ $1 = 0 ] || hop $(($1 - 1)) & }; hop 900"]);
      await job.ended;
      for (let looks = 0; looks < 10; looks++) expect(await sandbox.isEmpty()).toBe(false);
      job.signal("KILL");
      await job.stop();
      expect(await sandbox.isEmpty()).toBe(true);
    });
  });
}
