import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { write } from "../processes/helpers.ts";
import { PAUSE, PROVIDER, rig, shellOn, sleeper } from "./rig.ts";

const [NAME, CONTENT] = ["name-hunter2", "content-hunter2"];

/** The files under `checkoutRoot` whose name or contents have one of these words. */
function traces(site, words: string[]): string[] {
  return readdirSync(site.checkoutRoot, { recursive: true, withFileTypes: true }).flatMap((entry) => {
    const path = join(entry.parentPath, entry.name);
    // To close a lock's file would release it.
    const isRead = entry.isFile() && entry.name !== "lock";
    const text = entry.name + (isRead ? readFileSync(path, "latin1") : "");
    return words.some((word) => text.includes(word)) ? path : [];
  });
}

test("gc({ keepMs: 0 }) erases a file from open and idle checkouts, attached copies, manifests and journals", async () => {
  const site = rig(PROVIDER);
  const { fs, sh, shell, manager } = await site.open({ prefix: "own", provider: { localPaths: ["local"] } });
  await sh(`echo kept | tee kept > local; echo ${CONTENT} > ${NAME}`);
  const ended = await shell.spawn(`cat ${NAME}`);
  await ended.wait();
  const rows = readFileSync(join(site.homes()[0], "manifest"), "utf8").trim().split("\n");
  const [hash] = rows.flatMap((line) => JSON.parse(line.slice(8)).rows).findLast(([path]) => path.endsWith(NAME))[10];
  for (const config of [{ mode: "readonly" }, { at: fs.revision, provider: { type: "local" } }]) {
    const reader = await site.open({ prefix: "own", ...config });
    await reader.sh("true");
    await reader.manager.close();
  }
  const tenant = shellOn(await manager.mount({ store: site.store, prefix: "tenant" }), PROVIDER, {
    attach: { "/workspace/shared": fs },
  });
  await tenant.sh("true");
  await fs.rm(`/workspace/${NAME}`);
  await fs.gc();
  expect([traces(site, [hash]).length, site.homes().length]).toEqual([4, 5]);

  expect(await fs.gc({ keepMs: 0 })).not.toHaveProperty("heldBy");
  expect(traces(site, [NAME, CONTENT, hash])).toEqual([]);
  expect([site.homes().length, await shell.listProcesses()]).toEqual([3, []]);
  expect([await sh("cat kept local"), await tenant.sh("cat shared/kept")]).toEqual(["kept\nkept\n", "kept\n"]);
});

test("it names a checkout on which something runs, or that another server has, and leaves its work alone", async () => {
  const site = rig(PROVIDER);
  const { fs, sh, shell, start } = await site.open();
  const held = async () => (await fs.gc({ keepMs: 0 })).heldBy?.checkouts;
  await write(fs, `/workspace/${NAME}`, CONTENT);
  await sh(`exec 3< ${NAME}; rm ${NAME}; ${sleeper()} > /dev/null 2>&1 & echo $! > pid`);
  const [home] = site.homes();
  expect(await fs.gc({ keepMs: 0 })).toMatchObject({ heldBy: { snapshots: [], forks: [], checkouts: [home] } });
  await sh("kill $(cat pid)");
  await expect.poll(held).toBeUndefined();

  const running = await start(`echo work > work; ${PAUSE}`);
  expect(await held()).toEqual([home]);
  expect(await running.resume()).toMatchObject({ exitCode: 0 });
  const reader = await site.open({ mode: "readonly" });
  expect(await reader.sh("cat work")).toBe("work\n");
  expect(await held()).toEqual(site.homes().filter((other) => other !== home));
  await reader.manager.close();

  const { id } = await shell.spawn(sleeper());
  await shell.close({ detach: true });
  await fs.close();
  const next = await site.open();
  expect((await next.fs.gc({ keepMs: 0 })).heldBy.checkouts).toEqual([home]);
  const found = await next.shell.getProcess(id);
  await found.kill();
  await found.wait();
  await next.manager.close();
  expect(await (await site.manager().mount({ store: site.store })).gc({ keepMs: 0 })).not.toHaveProperty("heldBy");
  expect(existsSync(home)).toBe(false);
});
