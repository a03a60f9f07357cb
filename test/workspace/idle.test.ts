import { buffer } from "node:stream/consumers";
import { expect, test } from "vitest";
import { testClock } from "../support/clock.ts";
import { failure, folder, machine, mount } from "./helpers.ts";

const IDLE_MS = 1000;

function setUp() {
  const clock = testClock();
  const manager = machine(clock.config);
  const config = { ...folder(), leaseMs: 600_000 };
  /** Runs `work` as another writer, which gets in only once the lease has been released. */
  const elsewhere = async (work, leaseWaitMs = 60_000) => {
    await using fs = await mount({ ...config, leaseWaitMs });
    await work(fs);
  };
  const expectOpen = () => expect(elsewhere(() => {}, 0)).rejects.toMatchObject(failure("EBUSY"));
  return { clock, manager, config, elsewhere, expectOpen };
}

test("an unused mount closes, and the next call reopens it under the same limits", async () => {
  const { clock, manager, config, elsewhere, expectOpen } = setUp();
  const given = { ...config, idleMs: IDLE_MS, quota: { files: 2 } };
  const fs = await manager.mount(given);
  await fs.writeFile("/mine", "1");
  const [revision, { requests }] = [fs.revision, fs.stats()];
  clock.advance(IDLE_MS - 1);
  await expectOpen();
  clock.advance(1);
  await elsewhere((other) => other.writeFile("/theirs", "2"));
  expect([fs.revision, fs.stats().files]).toEqual([revision, 1]);

  given.directory = folder().directory;
  expect(await fs.readdir("/")).toEqual(["mine", "theirs"]);
  expect(fs.stats().requests.put).toBeGreaterThan(requests.put);
  await expect(fs.writeFile("/third", "")).rejects.toMatchObject(failure("EDQUOT"));
});

test("without idleMs it stays open, and a call that omits idleMs does not lift it", async () => {
  const { clock, manager, config, elsewhere, expectOpen } = setUp();
  await manager.mount(config);
  clock.advance(500_000);
  await expectOpen();
  await manager.mount({ ...config, idleMs: IDLE_MS });
  await manager.mount(config);
  clock.advance(IDLE_MS);
  await elsewhere(() => {});
});

test("a batch and an open stream keep it open", async () => {
  const { clock, manager, config, elsewhere, expectOpen } = setUp();
  const fs = await manager.mount({ ...config, idleMs: IDLE_MS });
  await fs.batch(async (batch) => {
    clock.advance(IDLE_MS);
    await expectOpen();
    await batch.writeFile("/f", "kept");
  });
  const stream = fs.readStream("/f");
  clock.advance(IDLE_MS);
  await expectOpen();
  expect(String(await buffer(stream))).toBe("kept");
  clock.advance(IDLE_MS);
  await elsewhere(() => {});
});

test.each(["handle", "manager"])(
  "closing the %s waits for a write that meets an idle close, and is final",
  async (what) => {
    const { clock, manager, config, elsewhere } = setUp();
    const fs = await manager.mount({ ...config, idleMs: IDLE_MS });
    clock.advance(IDLE_MS);
    await Promise.all([fs.writeFile("/f", "saved"), (what === "handle" ? fs : manager).close()]);
    await expect(fs.exists("/")).rejects.toMatchObject(failure("EBADF"));
    await elsewhere(async (other) => expect(await other.readFile("/f", "utf8")).toBe("saved"), 0);
  },
);

test("destroy ends the handles of an idle mount, so that none brings the workspace back", async () => {
  const { clock, manager, config, elsewhere } = setUp();
  const fs = await manager.mount({ ...config, idleMs: IDLE_MS });
  clock.advance(IDLE_MS);
  await elsewhere(() => {});
  await manager.destroy(config);
  await expect(fs.writeFile("/f", "")).rejects.toMatchObject(failure("EBADF"));
  await expect(mount({ ...config, mode: "readonly" })).rejects.toMatchObject(failure("ENODEV"));
});

test("a mount of a snapshot reopens on the same revision, though the name has moved", async () => {
  const { clock, manager, config } = setUp();
  const writer = await mount(config);
  await writer.writeFile("/f", "first");
  await writer.snapshot("latest");
  const past = await manager.mount({ ...config, at: "latest", idleMs: IDLE_MS });
  clock.advance(IDLE_MS);
  await writer.deleteSnapshot("latest");
  await writer.writeFile("/f", "second");
  await writer.snapshot("latest");
  expect(await past.readFile("/f", "utf8")).toBe("first");
});
