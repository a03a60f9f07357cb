import assert from "node:assert/strict";
import { hashOf } from "../../src/chunker.ts";
import type { S3CachedFs } from "../../src/index.ts";
import { decodeFrame } from "../../src/storage/log/format/frame.ts";
import { decodeRecord } from "../../src/storage/log/format/record.ts";
import { workspaceOf } from "../../src/workspace/index.ts";
import { orphanIn, staleIn } from "./actions.ts";
import { assertOneOf, readAll } from "./calls.ts";
import type { Timeline } from "./ledger.ts";
import { PREFIXES } from "./lives.ts";
import type { Machine } from "./machine.ts";
import { chunksOf, type Files } from "./tree.ts";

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
    assertOneOf(await readAll(past, ledger), timeline.filesAt(revision).slice(-1), `${prefix} at ${at}`);
    await past.close();

    const present = await cold.mount({ prefix, mode: "readonly" });
    assertOneOf(await readAll(present, ledger), [timeline.files], `${prefix} from an empty cache`);
    const services = await workspaceOf(present).withMount((mount) => mount.services());
    assert.deepEqual(new Map(services.map(({ name, process }) => [name, process])), timeline.services);
    await present.close();

    const fs = await used.mount({ prefix, ...PATIENT });
    assertOneOf(await readAll(fs, ledger), [timeline.files], prefix);
    assertEntriesOnce(timeline.files);
    await verifyClean(cold, fs, timeline);

    await fs.batch(async (batch) => {
      for (const name of await batch.readdir("/")) await batch.rm(`/${name}`, { recursive: true });
    });
    for (const { name } of await fs.snapshots()) await fs.deleteSnapshot(name);
    await fs.gc({ keepMs: 0 });
    if (cold.world.bucket.keys(`${prefix}/.s3cfs/forks/`).length === 0) {
      assertNoGarbage(cold, prefix, 1);
      assertNoHashes(cold, timeline);
    }
    await fs.close();
  }

  for (const prefix of prefixes.toReversed()) {
    await used.destroy({ prefix, ...PATIENT });
    assertNoGarbage(cold, prefix, 0);
  }
}

/** A fork that was cut short leaves a marker, which `check` tells the user to delete. It names each stale reference. */
async function verifyClean(cold: Machine, fs: S3CachedFs, { files, prefix }: Timeline) {
  const { world } = cold;
  const { problems } = await fs.check();
  const stale = Object.keys(files).filter((path) => world.ledger.plain.isStale(files[path] as string));
  const named = problems.flatMap((problem) => staleIn(problem) ?? []);
  assert.deepEqual(stale.filter((path) => named.includes(path)).sort(), named.sort());
  // A merge by line stores its result, even if that is one side's text. It is then no reference any more.
  for (const path of stale.filter((one) => !named.includes(one))) {
    const uncached = await cold.mount({ prefix, mode: "readonly" });
    assert.equal(await uncached.readFile(path, "utf8"), files[path]);
    await uncached.close();
  }
  for (const problem of problems.filter((one) => !staleIn(one)))
    world.bucket.delete([orphanIn(problem) ?? assert.fail(problem)]);
}

/** A hash would tell what a file held. Those of a fork's origin stay, as its snapshot does. */
function assertNoHashes({ world: { bucket } }: Machine, { prefix, hashes, origins }: Timeline) {
  const [key = ""] = bucket.keys(`${prefix}/.s3cfs/checkpoints/`);
  const image = Buffer.from(decodeFrame("checkpoint", key, bucket.get(key)?.body as Uint8Array));
  const inherited = [...chunksOf(origins.at(-1) as Files).values()].map((text) => hashOf(Buffer.from(text)));
  for (const hash of hashes.difference(new Set(inherited)))
    assert(!image.includes(Buffer.from(hash, "base64url")), `${key} has the hash of an erased chunk`);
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
