import { join } from "node:path";
import { expect, test } from "vitest";
import { PAUSE, rig, SEED, text } from "../rig.ts";

/** Rule 2: a command that runs alone is one commit. */
export function oneCommit(type: string): void {
  test("it is durable and labelled when exec resolves, after one request", async () => {
    const site = rig(type);
    const { shell } = await site.open();
    const script = "mkdir d; echo a > d/a; echo b > b; exit 3";
    const traffic = await site.measure(async () => {
      expect(await shell.exec(script)).toEqual({ stdout: "", stderr: "", exitCode: 3, revision: 2 });
    });
    expect(traffic).toMatchObject({ requests: 1, puts: 1 });
    const fresh = await site.stored();
    expect(await text(fresh, "d/a")).toBe("a\n");
    expect(await fresh.history()).toMatchObject([{ label: script, exitCode: 3 }]);
  });

  test("one that changes nothing makes no commit and no request", async () => {
    const site = rig(type);
    const session = await site.open();
    const { fs, sh } = session;
    const idle = (script) => site.measure(() => sh(script));
    expect(await idle("ls -la . ~ > /dev/null")).toMatchObject({ requests: 0 });
    expect(await fs.readdir("/")).toEqual([]);
    await sh(SEED);
    for (const script of [
      "cat a",
      ": > d/lock; sleep 0.02; rm d/lock",
      "mv a z; mv z a",
      "ln a h; rm h",
      "chmod 644 a",
    ]) {
      expect(await idle(script), script).toMatchObject({ requests: 0 });
    }
    await site.expectAgreement(session);
  });

  test("it takes the lease before it starts", async () => {
    const site = rig(type);
    const { shell, sh } = await site.open({ leaseMs: 200, leaseWaitMs: 0 });
    await sh("true");
    const other = await site.open({ leaseWaitMs: 60_000, manager: { checkoutRoot: join(site.top, "other") } });
    await other.fs.writeFile("/theirs", "");
    expect(await shell.exec("echo started")).toMatchObject({
      exitCode: 74,
      stdout: "",
      stderr: expect.stringContaining("EBUSY"),
    });
  });

  test("a stopped command's writes are committed, with 130 or 124", async () => {
    const site = rig(type);
    const { shell, start } = await site.open();
    const abort = new AbortController();
    const running = await start(`echo kept > a; ${PAUSE}`, { signal: abort.signal });
    abort.abort();
    expect(await running.ended).toMatchObject({ exitCode: 130 });
    const fresh = await site.stored();
    expect(await text(fresh, "a")).toBe("kept\n");
    expect(await fresh.history()).toMatchObject([{ exitCode: 130 }]);
    expect(await shell.exec("sleep 100", { timeoutMs: 100 })).toMatchObject({ exitCode: 124 });
  });

  test("its spill is part of it, and the next command can read that", async () => {
    const site = rig(type);
    const { fs, shell, sh } = await site.open({ shell: { output: { maxBytes: 200 } } });
    const { stdout, stderr } = await shell.exec("touch a; seq 1000");
    const [, path] = /Full output: (\S+)/.exec(stdout + stderr) ?? [];
    expect(await fs.history()).toHaveLength(1);
    expect(await sh(`wc -l < ${path}`)).toBe("1000\n");
  });
}
