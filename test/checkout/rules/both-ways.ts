import { readFileSync, truncateSync } from "node:fs";
import { join } from "node:path";
import { setImmediate } from "node:timers/promises";
import { expect, test } from "vitest";
import { KiB, MiB } from "../../../src/limits.ts";
import { filesUnder } from "../../support/files.ts";
import { noise } from "../../support/noise.ts";
import { digest } from "../../workspace/helpers.ts";
import { failed, names, rig, text } from "../rig.ts";

export function bothWays(type: string): void {
  test("modes, times, symlinks, hard links, empty folders and odd names reach the workspace, and a new machine", async () => {
    const site = rig(type);
    const first = await site.open();
    await first.sh(`
      mkdir -p empty deep/er locked && echo one > deep/er/file && echo two > locked/file && : > nothing
      echo run > tool && chmod 4750 tool && chmod 400 locked/file && chmod 555 locked && chmod 2700 empty
      ln tool twin && ln -s deep/er near && ln -s /no/where far
      echo x > 'sp ace' && echo y > $'new\\nline' && echo z > 'ünï😀' && echo r > $'\\xef\\xbf\\xbd'
      touch -d '2001-02-03 04:05:06.789 UTC' tool deep && touch -h -d @1000 far && touch -d @-86400 nothing`);
    const { fs } = first;
    expect(await fs.stat("/workspace/tool")).toMatchObject({ mode: 0o4750, nlink: 2, mtime: new Date(981173106789) });
    expect((await fs.stat("/workspace/deep")).mtime).toEqual(new Date(981173106789));
    expect((await fs.stat("/workspace/nothing")).mtime).toEqual(new Date(-86400_000));
    expect(await fs.readlink("/workspace/far")).toBe("/no/where");
    await site.expectAgreement(first);

    await first.manager.close();
    site.loseCheckouts();
    const second = await site.open();
    const { revision } = second.fs;
    await site.expectAgreement(second);
    expect(second.fs.revision).toBe(revision);
  });

  test("file calls of every kind, and a restore, reach the checkout", async () => {
    const site = rig(type);
    const session = await site.open();
    const { fs, sh } = session;
    await sh("mkdir d e; echo a > a; echo b > d/b; echo c > c; ln c c2; ln -s a l");
    const before = fs.revision;
    const calls = [
      () => fs.writeFile("/workspace/c", "through one name"),
      () => fs.appendFile("/workspace/a", "more"),
      () => fs.chmod("/workspace/c2", 0o600),
      () => fs.chmod("/workspace/d", 0o500),
      () => fs.writeFile("/workspace/d/into-read-only", "x"),
      () => fs.utimes("/workspace/a", new Date(1234567), new Date(1234567)),
      () => fs.link("/workspace/a", "/workspace/e/a2"),
      () => fs.rename("/workspace/d", "/workspace/e/d"),
      () => fs.cp("/workspace/e", "/workspace/f", { recursive: true }),
      () => fs.rm("/workspace/l").then(() => fs.mkdir("/workspace/l")),
      () => fs.rm("/workspace/e", { recursive: true }).then(() => fs.symlink("f", "/workspace/e")),
      () => fs.restore(before),
    ];
    for (const call of calls) {
      await call();
      const { revision } = fs;
      await site.expectAgreement(session);
      expect(fs.revision, String(call)).toBe(revision);
    }
  });

  test("hard links that programs make, break and move are followed", async () => {
    const site = rig(type);
    const session = await site.open();
    for (const script of [
      "echo same > a; cp -p a b; mkdir d",
      "ln -f a b",
      "ln a d/0",
      "cp -p a tmp && mv tmp b",
      "mv d e",
      "echo other > e/0",
      "chmod 600 a",
      "rm a; ln b a",
      "ln -s x s; ln -P s s2",
      "mv a t; mv e/0 a; mv t e/0",
    ]) {
      await session.sh(script);
      await site.expectAgreement(session);
    }
  });

  test("a rename, a swap, a copy and a reinstall upload no data", async () => {
    const site = rig(type);
    const session = await site.open();
    const { fs, sh } = session;
    await sh(
      "head -c 3000000 /dev/urandom > big; mkdir d; for i in 1 2 3 4 5; do head -c 50000 /dev/urandom > d/$i; done",
    );
    for (const script of [
      "mv big large",
      "mv d/1 d/one",
      "mv d e",
      "mv e/2 t; mv e/3 e/2; mv t e/3",
      "cp large copy",
      "cp -r e new && rm -r e && mv new e",
    ]) {
      const { sent, puts } = await site.measure(() => sh(script));
      expect({ puts, small: sent < 2 * KiB }, script).toEqual({ puts: 1, small: true });
      await site.expectAgreement(session);
    }
    await fs.gc({ keepMs: 0 });
    expect(await fs.check()).toEqual({ problems: [] });
    await site.expectAgreement(session);
  });

  test("a folder that is renamed costs the same however many files it has", async () => {
    const site = rig(type);
    const session = await site.open();
    await session.sh(
      "mkdir -p d/e; cd d/e; for i in $(seq 1200); do echo $i > $i$RANDOM; done; echo x > a; ln a ../b; ln -s a l",
    );
    for (const script of ["mv d f", "mkdir -p g/h && mv f/ g/h/i", "mv g/h j"]) {
      const { sent } = await site.measure(() => session.sh(script));
      expect(sent, script).toBeLessThan(KiB);
    }
    await site.expectAgreement(session);
  });

  test("a long edit is unseen until it is whole, also beside file calls", async () => {
    const site = rig(type);
    const session = await site.open();
    const { fs } = session;
    await session.sh("mkdir d");
    let ended = false;
    const command = session.sh("cd d; for i in $(seq 2500); do echo $i > $i; done").finally(() => {
      ended = true;
    });
    const counts = new Set();
    let calls = 0;
    for (let turn = 1; !ended; turn++) {
      counts.add((await names(fs, "d")).length);
      await (turn % 8 === 0 ? fs.writeFile(`/call-${++calls}`, "x") : setImmediate());
    }
    await command;
    expect([...counts.add(2500)]).toEqual([0, 2500]);
    const fresh = await site.stored();
    expect(await fresh.readdir("/")).toHaveLength(calls + 1);
    expect(await text(fresh, "d/1500")).toBe("1500\n");
    await session.sh("mkdir e; mv d e; touch e/d/1; mv e f");
    await session.sh("rm -r f");
    expect(await names(await site.stored())).toEqual([]);
    expect(await fs.check()).toEqual({ problems: [] });
  });

  test("a damaged block fails the command by the file's name, and costs no file", async () => {
    const site = rig(type);
    const first = await site.open();
    await first.sh("echo fine > a; head -c 9000000 /dev/urandom > big");
    await first.manager.close();
    site.loseCheckouts();
    for (const pack of filesUnder(join(site.top, "store/.s3cfs/data"))) truncateSync(pack, 1000);
    const { fs, shell, sh } = await site.open();
    const { revision } = fs;
    expect(await shell.exec("true")).toMatchObject({ ...failed("EBADMSG", /'\/workspace\/(a|big)'/), revision });
    for (const name of ["a", "big"]) await fs.writeFile(`/workspace/${name}`, "mended");
    expect(await sh("cat big")).toBe("mended");
  });

  test("a small edit of a large file uploads about one block, and downloads nothing", async () => {
    const site = rig(type);
    const { fs, sh } = await site.open();
    await fs.mkdir("/workspace");
    await fs.writeFile("/workspace/big", noise("big", 4 * MiB + 1000));
    await sh("true");
    for (const script of [
      "printf edit | dd of=big bs=1 seek=2000000 conv=notrunc status=none",
      "echo appended >> big",
      "{ echo inserted; cat big; } > t && mv t big",
      "{ head -c 1500000 big; tail -c +1500100 big; } > t && mv t big",
      "truncate -s -300000 big",
      "mv big other && printf x | dd of=other bs=1 seek=9 conv=notrunc status=none && mv other big",
    ]) {
      const { sent, received } = await site.measure(() => sh(script));
      expect({ oneBlock: sent < 270 * KiB, received }, script).toEqual({ oneBlock: true, received: 0 });
      const fresh = await site.stored();
      expect(digest(await fresh.readFile("/workspace/big"))).toBe(digest(readFileSync(site.onDisk("/workspace/big"))));
    }
  });

  test("a file that shares bytes with one that a file call has replaced keeps them", async () => {
    const site = rig(type);
    const { fs, sh } = await site.open();
    await sh("head -c 2000000 /dev/urandom > a");
    const original = digest(await fs.readFile("/workspace/a"));
    let replaced: Promise<void> | undefined;
    site.faults.put = (key) => {
      if (key.includes("/data/")) replaced ??= fs.writeFile("/workspace/a", "replaced");
    };
    await sh("cp a b; head -c 9000000 /dev/urandom > c");
    await replaced;
    const fresh = await site.stored();
    expect(await text(fresh, "a")).toBe("replaced");
    expect(digest(await fresh.readFile("/workspace/b"))).toBe(original);
    expect(await names(fresh)).toEqual(["a", "b", "c"]);
  });
}
