import { existsSync, mkdirSync, readdirSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { MiB } from "../../../src/limits.ts";
import { registerSandboxProvider } from "../../../src/shell/index.ts";
import { failed, isRunning, PAUSE, rig, shellOn, sleeper, text } from "../rig.ts";

/** Leaves a process running that has made `late` after its command's commit. */
async function leaveRunning(site, { sh }) {
  const daemon = sleeper();
  await sh(`touch a; mkfifo go; (cat go; echo late > late; exec ${daemon}) &`);
  writeFileSync(site.onDisk("/workspace/go"), "");
  await vi.waitFor(() => expect(statSync(site.onDisk("/workspace/late")).size).toBe(5), 60_000);
  return daemon;
}

/** Rule 11: teardown is complete and ordered. */
export function teardown(type: string): void {
  test.for(["fs", "manager", "shell"])(
    "closing the %s stops what is left running, and commits its writes",
    async (what) => {
      const site = rig(type);
      const session = await site.open();
      const daemon = await leaveRunning(site, session);
      await session[what].close();
      expect(isRunning(daemon)).toBe(false);
      expect(await text(await site.stored(), "late")).toBe("late\n");
      if (what !== "shell") await site.open({ leaseWaitMs: 0 });
    },
  );

  test("a close that cannot save those writes says so", async () => {
    const site = rig(type);
    const session = await site.open({ quota: { files: 1 } });
    await leaveRunning(site, session);
    await expect(session.fs.close()).rejects.toMatchObject({ code: "EDQUOT" });
    await site.open({ leaseWaitMs: 0 });
  });

  test("closing one shell leaves another's processes alone", async () => {
    const site = rig(type);
    const first = await site.open();
    const second = shellOn(first.fs, type);
    const [own, others] = [sleeper(), sleeper()];
    await first.sh(`${own} &`);
    await second.sh(`${others} &`);
    await first.shell.close();
    expect([isRunning(own), isRunning(others)]).toEqual([false, true]);
  });

  test("a command that outlasts the close's patience is stopped, and its writes are saved", async () => {
    const site = rig(type);
    const { fs, start } = await site.open({ storeTimeoutMs: 1000 });
    const running = await start(`echo kept > a; ${PAUSE}`);
    await fs.close();
    expect(await running.ended).toMatchObject(failed("closed"));
    expect(await text(await site.stored(), "a")).toBe("kept\n");
  });

  test("an idle close does the same, and the next command carries on", async () => {
    const site = rig(type);
    const session = await site.open({ idleMs: 50 });
    const daemon = sleeper();
    await session.sh(
      `(trap 'echo late > late; exit' TERM; touch ready; ${daemon} & wait) & until [ -e ready ]; do :; done`,
    );
    await vi.waitFor(() => expect(isRunning(daemon)).toBe(false), 60_000);
    expect(await session.sh("cat late")).toBe("late\n");
    expect(site.homes()).toHaveLength(1);
  });

  test("destroy ends the processes and removes the checkouts of that workspace alone", async () => {
    const site = rig(type);
    const session = await site.open({ prefix: "doomed" });
    const daemon = await leaveRunning(site, session);
    await session.sh("mkdir -p $(printf 'd/%.0s' $(seq 300)); chmod 0 d/d");
    const neighbour = await site.open({ prefix: "doomed-not" });
    await neighbour.sh("touch a");
    mkdirSync(join(site.checkoutRoot, "not ours"));
    await session.manager.destroy({ store: site.store, prefix: "doomed" });
    expect(isRunning(daemon)).toBe(false);
    expect(site.homes()).toHaveLength(2);
    await neighbour.sh("test -e a");
  });

  test("so does a destroy from a manager that never ran a command", async () => {
    const site = rig(type);
    const session = await site.open({ leaseMs: 200 });
    const daemon = await leaveRunning(site, session);
    await site.manager().destroy({ store: site.store, leaseWaitMs: 60_000 });
    expect(isRunning(daemon)).toBe(false);
    expect(site.homes()).toEqual([]);
  });

  test("a destroy that races the first command leaves nothing", async () => {
    const site = rig(type);
    const { manager, shell } = await site.open();
    const daemon = sleeper();
    await Promise.all([shell.exec(`${daemon} &`).catch(() => {}), manager.destroy({ store: site.store })]);
    expect(isRunning(daemon)).toBe(false);
    expect(existsSync(site.checkoutRoot) ? site.homes() : []).toEqual([]);
  });

  test("a command that races a close waits for it, and sees what that saved", async () => {
    const site = rig(type);
    const session = await site.open();
    await leaveRunning(site, session);
    const closing = session.fs.close();
    await vi.waitFor(() => expect(session.fs.exists("/")).rejects.toBeDefined());
    const reopened = await session.manager.mount({ store: site.store });
    expect(await shellOn(reopened, type).sh("cat late")).toBe("late\n");
    await closing;
    expect(site.homes()).toHaveLength(1);
  });

  test("a sandbox that cannot start leaves no checkout", async () => {
    registerSandboxProvider("broken", {
      confines: false,
      options: [],
      reservedPaths: () => [],
      describe: () => "",
      plan: (spec) => ({ start: ["false"], shared: spec.shared }),
    });
    const site = rig("broken");
    const { fs, shell } = await site.open();
    await fs.writeFile("/a", "a");
    await expect(shell.exec("true")).rejects.toMatchObject({ code: "ENOTSUP" });
    expect(site.homes()).toEqual([]);
  });

  test("idle checkouts stay within checkoutBytes, oldest out first, and one in use stays", async () => {
    const site = rig(type);
    const manager = { checkoutBytes: 2.5 * MiB };
    const open = async (prefix) => {
      const session = await site.open({ prefix, manager, provider: { localPaths: ["local"] } });
      await session.sh(`touch ${prefix}; head -c ${MiB} /dev/urandom > local`);
      return session;
    };
    const present = () =>
      site.homes().flatMap((home) => readdirSync(join(home, "root/workspace")).filter((name) => name !== "local"));
    await open("busy");
    for (const prefix of ["one", "two", "one", "three"]) await (await open(prefix)).fs.close();
    expect(present().sort()).toEqual(["busy", "one", "three"]);
    expect(await (await site.open({ prefix: "two" })).sh("ls")).toBe("two\n");
  });
}
