import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { decodeFrame } from "../../src/storage/log/format/frame.ts";
import { filesUnder } from "../support/files.ts";
import { failure, folder, machine, mount, reader } from "./helpers.ts";
import { hooked, openMount } from "./hooked.ts";

const web = {
  name: "web",
  provider: "local",
  command: "serve --hush",
  cwd: "/",
  process: "p1",
  tty: { cols: 80, rows: 24 },
};
const servicesAt = async (config) => (await openMount(await reader(config))).services();

test("a service is no commit, and outlasts a restore, checkpoints, collection and the mount", async () => {
  const { fs, open, config } = await hooked();
  expect(await open.setService("web", web)).toBe(true);
  expect([fs.revision, await fs.history(), await servicesAt(config)]).toEqual([0, [], [web]]);
  await fs.restore(0);
  // The first checkpoint is begun by a commit, and the second is replayed beside a running batch.
  for (let n = 0; n < 100; n++) await fs.writeFile("/f", `${n}`);
  await expect.poll(() => open.context.log.present.head.checkpoints.length).toBe(2);
  expect(await servicesAt(config)).toEqual([web]);
  await fs.batch((batch) => batch.writeFile("/g", "").then(() => fs.gc({ keepMs: 0 })));
  expect(await servicesAt(config)).toEqual([web]);
  await fs.gc({ keepMs: 0 });
  const db = { ...web, name: "db" };
  open.closeHooks.get("last word", () => ({ close: async () => void (await open.setService("db", db)) }));
  await fs.close();
  const again = await mount(config);
  expect([(await openMount(again)).services(), await again.check()]).toEqual([[db, web], { problems: [] }]);
});

test("ifProcess is decided in order, and against what another server has stored", async () => {
  const site = await hooked();
  const { open, config } = site;
  const set = (process, ifProcess) => open.setService("web", { ...web, process }, { ifProcess });
  expect(await Promise.all([set("p0", "p0"), set("p1"), set("p2", "p1"), set("p3", "p1")])).toEqual([
    false,
    true,
    true,
    false,
  ]);
  site.clock.advance(600_000);
  await site.save({ "/f": "" });
  await using other = await mount(config);
  await (await openMount(other)).setService("web", { ...web, process: "theirs" });
  expect(await open.setService("web", undefined, { ifProcess: "p2" })).toBe(false);
  await other.close();
  expect(await open.setService("web", undefined, { ifProcess: "theirs" })).toBe(true);
  expect(await servicesAt(config)).toEqual([]);
});

test("a fork, a past revision, a copy and a recreated workspace have none", async () => {
  const { fs, open, config } = await hooked();
  const [manager, copy] = [machine(), folder()];
  await open.setService("web", web);
  await fs.snapshot("s");
  const fork = { ...config, prefix: "b", from: { prefix: "a", snapshot: "s" } };
  expect((await openMount(await manager.mount(fork))).services()).toEqual([]);
  expect(await servicesAt({ ...config, at: "s" })).toEqual([]);
  for (const name of ["first", "repeated"]) {
    await open.setService(name, { ...web, name });
    await manager.copy(config, copy);
    expect(await servicesAt(copy)).toEqual([]);
  }
  await (await openMount(await mount(copy))).setService("web", web);
  expect(await servicesAt(copy)).toEqual([web]);
  await fs.close();
  await manager.destroy(fork);
  await manager.destroy(config);
  expect((await openMount(await mount(config))).services()).toEqual([]);
});

test("history.commands false drops them, and gc erases their text in spite of a snapshot", async () => {
  const { fs, open, config, manager, own } = await hooked();
  const holders = () =>
    filesUnder(config.directory).filter((file) => {
      const bytes = readFileSync(file);
      const kind = { S3CR: "record", S3CC: "checkpoint" }[bytes.toString("latin1", 0, 4)];
      return Buffer.from(kind ? decodeFrame(kind, file, bytes) : bytes).includes("--hush");
    });
  await open.setService("web", web);
  await fs.snapshot("s");
  expect(holders()).toHaveLength(2);
  await manager.mount({ ...own, history: { commands: false } });
  await expect(open.setService("web", web)).rejects.toMatchObject(failure("EINVAL", "history.commands"));
  await fs.gc({ keepMs: 0 });
  expect([open.services(), holders()]).toEqual([[], []]);
});

test("what is malformed or past a limit is refused", async () => {
  const { open, config } = await hooked();
  const refused = (service, message) =>
    expect(open.setService(service.name, service)).rejects.toMatchObject(failure("EINVAL", message));
  await refused({ ...web, name: "" }, "1 to 255 bytes");
  await refused({ ...web, name: "é".repeat(128) }, "1 to 255 bytes");
  await refused({ ...web, env: { A: "1" } }, "env");
  await refused({ ...web, command: undefined }, "command");
  await refused({ ...web, command: "x".repeat(256 * 1024) }, "bytes in all");
  for (let n = 0; n < 100; n++) await open.setService(`${n}`, { ...web, name: `${n}` });
  await refused(web, "at most 100");
  expect(await open.setService("0", { ...web, name: "0", process: "p2" })).toBe(true);
  await expect((await openMount(await reader(config))).setService("0", undefined)).rejects.toMatchObject(
    failure("EROFS"),
  );
});

test("a service is not lost while the policy that allows it is yet to be stored", async () => {
  const config = folder();
  const manager = machine();
  await (await manager.mount({ ...config, history: { commands: false } })).close();
  const open = await openMount(await manager.mount({ ...config, lease: "lazy" }));
  // The claim waits behind the second mount's catch-up, and begins before that mount has named the new policy.
  const { log } = open.context;
  const { list } = log.store.objects;
  let claimed: unknown;
  await log.catchUp();
  log.store.objects.list = async (...request) => {
    claimed ??= Promise.resolve().then(() => log.claim());
    return list(...request);
  };
  await manager.mount({ ...config, lease: "lazy", history: { commands: true } });
  await claimed;
  expect(log.present.policy.commands).toBe(false);
  expect(await open.setService("web", web)).toBe(true);
  expect(await servicesAt(config)).toEqual([web]);
});
