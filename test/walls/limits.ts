import { existsSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { describe, expect, it, onTestFinished } from "vitest";
import { jobControl } from "../../src/machines/sandbox/job-control.ts";
import { readCpus } from "../../src/machines/sandbox/limits/cgroup-files.ts";
import { probeProvider } from "../../src/machines/sandbox/probe.ts";
import { registerSandboxProvider, sandboxProvider } from "../../src/machines/sandbox/registry.ts";
import { Sandbox } from "../../src/machines/sandbox/sandbox.ts";
import { enginePid, expectNothingLeft, newSetup, open, sleeper, until } from "../sandbox/rig.ts";
import { BOMB, hog, MIB, takeUp } from "./rig.ts";

const limited = (limits: object) => open(newSetup({ type: "bubblewrap", limits }));

/** Whether this machine can keep them. Where it cannot, that must be a refusal with a cure. */
async function canKeep(limits: object): Promise<boolean> {
  const setup = newSetup({ type: "bubblewrap", limits });
  try {
    await (await Sandbox.open(setup)).stop();
    return true;
  } catch (error) {
    expect(String(error)).toMatch(
      /ENOTSUP: limits.\w+ cannot be kept: .*; give the server a cgroup.*leave the limit out/,
    );
    await expectNothingLeft(setup);
    return false;
  }
}

export function limitSuites(): void {
  describe("the defaults", () => {
    it("let a sandbox start, and say nothing to ordinary work", async () => {
      const { run } = await open(newSetup("bubblewrap"));
      const work = `${hog(100)}; for n in $(seq 100); do sleep 0.5 & done; head -c 20000000 /dev/zero >f; wait`;
      expect(await run(work)).toEqual({ exitCode: 0, stdout: "held\n", stderr: "" });
      expect((await run("ulimit -Hf")).stdout).toMatch(/^\d+\n$/);
    });

    it("are lifted by Infinity", async () => {
      const { out } = await limited({ memoryBytes: Infinity, processes: Infinity, diskBytes: Infinity });
      expect(await out("ulimit -Hf")).toBe("unlimited\n");
    });

    it("are kept by sampling where nothing else keeps them", async () => {
      const real = sandboxProvider("bubblewrap");
      const limits = () => ({ memoryBytes: { by: "sampling" }, processes: { by: "sampling" } }) as const;
      // The library is told of small limits, and the kernel only of the defaults.
      const plan = async (spec) => ({ ...(await real.plan({ ...spec, options: {} })), limits });
      registerSandboxProvider("sampled", { ...real, plan });
      const { run } = await open(newSetup({ type: "sampled", limits: { memoryBytes: 64 * MIB, processes: 30 } }));
      const killedBy = (name: string) => ({ exitCode: 137, stderr: expect.stringContaining(`(limits.${name}, `) });
      expect(await run(hog(100, 100))).toMatchObject(killedBy("memoryBytes"));
      expect(await run("for n in $(seq 40); do sleep 100 & done; wait")).toMatchObject(killedBy("processes"));
      expect(await run(hog(10, 1))).toEqual({ exitCode: 0, stdout: "held\n", stderr: "" });
    });

    it("bound each process where an overshoot would end the server too", async () => {
      const real = sandboxProvider("bubblewrap");
      const limits = () =>
        ({ memoryBytes: { by: "sampling", boundsEach: true }, processes: { by: "sampling" } }) as const;
      const plan = async (spec) => ({ ...(await real.plan({ ...spec, options: {} })), limits });
      registerSandboxProvider("bounded", { ...real, plan });
      const { run } = await open(newSetup({ type: "bounded", limits: { memoryBytes: 64 * MIB } }));
      const refused = await run(`ulimit -d unlimited 2>/dev/null; ${hog(100)}`);
      expect(refused).toMatchObject({ stdout: "", stderr: expect.stringContaining("Out of memory") });
      expect(await run(hog(10))).toEqual({ exitCode: 0, stdout: "held\n", stderr: "" });
    });
  });

  describe("the supervisor", () => {
    it("takes no room from the smallest limits, and outlives a hog and a bomb", async () => {
      const both = { memoryBytes: 16 * MIB, processes: 8 };
      const limits = (await canKeep(both)) ? both : { processes: 8 };
      if (limits !== both && !(await canKeep(limits))) return;
      const { run, sandbox } = await limited(limits);
      const work = `${hog(8)}; for n in 1 2 3 4 5; do sleep 0.6 & done; wait`;
      expect(await run(work)).toEqual({ exitCode: 0, stdout: "held\n", stderr: "" });
      if (limits === both) expect(await run(hog(30))).toMatchObject({ exitCode: 137 });
      expect(await run(`${BOMB} 2>/dev/null`)).toMatchObject({ stderr: expect.stringContaining("limits.processes") });
      await until(() => sandbox.isEmpty());
      expect((await run("echo fit")).stdout).toBe("fit\n");
    });

    it.for(["drives it", "is gone"])(
      "leaves nothing frozen if it dies in a pause, and the server %s",
      async (server, { skip }) => {
        const setup = newSetup("bubblewrap");
        const { sandbox } = await open(setup);
        const { freezer } = JSON.parse(readFileSync(join(setup.folder, "cgroups.json"), "utf8"));
        if (freezer?.version !== 1) skip("only the freezer of version 1 keeps a process from dying");
        const guest = sleeper();
        await sandbox.jobs.spawn({ id: "a", command: guest.command, cwd: "/", env: {}, notices: "" });
        await until(() => guest.count() === 1);
        if (server === "is gone") await sandbox.detach();
        const state = join(freezer.folder, "freezer.state");
        // The supervisor pauses once more as its server leaves.
        await new Promise((resolve) => setTimeout(resolve, server === "is gone" ? 300 : 0));
        writeFileSync(state, "FROZEN");
        // Or a failure would hang the whole run.
        onTestFinished(() => void (existsSync(state) && writeFileSync(state, "THAWED")));
        await until(() => readFileSync(state, "utf8") === "FROZEN\n");
        const childOf = (pid: number) => Number.parseInt(readFileSync(`/proc/${pid}/task/${pid}/children`, "utf8"), 10);
        process.kill(childOf(childOf(enginePid(setup))), "SIGKILL");
        await until(() => guest.count() === 0 && !existsSync(dirname(freezer.folder)));
      },
    );
  });

  describe("limits.memoryBytes", () => {
    it("kills a hog, says so, and harms no neighbour; or is refused", async () => {
      if (!(await canKeep({ memoryBytes: 64 * MIB }))) return;
      const setup = newSetup({ type: "bubblewrap", limits: { memoryBytes: 64 * MIB } });
      const [{ run, sandbox }, other] = await Promise.all([open(setup), limited({ memoryBytes: 256 * MIB })]);
      const [killed, spared] = await Promise.all([run(hog(100)), other.run(hog(100))]);
      expect(killed).toMatchObject({ exitCode: 137, stdout: "" });
      expect(killed.stderr).toContain("sandbox: the limit on memory (limits.memoryBytes, 64 MiB) was met");
      expect(spared).toEqual({ exitCode: 0, stdout: "held\n", stderr: "" });
      expect((await run("head -c 100000000 /dev/zero >/dev/shm/f; rm /dev/shm/f")).stderr).toMatch(/No space left/);
      expect(await run(hog(10))).toEqual({ exitCode: 0, stdout: "held\n", stderr: "" });

      await sandbox.jobs.spawn({ id: "hog", command: hog(100), cwd: "/", env: {}, notices: "" });
      await jobControl(sandbox.peer, "hog").ended();
      expect(readFileSync(join(setup.state, "processes/hog/log-0"), "utf8")).toContain("(limits.memoryBytes, 64 MiB)");

      const { memory } = JSON.parse(readFileSync(join(setup.folder, "cgroups.json"), "utf8"));
      const swap = memory.version === 1 ? "memory.memsw.limit_in_bytes" : "memory.swap.max";
      expect(Number(readFileSync(join(memory.folder, swap), "utf8"))).toBe(memory.version === 1 ? 64 * MIB : 0);
      await sandbox.stop();
      expect(existsSync(dirname(memory.folder))).toBe(false);
    });
  });

  describe("limits.processes", () => {
    const MET = "sandbox: the limit on processes (limits.processes, 40) was met\n";

    it("ends a bomb, says so, and leaves the sandbox fit for the next command; or is refused", async () => {
      if (!(await canKeep({ processes: 40 }))) return;
      const { run, sandbox, workspace } = await limited({ processes: 40 });
      expect(await run("for n in $(seq 25); do sleep 0.3 & done; wait")).toEqual({
        exitCode: 0,
        stdout: "",
        stderr: "",
      });
      const crowd = await run("for n in $(seq 80); do sleep 100 & : >$n; done; wait");
      expect([crowd.exitCode, crowd.stderr.endsWith(MET)]).toEqual([137, true]);
      expect(readdirSync(workspace).length).toBeLessThan(40);

      const first = await run(`${BOMB} 2>/dev/null &`);
      await until(() => sandbox.isEmpty());
      const next = await run("echo fit");
      expect([next.stdout, first.stderr + next.stderr]).toEqual(["fit\n", expect.stringContaining(MET)]);
    });

    it("is refused if it leaves no room for a shell", async () => {
      await expect(probeProvider({ type: "bubblewrap", limits: { processes: 2 } })).rejects.toThrow(
        /ENOTSUP.*at least 8/,
      );
    });
  });

  describe("limits.cpus", () => {
    it("has the kernel hold commands back, and is told to the model; or is refused", async () => {
      const limits = { cpus: 0.25 };
      expect(sandboxProvider("bubblewrap").describe({ limits })).toContain("may have the time of 0.25 CPU cores.");
      if (!(await canKeep(limits))) return;
      const setup = newSetup({ type: "bubblewrap", limits });
      const { start } = await open(setup);
      const { cpu } = JSON.parse(readFileSync(join(setup.folder, "cgroups.json"), "utf8"));
      expect([readCpus(cpu), readCpus({ ...cpu, folder: dirname(cpu.folder) })]).toEqual([0.25, 1.25]);
      const busy = start("while :; do :; done");
      await until(() => /^nr_throttled [1-9]/m.test(readFileSync(join(cpu.folder, "cpu.stat"), "utf8")));
      await busy.stop();
    });
  });

  describe("limits.diskBytes", () => {
    const MET = "sandbox: the limit on disk (limits.diskBytes, 8 MiB) was met; remove files to make room\n";
    const met = expect.stringContaining(MET);

    it("cuts one file off at the limit, and still lets a command make room", async () => {
      const { run, workspace } = await limited({ diskBytes: 8 * MIB });
      const endless = await run(`ulimit -f unlimited 2>/dev/null; ${takeUp(50, "big")}`);
      expect(endless).toMatchObject({ exitCode: expect.toBeOneOf([137, 153]), stderr: met });
      expect(statSync(join(workspace, "big")).size).toBe(8 * MIB);
      expect(await run("ls")).toEqual({ exitCode: 0, stdout: "big\n", stderr: "" });
      expect(await run(takeUp(1, "more"))).toMatchObject({ exitCode: expect.toBeOneOf([1, 137]), stderr: met });
      expect(await run("rm big more")).toMatchObject({ exitCode: 0, stderr: "" });
      expect(await run(takeUp(6, "fits"))).toMatchObject({ exitCode: 0, stderr: "" });
    });

    it("counts all files together, wherever a guest puts them", async () => {
      const { run, sandbox } = await limited({ diskBytes: 8 * MIB });
      const hidden = `mkdir ~/.cache; ${takeUp(3, "~/.cache/a")}; chmod 0 ~/.cache`;
      const spread = await run(`${hidden}; ${takeUp(3, "/tmp/b")}; ${takeUp(3, "c")}; sleep 100`);
      await run("chmod 700 ~/.cache");
      expect(spread).toMatchObject({ exitCode: 137, stderr: MET });
      expect(await sandbox.isEmpty()).toBe(true);
    });

    it.each([
      ["removed but still open", (n: number) => `exec ${n}>f; rm f; ${takeUp(3, `&${n}`)}`, ""],
      ["too deep for a walk", (n: number) => takeUp(3, `${n}`), `d=${"d/".repeat(300)}; mkdir -p $d; cd $d;`],
    ])("counts files that are %s", async (_, write, before) => {
      const { run } = await limited({ diskBytes: 8 * MIB });
      // It goes on for a while, since what other tests remove meanwhile can hide some of it.
      const writes = Array.from({ length: 60 }, (_, n) => `${write(n + 10)}; sleep 0.2`);
      expect(await run(`${before} ${writes.join("; ")}`)).toMatchObject({ exitCode: 137, stderr: met });
      // While the deep files stand, the sandbox also answers for what other tests write.
      await until(async () => (await run("rm -rf d")).exitCode === 0);
      expect(await run(takeUp(6, "fits"))).toMatchObject({ exitCode: 0, stderr: "" });
    });

    it("blames no command for a workspace that was too large already", async () => {
      const { run, workspace } = await limited({ diskBytes: 8 * MIB });
      writeFileSync(join(workspace, "stored"), Buffer.alloc(9 * MIB, 1));
      expect(await run("wc -c <stored")).toEqual({ exitCode: 0, stdout: `${9 * MIB}\n`, stderr: "" });
    });
  });
}
