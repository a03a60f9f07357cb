import { existsSync, mkdirSync, readdirSync, rmSync, utimesSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { MiB } from "../../src/limits.ts";
import { claimHomeAt } from "../../src/machines/checkout/home.ts";
import { CheckoutRoot } from "../../src/workspace/mount/checkout-root.ts";
import { rig } from "./rig.ts";

/** One for each call that names a path under `root`, and one for each name that it lists. */
const disk = vi.hoisted(() => ({ root: "\0", cost: 0 }));

vi.mock("node:fs", async (original) => {
  const real = await original();
  const counted =
    (call) =>
    (path, ...rest) => {
      const result = call(path, ...rest);
      if (String(path).startsWith(disk.root)) disk.cost += 1 + (Array.isArray(result) ? result.length : 0);
      return result;
    };
  const calls = ["lstatSync", "statSync", "readdirSync", "readFileSync", "existsSync", "openSync", "realpathSync"];
  return { ...real, ...Object.fromEntries(calls.map((name) => [name, counted(real[name])])) };
});

/** Idle homes of other workspaces that each say that they take 1 MiB, oldest first. */
function addIdle(site, from: number, count: number): string[] {
  return Array.from({ length: count }, (_, index) => {
    const home = join(site.checkoutRoot, `${"a".repeat(32)}-${`${from + index}`.padStart(32, "0")}.00000000.0`);
    mkdirSync(home, { recursive: true });
    writeFileSync(join(home, "size"), `${MiB}`);
    utimesSync(join(home, "size"), 1000 + from + index, 1000 + from + index);
    return home;
  });
}

/** As another process would: with a manager of its own. */
async function visit(site, prefix: string, checkoutBytes: number): Promise<void> {
  const { sh, shell, manager } = await site.open({ prefix, manager: { checkoutBytes } });
  await sh("true");
  await shell.listProcesses();
  await manager.close();
}

test("an open, a listing and a close that evicts cost no more beside 1,000 idle checkouts than beside 40", async () => {
  const costs = [];
  for (const count of [40, 1000]) {
    const site = rig("local");
    const homes = addIdle(site, 0, count);
    await visit(site, "first", 5000 * MiB);
    Object.assign(disk, { root: site.checkoutRoot, cost: 0 });
    await visit(site, "second", count * MiB);
    await visit(site, "third", count * MiB);
    costs.push(disk.cost);
    expect(homes.slice(0, 2).map((home) => existsSync(home))).toEqual([false, true]);
  }
  expect(costs[1]).toBeLessThan(costs[0] + 50);
});

test("checkoutBytes holds after a crash, a stranger's changes and damage to the index", async () => {
  const site = rig("local");
  const homes = addIdle(site, 0, 50);
  const left = () => homes.filter((home) => existsSync(home));
  const budget = 50.5 * MiB;
  await visit(site, "a", budget);
  expect(left()).toEqual(homes);

  // A server takes one, fills it, and dies.
  const taken = claimHomeAt(new CheckoutRoot({ checkoutRoot: site.checkoutRoot }), homes[49]);
  writeFileSync(join(taken.path, "manifest"), Buffer.alloc(3 * MiB, 1));
  taken.release();
  await visit(site, "a", budget);
  expect(left()).toEqual(homes.slice(2));

  rmSync(homes[48], { recursive: true });
  addIdle(site, 50, 2);
  await visit(site, "a", budget);
  expect(left()[0]).toBe(homes[3]);

  writeFileSync(join(site.checkoutRoot, ".s3cfs-index/homes"), "no database".repeat(100));
  await visit(site, "a", budget - MiB);
  expect(left()[0]).toBe(homes[4]);
  expect(readdirSync(site.checkoutRoot, { recursive: true }).filter((name) => name.includes("trash"))).toEqual([]);
});
