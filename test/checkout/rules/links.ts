import { mkdirSync, readdirSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { hasPython, names, PAUSE, rig, text } from "../rig.ts";

/** Rule 7: the host never follows what the guest made. */
export function neverFollows(type: string): void {
  function outside(site) {
    const folder = join(site.top, "outside");
    mkdirSync(folder);
    writeFileSync(join(folder, "file"), "secret", { mode: 0o640 });
    const look = () => [readdirSync(folder), ...[".", "file"].map((name) => statSync(join(folder, name)).ctimeMs)];
    return { folder, before: look(), look };
  }

  test("a symlink is stored as one, and no write, chmod or removal goes through it", async () => {
    const site = rig(type);
    const { folder, before, look } = outside(site);
    const session = await site.open();
    const { fs, sh, start } = session;
    await sh("mkdir w c r gone; touch {w,c,r}/file f m");
    const running = await start(`rm -r w c r f m; for d in w c r gone/link link; do ln -s ${folder} $d; done
      ln -s ${folder}/file f; ln -s ${folder}/file m; ${PAUSE}`);
    await fs.writeFile("/workspace/w/file", "written");
    await fs.writeFile("/workspace/f", "written");
    for (const path of ["c", "c/file", "m"]) await fs.chmod(`/workspace/${path}`, 0o777);
    await fs.rm("/workspace/r/file");
    await fs.rm("/workspace/gone", { recursive: true });
    expect(await running.resume()).toMatchObject({ exitCode: 74 });
    expect(await fs.readlink("/workspace/link")).toBe(folder);
    await site.expectAgreement(session);
    await session.manager.destroy({ store: site.store });
    expect(look()).toEqual(before);
  });

  test("a FIFO hangs nothing and stays on this machine", async () => {
    const site = rig(type);
    const { fs, sh } = await site.open();
    await sh("touch a b");
    await sh("rm a; mkfifo a pipe");
    expect(await names(fs)).toEqual(["b"]);
    await fs.writeFile("/workspace/a", "a file again");
    expect(await sh("test -p pipe && cat a")).toBe("a file again");
  });

  test.runIf(hasPython && type !== "local")("nor does a folder that is swapped for a symlink in mid-scan", async () => {
    const site = rig(type);
    const { folder, before, look } = outside(site);
    const { fs, shell, sh } = await site.open();
    const swap = [
      "import ctypes",
      "exchange = ctypes.CDLL(None).renameat2",
      "while True: exchange(-100, b'd', -100, b'link', 2)",
    ].join("\n");
    await sh(`mkdir d keep; echo mine > d/file; ln -s ${folder} link; timeout 100 /usr/bin/python3 -c "${swap}" &`);
    for (let round = 0; round < 40; round++) {
      await shell.exec("true");
      for (const name of ["d", "link"]) {
        if ((await fs.lstat(`/workspace/${name}`).catch(() => undefined))?.type !== "directory") continue;
        expect(await text(fs, `${name}/file`).catch(() => "")).not.toBe("secret");
        await fs.writeFile(`/workspace/${name}/file`, `round ${round}`);
        await fs.chmod(`/workspace/${name}`, round % 2 ? 0o755 : 0o700);
      }
    }
    expect(look()).toEqual(before);
  });
}
