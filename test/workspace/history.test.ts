import { randomBytes } from "node:crypto";
import { readFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { AcceleratedJustBashShell } from "../../src/shell/just-bash.ts";
import { decodeRecord } from "../../src/storage/log/format/record.ts";
import { testClock } from "../support/clock.ts";
import { bytesUnder } from "../support/files.ts";
import { contents, digest, failure, folder, machine, mount, objects, reader } from "./helpers.ts";

const MiB = 2 ** 20;

async function shellOn(config) {
  const fs = await mount(config);
  const shell = new AcceleratedJustBashShell({ filesystem: fs });
  return { fs, run: (command) => shell.exec(command) };
}

const labels = (commits) => commits.map(({ label }) => label);

describe("history", () => {
  test("another process reads each command that wrote, with its text, time and exit code", async () => {
    const config = folder();
    const began = Date.now();
    const { fs, run } = await shellOn(config);
    await run("echo 1 > a");
    await run("cat a");
    await run("echo 2 > b; exit 3");
    await fs.writeFile("/direct", "");
    const commits = await (await reader(config)).history();
    expect(commits).toStrictEqual([
      { revision: fs.revision, time: expect.any(Date) },
      { revision: fs.revision - 1, time: expect.any(Date), label: "echo 2 > b; exit 3", exitCode: 3 },
      { revision: fs.revision - 2, time: expect.any(Date), label: "echo 1 > a", exitCode: 0 },
    ]);
    expect(commits[2].time.getTime()).toBeGreaterThanOrEqual(began);
  });

  test.each([true, false])("with commands: %s, the text is in the store or not", async (commands) => {
    const config = folder();
    const { fs, run } = await shellOn({ ...config, history: { commands } });
    await run("echo 1 > a # secret");
    const records = objects(config, "log").map((path) =>
      decodeRecord(path, Number(path.slice(-16)), readFileSync(path)),
    );
    expect(JSON.stringify(records).includes("secret")).toBe(commands);
    expect(await fs.history()).toMatchObject([{ exitCode: 0 }]);
  });

  test("pages add up to the whole, across checkpoints and shared revisions", async () => {
    const fs = await mount(folder());
    const write = (label) => fs.batch((fs) => fs.writeFile("/f", label), { label });
    for (let n = 0; n < 130; n++) await write(`alone ${n}`);
    await Promise.all(["x", "y", "z"].map(write));
    const all = await fs.history();
    expect(all).toHaveLength(133);
    const paged = [];
    for (let page = await fs.history({ limit: 2 }); page.length > 0; ) {
      paged.push(...page);
      page = await fs.history({ limit: 50, before: page.at(-1).revision });
    }
    expect(paged).toEqual(all);
  });

  test("a path's history has what changed it, also through a folder above it", async () => {
    const { fs, run } = await shellOn(folder());
    const commands = ["mkdir d; echo > d/a", "echo > d/ab", "mv d e", "echo >> e/a", "rm e/a", "rm -r e"];
    for (const command of commands) await run(command);
    const of = async (path) => labels(await fs.history({ path })).reverse();
    expect(await of("/workspace/d/a")).toEqual([commands[0], commands[2]]);
    expect(await of("/workspace/e/a")).toEqual(commands.slice(2, 5));
    expect(await of("/workspace/e/")).toEqual(commands.slice(2));
    expect(await of("/workspace/e/never")).toEqual([]);
    expect(labels(await fs.history({ path: "/workspace/d", limit: 1 }))).toEqual([commands[2]]);
  });
});

describe("the past", () => {
  test("every revision opens read-only beside the writer, and can be restored and undone", async () => {
    const config = folder();
    const { fs, run } = await shellOn(config);
    const seen = new Map([[0, await contents(fs)]]);
    for (const command of [
      "mkdir -p d/e; echo one > d/f; ln d/f hard; ln -s d soft; chmod 700 d",
      "echo two >> hard; cp -r d c",
      "rm hard; cp d/f hard; rm -r c; echo file > c",
      "rm soft; mkdir soft; ln c soft/c; touch -d 2020-01-01 c",
    ]) {
      expect(await run(command)).toMatchObject({ exitCode: 0 });
      seen.set(fs.revision, await contents(fs));
      if (seen.size === 3) await fs.snapshot("forces a checkpoint");
    }
    for (const [revision, expected] of seen) {
      const past = await mount({ ...config, at: revision });
      expect([past.revision, await contents(past)]).toEqual([revision, expected]);
      await expect(past.writeFile("/x", "")).rejects.toMatchObject(failure("EROFS"));
      for (const [other, then] of seen) {
        await fs.restore(revision);
        expect(await contents(fs)).toEqual(expected);
        await fs.restore(other);
        expect(await contents(fs)).toEqual(then);
      }
    }
    expect(await contents(await reader(config))).toEqual(await contents(fs));
    expect(await fs.check()).toEqual({ problems: [] });
  });

  test("diff lists what changed, and a folder's mtime is no change", async () => {
    const { fs, run } = await shellOn(folder());
    await run("mkdir d gone; echo 1 | tee d/edited d/same d/mode gone/f turns");
    const before = fs.revision;
    await run("echo 2 > d/edited; chmod 600 d/mode; rm -r gone turns; mkdir turns; ln -s d new");
    const brief = (changes) => changes.map(({ path, type, kind }) => `${kind} ${type} ${path.slice(11)}`);
    expect(brief(await fs.diff(before))).toEqual([
      "modified file d/edited",
      "modified file d/mode",
      "deleted directory gone",
      "deleted file gone/f",
      "added symlink new",
      "deleted file turns",
      "added directory turns",
    ]);
    await fs.restore(before);
    await fs.snapshot("data has moved");
    expect(await fs.diff(before, "data has moved")).toEqual([]);
  });

  test("restoring one path leaves the others", async () => {
    const { fs, run } = await shellOn(folder());
    await run("mkdir -p d/e; echo old | tee d/e/f d/g other");
    const before = fs.revision;
    await run("rm -r d; echo new | tee other added");
    await fs.restore(before, { path: "/workspace/d/e/" });
    await fs.restore(before, { path: "/workspace/added" });
    expect((await run("ls . d; cat d/e/f other")).stdout).toBe(".:\nd\nother\n\nd:\ne\nold\nnew\n");
    await expect(fs.restore(before, { path: "/never" })).rejects.toMatchObject(failure("ENOENT"));
  });

  test("an unknown or collected revision and a taken name are named, and change nothing", async () => {
    const config = folder();
    const fs = await mount(config);
    await fs.writeFile("/f", "1");
    const first = fs.revision;
    await fs.writeFile("/f", "2");
    await fs.snapshot("taken");
    await fs.gc({ keepMs: 0 });
    const before = objects(config);
    for (const [revision, reason] of [
      [first, "collected"],
      [999, "unknown"],
      ["none", "no snapshot"],
    ] as const) {
      for (const refused of [
        () => fs.restore(revision),
        () => fs.diff(revision),
        () => mount({ ...config, at: revision }),
      ]) {
        await expect(refused()).rejects.toMatchObject(failure("EINVAL", reason));
      }
    }
    await expect(fs.snapshot("taken")).rejects.toMatchObject(failure("EEXIST", "taken"));
    await expect(fs.snapshot("12")).rejects.toMatchObject(failure("EINVAL", "number"));
    await expect(fs.deleteSnapshot("none")).rejects.toMatchObject(failure("EINVAL", "no snapshot"));
    expect(objects(config)).toEqual(before);
  });

  test("a snapshot outlives the history, and its data goes once it is deleted", async () => {
    const config = folder();
    const fs = await mount(config);
    const data = randomBytes(MiB);
    await fs.writeFile("/f", data);
    const snapshot = await fs.snapshot("v1");
    expect(snapshot).toEqual({ name: "v1", revision: fs.revision, time: expect.any(Date) });
    await fs.rm("/f");
    await fs.gc({ keepMs: 0 });
    const past = await mount({ ...config, at: "v1" });
    expect([await past.snapshots(), digest(await past.readFile("/f"))]).toEqual([[snapshot], digest(data)]);

    const unread = await mount({ ...config, at: "v1" });
    await fs.deleteSnapshot("v1");
    expect((await fs.gc({ keepMs: 0 })).deletedBytes).toBeGreaterThan(MiB);
    await expect(unread.readFile("/f")).rejects.toMatchObject(failure("ESTALE", "collected"));
  });

  test("a snapshot or collection does not cut a running batch in two", async () => {
    const config = folder();
    const fs = await mount(config);
    await fs.writeFile("/before", "x");
    await fs.batch(async (inner) => {
      await inner.writeFile("/half", randomBytes(9 * MiB));
      await fs.snapshot("during");
      await fs.gc({ keepMs: 0 });
      expect(await (await reader(config)).readdir("/")).toEqual(["before"]);
    });
    expect(await (await mount({ ...config, at: "during" })).readdir("/")).toEqual(["before"]);
    expect(await contents(await reader(config))).toEqual(await contents(fs));
  });
});

describe("collection", () => {
  test("after 500 rewrites of a 1 MiB file the store holds at most twice the live data plus 1 MiB", async () => {
    const config = folder();
    const fs = await machine({ cacheBytes: 0 }).mount(config);
    const data = randomBytes(MiB);
    for (let round = 0; round < 500; round++) {
      data.writeUInt32LE(round);
      await fs.writeFile("/f", data);
    }
    expect((await fs.gc()).deletedBytes).toBeLessThan(MiB);
    expect(await fs.history()).toHaveLength(500);
    await fs.gc({ keepMs: 0 });
    expect(bytesUnder(config.directory)).toBeLessThanOrEqual(3 * MiB);
    expect(digest(await (await reader(config)).readFile("/f"))).toBe(digest(data));
  });

  test("a mostly dead pack is rewritten, and a reader that knew its old place follows", async () => {
    const config = folder();
    const fs = await mount(config);
    const kept = randomBytes(MiB);
    await fs.batch(async (fs) => {
      await fs.writeFile("/kept", kept);
      await fs.writeFile("/dead", randomBytes(6 * MiB));
    });
    await fs.gc({ keepMs: 0 });
    const stream = (await reader(config)).readStream("/kept");
    await fs.rm("/dead");
    await fs.gc({ keepMs: 0 });
    expect(bytesUnder(config.directory)).toBeLessThan(1.1 * MiB);
    expect(digest(await new Response(stream).bytes())).toBe(digest(kept));
  });

  test("it drops only what is older than keepMs, and keeps the revision that stood then", async () => {
    const [config, clock] = [folder(), testClock()];
    const fs = await machine(clock.config).mount(config);
    const write = (label) => fs.batch((fs) => fs.writeFile("/f", label), { label });
    await write("oldest");
    await write("old");
    clock.advance(3_600_000);
    await write("new");
    await fs.gc({ keepMs: 600_000 });
    const commits = await fs.history();
    expect(labels(commits)).toEqual(["new", undefined]);
    expect(await (await mount({ ...config, at: commits[1].revision })).readFile("/f", "utf8")).toBe("old");
  });

  test("it runs by itself", async () => {
    const config = folder();
    const fs = await mount({ ...config, history: { keepMs: 0 } });
    for (let round = 0; round < 50; round++) await fs.writeFile("/f", randomBytes(MiB));
    await expect.poll(() => bytesUnder(config.directory), { timeout: 60_000 }).toBeLessThan(30 * MiB);
    await fs.close();
    expect(bytesUnder(config.directory)).toBeLessThan(3 * MiB);
  });
});
