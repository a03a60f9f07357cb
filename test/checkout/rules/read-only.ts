import { existsSync } from "node:fs";
import { expect, test, vi } from "vitest";
import { isRunning, names, rig, sleeper } from "../rig.ts";

export function readOnlyMounts(type: string): void {
  test("a read-only mount has a checkout of its own, saves nothing, and follows the writer", async () => {
    const site = rig(type);
    const writer = await site.open();
    await writer.sh("echo one > a");
    const { fs, shell, sh } = await site.open({ mode: "readonly" });
    const attempt = await shell.exec("echo two > a");
    expect(attempt.exitCode).not.toBe(0);
    expect(attempt.stderr).toMatch(/read-only/i);
    const daemon = sleeper();
    expect(await sh(`echo private > "\${TMPDIR:-/tmp}/x"; ${daemon} & cat a "\${TMPDIR:-/tmp}/x"`)).toBe(
      "one\nprivate\n",
    );
    await writer.sh("echo three > a");
    await vi.waitFor(async () => expect((await shell.exec("cat a")).stdout).toBe("three\n"), 60_000);
    expect(isRunning(daemon)).toBe(true);
    expect(await fs.readdir("/")).toEqual(["workspace"]);
  });

  test("an `at` mount shows its revision, whatever its checkout showed before", async () => {
    const site = rig(type);
    const writer = await site.open();
    const revisions = [];
    for (const word of ["one", "two"])
      revisions.push((await writer.shell.exec(`rm -f *; echo ${word} | tee a > ${word}`)).revision);
    for (const index of [1, 0, 1]) {
      const past = await site.open({ at: revisions[index] });
      const word = ["one", "two"][index];
      expect(await past.sh("ls; cat a")).toBe(`a\n${word}\n${word}\n`);
      await past.fs.close();
    }
    expect(site.homes()).toHaveLength(2);
    expect(await names(writer.fs)).toEqual(["a", "two"]);
  });

  test("its spill lies in its private /tmp, where commands and file tools find it", async () => {
    const site = rig(type);
    await (await site.open()).sh("touch a");
    const { shell, sh } = await site.open({ mode: "readonly", shell: { output: { maxBytes: 200 } } });
    const { stdout, stderr } = await shell.exec("seq 1000");
    const [, path] = /Full output: (\S+)/.exec(stdout + stderr) ?? [];
    expect(await sh(`wc -l < ${path}`)).toBe("1000\n");
    expect(Buffer.from(await (await shell.files()).readFile(path)).toString()).toMatch(/1000\n$/);
    expect(existsSync(path)).toBe(type === "local");
  });
}
