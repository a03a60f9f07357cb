import { execFileSync, spawnSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { mkdirSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { MiB } from "../../src/limits.ts";
import { write } from "../processes/helpers.ts";
import { failed, PROVIDER, rig, sleeper } from "./rig.ts";

// scripts/confine.sh sets this for root, in a mount namespace of the run's own.
const mayMount = process.env.S3CFS_TEST_DISK !== undefined && process.getuid() === 0;

// The default limit is a share of the free room.
const provider = PROVIDER === "local" ? {} : { limits: { diskBytes: 100 * MiB } };

/** A small disk, with idle checkouts of these sizes, oldest first. All is in MiB. */
async function smallDisk(idle: Record<string, number>, room = 16) {
  const site = rig(PROVIDER);
  mkdirSync(site.checkoutRoot);
  execFileSync("mount", ["-t", "tmpfs", "-o", `size=${room}m`, "tmpfs", site.checkoutRoot]);
  const managers = [];
  onTestFinished(async () => {
    await Promise.allSettled(managers.map((manager) => manager.close()));
    spawnSync("umount", ["-l", site.checkoutRoot]);
  });
  const open = async (prefix) => {
    const session = await site.open({ prefix, provider });
    managers.push(session.manager);
    await write(session.fs, `/workspace/name-${prefix}`, "");
    return session;
  };
  for (const [prefix, size] of Object.entries(idle)) {
    const { sh, fs } = await open(prefix);
    await sh(`head -c ${size * MiB} /dev/urandom > data`);
    await fs.close();
  }
  const present = () =>
    site
      .homes()
      .flatMap((home) => readdirSync(join(home, "root/workspace")).flatMap((name) => name.split("name-")[1] ?? []));
  return { site, open, present: () => present().sort() };
}

describe.runIf(mayMount)("a full disk evicts idle checkouts", () => {
  test("oldest first and no more than a new checkout needs, which fails only when none is left", async () => {
    const { open, present } = await smallDisk({ one: 5, two: 5 });
    const { fs, sh, shell } = await open("new");
    await fs.writeFile("/workspace/data", randomBytes(8 * MiB));
    expect(await sh("wc -c < data")).toBe(`${8 * MiB}\n`);
    expect(present()).toEqual(["new", "two"]);
    await fs.writeFile("/workspace/more", randomBytes(9 * MiB));
    expect(await shell.exec("echo ran")).toMatchObject({ ...failed("ENOSPC", "checkoutRoot"), stdout: "" });
    expect(present()).toEqual(["new"]);
  });

  test("when changed bytes are copied aside, beside a running program", async () => {
    // The first 16 MiB are kept in memory.
    const { site, open, present } = await smallDisk({ one: 4 }, 28);
    const { sh } = await open("new");
    await sh(`exec 3> data; head -c ${21 * MiB} /dev/urandom >&3; ${sleeper()} > /dev/null 2>&1 &`);
    expect((await (await site.stored({ prefix: "new" })).stat("/workspace/data")).size).toBe(21 * MiB);
    expect(present()).toEqual(["new"]);
  });

  test("before a command if it is nearly full, and when a sandbox cannot start, but none that holds work", async () => {
    const { site, open, present } = await smallDisk({});
    const busy = await open("detached");
    await busy.shell.spawn(sleeper());
    await busy.shell.close({ detach: true });
    await busy.fs.close();
    onTestFinished(() => site.manager().destroy({ store: site.store, prefix: "detached" }));
    for (const prefix of ["one", "two"]) {
      const { sh, fs } = await open(prefix);
      await sh(`head -c ${3 * MiB} /dev/urandom > data`);
      await fs.close();
    }
    const fill = () => spawnSync("sh", ["-c", 'cat /dev/zero >> "$0"/.filler', site.checkoutRoot]);
    fill();
    const { sh } = await open("new");
    await sh("true");
    expect(present()).toEqual(["detached", "new", "two"]);
    fill();
    await sh(`head -c ${MiB} /dev/urandom > data`);
    expect(present()).toEqual(["detached", "new"]);
  });
});
