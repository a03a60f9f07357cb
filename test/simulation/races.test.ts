import { text } from "node:stream/consumers";
import { afterEach, describe, expect, test, vi } from "vitest";
import { Replica } from "../../src/storage/log/replay/replica.ts";
import { disturb, expectFailure, LAPSE_MS, LARGE, outcome, scene, stopAt, takeOver } from "./scene.ts";

afterEach(() => vi.restoreAllMocks());

describe("upkeep", () => {
  test(
    "a checkpoint that cannot be begun costs no write",
    scene(
      async ({ a, stored }) => {
        const fs = await a.mount();
        const image = vi.spyOn(Replica.prototype, "image").mockImplementationOnce(() => {
          throw new Error("out of memory");
        });
        await fs.writeFile("/f", "1");
        await fs.rename("/f", "/g");
        expect(image.mock.results[0]?.type).toBe("throw");
        expect(await stored()).toEqual({ "/g": "1" });
      },
      { checkpointRecords: 1 },
    ),
  );

  test(
    "a collection spares what an unconfirmed restore names",
    scene(async ({ a, stored }) => {
      const fs = await a.mount();
      await fs.writeFile("/f", "1");
      const { revision } = fs;
      await fs.chmod("/f", 0o600);
      await fs.batch(async (batch) => {
        await batch.restore(revision);
        await fs.gc({ keepMs: 0 });
      });
      expect(await stored()).toEqual({ "/f": "1" });
    }),
  );
});

describe("a collection that cannot read a snapshot", () => {
  test.for([
    ["is ESTALE if a successor has collected it", /^ESTALE/, true],
    ["is EBADMSG otherwise", /^EBADMSG.*checkpoints/, false],
  ] as const)("%s", ([, expected, overtaken]) =>
    scene(async ({ world, a, b, keys }) => {
      const fs = await a.mount();
      await fs.snapshot("s");
      await fs.writeFile("/f", "1");
      a.disk.clear();
      const collected = outcome(fs.gc());
      const resume = await stopAt(a, /get .*checkpoints/);
      if (overtaken) {
        const other = await b.mount({ leaseWaitMs: LAPSE_MS });
        await other.deleteSnapshot("s");
        await other.gc({ keepMs: 0 });
      } else {
        world.bucket.delete(keys("checkpoints/"));
      }
      resume();
      expect(await collected).toMatch(expected);
    })(),
  );
});

describe("a writer that has been overtaken", () => {
  test(
    "finds its successor behind a record that it has just settled",
    scene(async ({ a, b }) => {
      const fs = await a.mount();
      const calm = disturb(a, /./, { answers: "never" });
      await expectFailure(fs.gc(), /^EIO/);
      calm();
      await takeOver(b);
      await fs.refresh();
      expect(await fs.exists("/theirs")).toBe(true);
    }),
  );

  test(
    "takes no new lease from a record that it sends again",
    scene(async ({ a, b }) => {
      const fs = await a.mount();
      const calm = disturb(a, /./, { answers: "never" });
      await expectFailure(fs.writeFile("/mine", "1"), /^EIO/);
      calm();
      await fs.refresh();
      await takeOver(b);
      await a.sleep(2000);
      expect(await fs.readdir("/")).toEqual(["mine", "theirs"]);
    }),
  );

  test.for([
    ["acknowledges no write", { force: true }],
    ["refuses no write", {}],
  ] as const)("%s from its old view", ([, options]) =>
    scene(async ({ world, a, b, stored }) => {
      const fs = await a.mount();
      await world.sleep(LAPSE_MS);
      await fs.refresh();
      await takeOver(b);
      await fs.rm("/theirs", options);
      expect(await stored()).toEqual({});
    })(),
  );

  test(
    "refuses no write because of one that is then dropped",
    scene(async ({ a, b, stored }) => {
      const fs = await a.mount();
      a.skewMs = -3_600_000;
      await takeOver(b);
      const [first, second] = ["1", "2"].map((data) => outcome(fs.writeFile("/lock", data, { flag: "wx" })));
      expect([await first, await second]).toEqual([expect.stringMatching(/^ESTALE/), "done"]);
      expect(await stored()).toMatchObject({ "/lock": "2" });
    }),
  );

  test(
    "does not fail a batch for its own later writes",
    scene(async ({ a, b, stored }) => {
      const fs = await a.mount();
      const other = await b.mount({ leaseWaitMs: LAPSE_MS });
      await other.writeFile("/1", "");
      await fs.batch(async (batch) => {
        await other.close();
        await fs.writeFile("/2", "");
        await batch.writeFile("/3", "");
      });
      expect(Object.keys(await stored())).toEqual(["/1", "/2", "/3"]);
    }),
  );
});

describe("a writer that slept through destroy", () => {
  test(
    "removes a commit that it sent again",
    scene(async ({ world, a, b, keys }) => {
      const fs = await a.mount();
      const calm = disturb(a, /./, { answers: "never" });
      await expectFailure(fs.writeFile("/f", "secret"), /^EIO/);
      calm();
      await b.destroy();
      await fs.close();
      expect(keys("").filter((key) => Buffer.from(world.bucket.get(key)?.body ?? []).includes("secret"))).toEqual([]);
    }),
  );

  test(
    "removes a pack that lands after it was fenced",
    scene(
      async ({ world, a, b, keys }) => {
        const fs = await a.mount({ storeTimeoutMs: 600_000 });
        disturb(a, /put .*data/, { lands: 2 * LAPSE_MS });
        await fs.writeFile("/f", "secret");
        await b.destroy({ leaseWaitMs: LAPSE_MS });
        await expectFailure(fs.refresh(), /^ENODEV.*has been destroyed/);
        await world.sleep(2 * LAPSE_MS);
        expect([...keys("data/"), ...keys("checkpoints/")]).toEqual([]);
      },
      { checkpointRecords: 1 },
    ),
  );
});

describe("the lease", () => {
  test(
    "outlasts a run of short commands that only read, and lapses after them",
    scene(async ({ a, b }) => {
      const fs = await a.mount();
      const before = fs.stats().requests;
      for (let second = 0; second < 60; second++) {
        await fs.batch((batch) => batch.readdir("/"));
        await a.sleep(1000);
      }
      await a.sleep(10 * LAPSE_MS);
      expect(fs.stats().requests).toEqual({ ...before, put: before.put + 5 });
      await fs.batch((batch) => batch.readdir("/"));
      await b.mount();
      expect(fs.stats().requests).toEqual({ ...before, put: before.put + 5, list: before.list + 1 });
    }),
  );

  test(
    "does not carry over to a workspace that was deleted by hand",
    scene(async ({ world, a, keys }) => {
      const fs = await a.mount();
      await world.sleep(LAPSE_MS);
      world.bucket.delete(keys(""));
      await expectFailure(fs.writeFile("/f", "1"), /^EBADMSG.*head/);
      expect(keys("")).toEqual([]);
    }),
  );
});

describe("a workspace that was deleted by hand and begun again", () => {
  test(
    "loses nothing to the old one's writer",
    scene(async ({ world, a, b, keys, stored }) => {
      const old = await a.mount();
      await old.writeFile("/old", "1");
      await world.sleep(LAPSE_MS);
      world.bucket.delete(keys(""));
      world.ledger.timelines.clear();
      const fs = await b.mount();
      for (const path of ["/1", "/2"]) await fs.writeFile(path, "");
      await expectFailure(old.refresh(), /^ENODEV.*has been destroyed/);
      expect(await stored()).toEqual({ "/1": "", "/2": "" });
    }),
  );
});

describe("after EIO", () => {
  test(
    "the next call settles a snapshot",
    scene(async ({ a }) => {
      const fs = await a.mount({ storeTimeoutMs: 100 });
      const calm = disturb(a, /log/, { answers: "never" });
      await expectFailure(fs.snapshot("s"), /^EIO.*unconfirmed/);
      calm();
      expect(await fs.snapshots()).toMatchObject([{ name: "s" }]);
    }),
  );
});

describe("closing", () => {
  test(
    "under a refresh leaves the revision and the figures that it found",
    scene(async ({ world, a, b }) => {
      const fs = await a.mount();
      const reader = await b.mount({ mode: "readonly", storeTimeoutMs: 100 });
      await fs.writeFile("/f", "1");
      const refreshed = reader.refresh().then(() => reader.revision);
      const resume = await stopAt(b, /list/);
      const closed = reader.close();
      b.skewMs = -3_600_000;
      await world.sleep(1000);
      resume();
      await closed;
      expect([await refreshed, reader.revision, reader.stats().files]).toEqual([fs.revision, fs.revision, 1]);
    }),
  );

  test(
    "under a batch says that some of its writes were saved",
    scene(async ({ a }) => {
      const fs = await a.mount();
      const work = fs.batch(async (batch) => {
        await batch.writeFile("/1", "");
        await fs.writeFile("/2", "");
        await fs.close();
      });
      await expectFailure(work, /^EBADF.*some of its writes were saved/);
    }),
  );

  test(
    "under a stream that is looking for its data is EBADF",
    scene(async ({ a, b }) => {
      const fs = await a.mount();
      await fs.writeFile("/f", "1");
      const reader = await b.mount({ mode: "readonly" });
      await fs.writeFile("/g", LARGE);
      await reader.refresh();
      const stream = reader.readStream("/g");
      await fs.rm("/g");
      await fs.gc({ keepMs: 0 });
      const read = outcome(text(stream));
      const resume = await stopAt(b, /list/);
      const closed = reader.close();
      resume();
      await closed;
      expect(await read).toMatch(/^EBADF/);
    }),
  );

  test(
    "under a restore that a successor's collection has upset ends",
    scene(
      async ({ world, a, b }) => {
        const fs = await a.mount({ storeTimeoutMs: 100 });
        await fs.writeFile("/f", "1");
        const { revision } = fs;
        await fs.writeFile("/g", "2");
        const restored = outcome(fs.restore(revision));
        const resume = await stopAt(a, /list/);
        const closed = fs.close();
        a.skewMs = -3_600_000;
        await world.sleep(1000);
        await takeOver(b);
        resume();
        await closed;
        expect(await restored).toMatch(/^EBADF/);
      },
      { undoRows: 0 },
    ),
  );
});

describe("a mount does not go round for ever on a store", () => {
  test(
    "that refuses every If-Match",
    scene(async ({ a }) => {
      const { put } = a.store;
      a.store.put = (key, body, options) => put(key, body, { ...options, ifMatch: options?.ifMatch && "altered" });
      await expectFailure(a.mount(), /^ENOTSUP.*If-Match/);
    }),
  );

  test(
    "whose listings lag",
    scene(async ({ a, b }) => {
      await (await a.mount()).close();
      const { list } = b.store;
      b.store.list = async (prefix, options) => {
        const page = await list(prefix, options);
        return { ...page, objects: page.objects.filter(({ key }) => !key.endsWith("2")) };
      };
      await expectFailure(b.mount({ leaseWaitMs: LAPSE_MS }), /^EIO.*does not list/);
    }),
  );
});
