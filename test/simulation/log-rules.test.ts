import { describe, expect, test } from "vitest";
import { encodeRecord } from "../../src/storage/log/format/record.ts";
import { disturb, expectFailure, LAPSE_MS, LARGE, outcome, scene, stopAt, takeOver } from "./scene.ts";

describe("rule 1: the log is the lock", () => {
  test(
    "a writer whose slot was taken is fenced",
    scene(async ({ a, b, stored }) => {
      const fs = await a.mount();
      const write = outcome(fs.writeFile("/mine", "1"));
      const resume = await stopAt(a, /put .*log/);
      await (await b.mount({ leaseWaitMs: LAPSE_MS })).writeFile("/theirs", "2");
      resume();
      expect(await write).toMatch(/^ESTALE/);
      expect(await stored()).toEqual({ "/theirs": "2" });
    }),
  );

  test(
    "one whose slot is free goes on, however long it slept",
    scene(async ({ world, a, stored }) => {
      const fs = await a.mount();
      const write = fs.writeFile("/mine", "1");
      const resume = await stopAt(a, /put .*log/);
      await world.sleep(10 * LAPSE_MS);
      resume();
      await write;
      expect(await stored()).toEqual({ "/mine": "1" });
    }),
  );
});

describe("rule 2: the head only moves forward", () => {
  test(
    "a paused writer's checkpoint does not replace its successor's head",
    scene(async ({ a, b, stored }) => {
      const fs = await a.mount();
      await fs.writeFile("/mine", "1");
      const closed = fs.close();
      const resume = await stopAt(a, /put .*head/);
      await takeOver(b);
      resume();
      await closed;
      expect(await stored()).toEqual({ "/mine": "1", "/theirs": LARGE });
    }),
  );

  test(
    "records above the floor outlive a collection",
    scene(async ({ a, stored }) => {
      const fs = await a.mount();
      await fs.writeFile("/f", "1");
      await fs.mkdir("/d");
      await fs.rm("/d", { recursive: true });
      await fs.gc();
      expect(await stored()).toEqual({ "/f": "1" });
    }),
  );

  test(
    "a head that says the same as the last has another ETag",
    scene(async ({ world, a }) => {
      const fs = await a.mount();
      await fs.writeFile("/f", "1");
      await fs.gc();
      const before = world.bucket.get("a/.s3cfs/head")?.etag;
      await fs.gc();
      expect(world.bucket.get("a/.s3cfs/head")?.etag).not.toBe(before);
    }),
  );
});

describe("rule 3: a claim stays, unless it follows a release", () => {
  test(
    "a writer that slept through a collection is still fenced",
    scene(async ({ a, b, stored }) => {
      const fs = await a.mount();
      const write = outcome(fs.writeFile("/mine", "1"));
      const resume = await stopAt(a, /put .*log/);
      await takeOver(b);
      resume();
      expect(await write).toMatch(/another writer took over/);
      expect(await stored()).toEqual({ "/theirs": LARGE });
    }),
  );

  test(
    "orderly handovers leave nothing behind",
    scene(async ({ a, keys }) => {
      await takeOver(a);
      const { length } = keys("log/");
      for (let turn = 0; turn < 3; turn++) await takeOver(a);
      expect(keys("log/")).toHaveLength(length);
    }),
  );
});

describe("rule 4: a replay counts only if the floor has not passed it", () => {
  test(
    "a reader whose next records were collected catches up",
    scene(async ({ a, b }) => {
      await takeOver(a);
      const reader = await b.mount({ mode: "readonly" });
      const fs = await a.mount();
      await fs.writeFile("/new", "1");
      await fs.gc({ keepMs: 0 });
      await reader.refresh();
      expect(await reader.readFile("/new", "utf8")).toBe("1");
    }),
  );

  test(
    "a past revision is not replayed through a slot that was filled again",
    scene(
      async ({ world, a, b }) => {
        const fs = await a.mount();
        await fs.writeFile("/f", "1");
        const { revision } = fs;
        const key = `a/.s3cfs/log/${String(revision).padStart(16, "0")}`;
        await fs.writeFile("/g", "1");
        const reader = await b.mount({ mode: "readonly" });
        const diff = outcome(reader.diff(revision));
        const resume = await stopAt(b, /list .*log/);
        await fs.writeFile("/f", "2");
        await fs.gc({ keepMs: 0 });
        world.bucket.put(key, await strayClaim(2));
        resume();
        expect(await diff).toMatch(/^EINVAL.*collected/);
      },
      { undoRows: 0 },
    ),
  );

  test(
    "a claim in a collected slot makes nobody the writer",
    scene(async ({ a, b, stored }) => {
      await takeOver(a);
      const mounting = b.mount();
      const resume = await stopAt(b, /put .*log/);
      const other = await a.mount();
      await other.rm("/theirs");
      await other.gc({ keepMs: 0 });
      await other.close();
      resume();
      await (await mounting).writeFile("/mine", "1");
      expect(await stored()).toEqual({ "/mine": "1" });
    }),
  );
});

describe("rule 5: an unanswered PUT is settled, never guessed", () => {
  test(
    "a record whose reply was lost is found to be our own",
    scene(async ({ world, a, stored }) => {
      const fs = await a.mount();
      world.after(50, disturb(a, /put .*log/, { error: "500" }));
      await fs.appendFile("/f", "once");
      expect(await stored()).toEqual({ "/f": "once" });
    }),
  );

  test(
    "a record that is collected before it can be read back has not failed",
    scene(async ({ world, a, b, stored }) => {
      const fs = await a.mount();
      const write = outcome(fs.writeFile("/mine", "1"));
      const resend = await stopAt(a, /put .*log/, { lands: 1, error: "500" });
      await world.sleep(10);
      resend();
      const resume = await stopAt(a, /get .*log/);
      await takeOver(b);
      resume();
      expect(await write).toBe("done");
      expect(await stored()).toEqual({ "/mine": "1", "/theirs": LARGE });
    }),
  );

  test(
    "another's record in a collected slot proves nothing",
    scene(async ({ world, a, b, stored }) => {
      const fs = await a.mount();
      const write = outcome(fs.writeFile("/mine", "1"));
      const resume = await stopAt(a, /put .*log/, { lands: 1, error: "500" });
      await takeOver(b);
      world.bucket.put("a/.s3cfs/log/0000000000000002", await strayClaim(2));
      resume();
      expect(await write).toMatch(/^EIO/);
      expect(await stored()).toEqual({ "/mine": "1", "/theirs": LARGE });
    }),
  );

  test(
    "above the floor it proves that the write failed",
    scene(async ({ a, b }) => {
      const fs = await a.mount();
      const write = outcome(fs.writeFile("/mine", "1"));
      const resume = await stopAt(a, /put .*log/, { lands: "never", error: "500" });
      await b.mount({ leaseWaitMs: LAPSE_MS });
      resume();
      expect(await write).toMatch(/^ESTALE/);
    }),
  );
});

describe("rule 6: data first", () => {
  test(
    "no commit lands before its packs",
    scene(async ({ world, a, stored }) => {
      const fs = await a.mount();
      disturb(a, /put .*data/, { lands: 2000 });
      const write = fs.writeFile("/f", LARGE);
      await world.sleep(1000);
      expect(await stored()).toEqual({});
      await write;
      expect(await stored()).toEqual({ "/f": LARGE });
    }),
  );
});

describe("rule 7: clocks decide when to try, never what is safe", () => {
  test(
    "a writer whose clock says that it has the lease is fenced all the same",
    scene(async ({ a, b, stored }) => {
      const fs = await a.mount();
      a.skewMs = -3_600_000;
      await takeOver(b);
      await expectFailure(fs.writeFile("/mine", "1"), /^ESTALE/);
      expect(await stored()).toEqual({ "/theirs": LARGE });
    }),
  );

  test(
    "a clock that is an hour ahead takes no live lease",
    scene(async ({ a, b }) => {
      await a.mount();
      b.skewMs = 3_600_000;
      await expectFailure(b.mount(), /^EBUSY/);
    }),
  );
});

describe("rule 8: a store must prove that it honours conditions", () => {
  test(
    "one that accepts a duplicate create is refused",
    scene(async ({ world, a }) => {
      world.bucket.ignores = "ifAbsent";
      await expectFailure(a.mount(), /^ENOTSUP.*If-None-Match/);
    }),
  );

  test(
    "one that ignores If-Match is refused, each time",
    scene(async ({ world, a, b }) => {
      world.bucket.ignores = "ifMatch";
      await expectFailure(a.mount(), /^ENOTSUP.*If-Match/);
      await expectFailure(b.mount(), /^ENOTSUP.*If-Match/);
    }),
  );
});

/** What a mount that was paused as it claimed a slot sends when it wakes. */
function strayClaim(seq: number) {
  return encodeRecord({
    kind: "claim",
    id: "stray",
    claim: "stray",
    instance: "",
    seq,
    tenure: seq,
    time: 0,
    leaseMs: 1,
  });
}
