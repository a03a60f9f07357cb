import { setImmediate } from "node:timers/promises";
import { afterEach, describe, expect, test } from "vitest";
import { S3CachedFsManager } from "../../src/index.ts";
import { DEFAULT_TUNING } from "../../src/limits.ts";
import { AcceleratedJustBashShell } from "../../src/shell/just-bash.ts";
import { workspaceOf } from "../../src/workspace/internal.ts";
import { tempDir } from "../support/temp.ts";

const managers = [];
afterEach(() => Promise.all(managers.splice(0).map((manager) => manager.close())));

async function open(directory = tempDir()) {
  const manager = new S3CachedFsManager({ cacheRoot: tempDir() });
  managers.push(manager);
  const fs = await manager.mount({ directory });
  const shell = new AcceleratedJustBashShell({ filesystem: fs, cwd: "/" });
  return { fs, directory, run: async (command) => (await shell.exec(command)).stdout };
}

describe.each(["grep -rl", "grep -rli", "rg -l"])("%s in a workspace", (grep) => {
  test("finds a word that straddles blocks or appends", async () => {
    const { fs, run } = await open();
    await fs.mkdir("/d");
    await fs.writeFile("/d/blocks", `${"\n".repeat(DEFAULT_TUNING.blockBytes - 3)}needle${"\n".repeat(999)}`);
    for (const part of ["ne", "e", "dle"]) await fs.appendFile("/d/appends", part);
    for (const part of ["ne", "dle"]) await fs.appendFile("/d/neither", part);
    // The second time every block is in memory.
    for (const _ of [1, 2]) expect(await run(`${grep} needle d`)).toBe("d/appends\nd/blocks\n");
  });

  test.each([0, 1, 2, 3, 4])("finds a word in file %i of five that share a block", async (at) => {
    const { fs, run } = await open();
    await fs.batch(async (batch) => {
      await batch.mkdir("/d");
      for (const index of [2, 0, 4, 3, 1]) await batch.writeFile(`/d/${index}`, index === at ? "needle" : "hay");
    });
    for (const _ of [1, 2]) expect(await run(`${grep} needle d`)).toBe(`d/${at}\n`);
  });

  test("finds no word across two files that share a block", async () => {
    const { run } = await open();
    await run("mkdir d; printf nee > d/a; printf dle > d/b");
    for (const _ of [1, 2]) expect(await run(`${grep} needle d; echo $?`)).toBe("1\n");
  });

  test("does not take part of a word for the whole", async () => {
    const { fs, run } = await open();
    const long = "0123456789".repeat(7);
    await fs.mkdir("/d");
    await fs.writeFile("/d/whole", `${long} café\n`);
    await fs.writeFile("/d/part", `${long.slice(0, -1)} cafe\n`);
    for (const word of [long, "café"]) expect(await run(`${grep} ${word} d`)).toBe("d/whole\n");
  });

  test("sees what the same command has just written, moved and overwritten", async () => {
    const { run } = await open();
    await run("mkdir d; echo hay > d/a; echo needle > d/b; echo hay > d/c; echo needle > e");
    const script = `${grep} needle d; echo needle >> d/a; echo hay > d/b; mv e d/c; ${grep} needle d`;
    expect(await run(script)).toBe("d/b\nd/a\nd/c\n");
    expect(await run(`${grep} needle d`)).toBe("d/a\nd/c\n");
  });

  test("finds the same from an empty cache, among files of one part and of two", async () => {
    const { fs, directory } = await open();
    const names = Array.from({ length: 400 }, (_, index) => `d/${index % 3}/${index}`);
    await fs.batch(async (batch) => {
      for (const folder of [0, 1, 2]) await batch.mkdir(`/d/${folder}`, { recursive: true });
      for (const name of names) await batch.writeFile(`/${name}`, "hay\n");
    });
    const expected = names.filter((_, index) => index % 7 > 0);
    await fs.batch((batch) => Promise.all(expected.map((name) => batch.appendFile(`/${name}`, "needle\n"))));
    await fs.close();
    const { run } = await open(directory);
    expect(await run(`${grep} needle d`)).toBe(`${expected.sort().join("\n")}\n`);
  });
});

test("a file that is replaced while its large folder is being listed is read by its name", async () => {
  const { fs } = await open();
  await fs.batch(async (batch) => {
    for (let file = 0; file < 4100; file++) await batch.writeFile(`/${10_000 + file}`, "");
    await batch.writeFile("/last", "old");
    await batch.writeFile("/new", "new");
    const listing = workspaceOf(batch).search.list("/");
    // The listing's first turn is over before this one begins.
    await setImmediate();
    await batch.rename("/new", "/last");
    const entries = await listing;
    expect(entries[0].contents).toBeDefined();
    expect(entries.find(({ name }) => name === "last")).toEqual({ name: "last", type: "file", contents: undefined });
  });
});
