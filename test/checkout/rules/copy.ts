import { cpSync, existsSync, mkdirSync, readFileSync, rmSync, statSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { names, rig, SEED, shellOn } from "../rig.ts";

/** Rule 1: the store is the truth, and the checkout a copy. */
export function aCopy(type: string): void {
  test("there is none until the first real command", async () => {
    const site = rig(type);
    const { fs, shell, sh } = await site.open();
    await fs.writeFile("/file", "x");
    shell.describe();
    await (await shell.files()).readFile("/file");
    expect(existsSync(site.checkoutRoot)).toBe(false);
    await sh("true");
    expect(statSync(site.homes()[0]).mode & 0o777).toBe(0o700);
  });

  test("it is kept between processes, and only differences are fetched", async () => {
    const site = rig(type);
    const first = await site.open();
    await first.sh(SEED);
    const inode = await first.sh("stat -c %i d/b");
    await first.fs.writeFile("/workspace/a", "after the last command");
    await first.manager.close();

    const elsewhere = await site.open({ manager: { checkoutRoot: join(site.top, "other") } });
    await elsewhere.fs.writeFile("/workspace/d/e/c", "from another machine");
    await elsewhere.manager.close();

    const second = await site.open();
    const { received } = await site.measure(async () => {
      expect(await second.sh("stat -c %i d/b; cat a d/e/c")).toBe(`${inode}after the last commandfrom another machine`);
    });
    // Less than `d/b`, of which one block may be read ahead.
    expect(received).toBeLessThan(300_000);
  });

  const damage = {
    "is missing": (site) => site.loseCheckouts(),
    "has lost its root": (site) => rmSync(site.onDisk(), { recursive: true }),
    "has lost its manifest": (site) => rmSync(site.onDisk("../manifest")),
    "has half a manifest": (site) => truncateSync(site.onDisk("../manifest"), 200),
    "has a manifest with a wrong byte": (site) => {
      const path = site.onDisk("../manifest");
      writeFileSync(path, readFileSync(path, "utf8").replace('"a"', '"b"'));
    },
    "is half made": (site) => rmSync(site.onDisk("/workspace/d"), { recursive: true }),
    "is dirty": (site) => {
      writeFileSync(site.onDisk("/workspace/a"), "two\n");
      writeFileSync(site.onDisk("/workspace/d/e/extra"), "");
      writeFileSync(Buffer.concat([Buffer.from(site.onDisk("/workspace/")), Buffer.of(0xff)]), "");
      rmSync(site.onDisk("/workspace/l"));
      mkdirSync(site.onDisk("/workspace/l"));
    },
  };
  for (const [state, harm] of Object.entries(damage)) {
    test.for(["between commands", "between processes"])(`one that ${state} %s changes nothing`, async (when) => {
      const site = rig(type);
      let session = await site.open();
      await session.sh(SEED);
      await session.sh("true");
      const { revision } = session.fs;
      if (when === "between processes") await session.manager.close();
      harm(site);
      if (when === "between processes") session = await site.open();
      expect(await session.sh("cat l d/e/c; ls . d/e")).toBe("one\nthree\n.:\na\nd\nl\n\nd/e:\nc\n");
      await site.expectAgreement(session);
      expect(session.fs.revision).toBe(revision);
    });
  }

  test("files that vanish from a large checkout between commands come back", async () => {
    const site = rig(type);
    const { fs, sh } = await site.open();
    await sh("mkdir many; cd many; touch $(seq 2100)");
    rmSync(site.onDisk("/workspace/many/7"));
    await sh("test -e many/7");
    expect(await names(fs, "many")).toHaveLength(2100);
  });

  test("a workspace that is destroyed elsewhere and begun again does not inherit it", async () => {
    const site = rig(type);
    const first = await site.open();
    await first.sh("echo old > a");
    await first.manager.close();
    await site.manager({ checkoutRoot: join(site.top, "other") }).destroy({ store: site.store });
    const second = await site.open();
    await second.fs.mkdir("/workspace");
    await second.fs.writeFile("/workspace/a", "new\n");
    expect(await second.sh("cat a")).toBe("new\n");
  });

  test("a store that is put back from a backup, and written to again, is not taken for the same", async () => {
    const site = rig(type);
    const [live, backup] = [join(site.top, "store"), join(site.top, "backup")];
    const write = async (word, manager = {}) => {
      const { fs, sh, manager: owner } = await site.open({ manager });
      await fs.writeFile("/workspace/a", word);
      await fs.utimes("/workspace/a", new Date(0), new Date(0));
      await sh("true");
      await owner.close();
    };
    const first = await site.open();
    await first.sh("touch a");
    await first.manager.close();
    cpSync(live, backup, { recursive: true });
    await write("old");
    rmSync(live, { recursive: true });
    cpSync(backup, live, { recursive: true });
    await write("new", { checkoutRoot: join(site.top, "other") });
    expect(await (await site.open()).sh("cat a")).toBe("new");
  });

  test("two managers never use one checkout at once", async () => {
    const site = rig(type);
    const writer = await site.open();
    await writer.sh("echo one > a");
    const readers = [await site.open({ mode: "readonly" }), await site.open({ mode: "readonly" })];
    for (const reader of readers) expect(await reader.sh("cat a")).toBe("one\n");
    expect(site.homes()).toHaveLength(3);
  });

  test("shells share a checkout only if their options agree, and see each other's commits either way", async () => {
    const site = rig(type);
    const { fs, sh } = await site.open();
    await sh("echo one > a");
    await shellOn(fs, type).sh("echo two >> a");
    expect(site.homes()).toHaveLength(1);
    await shellOn(fs, { type, localPaths: ["x"] }).sh("echo three >> a");
    expect(site.homes()).toHaveLength(2);
    expect(await sh("cat a")).toBe("one\ntwo\nthree\n");
  });
}
