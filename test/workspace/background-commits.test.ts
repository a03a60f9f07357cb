import { describe, expect, test } from "vitest";
import { hashOf } from "../../src/chunker.ts";
import { sqliteUnit } from "../../src/sqlite-files.ts";
import { failure, mount, reader } from "./helpers.ts";
import { hooked, openMount, put } from "./hooked.ts";

const tags = { turn: "1" };
const paths = ({ changes }) => changes.map(({ path }) => path);

const stored = async (upload, bytes) =>
  bytes.length > 0 ? [[await upload.add(bytes, hashOf(bytes)), bytes.length]] : [];

/** A tagged command's commit, as a checkout makes it. A name that ends in a slash is a folder, and null removes. */
async function command({ open }, files: Record<string, string | null>, background: string[] = []) {
  const mirror = open.mirror(() => {});
  const edit = async (upload) => {
    const operations = [];
    for (const [path, text] of Object.entries(files)) {
      if (text === null) operations.push({ op: "remove", path });
      else if (path.endsWith("/")) operations.push({ op: "mkdir", path: path.slice(0, -1), mode: 0o755 });
      else operations.push({ op: "write", path, mode: 0o644, extents: await stored(upload, Buffer.from(text)) });
    }
    return {
      size: operations.length,
      *decide(time) {
        yield;
        return operations.map((operation) => ({ ...operation, time }));
      },
      check() {},
      background: () => background,
    };
  };
  return open.inBatch({ text: "command", tags }, (context) => mirror.edit(context, edit)).finally(() => mirror.close());
}

test("a SQLite file's unit is the same from each of its names", () => {
  const unit = ["/a.db", "/a.db-wal", "/a.db-shm", "/a.db-journal"];
  expect(unit.map(sqliteUnit)).toEqual([unit, unit, unit, unit]);
  expect(sqliteUnit("/d/-wal")[0]).toBe("/d/-wal");
});

describe("revert", () => {
  test("takes back a background commit by its number or its own tags", async () => {
    const { fs, save } = await hooked();
    const first = await save({ "/a": "1" });
    await save({ "/b": "1" }, { text: "job", tags, exitCode: 3, process: "p" });
    expect(await fs.history()).toMatchObject([
      { background: true, label: "job", tags, exitCode: 3, process: "p" },
      { background: true, revision: first },
    ]);
    expect(await fs.revert({ tags })).toStrictEqual({
      applied: true,
      changes: [{ path: "/b", type: "file", kind: "deleted" }],
      conflicts: [],
    });
    await fs.revert(first);
    expect(await fs.readdir("/")).toEqual([]);
    expect((await fs.history())[0]).not.toHaveProperty("background");
  });

  test("skips what a command lists, with its database, its contents and its folders", async () => {
    const site = await hooked();
    const files = { "/d/": "", "/d/x.db": "1", "/d/x.db-wal": "1", "/d/own": "1", "/logs/": "", "/logs/a": "1" };
    const revision = await command(site, files, ["/d/x.db-wal", "/logs", "/untouched"]);
    await site.save({ "/d/x.db": "\0later" });
    const skipped = ["/d/x.db", "/d/x.db-wal", "/logs", "/logs/a"];
    const expected = { changes: [{ path: "/d/own" }], conflicts: [], skipped };
    expect(await (await reader(site.config)).revert(revision, { dryRun: true })).toMatchObject(expected);
    expect(await site.fs.revert({ tags })).toMatchObject({ ...expected, applied: true });
    expect(await site.fs.readdir("/d")).toEqual(["x.db", "x.db-wal"]);
  });

  test("keeps a needed folder where a file was, whatever settles conflicts", async () => {
    const site = await hooked();
    await site.fs.writeFile("/d", "file");
    await command(site, { "/d": null, "/d/": "", "/d/log": "1", "/d/own": "1" }, ["/d/log"]);
    const result = await site.fs.revert({ tags }, { onConflict: "theirs" });
    expect([paths(result), result.conflicts, result.skipped]).toEqual([["/d/own"], [], ["/d", "/d/log"]]);
  });

  test.each([0, 1])("leaves a path whole that only commit %i of a turn lists", async (listing) => {
    const site = await hooked();
    await site.fs.writeFile("/log", "a\nb\nc\nd\n");
    for (const [index, text] of ["A\nb\nc\nd\n", "A\nb\nc\nD\n"].entries()) {
      await command(site, { "/log": text, [`/own${index}`]: "1" }, index === listing ? ["/log"] : []);
      await site.fs.writeFile("/between", text);
    }
    const result = await site.fs.revert({ tags });
    expect([paths(result), result.skipped]).toEqual([["/own0", "/own1"], ["/log"]]);
  });

  test("follows a listed file through the turn's renames and links", async () => {
    const site = await hooked();
    await site.fs.mkdir("/d");
    await site.fs.writeFile("/d/other", "1");
    await command(site, { "/d/log": "1" }, ["/d/log"]);
    await site.fs.batch((fs) => fs.rename("/d", "/e").then(() => fs.link("/e/log", "/alias")), { tags });
    expect((await site.fs.revert({ tags })).skipped).toEqual(["/alias", "/e/log"]);
    expect([await site.fs.readdir("/d"), await site.fs.readdir("/e")]).toEqual([["other"], ["log"]]);
  });

  test.each([
    ["a tagged write by its tags", tags, { tags }, "/own"],
    ["a tagged write by number", tags, undefined, "/own"],
    ["an untagged write by number", undefined, undefined, "/own"],
    ["the background by its tags", tags, { tags: { job: "1" } }, "/saved"],
    ["the background by its tags, beside an untagged write", undefined, { tags: { job: "1" } }, "/saved"],
  ])("of a record that the background shares takes back only %s", async (_, own, commits, gone) => {
    const { fs, save } = await hooked();
    const revision = await fs.batch(
      (batch) => batch.writeFile("/own", "1").then(() => save({ "/saved": "1" }, { tags: { job: "1" } })),
      {
        tags: own,
      },
    );
    const shared = (await fs.history()).filter((commit) => commit.revision === revision);
    expect(shared.map(({ background }) => background)).toEqual([true, undefined]);
    const result = await fs.revert(commits ?? revision);
    expect([paths(result), result.skipped]).toEqual([[gone], [gone === "/own" ? "/saved" : "/own"]]);
  });

  test("a save that another's write sends early is marked, and listed once", async () => {
    const { fs, open } = await hooked();
    await open.inBatch({ background: true, tags: { job: "1" }, exitCode: 0 }, async (context) => {
      await put(context, "/saved", "1");
      await fs.batch((batch) => batch.writeFile("/own", "1"), { tags });
    });
    expect(await fs.history({ tags: { job: "1" } })).toMatchObject([{ background: true, exitCode: 0 }]);
    expect(await fs.revert({ tags })).toMatchObject({ changes: [{ path: "/own" }], skipped: ["/saved"] });
  });
});

describe("the lease", () => {
  test("ends when it would have, and a steady save costs one listing and one put", async () => {
    const site = await hooked();
    site.clock.advance(400_000);
    site.requests.length = 0;
    await site.save({ "/f": "0" });
    expect([site.requests.splice(0), await site.lease()]).toEqual([["put"], 200]);
    for (const text of "123") {
      site.clock.advance(200_000);
      await site.save({ "/f": text });
    }
    site.clock.advance(600_000);
    expect([site.requests.join(), await site.lease()]).toEqual(["list,put,list,put,list,put", 0]);
    await site.fs.writeFile("/f", "a call's");
    expect(await site.lease()).toBe(600);
  });

  test("is free at once after a save, also one that had to claim or wrote nothing", async () => {
    const site = await hooked();
    site.clock.advance(600_000);
    await site.save({ "/f": "1" });
    for (const work of [
      () => site.save({ "/f": "2" }),
      () => site.open.inBatch({ background: true }, (context) => context.write("none", "/", () => {})),
    ]) {
      const { tenure } = site.open;
      await (await mount(site.config)).close();
      await work();
      expect(site.open.tenure).toBeGreaterThan(tenure);
      await expect.poll(site.lease).toBe(0);
    }
  });

  test("is held during a long save, and kept for a command that runs beside one", async () => {
    const site = await hooked();
    site.clock.advance(600_000);
    await site.open.inBatch({ background: true }, async (context) => {
      site.clock.advance(60_000);
      await expect.poll(site.lease).toBe(600);
      await put(context, "/f", "1");
    });
    expect(await site.lease()).toBe(0);
    await site.fs.batch(() => site.save({ "/f": "2" }));
    expect(await site.lease()).toBe(600);
  });

  test("catchUp costs nothing under it, and sees another's commit without it", async () => {
    const site = await hooked();
    site.requests.length = 0;
    await site.open.catchUp();
    expect(site.requests).toEqual([]);
    await site.takeOver();
    site.clock.advance(600_000);
    await site.open.catchUp();
    expect(site.open.revision).toBeGreaterThan(0);
  });
});

describe("confirm", () => {
  test("rejects until a failed save has landed, and then costs nothing", async () => {
    const site = await hooked();
    site.refusePuts();
    await expect(site.save({ "/f": "1" })).rejects.toThrow("unconfirmed");
    await expect(site.open.confirm()).rejects.toThrow("unconfirmed");
    site.before = undefined;
    await site.open.confirm();
    expect(await (await reader(site.config)).history()).toMatchObject([{ background: true }]);
    site.requests.length = 0;
    await site.open.confirm();
    expect(site.requests).toEqual([]);
  });

  test("waits for a save that another call sends before it", async () => {
    const site = await hooked();
    const saving = site.open.inBatch({ background: true }, async (context) => {
      await put(context, "/f", "1");
      site.refusePuts();
      // Its record stands before the save's, and must land first.
      await expect(site.fs.gc()).rejects.toThrow("refused");
    });
    await expect(saving).rejects.toThrow("unconfirmed");
    const answer = Promise.withResolvers<void>();
    let puts = 0;
    site.before = (request) => request.startsWith("put") && ++puts === 2 && answer.promise;
    let confirmed = 0;
    const both = [site.open.confirm(), site.open.confirm()].map((one) => one.then(() => confirmed++));
    await expect.poll(() => puts).toBe(2);
    expect(confirmed).toBe(0);
    answer.resolve();
    await Promise.all(both);
  });

  test.each([false, true])(
    "tells each holder once of a save that a takeover has dropped (read first: %s)",
    async (reads) => {
      const site = await hooked();
      const second = await openMount(site.fs);
      site.refusePuts();
      await expect(site.save({ "/f": "1" })).rejects.toThrow("unconfirmed");
      await site.takeOver();
      site.before = undefined;
      if (reads) expect(await site.fs.readdir("/")).toEqual(["theirs"]);
      for (const open of [site.open, second]) {
        await expect(open.confirm()).rejects.toMatchObject(failure("ESTALE", "not saved"));
        await open.confirm();
      }
    },
  );
});
