import { mkdirSync, rmSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { failed, names, PAUSE, rig, text } from "../rig.ts";

export function corners(type: string): void {
  test.for([0, 5, 10, 20, 40])("a file call %i ms into the sandbox's start reaches the command", async (delay) => {
    const { fs, shell } = await rig(type).open();
    await fs.mkdir("/workspace");
    const waiting = shell.exec("until [ -e flag ]; do sleep 0.02; done", { timeoutMs: 30_000 });
    await sleep(delay);
    await fs.writeFile("/workspace/flag", "");
    expect((await waiting).exitCode).toBe(0);
  });

  test("a folder that is moved takes none of the stored files that an attached folder hides in it", async () => {
    const library = (await rig(type).open()).fs;
    await library.mkdir("/workspace");
    const { fs, shell } = await rig(type).open({ shell: { attach: { "/workspace/d/shared": library } } });
    await fs.mkdir("/workspace/d/shared", { recursive: true });
    await fs.writeFile("/workspace/d/shared/hidden", "kept");
    await fs.writeFile("/workspace/d/seen", "moved");
    await shell.exec("mv d e");
    expect([await text(fs, "d/shared/hidden"), await text(fs, "e/seen")]).toEqual(["kept", "moved"]);
    expect(await names(fs, "d")).toEqual(["shared"]);
  });

  test("what is put into a folder that cannot be saved is told of, as that folder was", async () => {
    const { shell, sh } = await rig(type).open();
    await sh("echo x > a");
    expect(await shell.exec("mkdir -p $'\\xff'/deep; sleep 0.02")).toMatchObject(failed("not UTF-8"));
    await sh("true");
    expect(await shell.exec("mv a $'\\xff'/deep/")).toMatchObject(failed("not UTF-8"));
    await sh("true");
  });

  test("a file that a local folder replaces is removed", async () => {
    const { fs, sh } = await rig(type).open({ provider: { localPaths: ["build/"] } });
    await sh("echo x > build");
    await sh("rm build; mkdir build; touch build/local");
    expect([await names(fs), await sh("ls build")]).toEqual([[], "local\n"]);
  });

  test("a refusal takes back the mode of a folder that is not stored", async () => {
    const { shell, sh } = await rig(type).open({ quota: { bytes: 100 } });
    expect(await shell.exec("seq 1000 > a; chmod 500 .")).toMatchObject(failed("EDQUOT"));
    expect(await sh("stat -c %a .")).toBe("755\n");
  });

  test("a daemon that is always a new process is not taken for gone, and loses no write", async () => {
    const { fs, sh } = await rig(type).open();
    await sh(
      "mkdir d; echo 'echo > d/$1; [ -e stop -o $1 = 1200 ] && touch stopped || { sh step $(($1 + 1)) & }' > step",
    );
    await sh("sh step 1 >/dev/null 2>&1");
    for (let round = 0; round < 10; round++) await sh("true");
    await sh("touch stop; for i in $(seq 600); do [ -e stopped ] && break; sleep 0.05; done; test -e stopped");
    const written = (await names(fs, "d")).map(Number);
    expect(written).toHaveLength(Math.max(...written));
  });

  test("a root that is removed and made again deletes nothing, though the disk may reuse its inode", async () => {
    const site = rig(type);
    const { fs, sh, start } = await site.open();
    await sh("echo x > a");
    const running = await start(`cd /; ${PAUSE}`);
    rmSync(site.onDisk(), { recursive: true });
    mkdirSync(site.onDisk());
    expect(await running.resume()).toMatchObject(failed("vanished"));
    expect(await names(fs)).toEqual(["a"]);
  });

  test("a read-only mount's /tmp holds nothing of the last one's", async () => {
    const site = rig(type);
    await (await site.open()).sh("touch a");
    const first = await site.open({ mode: "readonly" });
    await first.sh('echo secret > "$(mktemp)"');
    await first.manager.close();
    expect(await (await site.open({ mode: "readonly" })).sh('ls "$(dirname "$(mktemp -u)")"')).toBe("");
  });
}
