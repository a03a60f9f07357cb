import { execFileSync } from "node:child_process";
import { existsSync, mkdtempSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { tempDir } from "../../support/temp.ts";
import { hasPython, names, remove, rig, text } from "../rig.ts";
import { held, machine, python, reach } from "./helpers.ts";

const ROUNDS = 6;

/** Machine rules 2 and 12. */
export function oneInstant(type: string): void {
  /** Runs `ls` beside `job` again and again, and gives each revision to `check` as a folder. */
  async function besides(job: string, check: (folder: string) => void) {
    const { shell, sh, fs, here, reached } = await machine(type);
    await shell.spawn(job);
    await reached("busy");
    const first = fs.revision;
    for (let round = 0; round < ROUNDS; round++) await sh("sleep 0.02; ls > /dev/null");
    const revisions = (await fs.history()).filter(({ revision }) => revision > first);
    await shell.close();
    expect(revisions.length).toBeGreaterThanOrEqual(ROUNDS / 2);
    for (const { revision } of revisions) {
      const past = await here.stored({ at: revision });
      const folder = join(tempDir(), "revision");
      await past.exportTo({ directory: folder });
      await past.close();
      check(folder);
    }
  }

  test.runIf(hasPython).for(["delete", "wal"])("a SQLite file that is being written is whole (%s)", (mode) => {
    const writer = python(
      "import os, sqlite3",
      "db = sqlite3.connect('db', isolation_level=None)",
      `db.executescript('pragma journal_mode=${mode}; pragma synchronous=off; pragma wal_autocheckpoint=100; create table t(n, pad)')`,
      "db.executemany('insert into t values (0, randomblob(3000))', [()] * 400)",
      "open(os.path.expanduser('~/.cache/busy'), 'w')",
      "while True: db.execute('update t set n = n + 1')",
    );
    const check =
      "import sqlite3; db = sqlite3.connect('db'); print(*db.execute('pragma integrity_check').fetchone(), *db.execute('select count(distinct n) from t').fetchone())";
    return besides(writer, (cwd) => {
      expect(execFileSync("/usr/bin/python3", ["-c", check], { cwd, encoding: "utf8" })).toBe("ok 1\n");
    });
  });

  test("a repository that is being committed to is whole, and renames neither lose nor double a file", () => {
    const commits = `git init -q; while :; do echo $RANDOM > f; git add f; git commit -qm x; ${reach("committed")}; done`;
    const renames =
      "while :; do for i in $(seq 20); do mv a/$i z/; done; for i in $(seq 20); do mv z/$i a/; done; done";
    const setup = "mkdir a m z; touch a/{1..20} m/{1..600}";
    return besides(`${setup}; (${commits}) & ${held("committed")}; ${reach("busy")}; ${renames}`, (cwd) => {
      const script = "git -c safe.directory='*' fsck --no-dangling; find a z -type f | wc -l";
      expect(execFileSync("sh", ["-ec", script], { cwd, encoding: "utf8", stdio: "pipe" })).toBe("20\n");
    });
  });

  test("a process goes on while its work is uploaded, and what it writes meanwhile is not in that commit", async () => {
    const { shell, fs, here, release, reached } = await machine(type);
    const fill = (word) => `yes ${word} | cat -n | head -c 20000000 > big`;
    await shell.spawn(`${fill("one")}; ${reach("one")}; ${held("go")}; ${fill("two")}; ${reach("two")}; sleep 300`);
    await reached("one");
    here.faults.put = async () => {
      release("go");
      await reached("two");
    };
    const { revision } = await fs.snapshot("then");
    const stored = await text(await here.stored({ at: revision }), "big");
    expect([stored.length, stored.includes("two")]).toEqual([20_000_000, false]);
  });

  test("a command beside a process does not read again what was written before", async () => {
    const { sh, fs, bytesRead } = await machine(type);
    await sh("sleep 300 & head -c 20000000 /dev/urandom > big; touch {1..50}");
    await sh("true");
    const before = bytesRead();
    await sh("true");
    await sh("echo x > small");
    expect(bytesRead() - before).toBeLessThan(2_000_000);
    expect(await names(fs)).toContain("small");
  });

  test.runIf(hasPython && existsSync("/dev/shm"))("on tmpfs, a mapped write that moves no time is seen", async () => {
    const checkoutRoot = mkdtempSync("/dev/shm/s3cfs-test-");
    onTestFinished(() => remove(checkoutRoot));
    const { sh, fs } = await rig(type).open({ manager: { checkoutRoot } });
    await sh("printf 0 > a");
    await sh(python("import mmap", "file = open('a', 'r+b'); map = mmap.mmap(file.fileno(), 0); map[0]; map[0] = 49"));
    expect(await text(fs, "a")).toBe("1");
  });
}
