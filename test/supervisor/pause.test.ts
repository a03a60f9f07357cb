import { spawn as spawnChild, spawnSync } from "node:child_process";
import {
  accessSync,
  closeSync,
  constants,
  existsSync,
  mkdtempSync,
  openSync,
  readFileSync,
  rmdirSync,
  statSync,
} from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import { cleanUp, Jobs } from "../../src/supervisor/processes/jobs.ts";
import { PsTable } from "../../src/supervisor/processes/ps-table.ts";
import { Tracer } from "../../src/supervisor/processes/tracer.ts";
import { until } from "../sandbox/rig.ts";
import { jobsRig, newConfig, stateOf } from "./jobs-rig.ts";

const sizeOf = (path: string) => statSync(path, { throwIfNoEntry: false })?.size ?? 0;
const has = (program: string) => spawnSync("sh", ["-c", `command -v ${program}`]).status === 0;
const terminal = { columns: 80, rows: 24 };

/** The file grows, but in no pause. */
async function expectPauses({ jobs, at }: ReturnType<typeof jobsRig>, rounds = 5) {
  for (let round = 0; round < rounds; round++) {
    const before = sizeOf(at("log"));
    await until(() => sizeOf(at("log")) > before);
    await jobs.whilePaused(async () => {
      const size = sizeOf(at("log"));
      await sleep(10);
      expect(sizeOf(at("log"))).toBe(size);
    });
  }
}

function freezerFolder(): string | undefined {
  try {
    const folder = `/sys/fs/cgroup/freezer${/^\d+:freezer:(.*)/m.exec(readFileSync("/proc/self/cgroup", "utf8"))?.[1]}`;
    accessSync(join(folder, "tasks"), constants.W_OK);
    return folder;
  } catch {
    return undefined;
  }
}

describe.runIf(process.platform === "linux")("a pause", () => {
  it("holds every thread, and processes that come and go", async () => {
    const rig = jobsRig();
    const write = "for (;;) require('fs').appendFileSync('log', 'x')";
    const threads = `for (const _ of [1, 2]) new (require("worker_threads").Worker)(${JSON.stringify(write)}, { eval: true })`;
    const threaded = await rig.spawn([process.execPath, "-e", threads]);
    await expectPauses(rig);
    await threaded.stop();
    await rig.spawn("while :; do (setsid sh -c 'echo >>log' &); /bin/echo >>log; done");
    await expectPauses(rig);
  });

  it.runIf(has("python3"))("holds a parent that waits in vfork", async () => {
    const { jobs, spawn } = jobsRig();
    const blocked = "[(os.POSIX_SPAWN_OPEN, 0, 'fifo', os.O_RDONLY, 0)]";
    await spawn(
      `mkfifo fifo; exec python3 -c "import os; os.posix_spawn('/bin/true', ['true'], {}, file_actions=${blocked})"`,
    );
    const states = () => jobs.pids().map(stateOf).sort().join("");
    await until(() => states() === "DS");
    expect(await jobs.whilePaused(async () => states())).toBe("DT");
    await until(() => states() === "DS");
  });

  it("leaves stopped what the user has stopped, and resumes the rest after a failure too", async () => {
    const { jobs, spawn } = jobsRig();
    const job = await spawn("sleep 300 & kill -STOP $!; echo $! $$; wait");
    const pids = (await job.printed(/(.*)\n/)).split(" ");
    await until(() => pids.map(stateOf).join("") === "TS");
    await expect(jobs.whilePaused(() => Promise.reject(pids.map(stateOf).join("")))).rejects.toBe("TT");
    await until(() => pids.map(stateOf).join("") === "TS");
  });

  it("is not seen by a shell with job control, or by a guest's own `script`", async () => {
    const rig = jobsRig();
    const shell = await rig.spawn("bash --norc -i", { terminal });
    await shell.write(Buffer.from("sh -c 'until [ -e done ]; do echo >>log; done'; echo code=$?\n"));
    await expectPauses(rig, 20);
    await rig.spawn("touch done");
    expect(await shell.printed(/code=(\d+)/)).toBe("0");
    await shell.write(Buffer.from("exit\n"));
    await shell.ended();

    const nested = await rig.spawn("script -qc 'until [ -e again ]; do echo >>log; done' /dev/null", { stdin: "pipe" });
    await expectPauses(rig, 2);
    await rig.spawn("touch again");
    await nested.ended();
    expect(nested.files.exit()?.exitCode).toBe(0);
  });

  it("makes starts, signals and deadlines wait, and is no part of a stop's grace", async () => {
    const { jobs, spawn, at } = jobsRig();
    const tidy = await spawn(
      "trap 'echo tidying; until [ -e go ]; do sleep 0.01; done; exit 7' TERM; echo ready; sleep 300 & wait",
    );
    const killed = await spawn("sleep 300");
    await tidy.printed(/ready/);
    const stopping = jobs.stop(tidy.id, "stop", { ms: 400 });
    await tidy.printed(/tidying/);
    const [late, waiting] = await Promise.all([
      spawn("sleep 300", { timeoutMs: 200 }),
      sleep(20).then(() =>
        jobs.whilePaused(async () => {
          const pids = jobs.pids();
          const waiting = [spawn("touch go"), killed.signal("KILL")];
          await sleep(450);
          expect([existsSync(at("go")), jobs.pids()]).toEqual([false, pids]);
          return waiting;
        }),
      ),
    ]);
    await Promise.all([...waiting, stopping, killed.ended(), late.ended()]);
    expect([tidy, killed, late].map(({ files }) => files.exit()?.exitCode)).toEqual([7, 137, 124]);
  });

  it("is refused, with nothing left stopped, if a guest cannot be stopped", async () => {
    const { jobs, spawn } = jobsRig();
    const job = await spawn("sleep 300 & echo $! $$; wait");
    const pids = (await job.printed(/(.*)\n/)).split(" ");
    const [kill, now] = [process.kill.bind(process), performance.now.bind(performance)];
    let skipped = 0;
    vi.spyOn(performance, "now").mockImplementation(() => now() + skipped);
    vi.spyOn(process, "kill").mockImplementation((pid, name) => {
      if (`${pid}` !== pids[0]) return kill(pid, name);
      skipped += 500;
      throw Object.assign(new Error("not permitted"), { code: "EPERM" });
    });
    const work = vi.fn();
    await expect(jobs.whilePaused(work).finally(vi.restoreAllMocks)).rejects.toThrow(/^EBUSY/);
    expect(work).not.toHaveBeenCalled();
    await until(() => pids.map(stateOf).join("") === "SS");
  });

  it("leaves no guest behind if the supervisor dies in it", async () => {
    const config = newConfig();
    const program = join(import.meta.dirname, "paused-supervisor.ts");
    const pids = spawnSync(process.execPath, [program, JSON.stringify(config)], { encoding: "utf8" })
      .stdout.trim()
      .split(" ");
    expect(pids.map(stateOf)).toEqual(["T", "T"]);
    await cleanUp(config);
    expect(pids.map(stateOf)).toEqual(["gone", "gone"]);
  });

  it.runIf(freezerFolder())("uses the freezer of a cgroup, which each job joins and no job inherits", async () => {
    const folder = mkdtempSync(join(freezerFolder() as string, "s3cfs-test-"));
    const [tasks, state] = ["cgroup.procs", "freezer.state"].map((name) => openSync(join(folder, name), "r+")) as [
      number,
      number,
    ];
    onTestFinished(async () => {
      for (const fd of [tasks, state]) closeSync(fd);
      await vi.waitFor(() => rmdirSync(folder));
    });
    const rig = jobsRig({ cgroups: { join: [tasks], freezer: { version: 1, state, events: state } } });
    for (const more of [{}, { terminal }]) {
      const job = await rig.spawn("ls -1 /proc/$$/fd; echo end; while :; do echo >>log; done", more);
      expect((await job.printed(/(.*)end/s)).split(/\s+/)).toEqual(["0", "1", "2", ""]);
    }
    await expectPauses(rig, 2);
    const read = () => readFileSync(join(folder, "freezer.state"), "utf8");
    await expect(rig.jobs.whilePaused(() => Promise.reject(read()))).rejects.toBe("FROZEN\n");
    expect(read()).toBe("THAWED\n");
  });
});

describe.runIf(process.platform === "linux")("a supervisor among the host's processes", () => {
  it("signals none that it cannot prove its own", async () => {
    const [ours, theirs] = [jobsRig(), jobsRig()];
    // Its child has a copy of our tag, but its session and it are somebody else's.
    const text = `S3CFS_COMMAND=${ours.config.prefix}1 sleep 300 & echo; read _`;
    const stranger = spawnChild("sh", ["-c", text], { detached: true });
    onTestFinished(() => void stranger.kill("SIGKILL"));
    const neighbour = await (await theirs.spawn("echo $$; exec sleep 300")).printed(/(\d+)\n/);
    const guest = await (await ours.spawn("(env -i setsid sh -c 'echo $$; exec sleep 300' &); sleep 300")).printed(
      /(\d+)\n/,
    );
    const states = () => [stranger.pid as number, neighbour, guest].map(stateOf).join(" ");
    await until(() => states() === "S S S");
    expect(await ours.jobs.whilePaused(async () => states())).toBe("S S T");
    await ours.jobs.killAll();
    expect(states()).toBe("S S gone");
  });

  it("refuses to count them all as guests", () => {
    const stranger = spawnChild("sleep", ["300"]);
    onTestFinished(() => void stranger.kill("SIGKILL"));
    const config = newConfig({ confined: true });
    expect(() => new Jobs(config)).toThrow(/needs a PID namespace to itself/);
  });

  it.runIf(has("ps"))("finds its guests through ps, by variable, parent and group", async () => {
    const { spawn, config, jobs } = jobsRig();
    const job = await spawn("(env -i sleep 300 &); env -i setsid sleep 300 & echo ready; wait");
    await job.printed(/ready/);
    const { guests } = new Tracer(config, { table: new PsTable() }).look();
    expect([guests.length, guests.map(({ pid }) => pid).sort()]).toEqual([3, jobs.pids().sort()]);
  });

  it.runIf(has("python3"))("lists a mapping that is writable, or can be made so", async () => {
    const { spawn, jobs } = jobsRig();
    const map = (name: string, mode: string, prot: number) =>
      `f = os.open('${name}', os.${mode}); libc.mmap(0, 1, ${prot}, 1, f, 0); os.close(f)`;
    const maps = [map("written", "O_RDWR", 3), map("latent", "O_RDWR", 1), map("read", "O_RDONLY", 1)].join("; ");
    const program = `import ctypes, os, time; libc = ctypes.CDLL(None); ${maps}; print(flush=True); time.sleep(300)`;
    const job = await spawn(`echo | tee written latent >read; python3 -c "${program}"`);
    await job.printed(/\n/);
    const { files, isComplete } = await jobs.openFiles();
    expect([files.sort((a, b) => a.path.localeCompare(b.path)), isComplete]).toEqual([
      ["/latent", "/written"].map((path) => ({ path, job: job.id, isMapped: true })),
      true,
    ]);
  });
});
