import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { hasMinio } from "../support/minio.ts";
import { tempDir } from "../support/temp.ts";
import { machine, proxied, seeded, startProcess } from "./rig.ts";
import { verifiedSteps } from "./workload.ts";

const KILLS = Number(process.env.S3CFS_KILLS ?? 4);
const timeout = 120_000 + KILLS * 30_000;

/** Kills one writer after another, and checks all that the store holds after each. */
async function killWriters(mount, direct, moment) {
  const random = seeded(process.env.S3CFS_SEED ?? "kills");
  let cacheRoot = tempDir();
  let steps = 0;
  for (let kill = 1; kill <= KILLS; kill++) {
    // Half of the writers restart on the dead one's cache folder, and half on another machine.
    if (random() < 0.5) cacheRoot = tempDir();
    const child = startProcess("writer-process.ts", {
      mount: { ...mount, leaseMs: 1000, leaseWaitMs: 60_000 },
      manager: { cacheRoot, cacheBytes: 16 * 2 ** 20 },
    });
    await Promise.race([moment(child, kill === KILLS ? 0.5 : random() ** 2), child.ended]);
    // Nothing is waited for: this scatters the kill over the writer's next steps.
    await sleep(random() * 15);
    await child.kill();
    expect(await child.ended).toBe("SIGKILL");

    const acknowledged = Math.max(steps, ...child.lines.slice(1).map(Number));
    const manager = machine();
    const fs = await manager.mount({ ...direct, mode: "readonly" }).catch((error) => {
      if (error.code !== "ENODEV" || acknowledged > 0) throw error;
    });
    steps = fs ? await verifiedSteps(fs) : 0;
    expect(steps, `after kill ${kill}`).toBeGreaterThanOrEqual(acknowledged);
    if (fs && (kill % 20 === 0 || kill === KILLS)) expect(await fs.check()).toEqual({ problems: [] });
    await manager.close();
  }
  expect(steps).toBeGreaterThan(0);
  console.log(`${KILLS} kills, ${steps} commits, none lost`);
}

test.skipIf(!hasMinio)("SIGKILL at random moments loses nothing on MinIO", { timeout }, async () => {
  const { proxy, config, direct } = await proxied();
  await killWriters(config, direct, (_, chance) => {
    const { promise, resolve } = Promise.withResolvers();
    // Counted in puts, so that a kill falls near a claim, a commit, a pack or a checkpoint on a machine of any speed.
    let puts = Math.ceil(chance * 80);
    proxy.fault = ({ kind }) => {
      if (kind === "put" && --puts <= 0) resolve();
      return undefined;
    };
    return promise;
  });
});

test("SIGKILL at random moments loses nothing in a folder", { timeout }, async () => {
  const mount = { directory: tempDir() };
  await killWriters(mount, mount, (child, chance) => child.printed(Math.ceil(chance * 60)));
});
