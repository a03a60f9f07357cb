import { inspect } from "node:util";
import { FsError } from "../../../errors.ts";
import { type Checkpoint, readExistingHead } from "../format/head.ts";
import type { WorkspaceStore } from "../workspace-store.ts";
import { replayFrom, unlessDamage } from "./follower.ts";
import { openCheckpoint, openImage } from "./images.ts";
import type { Replica } from "./replica.ts";

export function noSuchSnapshot(store: WorkspaceStore, name: string): FsError {
  return new FsError("EINVAL", `${store.description} has no snapshot named ${inspect(name)}`);
}

/**
 * Builds a retained revision or a snapshot, for the caller to let go of. Gives `undefined` if a collector got in the
 * way; `present` is then out of date.
 */
export async function openRevision(
  store: WorkspaceStore,
  present: Replica,
  wanted: number | string,
): Promise<Replica | undefined> {
  const { head } = present;
  const { opening, replayedFrom } = begin(store, present, wanted);
  const replica = await opening.catch(unlessDamage);
  if (replica && replayedFrom === undefined) return replica;
  try {
    const now = await readExistingHead(store);
    // Rule 4.
    if (replica && now.workspace === head.workspace && now.floor <= (replayedFrom as number)) return replica;
    // Every collection rewrites the head before it deletes, so under the same head this is damage.
    if (now.etag === head.etag) await opening;
  } catch (error) {
    replica?.release();
    throw error;
  }
  replica?.release();
  return undefined;
}

function begin(
  store: WorkspaceStore,
  present: Replica,
  wanted: number | string,
): { opening: Promise<Replica>; replayedFrom?: number } {
  const { head, position } = present;
  if (typeof wanted === "string") {
    const snapshot = present.snapshot(wanted);
    if (!snapshot) throw noSuchSnapshot(store, wanted);
    return { opening: openImage(store, head, snapshot.image) };
  }
  if (!present.retains(wanted)) {
    const snapshot = present.snapshots().find(({ revision }) => revision === wanted);
    if (snapshot) return { opening: openImage(store, head, snapshot.image) };
    const fault = wanted < position.horizon ? "has been collected" : "is unknown";
    const kept = `history runs from ${position.horizon} to ${position.revision}`;
    throw new FsError("EINVAL", `revision ${wanted} of ${store.description} ${fault}; its ${kept}`);
  }
  const checkpoint: Checkpoint | undefined = head.checkpoints.findLast(({ revision }) => revision <= wanted);
  // The head can be ahead of the records that were read before it.
  if (!checkpoint) throw new FsError("EINVAL", `revision ${wanted} of ${store.description} has been collected`);
  if (checkpoint.revision === wanted) return { opening: openCheckpoint(store, head, checkpoint) };
  const opening = replayFrom(store, head, checkpoint, wanted).then(({ replica }) => replica);
  return { opening, replayedFrom: checkpoint.seq };
}
