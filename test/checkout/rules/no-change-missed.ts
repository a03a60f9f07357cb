import { expect, test } from "vitest";
import { hasPython, rig, text } from "../rig.ts";

/** Rule 3: no change is missed. */
export function noChangeMissed(type: string): void {
  test("the same size, again and again, with the time put back", async () => {
    const site = rig(type);
    const { fs, sh } = await site.open();
    for (let round = 0; round < 10; round++) {
      await sh(`echo ${round} > a; touch -d @1000 a`);
      expect(await text(fs, "a")).toBe(`${round}\n`);
    }
  });

  test("single changes all over a tree so large that threads share its scan", async () => {
    const site = rig(type);
    const { fs, sh } = await site.open();
    await sh("seq 6000 | xargs touch -d @1");
    for (const round of [1, 2, 3]) {
      const { revision } = fs;
      const changed = Array.from({ length: 20 }, (_, index) => `${round + 300 * index}`);
      await sh(`for name in ${changed.join(" ")}; do echo > $name; touch -d @1 $name; done`);
      const paths = (await fs.diff(revision)).map(({ path }) => path);
      expect(paths.sort()).toEqual(changed.map((name) => `/workspace/${name}`).sort());
    }
  });

  test("a write through another name, a mode alone, a time alone, and a folder's", async () => {
    const site = rig(type);
    const { fs, sh } = await site.open({ provider: { localPaths: ["unseen"] } });
    await sh("mkdir d; echo one > a; ln a unseen");
    await sh("echo two > unseen");
    expect(await text(fs, "a")).toBe("two\n");
    await sh("chmod 700 a");
    await sh("touch -d @5 a");
    expect(await fs.stat("/workspace/a")).toMatchObject({ mode: 0o700, mtime: new Date(5000) });
    await sh("chmod 711 d");
    await sh("touch -d @6 d");
    expect(await fs.stat("/workspace/d")).toMatchObject({ mode: 0o711, mtime: new Date(6000) });
    await sh("touch d");
    expect((await fs.stat("/workspace/d")).mtime.getTime()).toBeGreaterThan(1e12);
  });

  test.runIf(hasPython)("a second store through a live mmap, which moves no time", async () => {
    const site = rig(type);
    const { fs, sh } = await site.open();
    const program = [
      "import mmap",
      "file = open('a', 'r+b'); map = mmap.mmap(file.fileno(), 0)",
      "for byte in b'12':",
      "  open('next').read(); map[0] = byte; open('done', 'w').close()",
    ].join("\n");
    await sh(`printf 0 > a; mkfifo next done; /usr/bin/python3 -c "${program}" > /dev/null &`);
    for (const expected of ["1", "2"]) {
      await sh(": > next; cat done");
      expect(await text(fs, "a")).toBe(expected);
    }
  });

  test("a file that is still being written is taken again", async () => {
    const site = rig(type);
    const { fs, sh } = await site.open();
    await sh("mkfifo go done; { echo one; cat go; echo two; : > done; } > log & until [ -s log ]; do sleep 0.01; done");
    expect(await text(fs, "log")).toBe("one\n");
    await sh(": > go; cat done");
    expect(await text(fs, "log")).toBe("one\ntwo\n");
  });
}
