import { randomBytes } from "node:crypto";
import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { startChild } from "../support/child.ts";
import { freshBucket, hasMinio } from "../support/minio.ts";
import { packed } from "../support/packed.ts";
import { entryUrl, importEntry, released } from "../support/released.ts";
import { tempDir } from "../support/temp.ts";
import { describeTree, folderOf } from "../support/tree.ts";
import { contentsOf, Mirror } from "./mirror.ts";

async function load(name: string, build) {
  const { S3CachedFsManager } = await importEntry(build);
  const { AcceleratedJustBashShell } = await importEntry(build, "./just-bash");
  const manager = (cacheRoot = tempDir()) => {
    const made = new S3CachedFsManager({ cacheRoot });
    onTestFinished(() => made.close());
    return made;
  };
  return {
    name,
    entry: entryUrl(build),
    manager,
    mount: (config, cacheRoot?: string) => manager(cacheRoot).mount({ leaseMs: 600_000, name, ...config }),
    exec: (filesystem, command: string) => new AcceleratedJustBashShell({ filesystem }).exec(command),
  };
}

const builds = [await load("released", await released()), await load("today", await packed())];
const STORES = { "a folder": async () => ({ directory: tempDir() }), ...(hasMinio && { MinIO: () => freshBucket() }) };
const CASES = Object.keys(STORES).flatMap((place) =>
  [builds, builds.toReversed()].map(([first, second]) => ({ place, first, second })),
);

/** Each build, with an empty cache, finds these contents and no problem. */
async function expectOnBoth(config, contents): Promise<void> {
  for (const build of builds) {
    const fs = await build.mount({ ...config, mode: "readonly" });
    expect(await contentsOf(fs), build.name).toEqual(contents);
    expect(await fs.check(), build.name).toEqual({ problems: [] });
    await fs.close();
  }
}

describe.each(CASES)(
  "in $place, $first.name and then $second.name",
  { timeout: 600_000 },
  ({ place, first, second }) => {
    const newStore = STORES[place];

    test("take turns at writes of every kind, history, snapshots, restore and gc", async () => {
      const store = await newStore();
      const mirror = new Mirror();
      const turns = [];
      const followers = [];
      for (const [turn, build] of [first, second, first, second].entries()) {
        const fs = await build.mount(store);
        if (turn === 0) for (const each of builds) followers.push(await each.mount({ ...store, mode: "readonly" }));
        await mirror.takeTurn(fs, turn);
        await fs.snapshot(`turn-${turn}`);
        const contents = await mirror.contents();
        turns.push({ revision: fs.revision, contents });
        const past = (it) => Promise.all([it.revision, it.history({ limit: 1000 }), it.snapshots(), it.diff("turn-0")]);
        // Before the close, so from the log; the next turn starts from this one's checkpoint.
        for (const follower of followers) {
          await follower.refresh();
          expect(await contentsOf(follower)).toEqual(contents);
          expect(await past(follower)).toEqual(await past(fs));
        }
        await fs.close();
      }
      for (const { revision, contents } of turns) await expectOnBoth({ ...store, at: revision }, contents);

      // Each restores a turn of the other's, and collects all else that the other wrote.
      for (const [build, turn, doomed] of [
        [first, 3, [1]],
        [second, 0, [0, 3]],
      ]) {
        const fs = await build.mount(store);
        await fs.rm("/3", { recursive: true });
        await fs.restore(`turn-${turn}`);
        for (const other of doomed) await fs.deleteSnapshot(`turn-${other}`);
        expect((await fs.gc({ keepMs: 0 })).deletedBytes).toBeGreaterThan(2 ** 20);
        await fs.close();
        await expectOnBoth(store, turns[turn].contents);
      }
      await expectOnBoth({ ...store, at: "turn-2" }, turns[2].contents);
    });

    test("read each other's commands and imports", async () => {
      const store = await newStore();
      const source = folderOf({ a: "one", "sub/large": randomBytes(9 * 2 ** 20), "empty/": "" });
      symlinkSync("a", join(source, "soft"));
      const command = "echo é > note; ln note hard; mkdir -p x/y; exit 3";
      const writer = await first.mount(store);
      await writer.importFrom({ directory: source }, { to: "/imported" });
      await first.exec(writer, command);
      await writer.close();

      const fs = await second.mount(store);
      expect(await fs.history({ limit: 1 })).toMatchObject([{ label: command, exitCode: 3 }]);
      const { revision } = fs;
      await fs.importFrom({ directory: source }, { to: "/imported" });
      expect(fs.revision).toBe(revision);
      const target = tempDir();
      await fs.exportTo({ directory: target }, { from: "/imported" });
      expect(describeTree(target, { times: false })).toEqual(describeTree(source, { times: false }));
      expect((await second.exec(fs, "echo more >> hard; grep -h é note; cat note")).stdout).toBe("é\né\nmore\n");
      await expectOnBoth(store, await contentsOf(fs));
    });

    test("fork each other's snapshots, keep what forks stand on, and destroy each other's workspaces", async () => {
      const store = await newStore();
      const at = (prefix, parent?) => ({ ...store, prefix, from: parent && { prefix: parent, snapshot: "v1" } });
      const mirror = new Mirror();
      const line = [
        [first, at("a")],
        [second, at("b", "a")],
        [first, at("c", "b")],
      ];
      for (const [turn, [build, config]] of line.entries()) {
        const fs = await build.mount(config);
        await mirror.takeTurn(fs, turn);
        await fs.snapshot("v1");
        await fs.close();
      }
      for (const [build, config] of line.slice(0, 2)) {
        const fs = await build.mount(config);
        for (const name of await fs.readdir("/")) await fs.rm(`/${name}`, { recursive: true });
        await fs.deleteSnapshot("v1");
        await fs.gc({ keepMs: 0 });
        await fs.close();
        await expect(build.manager().destroy(config)).rejects.toMatchObject({ code: "ENOTEMPTY" });
      }
      await expectOnBoth(at("c"), await mirror.contents());

      for (const [build, prefix] of [
        [second, "c"],
        [first, "b"],
        [second, "a"],
      ])
        await build.manager().destroy(at(prefix));
      await expect(first.mount({ ...at("a"), mode: "readonly" })).rejects.toMatchObject({ code: "ENODEV" });
      await (await first.mount(at("a"))).close();
      await expectOnBoth(at("a"), {});
    });

    test("respect each other's lease, and take over from an idle writer", async () => {
      const store = await newStore();
      const holder = await first.mount(store);
      await expect(second.mount(store)).rejects.toMatchObject({
        code: "EBUSY",
        message: expect.stringContaining(first.name),
      });
      await holder.close();

      const patient = { ...store, leaseMs: 500, leaseWaitMs: 60_000 };
      const idle = await first.mount(patient);
      await idle.writeFile("/file", "1");
      const successor = await second.mount({ ...patient, leaseMs: 600_000 });
      await successor.appendFile("/file", "2");
      await successor.close();
      // It may learn of the takeover from this very write, which is then refused whole.
      await idle.appendFile("/file", "3").catch((error) => {
        expect(error.code).toBe("ESTALE");
        return idle.appendFile("/file", "3");
      });
      expect(await idle.readFile("/file", "utf8")).toBe("123");
      await expectOnBoth(store, await contentsOf(idle));
    });

    test.each(["its own", "the dead one's"])("take over from a killed writer, on %s cache folder", async (cache) => {
      const store = await newStore();
      const shared = cache !== "its own";
      const cacheRoot = tempDir();
      for (const [dying, heir] of [
        [first, second],
        [second, first],
      ]) {
        const folder = `/${dying.name}`;
        // On a shared folder the heir sees that the writer is dead, and need not wait for its lease.
        const mount = { ...store, leaseMs: shared ? 600_000 : 1000 };
        const child = startChild(join(import.meta.dirname, "writer-process.ts"), {
          entry: dying.entry,
          mount,
          cacheRoot,
          folder,
        });
        onTestFinished(() => child.kill());
        await child.printed(20);
        await child.kill();

        const fs = await heir.mount({ ...store, leaseWaitMs: shared ? 0 : 60_000 }, shared ? cacheRoot : undefined);
        const steps = (await fs.readFile(`${folder}/steps`, "utf8")).trim().split("\n");
        expect(steps.slice(0, child.lines.length)).toEqual(child.lines);
        expect(await fs.readdir(folder)).toEqual([...steps, "steps"].sort());
        for (const step of steps)
          expect((await fs.readFile(`${folder}/${step}`, "utf8")) === `${step} `.repeat(30_000)).toBe(true);
        await fs.gc({ keepMs: 0 });
        await expectOnBoth(store, await contentsOf(fs));
        await fs.close();
      }
    });

    test("share a cache folder, in turn and at once", async () => {
      const store = await newStore();
      const mirror = new Mirror();
      const cacheRoot = tempDir();
      for (const [turn, build] of [first, second, first].entries()) {
        const fs = await build.mount(store, cacheRoot);
        expect(await contentsOf(fs)).toEqual(await mirror.contents());
        await mirror.takeTurn(fs, turn);
        const readers = await Promise.all(builds.map((each) => each.mount({ ...store, mode: "readonly" }, cacheRoot)));
        const contents = await mirror.contents();
        expect(await Promise.all(readers.map((reader) => contentsOf(reader)))).toEqual([contents, contents]);
        for (const handle of [...readers, fs]) await handle.close();
      }

      // What one build has cached of a workspace must not pass for its successor's.
      await second.manager().destroy(store);
      const again = new Mirror();
      await again.takeTurn(await second.mount(store), 0);
      for (const build of builds) {
        expect(await contentsOf(await build.mount({ ...store, mode: "readonly" }, cacheRoot))).toEqual(
          await again.contents(),
        );
      }
    });
  },
);
