import { isDeepStrictEqual } from "node:util";
import { allSettled, logCaught } from "../../../debug.ts";
import { damaged, hasCode } from "../../../errors.ts";
import { CountingPacer, wholeTurn } from "../../../pacer.ts";
import { type Checkpoint, endOfLog, type Head, isSameLog, newest, readExistingHead } from "../format/head.ts";
import { recordName } from "../format/names.ts";
import type { StoredRecord } from "../format/record.ts";
import type { WorkspaceStore } from "../workspace-store.ts";
import { openCheckpoint } from "./images.ts";
import type { Replica } from "./replica.ts";
import { fetchRecords, type Listing, listRecords } from "./tail.ts";

/** With more new records than this, a newer checkpoint is worth asking for before they are read. */
const LONG_TAIL = 128;
const OPERATIONS_A_SLICE = 1000;

/** Keeps a replica up with the log. Its calls must not overlap. */
export class Follower {
  #replica: Replica;
  #caughtUpAt = Number.NEGATIVE_INFINITY;
  readonly #store: WorkspaceStore;
  /** When the last record was written, on our clock. */
  #lastRecord = { seq: -1, at: Number.NEGATIVE_INFINITY };

  private constructor(store: WorkspaceStore, replica: Replica) {
    this.#store = store;
    this.#replica = replica;
  }

  /** With `unchecked`, the caller keeps rule 4 itself, by a catch-up or a claim, before it relies on the replica. */
  static async open(store: WorkspaceStore, head: Head, unchecked = false): Promise<Follower> {
    const began = store.runtime.now();
    const { replica, listing } = await load(store, head, unchecked);
    const follower = new Follower(store, replica);
    follower.#saw(listing, unchecked ? Number.NEGATIVE_INFINITY : began);
    return follower;
  }

  get replica(): Replica {
    return this.#replica;
  }

  /** When the last catch-up began. */
  get caughtUpAt(): number {
    return this.#caughtUpAt;
  }

  /** When the last record was written, on our clock. Undefined if there is none. */
  get lastWriteAt(): number | undefined {
    return Number.isFinite(this.#lastRecord.at) ? this.#lastRecord.at : undefined;
  }

  /** How long the last record's lease still runs. */
  get leaseLeftMs(): number {
    const { last, leaseMs, seq } = this.#replica.position;
    if (last === "release" || seq !== this.#lastRecord.seq) return 0;
    return Math.max(0, this.#lastRecord.at + leaseMs - this.#store.runtime.now());
  }

  async catchUp(): Promise<void> {
    const store = this.#store;
    const began = store.runtime.now();
    const { seq } = this.#replica.position;
    const listing = await listRecords(store, seq, endOfLog(this.#replica.head));
    const last = lastOf(listing, seq);
    if (last - seq > LONG_TAIL) return this.reload();
    const fetched = fetchRecords(store, this.#replica.keySpace, listing, seq, last);
    await fetched.catch(unlessDamage);

    // Rule 4: while the newest checkpoint is the one that we stand on, `floor` has not passed us. A newer one may have
    // moved data, and its writer may collect the old copies, so it is taken up even when `floor` would let us stay.
    const head = await readExistingHead(store);
    if (!sameBase(head, this.#replica.head)) return this.reload(head);
    const records = await fetched;

    // Rule 10: an open command keeps the revision that it began on.
    const changesTree = records.some(({ record }) => record.kind === "commit" || record.kind === "destroy");
    if (changesTree && this.#replica.isShared) this.replace(this.#replica.clone());
    this.#replica.head = head;
    for (const record of records) this.#replica.replay(record);
    this.#saw(listing, began);
  }

  /** Builds the replica anew from the store. */
  async reload(head?: Head): Promise<void> {
    const began = this.#store.runtime.now();
    const { replica, listing } = await load(this.#store, head ?? (await readExistingHead(this.#store)), false);
    const before = this.#replica.position.seq;
    if (isSameLog(replica.head, this.#replica.head) && replica.position.seq < before) {
      replica.release();
      throw damaged(this.#store.root + recordName(before), "is missing from the log");
    }
    this.replace(replica);
    this.#saw(listing, began);
  }

  /** Takes up a head that this process has just written, and the claim under which it did so. */
  async adopt(head: Head, claim: StoredRecord): Promise<void> {
    if (head.workspace !== this.#replica.head.workspace) {
      this.replace(await openCheckpoint(this.#store, head, { seq: head.floor, revision: 0 }));
    }
    this.#replica.head = head;
    if (this.#replica.position.seq < claim.record.seq) this.#replica.confirm(claim);
  }

  replace(replica: Replica): void {
    this.#replica.release();
    this.#replica = replica;
  }

  #saw(listing: Listing, began: number): void {
    const { seq } = this.#replica.position;
    const listed = listing.records.get(seq);
    const age = listed ? Math.max(0, listing.now.getTime() - listed.modified.getTime()) : Number.POSITIVE_INFINITY;
    const at = this.#store.runtime.now() - age;
    // A record only grows older, so a lease lapses even on a store whose clock stands still.
    this.#lastRecord = { seq, at: seq === this.#lastRecord.seq ? Math.min(at, this.#lastRecord.at) : at };
    this.#caughtUpAt = began;
  }
}

/** Opens `checkpoint` and replays up to `last`, or to the end of the log. The caller keeps rule 4. */
export async function replayFrom(
  store: WorkspaceStore,
  head: Head,
  checkpoint: Checkpoint,
  last?: number,
  onListed?: () => void,
): Promise<{ replica: Replica; listing: Listing; asListed: boolean }> {
  const opened = openCheckpoint(store, head, checkpoint);
  const tail = listRecords(store, checkpoint.seq, last ?? endOfLog(head)).then(async (listing) => {
    onListed?.();
    const end = last ?? lastOf(listing, checkpoint.seq);
    return {
      listing,
      records: await fetchRecords(store, store.keySpace(head.workspace), listing, checkpoint.seq, end),
    };
  });
  await allSettled([opened, tail]);
  const replica = await opened;
  try {
    const { listing, records } = await tail;
    if (replica.namespace.tree.totals.entries >= store.tuning.threadEntries) await wholeTurn();
    const pacer = new CountingPacer(OPERATIONS_A_SLICE);
    for (const record of records) {
      for (const work of replica.replaySteps(record)) {
        const pause = pacer.before(work);
        if (pause) await pause;
      }
    }
    return { replica, listing, asListed: records.every((record) => record.asListed) };
  } catch (error) {
    replica.release();
    throw error;
  }
}

/** Whether what was read under `before` may have been collected since. */
export function hasMovedOn(before: Head, now: Head): boolean {
  return !isSameLog(before, now) || !isDeepStrictEqual(before.checkpoints, now.checkpoints);
}

async function load(
  store: WorkspaceStore,
  first: Head,
  unchecked: boolean,
): Promise<{ replica: Replica; listing: Listing }> {
  for (let head = first; ; ) {
    // Rule 4 is about when the records were seen. The listing has seen them, if they prove to be the ones that it names.
    let afterListing: Promise<Head> | undefined;
    const replayed = replayFrom(store, head, newest(head), undefined, () => {
      if (!unchecked) afterListing = readExistingHead(store);
      afterListing?.catch(logCaught);
    });
    const result = await replayed.catch(unlessDamage);
    if (result && unchecked && result.replica.position.seq >= head.tenure) return result;
    try {
      const now = await ((result?.asListed && afterListing) || readExistingHead(store));
      // Rule 4.
      if (result && isSameLog(now, head) && now.floor <= newest(head).seq) {
        if (result.replica.position.seq < head.tenure)
          throw damaged(store.root + recordName(head.tenure), "is missing");
        if (sameBase(now, head)) result.replica.head = now;
        return result;
      }
      // Damage counts only if no collector can have caused it.
      if (!hasMovedOn(head, now)) await replayed;
      head = now;
    } catch (error) {
      result?.replica.release();
      throw error;
    }
    result?.replica.release();
  }
}

function sameBase(a: Head, b: Head): boolean {
  return isSameLog(a, b) && newest(a).seq === newest(b).seq;
}

function lastOf(listing: Listing, position: number): number {
  let last = position;
  for (const seq of listing.records.keys()) last = Math.max(last, seq);
  return last;
}

export function unlessDamage(error: unknown): undefined {
  if (!hasCode(error, "EBADMSG")) throw error;
  logCaught(error);
}
