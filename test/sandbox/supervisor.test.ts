import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { setTimeout as pause } from "node:timers/promises";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import { readRecord, writeRecord } from "../../src/host/sandbox-record.ts";
import { runningSandbox } from "../../src/host/stop-processes.ts";
import { jobControl } from "../../src/machines/sandbox/job-control.ts";
import { observeSandbox } from "../../src/machines/sandbox/observe.ts";
import { Sandbox } from "../../src/machines/sandbox/sandbox.ts";
import { hasBubblewrap } from "../support/bubblewrap.ts";
import { hasPidNamespace } from "../support/pid-namespace.ts";
import { tempDir } from "../support/temp.ts";
import { expectNothingLeft, hostProcesses, newSetup, open, sleeper, until } from "./rig.ts";

const SYSTEM_NODE = "/usr/bin/node";
const TYPES = process.platform === "linux" ? ["local", ...(hasBubblewrap ? ["bubblewrap"] : [])] : [];

const spawnIn = (sandbox: Sandbox, command: string) =>
  sandbox.jobs.spawn({ id: "kept", command, cwd: "/workspace", env: {}, notices: "" });

function runningOn(execPath: string): void {
  const real = process.execPath;
  process.execPath = execPath;
  onTestFinished(() => {
    process.execPath = real;
  });
}

describe.each(TYPES)("the supervisor of %s", (type) => {
  it("has no word in its name that a command would kill by (machine rule 10)", async () => {
    const setup = newSetup(type);
    await open(setup);
    const all = hostProcesses();
    const ours = [readRecord(setup.folder).launcher.pid];
    for (const pid of ours) ours.push(...all.filter(({ parent }) => parent === pid).map((child) => child.pid));
    // A confined guest can signal neither process 1 nor what is outside.
    const names = (type === "local" ? ours.slice(0, 2) : ours.slice(3, 4)).flatMap((pid) => {
      return `${readFileSync(`/proc/${pid}/comm`)} ${readFileSync(`/proc/${pid}/cmdline`)}`.match(/[a-z][a-z0-9]+/gi);
    });
    expect(names).toContain("s3cfs");
    expect(names.filter((name) => !["s3cfs", "sh"].includes(name))).toEqual([]);
  });

  it("lets git commit under a name that any configuration overrides, and leaves its own variables out", async () => {
    const { out } = await open(newSetup(type));
    const commit = "git commit -q --allow-empty -m a && git log -1 --format=%an";
    expect(await out(`git init -q; ${commit}; git config --global user.name mine; ${commit}`)).toMatch(/^.+\nmine\n$/);
    expect(await out("env")).not.toMatch(/NODE_OPTIONS|BUN_|LD_LIBRARY_PATH|LD_PRELOAD|S3CFS_(?:ROLE|KEPT)/);
  });

  it("is driven by one server, which only a tenure that is not lower displaces (machine rule 6)", async () => {
    const setup = newSetup(type, { tenure: 2 });
    const first = await open(setup);
    const [kept, running] = [sleeper(), sleeper()];
    await spawnIn(first.sandbox, kept.command);
    const command = first.start(running.command);
    const failure = expect(command.ended).rejects.toMatchObject({ code: "EIO" });
    await until(() => kept.count() + running.count() === 2);
    await expect(Sandbox.adopt({ ...setup, tenure: 1 })).rejects.toMatchObject({ code: "ESTALE" });
    expect([await first.out("echo still"), running.count()]).toEqual(["still\n", 1]);

    const second = await Sandbox.adopt({ ...setup, tenure: 3 });
    onTestFinished(() => second.stop());
    expect([second.id, running.count()]).toEqual([first.sandbox.id, 0]);
    await Promise.all([failure, first.sandbox.gone]);
    await first.sandbox.stop();
    expect([await second.jobs.living(), kept.count()]).toEqual([["kept"], 1]);
  });

  it("outlasts its server for a spawned process, which an observer can end", async () => {
    const setup = newSetup(type);
    const { sandbox } = await open(setup);
    await spawnIn(sandbox, sleeper().command);
    await sandbox.detach();
    expect(runningSandbox(setup.folder)).toBe(sandbox.id);
    const observer = await observeSandbox(setup.folder);
    await expect(observer.peer.call("run", {})).rejects.toMatchObject({ code: "ENOTSUP" });
    await jobControl(observer.peer, "kept").stop();
    observer.close();
    await until(() => runningSandbox(setup.folder) === undefined);
    expect(await observeSandbox(setup.folder)).toBeUndefined();
  });

  it("of another version is not adopted, and its processes get SIGTERM when it is replaced", async () => {
    const setup = newSetup(type);
    const { sandbox, workspace } = await open(setup);
    await spawnIn(sandbox, "trap 'touch told; exit' TERM; touch ready; sleep 300 & wait");
    await until(() => existsSync(join(workspace, "ready")));
    await sandbox.detach();
    writeRecord(setup.folder, { ...readRecord(setup.folder), version: "other" });
    expect(await Sandbox.adopt(setup)).toBeUndefined();
    expect(await (await open(setup)).out("ls")).toBe("ready\ntold\n");
  });

  it("is ended from outside with its guests, when it can no longer be asked (machine rule 1)", async () => {
    const setup = newSetup(type);
    const { sandbox } = await open(setup);
    const sleep = sleeper();
    await spawnIn(sandbox, sleep.command);
    await until(() => sleep.count() === 1);
    await sandbox.detach();
    rmSync(readRecord(setup.folder).address.socket);
    await Sandbox.stopIn(setup.folder);
    expect(sleep.count()).toBe(0);
    await expectNothingLeft(setup);
  });

  it.runIf(existsSync(SYSTEM_NODE))("runs on the machine's Node if the server is a compiled program", async () => {
    const compiled = join(tempDir(), "app");
    writeFileSync(compiled, "the server's code");
    runningOn(compiled);
    vi.stubEnv("PATH", `/usr/bin:${process.env.PATH}`);
    onTestFinished(() => void vi.unstubAllEnvs());
    const { out } = await open(newSetup(type));
    const version = execFileSync(SYSTEM_NODE, ["-v"], { encoding: "utf8" });
    expect(await out("/proc/$PPID/exe -v")).toBe(version);
    expect(await out("grep -c /app /proc/self/mountinfo")).toBe("0\n");
  });
});

it.runIf(TYPES.length > 0)(
  "a pid in the record is not signalled unless its start agrees (machine rule 11)",
  async () => {
    const [mine, other] = [newSetup("local"), newSetup("local")];
    const { out } = await open(other);
    const { sandbox } = await open(mine);
    await sandbox.detach();
    await until(() => !runningSandbox(mine.folder));
    const record = readRecord(mine.folder);
    writeRecord(mine.folder, {
      ...record,
      launcher: { pid: readRecord(other.folder).launcher.pid, birth: "1 before" },
    });
    await Sandbox.stopIn(mine.folder);
    expect(await out("echo spared")).toBe("spared\n");
  },
);

it.runIf(TYPES.length > 0)("no descriptor that the server has inherited reaches a sandbox", async () => {
  const held = join(tempDir(), "held");
  const finished = `ls -l /proc/$PPID/fd /proc/$(cut -d " " -f 4 /proc/$PPID/stat)/fd >seen`;
  const setup = newSetup("local");
  const server = [
    process.execPath,
    join(import.meta.dirname, "server-process.ts"),
    JSON.stringify({ setup, finished }),
  ];
  execFileSync("bash", ["-c", 'exec "$@" 99>"$0"', held, ...server], { stdio: "ignore" });
  await Sandbox.stopIn(setup.folder);
  const seen = readFileSync(join(setup.root, "workspace/seen"), "utf8");
  expect([seen.match(/ 0 -> /g).length, seen.includes(held)]).toEqual([2, false]);
});

describe.runIf(hasBubblewrap && hasPidNamespace)("a confined guest", () => {
  it("cannot list the supervisor's folder, and costs only its own command by killing all (machine rule 10)", async () => {
    const setup = newSetup("bubblewrap");
    const { out, run, sandbox } = await open(setup);
    expect(await out("touch only; find /run /workspace -name only 2>/dev/null")).toBe("/workspace/only\n");
    expect(await out("for signal in TERM INT HUP; do kill -$signal -1; done; echo on")).toBe("on\n");
    await expect(run("kill -9 -1; sleep 300")).rejects.toMatchObject({ code: "EIO" });
    await sandbox.gone;
    expect(await (await open(setup)).out("ls")).toBe("only\n");
  });

  it("that stops the supervisor costs the sandbox, and holds no command for ever (machine rule 1)", async () => {
    vi.useFakeTimers({ toFake: ["setInterval", "clearInterval"] });
    onTestFinished(() => void vi.useRealTimers());
    const setup = newSetup("bubblewrap");
    const { run, sandbox, workspace } = await open(setup);
    const failure = expect(run("kill -STOP $PPID; touch stopped; sleep 300")).rejects.toMatchObject({ code: "EIO" });
    while (!existsSync(join(workspace, "stopped"))) await pause(10);
    vi.advanceTimersByTime(90_000);
    await Promise.all([failure, sandbox.gone]);
    expect(runningSandbox(setup.folder)).toBeUndefined();
  });

  it("cannot lead a server to another socket (machine rule 1)", async () => {
    const setup = newSetup("bubblewrap");
    const { out } = await open(setup);
    const met = vi.fn((socket) => socket.destroy());
    const elsewhere = join(tempDir(), "socket");
    const server = createServer(met).listen(elsewhere);
    onTestFinished(() => void server.close());
    await once(server, "listening");
    expect(await out(`ln -sf ${elsewhere} /run/.s3cfs/state/socket && echo replaced`)).toBe("replaced\n");
    expect(await observeSandbox(setup.folder)).toBeUndefined();
    expect(met).not.toHaveBeenCalled();
  });
});
