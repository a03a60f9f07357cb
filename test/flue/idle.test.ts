import { randomBytes } from "node:crypto";
import { buffer } from "node:stream/consumers";
import { setImmediate } from "node:timers/promises";
import { afterEach, expect, test, vi } from "vitest";
import { acceleratedFsSandbox, closeAllSandboxes } from "../../flue/index.ts";
import { testClock } from "../support/clock.ts";
import { newSite, pausingCommand } from "./site.ts";

afterEach(async () => {
  vi.useRealTimers();
  await closeAllSandboxes();
});

const IDLE_MS = 30;
const agent = { id: "a" };
const clock = testClock();

async function isFreeLater(site) {
  clock.advance(IDLE_MS);
  return site.isFree();
}

const untilFree = (site) => expect.poll(() => isFreeLater(site), { timeout: 30_000 }).toBe(true);

function setUp(options = {}) {
  const site = newSite();
  Object.assign(site.managerConfig, clock.config);
  const factory = acceleratedFsSandbox({ ...site.options({ leaseWaitMs: 30_000 }), idleMs: IDLE_MS, ...options });
  return { site, factory };
}

async function expectStillOpen(site) {
  for (let round = 0; round < 5; round++) expect(await isFreeLater(site)).toBe(false);
}

test("an idle mount closes, and its sandbox and handle reopen it on what others have written", async () => {
  const { site, factory } = setUp();
  const [sandbox, fs] = [await factory.createSandbox(agent), await factory.filesystem()];
  await sandbox.writeFile("file", "mine\n");
  const { revision } = fs;
  await untilFree(site);
  expect([fs.revision, fs.stats().files]).toEqual([revision, 1]);
  await site.elsewhere({}, (other) => other.appendFile("/workspace/file", "theirs\n"));
  expect(await sandbox.exec("echo again >> file")).toMatchObject({ exitCode: 0 });
  await untilFree(site);
  expect(await fs.readFile("/workspace/file", "utf8")).toBe("mine\ntheirs\nagain\n");
  expect(fs.revision).toBeGreaterThan(revision);
});

test("by default an idle mount makes no request for five minutes, and then closes", async () => {
  vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout"] });
  const site = newSite();
  const factory = acceleratedFsSandbox(site.options({ leaseMs: undefined }));
  await (await factory.createSandbox(agent)).writeFile("file", "");
  site.requests.length = 0;
  await vi.advanceTimersByTimeAsync(5 * 60_000 - 1);
  expect(site.requests).toEqual([]);
  vi.advanceTimersByTime(1);
  vi.useRealTimers();
  await expect.poll(() => site.requests.length, { timeout: 30_000 }).toBeGreaterThan(0);
});

test("a running command keeps the mount open", async () => {
  const { bashOptions, started, resume } = pausingCommand();
  const { site, factory } = setUp({ bashOptions });
  const running = (await factory.createSandbox(agent)).exec("echo 1 > file; pause; echo 2 >> file");
  await started;
  await expectStillOpen(site);
  resume();
  expect(await running).toMatchObject({ exitCode: 0 });
  await untilFree(site);
  expect(await site.read("/workspace/file")).toBe("1\n2\n");
});

test("so does a batch, and a stream on its way in or out", async () => {
  const { site, factory } = setUp();
  const fs = await factory.filesystem();
  await fs.batch(async (batch) => {
    await batch.writeFile("/first", "");
    await expectStillOpen(site);
    await batch.writeFile("/second", "");
  });
  const halves = [randomBytes(1 << 20), randomBytes(1 << 20)];
  async function* slowly() {
    yield halves[0];
    await expectStillOpen(site);
    yield halves[1];
  }
  await fs.writeStream("/large", slowly());
  await untilFree(site);

  const chunks: Uint8Array[] = [];
  for await (const chunk of fs.readStream("/large")) {
    if (chunks.push(chunk) === 1) await expectStillOpen(site);
  }
  expect(chunks.length).toBeGreaterThan(1);
  expect(Buffer.concat(chunks).equals(Buffer.concat(halves))).toBe(true);
  await untilFree(site);
});

test("a call or stream that failed or was cancelled does not", async () => {
  const { site, factory } = setUp();
  const fs = await factory.filesystem();
  await fs.writeFile("/file", "unread");
  await expect(fs.readFile("/gone")).rejects.toMatchObject({ code: "ENOENT" });
  await expect(buffer(fs.readStream("/gone"))).rejects.toMatchObject({ code: "ENOENT" });
  await expect(fs.batch(() => Promise.reject(new Error("mine")))).rejects.toThrow("mine");
  await fs.readStream("/file").cancel();
  await untilFree(site);
});

test("a failure to reopen is told, and the next call tries again", async () => {
  const { site, factory } = setUp();
  const sandbox = await factory.createSandbox(agent);
  await sandbox.writeFile("file", "kept");
  await untilFree(site);
  site.refuse("get");
  await expect(sandbox.exists("file")).rejects.toMatchObject({ code: "EACCES" });
  expect(await sandbox.exec("cat file")).toMatchObject({ exitCode: 74, stderr: expect.stringMatching("EACCES") });
  site.refuse();
  expect(await sandbox.readFile("file")).toBe("kept");
});

test("no write is lost between calls and closes that race", async () => {
  const { site, factory } = setUp({ idleMs: 0 });
  const sandbox = await factory.createSandbox(agent);
  const writer = async (name: string) => {
    for (let turn = 0; turn < 10; turn++) {
      expect(await sandbox.exec(`echo ${turn} >> ${name}`)).toMatchObject({ exitCode: 0 });
      for (let wait = 0; wait < turn * 3; wait++) clock.advance(await setImmediate(0));
    }
  };
  await Promise.all([writer("a"), writer("b")]);
  for (const name of ["a", "b"]) expect(await site.read(`/workspace/${name}`)).toBe("0\n1\n2\n3\n4\n5\n6\n7\n8\n9\n");
});
