import { expect, test } from "vitest";
import { AcceleratedJustBashShell } from "../../src/shell/just-bash.ts";
import { testClock } from "../support/clock.ts";
import { failure, folder, machine, mount } from "./helpers.ts";

const DAY_MS = 86_400_000;
const over = failure("EDQUOT");

test("a call that names no quota lifts none, and its own handle has none", async () => {
  const [config, manager] = [folder(), machine()];
  const tenant = await manager.mount({ ...config, quota: { bytes: 2 } });
  const admin = await manager.mount(config);
  await expect(tenant.writeFile("/f", "123")).rejects.toMatchObject(over);
  await expect(tenant.batch((fs) => fs.writeFile("/f", "123"))).rejects.toMatchObject(over);
  await expect(tenant.writeStream("/f", [Buffer.from("123")])).rejects.toMatchObject(over);
  await admin.writeFile("/f", "123");
});

test("a call that names one limit sets it for the earlier handles, and leaves their others", async () => {
  const [config, manager] = [folder(), machine()];
  const first = await manager.mount({ ...config, quota: { bytes: 2, files: 1 } });
  await (await manager.mount({ ...config, quota: { bytes: 10 } })).close();
  await first.writeFile("/f", "123");
  await expect(first.writeFile("/g", "")).rejects.toMatchObject(over);
});

test("a call that is refused sets nothing", async () => {
  const [config, manager] = [{ ...folder(), prefix: "own" }, machine()];
  const first = await manager.mount({ ...config, quota: { bytes: 2 } });
  const unrelated = { ...config, quota: { bytes: 10 }, from: { prefix: "other", snapshot: "v1" } };
  await expect(manager.mount(unrelated)).rejects.toMatchObject(failure("EEXIST"));
  await expect(first.writeFile("/f", "123")).rejects.toMatchObject(over);
});

test("commands stay out of history until a call says otherwise", async () => {
  const [config, manager] = [folder(), machine()];
  const filesystem = await manager.mount({ ...config, history: { commands: false } });
  const shell = new AcceleratedJustBashShell({ filesystem });
  await manager.mount({ ...config, history: { keepMs: DAY_MS } });
  await shell.exec("echo secret > f");
  await manager.mount({ ...config, history: { commands: true } });
  await shell.exec("echo open > f");
  expect((await filesystem.history()).map(({ label }) => label)).toEqual(["echo open > f", undefined]);
});

test("the mount's own settings outlast a call that omits them", async () => {
  const [config, manager] = [folder(), machine()];
  const fs = await manager.mount({ ...config, name: "agent", leaseMs: 600_000 });
  await manager.mount(config);
  await fs.writeFile("/f", "");
  await expect(mount(config)).rejects.toMatchObject(failure("EBUSY", /'agent'.* 5\d{5}|600000/));
});

test.each([
  [{ keepMs: 30 * DAY_MS }, true],
  [{}, false],
])("after a second call with history %j, a later mount keeps old commits: %s", async (history, kept) => {
  const [config, manager] = [folder(), machine()];
  const fs = await manager.mount(config);
  await fs.writeFile("/f", "old");
  const old = fs.revision;
  await fs.writeFile("/f", "new");
  await manager.mount({ ...config, history });
  await manager.close();

  const clock = testClock();
  clock.advance(10 * DAY_MS);
  const later = await machine(clock.config).mount(config);
  await later.gc();
  expect((await later.history()).some(({ revision }) => revision === old)).toBe(kept);
});
