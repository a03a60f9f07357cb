import { existsSync } from "node:fs";
import { expect, test } from "vitest";
import { failed, isRunning, names, PAUSE, rig, sleeper, text } from "../rig.ts";

/** Rule 6: one edit, or refused whole. */
export function wholeOrRefused(type: string): void {
  test("a quota judges the net growth", async () => {
    const site = rig(type);
    const { fs, sh } = await site.open({ quota: { bytes: 1000, files: 2 } });
    await sh("head -c 900 /dev/urandom > z; touch y");
    await sh("head -c 900 /dev/urandom > a; touch b; rm y z");
    expect(await names(fs)).toEqual(["a", "b"]);
  });

  test.for(["head -c 600 /dev/urandom | tee b > c", "truncate -s 1G b"])(
    "`%s` over quota stops all processes, fails all commands, and saves nothing",
    async (script) => {
      const site = rig(type);
      const session = await site.open({ quota: { bytes: 1000 } });
      const { fs, shell, sh, start } = session;
      const daemon = sleeper();
      await sh(`echo one > a; setsid ${daemon} &`);
      const { revision } = fs;
      const other = await start(`echo other > other; ${PAUSE}`);
      expect(await shell.exec(`rm a; ${script}`)).toMatchObject(failed("EDQUOT"));
      expect(await other.ended).toMatchObject(failed("EDQUOT"));
      expect(isRunning(daemon)).toBe(false);
      expect(existsSync(site.onDisk("/workspace/b"))).toBe(false);
      await site.expectAgreement(session);
      expect(fs.revision).toBe(revision);
    },
  );

  test("a flood of entries is refused before the scan has listed it all", async () => {
    const site = rig(type);
    const { shell, sh } = await site.open({ quota: { files: 1 } });
    expect(await shell.exec("seq 11500 | xargs touch")).toMatchObject(failed("EDQUOT", "needs 11000 names"));
    expect(await sh("ls")).toBe("");
  });

  test.for([
    ["its record", "echo kept > a"],
    ["a pack", "echo kept > a; head -c 9000000 /dev/urandom > big"],
  ])("when the store fails on %s, nothing is stopped or reset, and the next commit has it", async ([, script]) => {
    const site = rig(type);
    const session = await site.open({ storeTimeoutMs: 200 });
    const daemon = sleeper();
    await session.sh(`${daemon} &`);
    site.faults.put = () => Promise.reject(new Error("the line is down"));
    expect(await session.shell.exec(script)).toMatchObject(failed("EIO"));
    delete site.faults.put;
    expect(await session.sh("cat a")).toBe("kept\n");
    expect(isRunning(daemon)).toBe(true);
    expect(await text(await site.stored(), "a")).toBe("kept\n");
    await site.expectAgreement(session);
  });

  test("a command that another writer has overtaken gets ESTALE, and the next sees that writer's files", async () => {
    const site = rig(type);
    const session = await site.open({ leaseMs: 300, leaseWaitMs: 60_000 });
    const daemon = sleeper();
    await session.sh(`touch a; ${daemon} &`);
    const running = await session.start(`printf ours > a; touch -d @1 a; ${PAUSE}`);
    const thaw = Promise.withResolvers();
    site.faults.put = () => thaw.promise;
    const other = await site.stored({ mode: "readwrite", leaseWaitMs: 60_000 });
    await other.writeFile("/workspace/a", "them");
    await other.utimes("/workspace/a", new Date(1000), new Date(1000));
    await other.close();
    const ended = running.resume();
    thaw.resolve();
    expect(await ended).toMatchObject(failed("ESTALE"));
    expect(isRunning(daemon)).toBe(false);
    expect(await session.sh("cat a")).toBe("them");
  });
}
