import pLimit from "p-limit";
import { logCaught } from "../../debug.ts";
import { FsError } from "../../errors.ts";
import { listAll } from "../store/list-all.ts";
import type { Connection, ForkSource } from "./connection.ts";
import { type Fork, type HeadContent, type Origin, readHead } from "./format/head.ts";
import { checkpointOfMarker, markerName } from "./format/names.ts";
import { withChanges } from "./format/policy.ts";
import { Follower } from "./replay/follower.ts";
import type { Replica, StoredSnapshot } from "./replay/replica.ts";
import { noSuchSnapshot } from "./replay/revisions.ts";
import { useKey } from "./use-trace.ts";
import type { WorkspaceStore } from "./workspace-store.ts";

const PARALLEL_MARKERS = 16;

export interface Marker {
  key: string;
  checkpoint: string;
}

/** What a new workspace begins with. From here on, the store's puts are under its key. */
export async function prepareOrigin(connection: Connection): Promise<Origin> {
  const { from } = connection.settings();
  if (from) return plantFork(connection, from);
  const policy = connection.named.over({});
  await useKey(connection.store, undefined, policy.kmsKeyId);
  return { policy };
}

/** Marks the snapshot's checkpoint for the fork, and then makes sure that the snapshot still stands (rule 14). */
async function plantFork({ store, named }: Connection, from: ForkSource): Promise<Origin> {
  const parent = store.at(from.prefix);
  const head = await readHead(parent);
  if (!head) throw noParent(parent);
  const follower = await Follower.open(parent, head, true);
  try {
    if (!follower.replica.snapshot(from.snapshot)) await follower.catchUp();
    const { image } = standing(parent, follower.replica, from.snapshot);
    const { workspace, fork } = follower.replica.head;
    const inherited = withChanges(follower.replica.policy, { protect: null });
    const policy = named.over(inherited);
    await useKey(store, inherited.kmsKeyId, policy.kmsKeyId);
    const marker = parent.root + markerName(image.name, store.runtime.id());
    await store.objects.put(marker, Buffer.from(JSON.stringify({ prefix: store.prefix })));
    try {
      await follower.catchUp();
      if (standing(parent, follower.replica, from.snapshot).image.name !== image.name) {
        throw new FsError("ESTALE", `the snapshot '${from.snapshot}' was replaced while it was being forked`);
      }
    } catch (error) {
      await store.objects.delete([marker]).catch((cause) => store.background.failed("cleanup", cause));
      throw error;
    }
    const ancestors = [...(fork?.ancestors ?? []), { prefix: parent.prefix, workspace }];
    return { fork: { ancestors, snapshot: from.snapshot, image, marker }, policy };
  } finally {
    follower.replica.release();
  }
}

/** Removes the marker of a fork that lost the race for its prefix. If that fails, `check` names it. */
export async function withdrawUnused(store: WorkspaceStore, fork: Fork | undefined, head: HeadContent): Promise<void> {
  if (!fork || head.fork?.marker === fork.marker) return;
  await store.objects.delete([fork.marker]).catch((error) => store.background.failed("cleanup", error));
}

/** A fork mounts under any snapshot of its parent, so that a template can move on and its old forks still open. */
export function checkRelated(store: WorkspaceStore, replica: Replica, from: ForkSource | undefined): void {
  if (!from || replica.position.destroyed || replica.head.fork?.ancestors.at(-1)?.prefix === from.prefix) return;
  throw new FsError(
    "EEXIST",
    `${store.description} already holds a workspace that is no fork of '${from.prefix}'; ` +
      "fork to another prefix, or destroy this one first",
  );
}

export async function listMarkers(store: WorkspaceStore): Promise<Marker[]> {
  const { objects } = await listAll(store.objects, `${store.root}forks/`);
  return objects.flatMap(({ key }) => {
    const checkpoint = checkpointOfMarker(key.slice(store.root.length));
    return checkpoint ? [{ key, checkpoint }] : [];
  });
}

/** The forks' prefixes, sorted, and the keys of the markers that name none. */
export async function listForks(store: WorkspaceStore): Promise<{ prefixes: string[]; nameless: string[] }> {
  const markers = await listMarkers(store);
  const prefixes = await pLimit(PARALLEL_MARKERS).map(markers, (marker) => prefixOfMarker(store, marker));
  return {
    prefixes: [...new Set(prefixes.filter((prefix) => prefix !== undefined))].sort(),
    nameless: markers.filter((_, index) => prefixes[index] === undefined).map(({ key }) => key),
  };
}

/** The prefix of the fork that a marker stands for, unless the marker is gone or unreadable. */
export async function prefixOfMarker(store: WorkspaceStore, marker: { key: string }): Promise<string | undefined> {
  const object = await store.objects.get(marker.key);
  try {
    const { prefix } = JSON.parse(new TextDecoder().decode(object?.body));
    return typeof prefix === "string" ? prefix : undefined;
  } catch (error) {
    logCaught(error);
    return undefined;
  }
}

/** A copy of a fork at another prefix names the original's marker, which is not its to remove. */
export async function removeOwnMarker(store: WorkspaceStore, key: string): Promise<void> {
  const isMarker = checkpointOfMarker(key.slice(key.lastIndexOf("forks/"))) !== undefined;
  if (isMarker && (await prefixOfMarker(store, { key })) === store.prefix) await store.objects.delete([key]);
}

function standing(parent: WorkspaceStore, replica: Replica, name: string): StoredSnapshot {
  if (replica.position.destroyed) throw noParent(parent);
  // Rule 15.
  if (replica.position.last === "bar") throw new FsError("EBUSY", `${parent.description} is being destroyed`);
  const snapshot = replica.snapshot(name);
  if (!snapshot) throw noSuchSnapshot(parent, name);
  return snapshot;
}

function noParent(parent: WorkspaceStore): FsError {
  return new FsError("ENODEV", `there is no workspace at ${parent.description} to fork; check from.prefix`);
}
