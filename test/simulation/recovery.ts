import assert from "node:assert/strict";
import type { S3CachedFs } from "../../src/index.ts";
import { decodeRecord } from "../../src/storage/log/format/record.ts";
import { orphanIn } from "./actions.ts";
import { assertOneOf, readAll } from "./calls.ts";
import type { Files } from "./ledger.ts";
import { PREFIXES } from "./lives.ts";
import type { Machine } from "./machine.ts";

const PATIENT = { leaseWaitMs: 60_000 };

/** With the faults over, nothing may fail. `cold` has no cache, and `used` has what the run left in its own. */
export async function verifyRecovery(cold: Machine, used: Machine) {
  const { ledger, random } = cold.world;
  const prefixes = PREFIXES.filter((prefix) => ledger.of(prefix).head);

  // Parents first: each gives up all that it has, and its forks must not notice.
  for (const prefix of prefixes.filter((one) => !ledger.of(one).destroyed)) {
    const timeline = ledger.of(prefix);
    // `check` reads the blocks of every revision and snapshot. One of them is compared with the truth as well.
    const at = random.pick([random.pick(timeline.retained), ...timeline.snapshots.keys()]);
    const past = await cold.mount({ prefix, at });
    const revision = typeof at === "number" ? at : (timeline.snapshots.get(at) as number);
    assertOneOf(await readAll(past), timeline.filesAt(revision).slice(-1), `${prefix} at ${at}`);
    await past.close();

    const fs = await used.mount({ prefix, ...PATIENT });
    assertOneOf(await readAll(fs), [timeline.files], prefix);
    assertEntriesOnce(timeline.files);
    await verifyClean(cold, fs);

    await fs.batch(async (batch) => {
      for (const name of await batch.readdir("/")) await batch.rm(`/${name}`, { recursive: true });
    });
    for (const { name } of await fs.snapshots()) await fs.deleteSnapshot(name);
    await fs.gc({ keepMs: 0 });
    if (cold.world.bucket.keys(`${prefix}/.s3cfs/forks/`).length === 0) assertNoGarbage(cold, prefix, 1);
    await fs.close();
  }

  for (const prefix of prefixes.toReversed()) {
    await used.destroy({ prefix, ...PATIENT });
    assertNoGarbage(cold, prefix, 0);
  }
}

/** A fork that was cut short leaves a marker, which `check` tells the user to delete. */
async function verifyClean({ world }: Machine, fs: S3CachedFs) {
  for (const problem of (await fs.check()).problems) world.bucket.delete([orphanIn(problem) ?? assert.fail(problem)]);
}

function assertEntriesOnce(files: Files) {
  const entries = files["/journal"]?.match(/<\d+>/g) ?? [];
  assert.equal(new Set(entries).size, entries.length, "an append was applied twice");
}

function assertNoGarbage({ world: { bucket } }: Machine, prefix: string, checkpoints: number) {
  const root = `${prefix}/.s3cfs/`;
  assert.deepEqual(bucket.keys(`${root}data/`), [], "packs are left");
  assert.equal(bucket.keys(`${root}checkpoints/`).length, checkpoints, "checkpoints are left");
  for (const key of bucket.keys(`${root}log/`)) {
    const { kind } = decodeRecord(key, Number(key.slice(-16)), bucket.get(key)?.body as Uint8Array).record;
    assert(kind !== "commit" && kind !== "snapshot", `the ${kind} ${key} is left`);
  }
}
