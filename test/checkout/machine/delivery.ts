import { readFileSync, renameSync, rmSync, statSync, writeFileSync } from "node:fs";
import { expect, test } from "vitest";
import { site } from "../../processes/helpers.ts";
import { isRunning, names, sleeper, text } from "../rig.ts";
import { held, machine, NEVER, reach, soon } from "./helpers.ts";

const SHARED = { leaseMs: 200, leaseWaitMs: 60_000 };

/** Machine rules 6 and 7. */
export function delivered(type: string): void {
  test("another writer's commit stops nothing, and its rename is one", async () => {
    const { shell, sh, fs, release, reached, elsewhere, errors } = await machine(type, SHARED);
    await sh("mkdir d");
    const process = await shell.spawn(`cd d; echo unsaved > ../a; ${reach("a")}; ${held("go")}; cat ../upload > here`);
    await reached("a");
    await elsewhere(async (other) => {
      await other.writeFile("/workspace/upload", "theirs\n");
      await other.rename("/workspace/d", "/workspace/e");
    });
    expect(await sh("cat a upload")).toBe("unsaved\ntheirs\n");
    release("go");
    expect(await process.wait()).toMatchObject({ exitCode: 0 });
    expect([await text(fs, "e/here"), await names(fs), errors]).toEqual(["theirs\n", ["a", "e", "seed", "upload"], []]);
  });

  test("it reaches a process as soon as this mount has read of it", async () => {
    const { shell, fs, elsewhere } = await machine(type, SHARED);
    const process = await shell.spawn("until [ -e theirs ]; do sleep 0.01; done");
    await elsewhere((other) => other.writeFile("/workspace/theirs", ""));
    await fs.refresh();
    expect(await process.wait()).toMatchObject({ exitCode: 0 });
  });

  test("nor does it meet what a killed server had delivered, and not noted", async () => {
    const here = site(type, NEVER);
    const server = await here.server([
      { exec: "touch gone; echo old > file" },
      { spawn: "echo ours > ours; sleep 300" },
    ]);
    await soon(() => expect(readFileSync(here.onDisk("/workspace/ours"), "utf8")).toBe("ours\n"));
    await server.kill();
    const other = await here.otherMachine();
    for (const name of ["file", "new"]) {
      await other.writeFile(`/workspace/${name}`, "theirs\n");
      writeFileSync(here.onDisk(`/workspace/${name}`), "theirs\n", { mode: 0o644 });
    }
    await other.rm("/workspace/gone");
    rmSync(here.onDisk("/workspace/gone"));
    await other.close();
    const { shell } = await here.next();
    const stdout = "theirs\ntheirs\nours\n";
    expect(await shell.exec("cat *")).toMatchObject({ stdout, stderr: "", exitCode: 0 });
    expect(await (await shell.getProcess(server.ids[0])).status()).toEqual({ state: "running" });
  });

  test("also if it has replaced that since", async () => {
    const here = site(type, NEVER);
    const spawn = "echo ours > ours; sleep 300";
    const server = await here.server([{ exec: "touch file" }, { spawn }, { keepManifest: true }, { write: "file" }]);
    const onDisk = () => ["ours", "file"].map((name) => readFileSync(here.onDisk(`/workspace/${name}`), "utf8"));
    await soon(() => expect(onDisk()).toEqual(["ours\n", "written"]));
    await server.kill();
    const other = await here.otherMachine();
    await other.writeFile("/workspace/file", "theirs\n");
    await other.close();
    const { shell } = await here.next();
    expect(await shell.exec("cat *")).toMatchObject({ stdout: "theirs\nours\n", stderr: "", exitCode: 0 });
    const process = await shell.getProcess(server.ids[0]);
    await process.kill();
    expect(await process.wait()).toMatchObject({ exitCode: 143 });
  });

  test("a file that was delivered before it was confirmed does not come back once it has been removed", async () => {
    const here = site(type, NEVER);
    const server = await here.server([
      { exec: "touch seed" },
      { spawn: "sleep 300" },
      { putMs: 700 },
      { write: "file" },
    ]);
    await soon(() => expect(readFileSync(`${here.homes()[0]}/manifest`, "utf8")).toContain("/workspace/file"));
    await server.kill();
    const { shell, fs } = await here.next();
    await fs.rm("/workspace/file");
    expect(await shell.exec("ls")).toMatchObject({ stdout: "seed\n", stderr: "", exitCode: 0 });
    expect(await names(fs)).toEqual(["seed"]);
  });

  test("a rename that a killed server had made is not made again", async () => {
    const here = site(type, NEVER);
    const spawn = `exec 3>> log; ${reach("open")}; ${held("go")}; echo second >&3`;
    const server = await here.server([{ exec: "mkdir -p ~/.cache; echo first > log" }, { spawn }]);
    await soon(() => statSync(here.onDisk("/home/user/.cache/open")));
    await server.kill();
    const other = await here.otherMachine();
    await other.rename("/workspace/log", "/workspace/log.1");
    renameSync(here.onDisk("/workspace/log"), here.onDisk("/workspace/log.1"));
    for (const name of ["log", "more"]) await other.writeFile(`/workspace/${name}`, "new\n");
    writeFileSync(here.onDisk("/workspace/log"), "new\n", { mode: 0o644 });
    await other.close();
    const { shell, sh } = await here.next();
    await sh("touch ~/.cache/go");
    expect(await (await shell.getProcess(server.ids[0])).wait()).toMatchObject({ exitCode: 0 });
    expect(await sh("cat log.1 log")).toBe("first\nsecond\nnew\n");
  });

  test.for([
    ["unsaved work", "echo ours > db; touch also", "db", "'/workspace/also'"],
    ["a SQLite file's unsaved journal", "echo ours > db-wal", "db", "'/workspace/db-wal'"],
    ["a file that is open for writing", "exec 3>> seed", "seed", "stopped"],
  ])("where it meets %s, that is ESTALE, and told", async ([, script, path, told]) => {
    const { shell, sh, release, reached, elsewhere, errors } = await machine(type, SHARED);
    const daemon = sleeper();
    await sh(`(${held("go")}; ${script}; ${reach("done")}; exec ${daemon}) &`);
    release("go");
    await reached("done");
    await elsewhere((other) => other.writeFile(`/workspace/${path}`, "theirs"));
    const { stdout, stderr, exitCode } = await shell.exec(`cat ${path}; test ! -e also -a ! -e db-wal`);
    expect([stdout, exitCode, isRunning(daemon)]).toEqual(["theirs", 0, false]);
    for (const message of [stderr, errors[0]]) expect(message).toMatch(new RegExp(`ESTALE: another writer.*${told}`));
  });

  test("an open log, a cwd, unsaved work and local paths follow a rename", async () => {
    const { shell, sh, fs, release, reached } = await machine(type, { provider: { localPaths: ["node_modules"] } });
    await sh("mkdir -p app/node_modules; echo kept > app/node_modules/x; echo one > log");
    const process = await shell.spawn(
      `exec 3>> log; cd app; echo two >&3; ${reach("two")}; ${held("go")}; echo three >&3; cp node_modules/x y`,
    );
    await reached("two");
    await fs.batch(async (batch) => {
      await batch.mkdir("/workspace/old");
      await batch.rename("/workspace/log", "/workspace/old/log.1");
      await batch.writeFile("/workspace/log", "new\n");
      await batch.rename("/workspace/app", "/workspace/site");
    });
    await sh("test -d site");
    release("go");
    await process.wait();
    const texts = await Promise.all(["old/log.1", "log", "site/y"].map((path) => text(fs, path)));
    expect(texts).toEqual(["one\ntwo\nthree\n", "new\n", "kept\n"]);
  });

  test("so do the lines that are written while a save of that log is under way", async () => {
    const { shell, fs, here, release, reached } = await machine(type);
    const first = "head -c 9000000 /dev/urandom > big; echo one >&3";
    const process = await shell.spawn(`exec 3>> seed; ${first}; ${reach("one")}; ${held("go")}; echo two >&3`);
    await reached("one");
    let renamed: Promise<void> | undefined;
    here.faults.put = (_, body) => {
      if (body.length <= 1e6) return undefined;
      renamed ??= fs.rename("/workspace/seed", "/workspace/log");
      return renamed;
    };
    await fs.snapshot("saved");
    release("go");
    await process.wait();
    expect([await text(fs, "log"), await names(fs)]).toEqual(["one\ntwo\n", ["big", "log"]]);
  });

  test("a file call that empties an open log leaves it open", async () => {
    const { shell, sh, fs, release, reached } = await machine(type);
    await sh("echo one > log");
    const process = await shell.spawn(`exec 3>> log; ${reach("open")}; ${held("go")}; echo two >&3`);
    await reached("open");
    await fs.writeFile("/workspace/log", "");
    await sh("test ! -s log");
    release("go");
    await process.wait();
    expect(await text(fs, "log")).toBe("two\n");
  });

  test("holes stay holes on a new machine", async () => {
    const { sh, manager, here } = await machine(type);
    const sum = await sh(
      "truncate -s 48M sparse; echo x | dd of=sparse bs=1 seek=20000000 conv=notrunc status=none; cksum sparse",
    );
    await manager.close();
    here.loseCheckouts();
    expect(await (await here.open()).sh("cksum sparse")).toBe(sum);
    expect(statSync(here.onDisk("/workspace/sparse")).blocks * 512).toBeLessThan(100_000);
  });

  test("a restore first stops those who are writing to its files, and no others; a service starts again", async () => {
    const { shell, sh, fs, here, onDisk } = await machine(type);
    await sh("echo old > db");
    await fs.snapshot("old");
    await sh("echo new > db");
    const app = "exec 3>> db; cat db >> ~/.cache/seen; trap 'echo bye >&3; exit' TERM; sleep 300 & wait";
    const [service, bystander] = [await shell.spawn(app, { service: "app" }), await shell.spawn("sleep 300")];
    const seen = (all) => soon(() => expect(readFileSync(onDisk("/home/user/.cache/seen"), "utf8")).toBe(all));
    await seen("new\n");
    await sh("true");
    await fs.restore("old");
    await seen("new\nold\n");
    const [, last] = await fs.history();
    expect(await text(await here.stored({ at: last.revision }), "db")).toBe("new\nbye\n");
    expect([(await service.status()).state, (await bystander.status()).state]).toEqual(["exited", "running"]);

    await service.kill();
    const again = (await shell.listProcesses()).at(-1);
    await again.wait();
    expect(again.id).not.toBe(service.id);
  });
}
