import { existsSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, onTestFinished, test, vi } from "vitest";
import { ManifestFile } from "../../../src/machines/checkout/manifest-file.ts";
import { workspaceOf } from "../../../src/workspace/index.ts";
import { site } from "../../processes/helpers.ts";
import { processesNaming, supervisorPid } from "../../sandbox/rig.ts";
import { failed, isRunning, names, sleeper, text } from "../rig.ts";
import { held, machine, NEVER, reach, soon } from "./helpers.ts";

const down = () => Promise.reject(new Error("the line is down"));

/** Machine rules 3 and 4. */
export function savedByItself(type: string): void {
  test("a spawned job's work is saved as it goes, with its tags, and a save that finds nothing makes no request", async () => {
    const { shell, fs, here, release } = await machine(type, { provider: { autosaveMs: 30 }, leaseMs: 300 });
    const passing = "while :; do : > passing; rm passing; sleep 5; done";
    await shell.spawn(`${held("go")}; echo one > a; ${passing}`, { tags: { job: "1" } });
    release("go");
    const stored = await here.stored();
    await soon(async () => expect(await text(fs, "a")).toBe("one\n"));
    await soon(async () => expect((await fs.history())[0]).toMatchObject({ background: true, tags: { job: "1" } }));
    await stored.refresh();
    expect(await text(stored, "a")).toBe("one\n");
    await stored.close();
    await soon(async () => expect((await here.measure(() => sleep(500))).requests).toBe(0));
  });

  test("a save does not keep the lease from another writer", async () => {
    const { shell, fs, here, release } = await machine(type, { provider: { autosaveMs: 20 }, leaseMs: 400 });
    await shell.spawn(`${held("go")}; while :; do echo x >> log; sleep 0.02; done`);
    release("go");
    await soon(() => fs.stat("/workspace/log"));
    const other = await here.stored({ mode: "readwrite", leaseWaitMs: 20_000 });
    await other.writeFile("/workspace/theirs", "");
    await other.close();
  });

  test("what `&` left is saved when it ends", async () => {
    const { sh, fs, release } = await machine(type);
    await sh(`(${held("go")}; echo built) > build.log &`);
    release("go");
    await soon(async () => expect(await text(fs, "build.log")).toBe("built\n"));
    await soon(async () => expect((await fs.history())[0]).toMatchObject({ background: true }));
  });

  test("a snapshot and a restore save it first", async () => {
    const { sh, fs, here, release, reached } = await machine(type);
    const steps = [1, 2].map((n) => `${held(`go${n}`)}; echo ${n} > a; ${reach(`done${n}`)}`);
    await sh(`(${steps.join("; ")}; sleep 300) &`);
    release("go1");
    await reached("done1");
    const { revision } = await fs.snapshot("one");
    expect(await text(await here.stored({ at: revision }), "a")).toBe("1\n");
    release("go2");
    await reached("done2");
    await fs.restore("one");
    const [, saved] = await fs.history();
    expect([await text(await here.stored({ at: saved.revision }), "a"), await sh("cat a")]).toEqual(["2\n", "1\n"]);
  });

  test("an undo leaves what the background wrote before and during the turn", async () => {
    const { shell, sh, fs, release, reached } = await machine(type);
    await sh("echo old > style.css; touch db db-wal");
    const app = [
      `exec 3>> db; ${held("before")}; echo 1 >> orders; ${reach("one")}`,
      `${held("during")}; echo 2 >> orders; echo 2 >> db-wal; ${reach("two")}; sleep 300`,
    ];
    await shell.spawn(app.join("; "), { tags: { turn: "0" } });
    await sh("sleep 300 &");
    release("before");
    await reached("one");
    const tags = { turn: "1" };
    await shell.exec(`echo new > style.css; ${reach("during")}; ${held("two")}`, { tags });
    const [, before] = await fs.history();
    expect([before.background, before.tags]).toEqual([true, undefined]);
    const { applied, skipped } = await fs.revert({ tags });
    expect([applied, skipped]).toEqual([true, ["/workspace/db-wal", "/workspace/orders"]]);
    expect(await sh("cat style.css orders db-wal")).toBe("old\n1\n2\n2\n");
  });

  test("a process that ends during a command does not split that command's commit", async () => {
    const { shell, sh, fs } = await machine(type);
    const process = await shell.spawn("until [ -e a ]; do sleep 0.01; done");
    await shell.exec("echo 1 > a; sleep 1; echo 1 > b", { tags: { turn: "1" } });
    await fs.revert({ tags: { turn: "1" } });
    expect([await sh("ls"), (await process.wait()).exitCode]).toEqual(["seed\n", 0]);
  });

  test("work that is over quota is not uploaded again and again", async () => {
    const { shell, here, errors } = await machine(type, { quota: { bytes: 3e7 }, provider: { autosaveMs: 20 } });
    await shell.spawn(
      "mkdir ~/.cache/d; for f in a b; do head -c 20000000 /dev/urandom > ~/.cache/d/$f; done; mv ~/.cache/d .; sleep 300",
    );
    await soon(() => expect(errors).toContainEqual(expect.stringMatching(/^autosave EDQUOT/)));
    let bytes = 0;
    here.faults.put = (_, body) => {
      bytes += body.length;
    };
    await sleep(1500);
    expect(bytes).toBeLessThan(100_000);
  });

  test("a process may change what a file call has written since it began", async () => {
    const { shell, fs } = await machine(type);
    const process = await shell.spawn("until [ -s a ]; do sleep 0.01; done; echo program >> a");
    await fs.writeFile("/workspace/a", "call\n");
    expect(await process.wait()).toMatchObject({ exitCode: 0 });
    expect(await text(fs, "a")).toBe("call\nprogram\n");
  });

  test("a scratch file that is briefly over quota kills nothing", async () => {
    const { shell, fs, release, reached, errors } = await machine(type, {
      quota: { bytes: 1000 },
      provider: { autosaveMs: 20 },
    });
    const process = await shell.spawn(
      `head -c 5000 /dev/urandom > scratch; ${reach("big")}; ${held("go")}; rm scratch; touch out`,
    );
    await reached("big");
    await soon(() => expect(errors).toContainEqual(expect.stringMatching(/^autosave EDQUOT/)));
    expect(await shell.exec("touch mine")).toMatchObject(failed("EDQUOT", "waits on this machine"));
    release("go");
    expect(await process.wait()).toMatchObject({ exitCode: 0 });
    expect(await names(fs)).toEqual(["mine", "out", "seed"]);
  });

  test("nor does one that comes during a command, and goes just after it", async () => {
    const { shell, sh, fs } = await machine(type, { quota: { bytes: 1000 } });
    const process = await shell.spawn(
      `${held("go")}; head -c 5000 /dev/urandom > scratch; ${reach("big")}; sleep 0.3; rm scratch; sleep 300`,
    );
    await sh(`touch mine; ${reach("go")}; ${held("big")}`);
    expect([await names(fs), await process.status()]).toEqual([["mine", "seed"], { state: "running" }]);
  });

  test("a program that ignores SIGTERM at its timeout has its writes saved before exec returns", async () => {
    const { shell, here } = await machine(type);
    here.faults.put = () => sleep(200);
    const result = await shell.exec("trap '' TERM; echo kept > a; sleep 300", { timeoutMs: 1000 });
    expect(result).toMatchObject({ exitCode: 124, stderr: "bash: the command timed out after 1000 ms\n" });
    expect(await text(await here.stored(), "a")).toBe("kept\n");
  });
}

/** Machine rules 5, 8 and 10. */
export function neverInSilence(type: string): void {
  test("an idle close waits out an outage, and stops nothing meanwhile", async () => {
    const { sh, here, release, reached, errors } = await machine(type, { idleMs: 700, storeTimeoutMs: 100 });
    const daemon = sleeper();
    await sh(`(${held("go")}; echo late > late; ${reach("done")}; exec ${daemon}) &`);
    here.faults.put = down;
    release("go");
    await reached("done");
    await soon(() => expect(errors).toContainEqual(expect.stringMatching(/^close EIO/)));
    expect(isRunning(daemon)).toBe(true);
    delete here.faults.put;
    expect(await sh("cat late")).toBe("late\n");
    expect(await text(await here.stored(), "late")).toBe("late\n");
  });

  test("what a close could not save is saved by the next server, and not evicted meanwhile", async () => {
    const { sh, here, manager, release, reached } = await machine(type, {
      storeTimeoutMs: 100,
      leaseMs: 300,
      manager: { checkoutBytes: 0 },
    });
    await sh(`(${held("go")}; echo late > late; ${reach("done")}; sleep 300) &`);
    release("go");
    await reached("done");
    here.faults.put = down;
    await expect(manager.close()).rejects.toMatchObject({ code: "EIO" });
    delete here.faults.put;
    const next = await here.open({ provider: NEVER, leaseWaitMs: 60_000 });
    expect(await next.sh("cat late")).toBe("late\n");
    expect(await text(next.fs, "late")).toBe("late\n");
  });

  test("so is a new file in a folder whose time was put back", async () => {
    const { sh, here, manager, release, reached } = await machine(type, { storeTimeoutMs: 100, leaseMs: 300 });
    await sh("mkdir kept; touch -d 2020-01-01 kept");
    await sh(`(${held("go")}; echo late > kept/late; touch -d 2020-01-01 kept; ${reach("done")}; sleep 300) &`);
    release("go");
    await reached("done");
    here.faults.put = down;
    await expect(manager.close()).rejects.toMatchObject({ code: "EIO" });
    delete here.faults.put;
    const next = await here.open({ provider: NEVER, leaseWaitMs: 60_000 });
    await next.sh("true");
    expect(await text(next.fs, "kept/late")).toBe("late\n");
  });

  test("a file call does not send a save before the manifest has it, or the next server would stop its processes", async () => {
    const { sh, fs, here, home, release, reached } = await machine(type);
    await sh(`(${held("go")}; echo late > late; ${reach("done")}; sleep 300) &`);
    release("go");
    await reached("done");
    let call: Promise<void> | undefined;
    const { save } = ManifestFile.prototype;
    const slow = vi.spyOn(ManifestFile.prototype, "save").mockImplementation(async function (manifest, base) {
      if (!call && manifest.get("/workspace/late")) {
        call = fs.writeFile("/workspace/beside", "");
        await Promise.race([call, sleep(200)]);
      }
      return save.call(this, manifest, base);
    });
    onTestFinished(() => slow.mockRestore());
    const knewAtPuts: boolean[] = [];
    here.faults.put = () => {
      if (call) knewAtPuts.push(readFileSync(join(home, "manifest"), "utf8").includes("/workspace/late"));
    };
    await workspaceOf(fs).saveBackground();
    await call;
    expect(new Set(knewAtPuts)).toEqual(new Set([true]));
    expect(await names(await here.stored())).toEqual(["beside", "late", "seed"]);
  });

  test("a save that another writer has fenced is made again", async () => {
    const { sh, fs, here, release, reached, elsewhere } = await machine(type, { leaseMs: 200, leaseWaitMs: 60_000 });
    const daemon = sleeper();
    await sh(`(${held("go")}; echo ours > ours; ${reach("done")}; exec ${daemon}) &`);
    release("go");
    await reached("done");
    let fenced: Promise<void> | undefined;
    here.faults.put = () => {
      fenced ??= elsewhere((other) => other.writeFile("/workspace/theirs", "them\n"));
      return fenced;
    };
    await fs.snapshot("both");
    expect(await names(await here.stored())).toEqual(["ours", "seed", "theirs"]);
    expect([await sh("cat ours theirs"), isRunning(daemon)]).toEqual(["ours\nthem\n", true]);
  });

  test("a server that dies while it discards refused work leaves no half of that to be saved", async () => {
    const { shell, here, home, manager, onDisk, reached } = await machine(type, { quota: { bytes: 1000 } });
    await shell.exec(
      `(trap '${reach("stopping")}; ${held("go")}; exit' TERM; while :; do sleep 0.01; done) 2> /dev/null &`,
    );
    const refused = shell.exec("rm seed; head -c 5000 /dev/urandom > big");
    await reached("stopping");
    const mark = readFileSync(join(home, "unsaved.json"));
    writeFileSync(onDisk("/home/user/.cache/go"), "");
    expect(await refused).toMatchObject(failed("EDQUOT"));
    await shell.exec("true");
    await manager.close();
    // As it is once the new file has gone, and before the old one is back.
    rmSync(onDisk("/workspace/seed"));
    writeFileSync(join(home, "unsaved.json"), JSON.stringify({ ...JSON.parse(mark.toString()), hasCommand: false }));
    const next = await here.open({ provider: NEVER, manager: { onError() {} } });
    expect([(await next.shell.exec("ls")).stdout, await names(next.fs)]).toEqual(["seed\n", ["seed"]]);
  });

  const afterCrash = async (steps, last: string) => {
    const here = site(type, NEVER);
    const late = "(until [ -e go ]; do sleep 0.01; done; echo late > late; sleep 300) &";
    const server = await here.server([{ exec: `touch seed; ${late}` }, ...steps]);
    await soon(() => expect(readFileSync(here.onDisk(`/workspace/${last}`), "utf8")).not.toBe(""));
    await server.kill();
    await soon(() => expect(processesNaming(here.checkoutRoot)).toEqual([]));
    const errors = [];
    return { errors, ...(await here.next({ manager: { onError: (error) => errors.push(error.message) } })) };
  };

  test("what `&` had written when its server was killed is saved by the next", async () => {
    const { sh, fs } = await afterCrash([{ write: "go" }], "late");
    expect(await sh("cat late")).toBe("late\n");
    expect((await fs.history())[0]).toMatchObject({ background: true });
  });

  test("unless a command was running: then that is absent, and the loss is told", async () => {
    const begin = "touch go; until [ -s late ]; do sleep 0.01; done; echo half > half; sleep 300";
    const { shell, errors } = await afterCrash([{ begin }], "half");
    const lost = expect.stringMatching(/EIO.*server died.*'\/workspace\/late'.* is lost/);
    expect(await shell.exec("ls")).toMatchObject({ stdout: "seed\n", stderr: lost, exitCode: 0 });
    expect(errors).toEqual([lost]);
  });

  test("a server that dies just after an autosave leaves no conflict for the next", async () => {
    const here = site(type, { autosaveMs: 20 });
    const spawn = "exec 3>> log; sleep 0.3; head -c 30000 /dev/urandom >&3; while :; do echo >&3; sleep 0.01; done";
    const server = await here.server([{ exec: "touch log" }, { spawn }, { dieAfterPut: 30_000 }]);
    expect(await server.ended).toBe("SIGKILL");
    const { sh, shell } = await here.next();
    await sh("true");
    expect(await (await shell.getProcess(server.ids[0])).status()).toEqual({ state: "running" });
  });

  test("a command under which the supervisor dies gets 74 and is absent, and the next gets a new one", async () => {
    const { sh, fs, start, home, onDisk } = await machine(type);
    const running = await start("echo half > half; echo '<paused>' >&2; sleep 300");
    process.kill(supervisorPid(home), "SIGKILL");
    expect(await running.ended).toMatchObject(failed("EIO"));
    expect([await sh("ls"), await names(fs), existsSync(onDisk("/workspace/half"))]).toEqual([
      "seed\n",
      ["seed"],
      false,
    ]);
  });

  test("with no command running, the background's work outlasts the supervisor", async () => {
    const { sh, fs, home, release, reached } = await machine(type);
    await sh(`(${held("go")}; echo late > late; ${reach("done")}; sleep 300) &`);
    release("go");
    await reached("done");
    process.kill(supervisorPid(home), "SIGKILL");
    await soon(async () => expect(await text(fs, "late")).toBe("late\n"));
  });

  test.runIf(type !== "local")("`pkill node` and `pkill bun` miss the supervisor", async () => {
    const { sh, home } = await machine(type);
    const supervisor = supervisorPid(home);
    expect(await sh("for name in node bun; do pkill -9 $name; echo $?; pkill -9 -f $name; echo $?; done")).toBe(
      "1\n".repeat(4),
    );
    expect(supervisorPid(home)).toBe(supervisor);
  });

  test.runIf(type !== "local")("after `kill -9 -1` nothing saved is lost, and the next command works", async () => {
    const { shell, sh } = await machine(type);
    await shell.exec("kill -9 -1");
    expect(await sh("ls")).toBe("seed\n");
  });

  test("git commits, and the user has a name", async () => {
    const { sh } = await machine(type);
    expect(await sh("git init -q -b main; git add .; git commit -qm one; git rev-list --count HEAD; whoami")).toMatch(
      /^1\n\w+\n$/,
    );
  });
}
