import { logCaught } from "../../../debug.ts";
import { FsError, hasCode } from "../../../errors.ts";
import type { Connection } from "../connection.ts";
import { listMarkers, prefixOfMarker } from "../fork.ts";
import { newest } from "../format/head.ts";
import { findHead } from "../open.ts";
import { Follower } from "../replay/follower.ts";
import { openCheckpoint } from "../replay/images.ts";
import type { WorkspaceStore } from "../workspace-store.ts";
import { recreatedHead } from "../writer/claim.ts";
import { acquire } from "../writer/lease.ts";
import { Writer } from "../writer/writer.ts";
import { sweep } from "./sweep.ts";

const FORKS_NAMED = 3;

export async function refuseIfForked(store: WorkspaceStore): Promise<void> {
  const markers = await listMarkers(store);
  if (markers.length === 0) return;
  const prefixes = await Promise.all(markers.slice(0, FORKS_NAMED).map((marker) => prefixOfMarker(store, marker)));
  const named = prefixes.map((prefix) => `'${prefix ?? "?"}'`).join(", ") + (markers.length > FORKS_NAMED ? ", …" : "");
  throw new FsError(
    "ENOTEMPTY",
    `${store.description} cannot be destroyed while forks stand on it (${markers.length}: ${named})`,
    { cure: "destroy those first, or run check if they no longer exist" },
  );
}

/** Removes a workspace from its store and the cache. `beforeClaim` is called once nothing is known to stand in the way. */
export async function destroy(connection: Connection, beforeClaim: () => Promise<void>): Promise<void> {
  const { store } = connection;
  try {
    const head = await findHead(store);
    // Asked first as well, so that a refusal closes nothing and writes nothing.
    if (head && !head.destroyed) await refuseIfForked(store);
    await beforeClaim();
    const follower = head && (await Follower.open(store, head));
    if (follower) await claimAndDestroy(connection, follower).finally(() => follower.replica.release());
    await store.cache.drop(store.scopePrefix);
  } catch (cause) {
    if (!hasCode(cause, "EBADMSG")) throw cause;
    const cure = `stop its writers and delete the objects under '${store.root}' yourself`;
    throw new FsError("EBADMSG", `${store.description} is too damaged to destroy: ${cause.reason}`, { cure, cause });
  }
}

/** Either may refuse by throwing. */
export interface DestroyGuard {
  beforeClaim(): void;
  /** Gets the seq of the claim. */
  underClaim(claim: number): Promise<void>;
}

export async function claimAndDestroy(connection: Connection, follower: Follower, guard?: DestroyGuard): Promise<void> {
  async function exclusively<T>(step: () => Promise<T>): Promise<T> {
    guard?.beforeClaim();
    return step();
  }
  let claim: string | undefined;
  try {
    const writer = await new Promise<Writer>((onAcquired, reject) => {
      acquire(connection, follower, { recreate: false, onAcquired, exclusively }).catch(reject);
    });
    claim = writer.replica.position.claim;
    await destroyThroughLog(follower, writer, guard);
  } finally {
    if (claim) connection.onAbandoned(claim);
  }
}

/** Rule 15. `claimed` is a new tenure; if an earlier destroy got as far as its record, the claim has done the head. */
async function destroyThroughLog(follower: Follower, claimed: Writer, guard?: DestroyGuard): Promise<void> {
  let writer = claimed;
  try {
    await guard?.underClaim(writer.tenure);
    if (!writer.replica.position.destroyed) {
      await writer.append({ kind: "bar" });
      await refuseIfForked(writer.store);
      await writer.append({ kind: "destroy" });
      writer = await emptyHead(follower, writer);
    }
    await sweep(writer);
  } catch (error) {
    // The release also lifts the bar.
    if (!hasCode(error, "EIO")) await writer.append({ kind: "release" }).catch(logCaught);
    throw error;
  }
  // The data is gone whether or not this lands.
  await writer.append({ kind: "release" }).catch((error) => writer.store.background.failed("lease", error));
}

/** Points the head at an empty tree under a new id, and carries the tenure over to it. */
async function emptyHead(follower: Follower, writer: Writer): Promise<Writer> {
  const { store, replica, tenure } = writer;
  const content = { ...recreatedHead(store, replica, replica.position.seq), tenure };
  await writer.updateHead(() => content);
  const { head, position } = replica;
  follower.replace(await openCheckpoint(store, head, newest(head)));
  return new Writer(store, follower.replica, { leaseMs: () => position.leaseMs, claimedAt: writer.renewedAt });
}
