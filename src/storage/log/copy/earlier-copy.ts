import { isDeepStrictEqual } from "node:util";
import pLimit from "p-limit";
import { logCaught } from "../../../debug.ts";
import type { FsError } from "../../../errors.ts";
import type { Connection } from "../connection.ts";
import { type CopyState, type Head, type HeadContent, readHead, swapHead } from "../format/head.ts";
import { COPY_INDEX, recordName } from "../format/names.ts";
import { emptyFences } from "../maintenance/filled-fences.ts";
import { deleteAll, heldByImages } from "../maintenance/sweep.ts";
import { Follower } from "../replay/follower.ts";
import type { Replica } from "../replay/replica.ts";
import { fetchFrame } from "../replay/tail.ts";
import type { WorkspaceStore } from "../workspace-store.ts";
import { acquire } from "../writer/lease.ts";
import type { Writer } from "../writer/writer.ts";
import { TargetObjects } from "./target-objects.ts";
import { notEmpty, overtaken, type Target, unlessOvertaken, withPredecessors } from "./types.ts";

const RECORDS_AT_ONCE = 32;
/** What a mount leaves that has only read. */
const IDLE_KINDS = ["claim", "renew", "release", "damage"];

/**
 * A copy that nobody has written, while it is brought up to date. Packs go up beside it. Then it claims, and marks the
 * head as `updating`: readers see the earlier copy, and no writer can claim. The new head lifts that mark.
 */
export class EarlierCopy implements Target {
  readonly store: WorkspaceStore;
  readonly objects: TargetObjects;
  readonly earlier: NonNullable<Target["earlier"]>;
  readonly #connection: Connection;
  #head: Head;
  #locked: Promise<number> | undefined;

  private constructor(connection: Connection, replica: Replica) {
    const { head } = replica;
    const state = head.copy as CopyState;
    const own = head.checkpoints.filter(({ seq }) => seq <= state.end);
    const images = [...own, ...replica.snapshots()].flatMap(({ image }) => image ?? []);
    this.store = connection.store;
    this.objects = new TargetObjects(this.store, () => this.checkOwned());
    this.earlier = { state, images: new Map(images.map(({ name, crc }) => [name, crc])), fences: head.fences };
    this.#connection = connection;
    this.#head = head;
  }

  /** `head` is that of a copy of `source`. A refusal writes nothing. */
  static async take(
    connection: Connection,
    head: Head,
    source: { store: WorkspaceStore; replica: Replica },
  ): Promise<EarlierCopy> {
    const { store } = connection;
    const { replica } = await Follower.open(store, head);
    try {
      await refuseIfWritten(store, replica);
      const { end, record } = replica.head.copy as CopyState;
      const theirs = end > source.replica.head.floor ? (await fetchFrame(source.store, end))?.record.id : undefined;
      const isBehind = source.replica.position.seq < end;
      // Another run may have read the source later than this one.
      if (isBehind && (theirs === record || ((await readHead(source.store))?.floor ?? 0) >= end))
        throw overtaken(store);
      if (isBehind || (record !== "" && (theirs ?? record) !== record)) {
        throw notEmpty(store, "a copy with history that its source no longer has");
      }
      const target = new EarlierCopy(connection, replica);
      await target.objects.list();
      return target;
    } finally {
      replica.release();
    }
  }

  async put(name: string, body: Uint8Array): Promise<void> {
    if (!name.startsWith("data/") || name === COPY_INDEX) await this.lock();
    await this.objects.put(name, body);
  }

  /** Whether the copy is `content` already, with nothing left over. */
  isAlready({ copy, checkpoints }: HeadContent, names: Set<string>): boolean {
    const { end, policy, last, updating } = this.earlier.state;
    if (this.#locked || updating || copy?.end !== end || !isDeepStrictEqual(copy.policy, policy)) return false;
    const own = Array.from({ length: last - end }, (_, index) => end + 1 + index);
    const kept = new Set([...names, ...[...own, ...this.#head.fences].map(recordName)]);
    return isDeepStrictEqual(checkpoints, this.#head.checkpoints) && this.objects.strays(kept).length === 0;
  }

  lock(): Promise<number> {
    this.#locked ??= unlessOvertaken(this.store, this.earlier.state.source, this.#head, this.#lock());
    return this.#locked;
  }

  async checkOwned(): Promise<void> {
    if (this.#locked === undefined) return;
    await this.#locked;
    if ((await readHead(this.store))?.etag !== this.#head.etag) throw overtaken(this.store);
  }

  async finish(content: HeadContent, names: Set<string>): Promise<void> {
    const { store } = this;
    const { workspace, fences, unmark } = this.#head;
    const { head } = await swapHead(store, this.#head, { ...content, workspace, fences, filled: fences, unmark });
    if (head.copy?.run !== content.copy?.run) throw overtaken(store);

    // Rule 14: the snapshots that have gone are gone by now, and so the markers can be listed.
    const { replica } = await Follower.open(store, head);
    const held = await heldByImages({ store, replica }, new Map()).finally(() => replica.release());
    const isSpent = (seq: number): boolean =>
      seq <= head.floor && !names.has(recordName(seq)) && !held.has(recordName(seq));
    await emptyFences(store, fences.filter(isSpent), (seq) => this.objects.seen(recordName(seq)));
    await deleteAll(store, this.objects.strays(new Set([...names, ...held, ...fences.map(recordName)])));
  }

  async #lock(): Promise<number> {
    const { store } = this;
    const { state } = this.earlier;
    // A later run takes over from one that was cut short, or is still going.
    const { head, claim, fences } = state.updating
      ? { head: this.#head, ...state.updating, fences: [] }
      : await this.#claim();
    const copy = { ...state, run: store.runtime.id(), updating: { claim } };
    const swap = await swapHead(store, head, {
      ...head,
      tenure: state.tenure,
      writer: undefined,
      checkpoints: head.checkpoints.filter(({ seq }) => seq <= state.end),
      fences: [...new Set([...head.fences, ...withPredecessors(fences)])],
      copy,
    });
    if (swap.head.copy?.run !== copy.run) throw overtaken(store);
    this.#head = swap.head;
    return claim;
  }

  /** Rule 1: a mount that has the lease without having written is fenced. */
  async #claim(): Promise<{ head: Head; claim: number; fences: number[] }> {
    const { store } = this;
    const { state } = this.earlier;
    const { kmsKeyId } = store;
    const follower = await Follower.open(store, this.#head);
    const guard = (): void => {
      if (follower.replica.head.copy?.run !== state.run) throw overtaken(store);
      if (follower.replica.position.revision > state.last) throw written(store);
    };
    // The source may have got its key since the earlier copy.
    const settings = { ...this.#connection.settings(), kmsKeyId };
    try {
      const writer = await new Promise<Writer>((onAcquired, reject) => {
        acquire({ ...this.#connection, settings: () => settings }, follower, {
          recreate: false,
          guard,
          onAcquired,
          exclusively: (step) => step(),
        }).catch(reject);
      });
      const { replica, tenure } = writer;
      this.#connection.onAbandoned(replica.position.claim);
      await refuseIfWritten(store, replica).catch(async (error) => {
        await writer.append({ kind: "release" }).catch(logCaught);
        throw error;
      });
      return { head: replica.head, claim: tenure, fences: replica.fences().filter((fence) => fence > state.last) };
    } finally {
      store.kmsKeyId = kmsKeyId;
      follower.replica.release();
    }
  }
}

async function refuseIfWritten(store: WorkspaceStore, { head, position }: Replica): Promise<void> {
  const last = head.copy?.last ?? -1;
  if (position.destroyed || position.revision > last || head.floor > (head.copy?.end ?? -1)) throw written(store);
  const seqs = Array.from({ length: Math.max(0, position.seq - last) }, (_, index) => last + 1 + index);
  await pLimit(RECORDS_AT_ONCE).map(seqs, async (seq) => {
    const record = (await fetchFrame(store, seq))?.record;
    if (!record || record.policy || !IDLE_KINDS.includes(record.kind)) throw written(store);
  });
}

function written(store: WorkspaceStore): FsError {
  return notEmpty(store, "a workspace: a copy that has been written since it was made");
}
