import pLimit from "p-limit";
import { listAll } from "../../store/list-all.ts";
import { listMarkers, removeOwnMarker } from "../fork.ts";
import { recordName, seqOfRecord, tenureOfObject, USE_TRACE } from "../format/names.ts";
import { unlessDamage } from "../replay/follower.ts";
import { openImage } from "../replay/images.ts";
import { listRecords } from "../replay/tail.ts";
import type { WorkspaceStore } from "../workspace-store.ts";
import type { Writer } from "../writer/writer.ts";
import { emptyFences } from "./filled-fences.ts";
import type { Holders } from "./holders.ts";

export interface Collected {
  deletedObjects: number;
  deletedBytes: number;
  /** After `keepMs: 0`: what still holds older data, if anything does. */
  heldBy?: Holders;
}

const KEYS_PER_DELETE = 1000;
const PARALLEL_DELETES = 4;

/** The objects that each snapshot's or fork's checkpoint needs. Checkpoints never change, so this may be kept. */
export type Needs = Map<string, string[]>;

/**
 * Deletes what no retained revision, snapshot or fork needs. The writer has just rewritten the head (rule 13), and
 * takes no checkpoint, snapshot or restore meanwhile.
 */
export async function sweep(writer: Writer, needs: Needs = new Map()): Promise<Collected> {
  const { store, replica, tenure, uploader } = writer;
  const { head } = replica;
  const [held, packs, checkpoints, log] = await Promise.all([
    heldByImages(writer, needs),
    listAll(store.objects, `${store.root}data/`),
    listAll(store.objects, `${store.root}checkpoints/`),
    listRecords(store, 0, head.floor),
  ]);

  // From here to the end of the choice nothing is awaited, so no pack can pass from pinned to committed unseen.
  if (writer.ended) throw writer.ended;
  const retained = head.checkpoints.flatMap(({ image }) => image?.name ?? []);
  const needed = new Set([...held, ...retained, ...neededData(writer, head.floor), ...uploader.pins]);
  const fences = new Set(replica.fences());
  // The last record stays: it carries the lease.
  const isSpent = (seq: number): boolean => seq <= head.floor && seq < replica.position.seq;
  const garbage = [...packs.objects, ...checkpoints.objects, ...log.records.values()].filter(({ key }) => {
    const name = key.slice(store.root.length);
    const seq = seqOfRecord(name);
    if (needed.has(name)) return false;
    // Rule 3.
    if (seq !== undefined) return isSpent(seq) && !fences.has(seq);
    return (tenureOfObject(name) ?? Number.POSITIVE_INFINITY) <= tenure;
  });
  const keys = garbage.map(({ key }) => key);
  await deleteAll(store, head.destroyed ? [...keys, store.root + USE_TRACE] : keys);

  const spent = new Set(head.filled?.filter((seq) => isSpent(seq) && !needed.has(recordName(seq))));
  if (spent.size > 0) {
    await emptyFences(store, [...spent], (seq) => log.records.get(seq));
    await writer.updateHead((current) => ({ ...current, filled: current.filled?.filter((seq) => !spent.has(seq)) }));
  }

  // Rule 14: a destroyed fork's marker goes last.
  if (head.unmark.length > 0) {
    for (const key of head.unmark) await removeOwnMarker(store, key);
    await writer.updateHead((current) => ({ ...current, unmark: [] }));
  }
  return { deletedObjects: garbage.length, deletedBytes: garbage.reduce((bytes, { size }) => bytes + size, 0) };
}

/** The objects whose data the present, a revision from `floor` on, or an unconfirmed commit names. */
export function neededData({ replica, pendingObjects }: Writer, floor: number): string[] {
  const { locations } = replica.namespace;
  return [...locations.neededAbove(floor), ...locations.liveObjects(), ...pendingObjects];
}

/** The checkpoints that snapshots and forks stand on, and the objects that those need. */
export async function heldByImages(
  { store, replica }: Pick<Writer, "store" | "replica">,
  needs: Needs,
): Promise<Set<string>> {
  const { head } = replica;
  // Rule 14: snapshots first, then markers.
  const snapshots = replica.snapshots().map(({ image }) => image);
  const marked = head.destroyed ? [] : await listMarkers(store);
  const held = new Set<string>();
  for (const image of [...snapshots, ...marked.map(({ checkpoint }) => ({ name: checkpoint }))]) {
    if (held.has(image.name)) continue;
    if (!needs.has(image.name)) {
      const opened = await openImage(store, head, image).catch(async (error) => {
        // A marker whose checkpoint is gone belongs to a fork that came too late, and gave up.
        const firstByte = { range: { start: 0, end: 0 } };
        if ("crc" in image || (await store.objects.get(store.root + image.name, firstByte))) throw error;
        return unlessDamage(error);
      });
      needs.set(image.name, opened?.namespace.locations.liveObjects() ?? []);
      opened?.release();
    }
    for (const name of [image.name, ...(needs.get(image.name) as string[])]) held.add(name);
  }
  return held;
}

export async function deleteAll(store: WorkspaceStore, keys: string[]): Promise<void> {
  const batches: string[][] = [];
  for (let start = 0; start < keys.length; start += KEYS_PER_DELETE)
    batches.push(keys.slice(start, start + KEYS_PER_DELETE));
  await pLimit(PARALLEL_DELETES).map(batches, (batch) => store.objects.delete(batch));
}
