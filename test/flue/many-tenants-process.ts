import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import pLimit from "p-limit";
import { acceleratedFsSandbox } from "../../flue/index.ts";
import { backendKey } from "../../src/workspace/mount/backend.ts";

// Passes tenants through one factory, then prints what is left of them once they have gone idle.
const { store, managerConfig, tenants } = JSON.parse(process.argv[2]);
const collect = globalThis.Bun ? () => Bun.gc(true) : globalThis.gc;
const factory = acceleratedFsSandbox({
  mount: ({ key }) => ({ ...store, prefix: `agents/${key}` }),
  managerConfig,
  idleMs: 200,
});
const openFiles = () => readdirSync("/dev/fd").length;
const mounts: WeakRef<object>[] = [];
const liveMounts = () => mounts.filter((mount) => mount.deref()).length;

async function visit(id: string): Promise<void> {
  const sandbox = await factory.createSandbox({ id });
  const { stdout } = await sandbox.exec(`echo ${id} > ${id}; echo ${id} >> same-name; ls; cat *`);
  assert.equal(stdout, `${id}\nsame-name\n${id}\n${id}\n`);
  const fs = await factory.filesystem(id);
  const { context, leave } = await fs[backendKey]().enter();
  mounts.push(new WeakRef(context.log));
  leave();
  if (mounts.length % 100 === 0) fs.readStream("/workspace/same-name");
}

async function settle(done: () => boolean): Promise<void> {
  for (let tries = 0; tries < 200 && !done(); tries++) {
    await sleep(100);
    collect();
  }
}

// What every tenant shares is loaded by the first.
await visit("first");
await factory.close();
await sleep(200);
const before = openFiles();

await pLimit(50).map(Array(tenants).keys(), (index) => visit(`Tenant-${index}`));
const during = openFiles();
await settle(() => openFiles() <= before && liveMounts() <= 5);
console.log(JSON.stringify({ visited: mounts.length - 1, before, during, after: openFiles(), live: liveMounts() }));
