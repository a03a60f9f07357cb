import { rmSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { failed, names, PAUSE, rig, text } from "../rig.ts";

/** Rule 4: absence is a deletion only where it was seen. */
export function absence(type: string): void {
  test("a folder or file with mode 0 loses nothing, and what is new in it is saved", async () => {
    const site = rig(type);
    const { fs, sh, manager } = await site.open();
    await sh("mkdir -p d/e; echo one > d/e/a");
    await sh("echo two > d/e/b; chmod 0 d/e/b d/e d");
    await sh("true");
    expect([await text(fs, "d/e/a"), await text(fs, "d/e/b")]).toEqual(["one\n", "two\n"]);
    await fs.writeFile("/workspace/d/e/c", "three\n");
    const look = "stat -c %a d; chmod 700 d; stat -c %a d/e; chmod 700 d/e; stat -c %a d/e/b; cat d/e/c; chmod 0 d/e d";
    expect(await sh(look)).toBe("0\n0\n0\nthree\n");
    await manager.close();
    site.loseCheckouts();
    const second = await site.open();
    expect(await second.sh(look)).toBe("0\n0\n0\nthree\n");
    await second.fs.rm("/workspace/d", { recursive: true });
    expect(await second.sh("ls")).toBe("");
  });

  test.runIf(type !== "local")("a program that locks the root locks no later one out", async () => {
    const { sh } = await rig(type).open();
    await sh("echo one > a; chmod 0 /");
    expect(await sh("cat /workspace/a")).toBe("one\n");
  });

  test("a checkout that is cut short runs no command and deletes nothing", async () => {
    const site = rig(type);
    const first = await site.open();
    await first.sh("echo one > a; mkdir d; head -c 9000000 /dev/urandom > d/b");
    await first.manager.close();
    site.loseCheckouts();
    const second = await site.open({ storeTimeoutMs: 200 });
    const { revision } = second.fs;
    site.faults.get = () => Promise.reject(new Error("the line is down"));
    expect(await second.shell.exec("echo ran")).toMatchObject({ ...failed("EIO"), stdout: "" });
    delete site.faults.get;
    await site.expectAgreement(second);
    expect(second.fs.revision).toBe(revision);
  });

  test.for(["root", "manifest", "."])(
    "if %s vanishes during a command, that gets 74 and commits nothing",
    async (part) => {
      const site = rig(type);
      const session = await site.open();
      const { fs, sh, start } = session;
      await sh("echo one > a; echo two > b");
      const { revision } = fs;
      const running = await start(`rm a; ${PAUSE}`);
      rmSync(join(site.homes()[0], part), { recursive: true });
      expect(await running.resume()).toMatchObject(failed("vanished"));
      await site.expectAgreement(session);
      expect(fs.revision).toBe(revision);
    },
  );

  test("local paths are not saved, outlive a restart, and delete nothing that is stored there", async () => {
    const site = rig(type);
    const provider = { localPaths: ["node_modules", "/out/*.o", "cache/"] };
    const { fs, sh, manager } = await site.open({ provider });
    await fs.mkdir("/workspace/app/node_modules", { recursive: true });
    await fs.writeFile("/workspace/app/node_modules/stored", "patched");
    expect(await sh("cat app/node_modules/stored")).toBe("patched");
    await sh(
      "mkdir -p node_modules/x out app/cache ~/.npm ~/.cache; touch node_modules/x/y out/a.{o,c} cache ~/.{npm,cache}/z",
    );
    expect([await names(fs), await names(fs, "out")]).toEqual([["app", "cache", "out"], ["a.c"]]);
    expect(await fs.readdir("/")).toEqual(["workspace"]);
    await sh("rm -r app/node_modules");
    await sh("rm -r app");
    expect(await text(fs, "app/node_modules/stored")).toBe("patched");
    await manager.close();
    await (await site.open({ provider })).sh("test -e node_modules/x/y -a -e out/a.o -a -e ~/.npm/z");
  });

  test.runIf(type !== "local")(
    "what is stored at a reserved path is hidden, named and kept, and stops no start",
    async () => {
      const site = rig(type);
      const { fs, shell, sh } = await site.open();
      expect(shell.describe()).not.toContain("stored ones");
      await fs.writeFile("/usr", "a file");
      await fs.symlink("/workspace", "/proc");
      await fs.mkdir("/etc");
      await fs.writeFile("/etc/mine", "");
      await sh("test -d /usr/bin -a -d /proc/self -a ! -e /etc/mine && touch a");
      expect(await fs.readdir("/")).toEqual(["etc", "proc", "usr", "workspace"]);
      expect(await fs.readdir("/etc")).toEqual(["mine"]);
      expect(shell.describe()).toMatch(/stored ones.*\/etc\/mine/);
    },
  );

  test("a name that the workspace cannot hold is named once, stays to be renamed, and costs nothing else", async () => {
    const site = rig(type);
    const { fs, shell, sh } = await site.open();
    const result = await shell.exec("echo kept > $'a\\xffb'; ln -s $'\\xfe' link; echo fine > fine");
    expect(result).toMatchObject(failed("/workspace/a\\xffb", "/workspace/link"));
    expect(await names(fs)).toEqual(["fine"]);
    await sh("true");
    await sh("mv a*b renamed; rm link");
    expect(await text(fs, "renamed")).toBe("kept\n");
  });

  test("paths up to the workspace's limit go both ways, and longer ones are named", async () => {
    const site = rig(type);
    const { fs, shell, manager } = await site.open();
    const descend = (levels) => `n=$(printf %0200d 0); for i in $(seq ${levels}); do mkdir -p $n; cd -P $n; done`;
    expect(await shell.exec(`${descend(20)}; echo deep > $(printf %064d 0); ${descend(30)}`)).toMatchObject(
      failed("4095"),
    );
    const longest = `${`${"0".repeat(200)}/`.repeat(20)}${"0".repeat(64)}`;
    expect(await text(fs, longest)).toBe("deep\n");
    await manager.close();
    site.loseCheckouts();
    expect(await (await site.open()).sh(`${descend(20)}; cat *`)).toBe("deep\n");
  });
}
