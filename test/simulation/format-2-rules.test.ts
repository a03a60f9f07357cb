import { describe, expect, test } from "vitest";
import { hashOf } from "../../src/chunker.ts";
import type { S3CachedFs } from "../../src/index.ts";
import { type CallContext, workspaceOf } from "../../src/workspace/index.ts";
import { backendKey } from "../../src/workspace/mount/backend.ts";
import type { Machine } from "./machine.ts";
import { importByReference } from "./reference-actions.ts";
import { disturb, expectFailure, LAPSE_MS, LARGE, outcome, type Scene, scene, stopAt } from "./scene.ts";

const FORK = { prefix: "b", from: { prefix: "a", snapshot: "s" } };

/** A workspace in which only history has `LARGE`. */
async function withRemoved(machine: Machine) {
  const fs = await machine.mount();
  await fs.writeFile("/old", LARGE);
  await fs.rm("/old");
  return fs;
}

/** A workspace in which only the base of a merge has `LARGE`. The next collection drops that. */
async function withBaseOfDestroyedFork(a: Machine, b: Machine) {
  const fs = await a.mount();
  await fs.snapshot("s");
  await (await b.mount(FORK)).writeFile("/theirs", LARGE);
  await fs.merge(await a.mount({ prefix: "b", mode: "readonly" }));
  await fs.rm("/theirs");
  await b.destroy(FORK);
  return fs;
}

function namespaceOf(fs: S3CachedFs) {
  return (fs[backendKey]().current() as CallContext).view.namespace;
}

async function* streamOf(text: string, beforeEnd: () => Promise<unknown>) {
  yield Buffer.from(text);
  await beforeEnd();
}

/** How many packs the next writer needs for `LARGE`, if it has only the log to go by. */
async function packsForLarge({ b, keys }: Scene) {
  const fs = await b.mount({ leaseWaitMs: LAPSE_MS });
  const before = keys("data/").length;
  await fs.writeFile("/again", LARGE);
  return keys("data/").length - before;
}

describe("rule 18: a replay knows the hashes that the writer knew", () => {
  test(
    "of what an open batch has brought back while its history was dropped",
    scene(async (scene) => {
      const fs = await withRemoved(scene.a);
      await fs.batch(async (batch) => {
        await batch.writeFile("/new", LARGE);
        await fs.gc({ keepMs: 0 });
      });
      expect(await packsForLarge(scene)).toBe(0);
    }),
  );

  test(
    "of what an earlier commit had both stored and removed",
    scene(async (scene) => {
      const fs = await scene.a.mount();
      await fs.batch(async (batch) => {
        await batch.writeStream(
          "/old",
          streamOf(LARGE, async () => {}),
        );
        await batch.rm("/old");
      });
      await fs.writeFile("/new", LARGE);
      expect(await packsForLarge(scene)).toBe(0);
    }),
  );
});

describe("rule 19: reuse never revives what collection may take", () => {
  test(
    "what a running stream has found in history is spared",
    scene(async ({ a, stored }) => {
      const fs = await withRemoved(a);
      await fs.writeStream(
        "/new",
        streamOf(LARGE, () => fs.gc({ keepMs: 0 })),
      );
      expect(await stored()).toEqual({ "/new": LARGE });
    }),
  );

  test(
    "and is no longer once the stream has failed",
    scene(async ({ a, keys }) => {
      const fs = await withRemoved(a);
      await expectFailure(
        fs.writeStream(
          "/new",
          streamOf(LARGE, () => Promise.reject(new Error("cut"))),
        ),
        /cut/,
      );
      await fs.gc({ keepMs: 0 });
      expect(keys("data/")).toEqual([]);
    }),
  );

  test(
    "what an open batch has found and let go of again is spared",
    scene(async ({ a, stored }) => {
      const fs = await withRemoved(a);
      await fs.batch(async (batch) => {
        await batch.writeFile("/new", LARGE);
        await batch.rm("/new");
        await fs.gc({ keepMs: 0 });
        await batch.writeFile("/new", LARGE);
      });
      expect(await stored()).toEqual({ "/new": LARGE });
    }),
  );

  test(
    "what a commit names is spared while that is on its way",
    scene(async ({ a, stored }) => {
      const fs = await a.mount();
      await fs.writeFile("/f", "1");
      const { revision } = fs;
      await fs.chmod("/f", 0o600);
      let collected: Promise<unknown> | undefined;
      await fs.batch(async (batch) => {
        await batch.restore(revision);
        disturb(a, /list .*data/, { answers: 1000 });
        collected = fs.gc({ keepMs: 0 });
        await a.sleep(500);
        disturb(a, /put .*log/, { lands: 1000 });
      });
      await collected;
      expect(await stored()).toEqual({ "/f": "1" });
    }),
  );

  test.for(["is dropped unstored", "is stored, removed and collected"])(
    "what a stream has found in an open batch is stored again if it %s",
    (fate) =>
      scene(async ({ a, stored }) => {
        const fs = await a.mount();
        const [found, ended] = [Promise.withResolvers<void>(), Promise.withResolvers<void>()];
        const text = LARGE + LARGE.toUpperCase();
        const source = streamOf(text, () => {
          found.resolve();
          return ended.promise;
        });
        let streamed: Promise<void> | undefined;
        await fs.batch(async (batch) => {
          await batch.writeFile("/old", LARGE);
          streamed = fs.writeStream("/new", source);
          await found.promise;
          if (fate === "is dropped unstored") await batch.rm("/old");
        });
        await fs.rm("/old", { force: true });
        await fs.gc({ keepMs: 0 });
        ended.resolve();
        await streamed;
        expect(await stored()).toEqual({ "/new": text });
      })(),
  );

  test(
    "a retired chunk does not count once the floor has passed its object, whatever the horizon says",
    scene(async ({ a }) => {
      const fs = await a.mount();
      await fs.writeFile("/f", "1");
      const { revision } = fs;
      await fs.rm("/f");
      const namespace = namespaceOf(fs);
      const found = (floor: number) => namespace.hashes.find(hashOf(Buffer.from("1")), floor).length;
      expect([found(revision - 1), found(revision)]).toEqual([1, 0]);
      namespace.prune(revision);
      expect(found(0)).toBe(0);
    }),
  );

  test(
    "what is being deleted is stored again",
    scene(async ({ a, stored }) => {
      const fs = await withRemoved(a);
      disturb(a, /delete/, { lands: 1000 });
      const collected = fs.gc({ keepMs: 0 });
      await a.sleep(500);
      await fs.writeFile("/new", LARGE);
      await collected;
      expect(await stored()).toEqual({ "/new": LARGE });
    }),
  );

  test(
    "a fork takes nothing from its parent's history, which its marker does not protect",
    scene(async ({ a, b, stored }) => {
      const parent = await withRemoved(a);
      await parent.snapshot("s");
      await (await b.mount(FORK)).writeFile("/new", LARGE);
      await parent.gc({ keepMs: 0 });
      expect(await stored({ prefix: "b" })).toEqual({ "/new": LARGE });
    }),
  );

  test(
    "what only a merge's base holds is placed again, since the base may go first",
    scene(async ({ a, b, stored }) => {
      const fs = await withBaseOfDestroyedFork(a, b);
      disturb(a, /put .*log/, { answers: 1000 });
      const collected = fs.gc();
      await a.sleep(500);
      await Promise.all([fs.writeFile("/new", LARGE), collected]);
      expect(await stored()).toEqual({ "/new": LARGE });
    }),
  );
});

describe("rule 20: the stored policy binds a writer that names none", () => {
  const POLICY = { kmsKeyId: "key", quota: { files: 2 }, history: { commands: false }, protect: true };

  test(
    "also one that was mounted before it was stored",
    scene(async ({ world, a, b }) => {
      await (await a.mount()).close();
      const fs = await a.mount({ lease: "lazy" });
      await (await b.mount(POLICY)).close();
      const command = await workspaceOf(fs).openCommand("TOKEN=secret");
      for (const path of ["/1", "/2"]) await command.fs.writeFile(path, LARGE + path);
      await expectFailure(command.fs.writeFile("/3", ""), /^EDQUOT/);
      await command.end(0);
      await fs.gc({ keepMs: 0 });
      expect(world.ledger.of("a").commits.flatMap(({ labels }) => labels)).toEqual([]);
      // The ledger has checked the key of each.
      expect(world.ledger.tally["a PUT under a key that its writer did not name"]).toBeGreaterThan(5);
    }),
  );

  test(
    "a fork begins with it, but is not protected",
    scene(async ({ world, a, b, c }) => {
      const parent = await a.mount(POLICY);
      await parent.snapshot("s");
      await (await b.mount(FORK)).close();
      expect(world.ledger.of("b").policy.stored).toEqual({ kmsKeyId: "key", files: 2, commands: false });
      await parent.deleteSnapshot("s");
      await parent.close();
      expect(await c.prune({ prefix: "b" })).toMatchObject([{ outcome: "destroyed" }]);
      expect(await c.prune()).toMatchObject([{ outcome: "protected" }]);
    }),
  );
});

describe("rule 22: a merge", () => {
  test(
    "is ESTALE if the fork collects the revision that it began with",
    scene(async ({ a, b, stored }) => {
      const fs = await a.mount();
      await fs.snapshot("s");
      const fork = await b.mount(FORK);
      await fork.writeFile("/f", "1");
      await fork.snapshot("packed");
      await fork.deleteSnapshot("packed");
      const other = await a.mount({ prefix: "b", mode: "readonly" });
      await a.sleep(LAPSE_MS);
      const merged = outcome(fs.merge(other));
      const resume = await stopAt(a, /list a/);
      await fork.writeFile("/f", "2");
      await fork.gc({ keepMs: 0 });
      resume();
      expect(await merged).toMatch(/^ESTALE.*try again/);
      await fs.merge(other);
      expect(await stored()).toEqual({ "/f": "2" });
    }),
  );
});

describe("rule 17: a copy", () => {
  test.for([
    ["at its first look", /list backup/],
    ["as it puts its note", /put backup.*copy/],
  ] as const)("that another copy overtakes %s does not tell anybody to delete that", ([, request]) =>
    scene(async ({ a, b, c }) => {
      await (await a.mount()).writeFile("/f", "1");
      const copied = outcome(b.copy({}, "backup-a"));
      const resume = await stopAt(b, request);
      await c.copy({}, "backup-a");
      resume();
      expect(await copied).toMatch(/^ESTALE.*another copy/);
    })(),
  );

  test.for(["kept", "collected"])("that finds a later one of its source, whose end is %s, is only overtaken", (end) =>
    scene(async ({ a, b, c }) => {
      const fs = await a.mount();
      const copied = outcome(b.copy({}, "backup-a"));
      const resume = await stopAt(b, /get backup/);
      await fs.writeFile("/f", "1");
      await c.copy({}, "backup-a");
      if (end === "collected") await fs.gc({ keepMs: 0 });
      resume();
      expect(await copied).toMatch(/^ESTALE.*another copy/);
    })(),
  );

  test(
    "that is about to write its head is finished by the next, and not mixed with it",
    scene(async ({ a, b, c, stored }) => {
      const fs = await a.mount();
      const first = outcome(b.copy({}, "backup-a"));
      const resumeFirst = await stopAt(b, /put backup.*head/);
      for (const path of ["/1", "/2"]) await fs.writeFile(path, "");
      disturb(c, /(put|get) backup.*log.*2$/, { lands: 1000 });
      const second = outcome(c.copy({}, "backup-a"));
      await a.sleep(500);
      resumeFirst();
      expect([await first, await second]).toEqual(["done", "done"]);
      expect(await stored({ prefix: "backup-a" })).toEqual({ "/1": "", "/2": "" });
    }),
  );

  test.for(["is new", "is an update"])("that %s ends no earlier than the one that it takes over from", (kind) =>
    scene(async ({ world, a, b, c, stored }) => {
      const fs = await a.mount();
      if (kind === "is an update") await c.copy({}, "backup-a");
      await fs.writeFile("/0", "");
      disturb(c, /get backup.*(head|copy)/, { lands: 1000 });
      const second = outcome(c.copy({}, "backup-a"));
      await a.sleep(500);
      for (const path of ["/1", "/2"]) await fs.writeFile(path, "");
      const slot = new RegExp(`put backup.*log/0+${fs.revision}$`);
      const first = outcome(b.copy({}, "backup-a"));
      const resumeFirst = await stopAt(b, slot);
      expect(await second).toBe("done");
      resumeFirst();
      expect(await first).toMatch(/^ESTALE/);
      expect(await stored({ prefix: "backup-a" })).toEqual(world.ledger.of("a").files);
    })(),
  );
});

describe("rule 23: a reference", () => {
  test(
    "is stale, and not other bytes of the same size, until it is imported again",
    scene(async ({ world, a, stored }) => {
      const { plain } = world.ledger;
      plain.put("plain/o1");
      const fs = await a.mount();
      await importByReference(fs);
      plain.put("plain/o1");
      await expectFailure(stored(), /^ESTALE.*'plain\/o1' has changed/);
      await importByReference(fs);
      expect(await stored()).toEqual({ "/refs/o1": plain.current("plain/o1") });
    }),
  );

  test(
    "of a snapshot stays known, if it was removed while the snapshot's commit was on its way",
    scene(async ({ world, a }) => {
      world.ledger.plain.put("plain/o1");
      const fs = await a.mount();
      await importByReference(fs);
      await fs.batch(async (batch) => {
        const calm = disturb(a, /put .*log/, { answers: 1000 });
        const written = fs.writeFile("/f", "1");
        await a.sleep(500);
        await batch.rm("/refs/o1");
        await written;
        calm();
        await fs.snapshot("s");
      });
      await fs.gc({ keepMs: 0 });
      expect(namespaceOf(fs).references.keys()).toEqual(["plain/o1"]);
    }),
  );

  test(
    "of a snapshot stays known, if it was removed while a merge's base was being dropped",
    scene(async ({ world, a, b }) => {
      world.ledger.plain.put("plain/o1");
      const fs = await withBaseOfDestroyedFork(a, b);
      await importByReference(fs);
      await fs.snapshot("t");
      disturb(a, /put .*log/, { answers: 1000 });
      const collected = fs.gc({ keepMs: 0 });
      await a.sleep(500);
      await Promise.all([fs.rm("/refs/o1"), collected]);
      expect(namespaceOf(fs).references.keys()).toEqual(["plain/o1"]);
    }),
  );
});
