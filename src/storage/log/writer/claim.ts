import { allSettled, logCaught } from "../../../debug.ts";
import { hasCode } from "../../../errors.ts";
import { ignoresConditions, NO_SUCH_ETAG } from "../../store/conditions.ts";
import type { Connection } from "../connection.ts";
import { FORMAT } from "../format/frame.ts";
import { firstHead, type HeadContent, type Origin, swapHead } from "../format/head.ts";
import { recordName } from "../format/names.ts";
import { changesTo, isEmpty, type PolicyChanges } from "../format/policy.ts";
import { encodeRecord, type LogRecord, type StoredRecord } from "../format/record.ts";
import type { Follower } from "../replay/follower.ts";
import type { Replica } from "../replay/replica.ts";
import { cacheRecord, fetchFrame } from "../replay/tail.ts";
import { useKey } from "../use-trace.ts";
import type { WorkspaceStore } from "../workspace-store.ts";
import { Writer } from "./writer.ts";

/**
 * Tries once to become the writer. If another got there first, the follower is up to date afterwards. A destroyed
 * workspace begins again from `origin`, and without one stays destroyed.
 */
export async function claim(
  connection: Connection,
  follower: Follower,
  origin: Origin | undefined,
): Promise<Writer | undefined> {
  const { store, settings, named } = connection;
  const policy = origin ? undefined : await preparePolicy(connection, follower.replica);
  if (!(await raiseFormat(store, follower))) return undefined;
  const { runtime } = store;
  const claimedAt = runtime.now();
  const seq = follower.replica.position.seq + 1;
  const id = runtime.id();
  const base = { seq, tenure: seq, claim: id, time: claimedAt, leaseMs: settings().leaseMs };
  const { idle } = settings();
  const record: LogRecord = { id, ...base, kind: "claim", instance: connection.instance(), idle, policy };
  connection.ownClaims.set(id, true);
  const bytes = await encodeRecord(record);

  const proven = store.traits.honoursConditions;
  let stands = false;
  try {
    const answer = await putClaim(store, record, bytes, proven ? 1 : 2, () => {
      stands = true;
    });
    stands = answer.ours;
    if (!stands) {
      await follower.catchUp();
      return undefined;
    }
    if (!proven && !answer.refused) {
      // A collector may have freed the slot between the two, but then the claim does not count.
      await follower.reload();
      if (!isOurs(follower.replica, record)) return undefined;
      throw ignoresConditions(store.description, "If-None-Match");
    }
    // Rules 2 and 4 rest on the other condition. It is tried on the claim, where it can do no harm.
    const probe = proven
      ? undefined
      : store.objects.put(store.root + recordName(seq), bytes, { ifMatch: NO_SUCH_ETAG });
    const taken = takeHead(connection, follower, { record, frameBytes: bytes.length }, origin);
    await allSettled([probe, taken]);
    if ((await probe)?.stored) throw ignoresConditions(store.description, "If-Match");
    if (!(await taken)) return undefined;
    store.traits.honoursConditions = true;
    named.dropStored(follower.replica.policy);
    if (answer.etag) cacheRecord(store, follower.replica.keySpace, seq, answer.etag, bytes);
    return new Writer(store, follower.replica, { leaseMs: () => settings().leaseMs, claimedAt });
  } catch (error) {
    connection.onAbandoned(record.id);
    if (stands && !hasCode(error, "EIO")) {
      const release = await encodeRecord({ id: runtime.id(), ...base, seq: seq + 1, kind: "release" });
      await store.objects.put(store.root + recordName(seq + 1), release, { ifAbsent: true }).catch(logCaught);
    }
    throw error;
  }
}

/** Sets the key of the tenure's puts, and gives the changes that its claim carries. */
async function preparePolicy(
  { store, named, settings }: Connection,
  replica: Replica,
): Promise<PolicyChanges | undefined> {
  const stored = replica.policy;
  const changes = changesTo(stored, named.changes);
  await useKey(store, stored.kmsKeyId, named.over(stored).kmsKeyId);
  store.kmsKeyId ??= settings().kmsKeyId;
  if (!replica.position.policy) return { ...stored, ...changes };
  return isEmpty(changes) ? undefined : changes;
}

/** Rule 21: the head says format 2 before any record does. False if it had moved, and the follower has then caught up. */
async function raiseFormat(store: WorkspaceStore, follower: Follower): Promise<boolean> {
  const { replica } = follower;
  if (replica.head.format === FORMAT) return true;
  const { swapped, head } = await swapHead(store, replica.head, replica.head);
  if (swapped) replica.head = head;
  else await follower.reload(head);
  return swapped;
}

/**
 * The head that replaces a destroyed workspace's. Nothing of that one stays but its fences and, while no other begins,
 * the key under which the rest of the destruction is put.
 */
export function recreatedHead(store: WorkspaceStore, replica: Replica, seq: number, origin?: Origin): HeadContent {
  const { head } = replica;
  const destroyed = !origin;
  return {
    ...firstHead(store.runtime.id(), seq, origin ?? { policy: { kmsKeyId: replica.policy.kmsKeyId } }),
    destroyed: destroyed || undefined,
    fences: replica.fences(),
    filled: head.filled,
    unmark: head.fork ? [...head.unmark, head.fork.marker] : head.unmark,
  };
}

/** Rule 8: of two copies sent at once, a store that is yet to be proven must refuse one. */
async function putClaim(
  store: WorkspaceStore,
  record: LogRecord,
  bytes: Uint8Array,
  copies: number,
  onStored: () => void,
): Promise<{ ours: boolean; refused: boolean; etag?: string }> {
  const key = store.root + recordName(record.seq);
  const puts = Array.from({ length: copies }, () => store.objects.put(key, bytes, { ifAbsent: true }));
  if ((await allSettled(puts)).some((put) => put.status === "fulfilled" && put.value.stored)) onStored();
  const results = await Promise.all(puts);
  const etag = results.find((result) => result.stored)?.etag;
  const ours = etag !== undefined || (await fetchFrame(store, record.seq))?.record.id === record.id;
  return { ours, refused: results.some((result) => !result.stored), etag };
}

/**
 * Writes our tenure into the head that the replica was built from. That the swap succeeds shows that `floor` has not
 * moved since (rule 4), and from then on no predecessor can publish a checkpoint that we do not know of (rule 13).
 */
async function takeHead(
  { store, settings }: Connection,
  follower: Follower,
  stored: StoredRecord,
  origin: Origin | undefined,
): Promise<boolean> {
  const { record } = stored;
  for (;;) {
    const { replica } = follower;
    // Rule 2.
    if (replica.head.tenure > record.seq) {
      await follower.catchUp();
      return false;
    }
    const recreated = replica.position.destroyed;
    const content = recreated ? recreatedHead(store, replica, record.seq - 1, origin) : replica.head;
    const { swapped, head } = await swapHead(store, replica.head, {
      ...content,
      tenure: record.seq,
      writer: content.destroyed ? undefined : settings().name,
    });
    if (swapped) {
      await follower.adopt(head, stored);
      return true;
    }
    await follower.reload(head);
    if (!isOurs(follower.replica, record)) return false;
  }
}

/** A claim in a slot that had been collected is not: no checked replay goes through it. */
function isOurs({ position }: Replica, record: LogRecord): boolean {
  return position.claim === record.id && position.seq === record.seq;
}
