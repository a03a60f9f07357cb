import { describe, expect, test } from "vitest";
import { readAll } from "./calls.ts";
import { expectFailure, LAPSE_MS, LARGE, scene, takeOver } from "./scene.ts";

describe("rule 9: a crash leaves a prefix of what happened", () => {
  const states = [{}, { "/1": "1" }, { "/1": "1", "/2": LARGE, "/3": "3" }, { "/2": LARGE, "/3": "3" }];

  test.for([1, "never"] as const)("at every request, if the last one lands %s", async (lands) => {
    const seen = new Set<number>();
    for (let requests = 1, finished = false; !finished; requests++) {
      await scene(async ({ world, a, stored }) => {
        const fs = await a.mount();
        let left = requests;
        a.fate = () => {
          if (--left > 0) return undefined;
          a.crash();
          return { lands };
        };
        let acknowledged = 0;
        const work = async () => {
          await fs.writeFile("/1", "1");
          acknowledged++;
          await fs.batch(async (batch) => {
            await batch.writeFile("/2", LARGE);
            await a.sleep(100);
            await batch.writeFile("/3", "3");
          });
          acknowledged++;
          await fs.rm("/1");
          acknowledged++;
          await fs.close();
          finished = true;
        };
        work().catch(world.fail);
        await world.sleep(LAPSE_MS);
        expect(states.slice(acknowledged, acknowledged + 2)).toContainEqual(await stored());
        seen.add(acknowledged);
      })();
    }
    expect([...seen]).toEqual([0, 1, 2, 3]);
  });
});

describe("rule 10: no other writer's commit lands under a running command", () => {
  test(
    "a batch cannot overwrite what it never read",
    scene(async ({ world, a, b, stored }) => {
      const fs = await a.mount();
      await fs.writeFile("/f", "old");
      const other = await b.mount({ leaseWaitMs: LAPSE_MS });
      const edit = fs.batch(async (batch) => {
        const text = await batch.readFile("/f", "utf8");
        await other.writeFile("/f", "new");
        await other.close();
        await batch.writeFile("/f", `${text}, edited`);
      });
      await expectFailure(edit, /^ESTALE.*were not saved/);
      await world.sleep(LAPSE_MS);
      expect(await stored()).toEqual({ "/f": "new" });
    }),
  );

  test(
    "it may write if the other writer changed nothing",
    scene(async ({ a, b, stored }) => {
      const fs = await a.mount();
      await fs.writeFile("/f", "old");
      const other = await b.mount({ leaseWaitMs: LAPSE_MS });
      await fs.batch(async (batch) => {
        await other.close();
        await batch.appendFile("/f", ", edited");
      });
      expect(await stored()).toEqual({ "/f": "old, edited" });
    }),
  );

  test(
    "a reader's batch keeps its revision while the mount catches up",
    scene(async ({ a, b }) => {
      const fs = await a.mount();
      await fs.writeFile("/f", "old");
      const reader = await b.mount({ mode: "readonly" });
      await reader.batch(async (batch) => {
        await fs.writeFile("/f", "new");
        await reader.refresh();
        expect([await readAll(batch), await readAll(reader)]).toEqual([{ "/f": "old" }, { "/f": "new" }]);
      });
    }),
  );
});

describe("rule 11: every byte is checked", () => {
  test(
    "a flipped bit in a pack is EBADMSG",
    scene(async ({ world, a, stored, keys }) => {
      await (await a.mount()).writeFile("/f", LARGE);
      flip(world.bucket.objects.get(keys("data/")[0] as string)?.body);
      await expectFailure(stored(), /^EBADMSG.*data\/1-\d+' fails its checksum/);
    }),
  );

  test(
    "a flipped bit in a cached block changes nothing",
    scene(async ({ a }) => {
      await (await a.mount()).writeFile("/f", LARGE);
      a.crash();
      const blocks = [...a.disk].filter(([name]) => name.includes("/data/"));
      expect(blocks).not.toEqual([]);
      for (const [, bytes] of blocks) flip(bytes);
      a.start();
      expect(await readAll(await a.mount())).toEqual({ "/f": LARGE });
    }),
  );

  test(
    "a gap in the log is EBADMSG",
    scene(async ({ world, a, stored, keys }) => {
      const fs = await a.mount();
      for (const path of ["/1", "/2"]) await fs.writeFile(path, "");
      world.bucket.delete([keys("log/")[1] as string]);
      await expectFailure(stored(), /^EBADMSG.*log\/0+2/);
    }),
  );

  test(
    "commits without a head are EBADMSG",
    scene(async ({ world, a, b, keys }) => {
      await takeOver(a);
      world.bucket.delete(keys("head"));
      await expectFailure(b.mount(), /^EBADMSG.*head/);
      expect(keys("head")).toEqual([]);
    }),
  );
});

describe("rule 12: the cache folder changes no result", () => {
  test(
    "one that an earlier workspace at the prefix left is not used",
    scene(async ({ world, a, b, keys }) => {
      await (await a.mount()).writeFile("/old", "1");
      a.crash();
      world.bucket.delete(keys(""));
      world.ledger.timelines.clear();
      await (await b.mount()).writeFile("/new", "2");
      a.start();
      expect(await readAll(await a.mount({ mode: "readonly" }))).toEqual({ "/new": "2" });
    }),
  );

  test(
    "one that this workspace left is, and may be deleted at any time",
    scene(async ({ a }) => {
      await (await a.mount()).writeFile("/f", LARGE);
      const gets = [];
      for (const deleted of [false, true]) {
        a.crash();
        a.start();
        const fs = await a.mount({ mode: "readonly" });
        const before = fs.stats().requests.get;
        if (deleted) a.disk.clear();
        expect(await readAll(fs)).toEqual({ "/f": LARGE });
        gets.push(fs.stats().requests.get > before);
      }
      expect(gets).toEqual([false, true]);
    }),
  );
});

function flip(bytes: Uint8Array = new Uint8Array()) {
  bytes.set([(bytes.at(-1) as number) ^ 1], bytes.length - 1);
}
