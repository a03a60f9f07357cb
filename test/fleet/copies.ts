import { randomBytes } from "node:crypto";
import { expect } from "vitest";
import type { MountConfig } from "../../src/index.ts";
import { contents, folder, machine, mount } from "../workspace/helpers.ts";

/** With a snapshot that history no longer reaches, a checkpoint, records after it, and a live lease. */
export async function project(config: MountConfig = folder()) {
  const fs = await mount(config);
  await fs.writeFile("/old", randomBytes(1000));
  await fs.snapshot("v1");
  await fs.rm("/old");
  await fs.gc({ keepMs: 0 });
  await fs.writeFile("/a", "one");
  await fs.link("/a", "/hard");
  await fs.batch((batch) => batch.writeFile("/a", "two"), { label: "edit", tags: { turn: "1" } });
  return { config, fs };
}

export async function everything(config: MountConfig) {
  const manager = machine();
  const fs = await manager.mount({ ...config, mode: "readonly" });
  const [history, snapshots] = [await fs.history(), await fs.snapshots()];
  const trees = [];
  for (const at of [undefined, ...history.map(({ revision }) => revision), ...snapshots.map(({ name }) => name)]) {
    trees.push(await contents(await manager.mount({ ...config, mode: "readonly", at })));
  }
  expect(await fs.check()).toEqual({ problems: [] });
  return { history, snapshots, trees };
}

/** It takes writes at once, and they outlive a collection. */
export async function expectUsable(config: MountConfig) {
  const fs = await mount(config);
  await fs.writeFile("/later", "x");
  const tree = await contents(fs);
  await fs.gc({ keepMs: 0 });
  await fs.close();
  expect((await everything(config)).trees[0]).toEqual(tree);
}

export async function forkOfFork() {
  const place = folder();
  const parent = await mount({ ...place, prefix: "parent" });
  const secret = randomBytes(64);
  await parent.writeFile("/secret", secret);
  await parent.writeFile("/shared", randomBytes(300_000));
  await parent.snapshot("v1");
  const child = await mount({ ...place, prefix: "child", from: { prefix: "parent", snapshot: "v1" } });
  await child.rm("/secret");
  await child.symlink("shared", "/link");
  await child.snapshot("v2");
  const config = { ...place, prefix: "grandchild" };
  const fs = await mount({ ...config, from: { prefix: "child", snapshot: "v2" } });
  await fs.appendFile("/shared", "more");
  await fs.snapshot("mine");
  await fs.link("/shared", "/hard");
  return { config, fs, secret };
}
