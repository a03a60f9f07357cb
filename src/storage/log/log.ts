import pLimit from "p-limit";
import { logCaught, logging } from "../../debug.ts";
import { FsError, hasCode, WorkspaceGone } from "../../errors.ts";
import type { Block } from "../blocks/block.ts";
import type { Connection } from "./connection.ts";
import { PRUNER } from "./fleet/activity.ts";
import { checkRelated } from "./fork.ts";
import { DEFAULT_KEEP_MS, isEmpty, type StoredPolicy } from "./format/policy.ts";
import { Maintenance } from "./maintenance/maintenance.ts";
import { createHead, findHead, noWorkspace } from "./open.ts";
import { Follower } from "./replay/follower.ts";
import type { Replica } from "./replay/replica.ts";
import { openRevision } from "./replay/revisions.ts";
import { UseTrace, useKey } from "./use-trace.ts";
import type { WorkspaceStore } from "./workspace-store.ts";
import { acquire, Renewal } from "./writer/lease.ts";
import type { LeaseHolder } from "./writer/lease-terms.ts";
import type { Writer } from "./writer/writer.ts";

export interface Tenure {
  writer: Writer;
  maintenance: Maintenance;
}

/**
 * following → writing (`#acquire`); writing → following (`#catchUp`, once the writer has been fenced);
 * either → closed (`close`).
 */
type Role = { name: "following" } | ({ name: "writing"; renewal: Renewal } & Tenure) | { name: "closed" };

/** A reader that keeps its own revision (rule 10). `view` throws if it can no longer go on. */
export interface Pinned {
  view(): Replica;
}

/**
 * How new a view must be. No view shows a write whose failure was reported and that is not yet `settled`. Unless a live
 * lease shows that nothing can be new, a `recent` one was checked within the last second, and the `latest` is checked now.
 */
export type Freshness = "settled" | "recent" | "latest" | Pinned;

const RECENT_MS = 1000;
const REVISION_TRIES = 8;

export function closedError(): FsError {
  return new FsError("EBADF", "the workspace has been closed", { cure: "mount it again" });
}

/** One workspace's open log. It follows what others write, and holds the lease while it writes. */
export class Log {
  readonly store: WorkspaceStore;
  /** The last `loss` that somebody has been told of. */
  toldLoss: FsError | undefined;
  readonly #connection: Connection;
  readonly #follower: Follower;
  /** Replicas that showed writes which were then dropped. */
  readonly #invalidated = new WeakSet<Replica>();
  /** The running work that keeps the lease. */
  readonly #leaseHolders = new Set<{ kind: LeaseHolder; onWriting?(): void }>();
  readonly #viewListeners = new Set<() => void>();
  readonly #commitListeners = new Set<() => void>();
  readonly #exclusively = pLimit(1);
  /** The catch-up that is under way, and the one after it that later callers share. */
  readonly #catchUps: { running?: Promise<void>; next?: Promise<void> } = {};
  #role: Role = { name: "following" };
  #hasCreated = false;
  /** What an `at` mount shows. */
  #past: Replica | undefined;
  #acquiring: Promise<void> | undefined;
  /** When a lazy log had been opened, until its first claim. */
  #unclaimedSince: number | undefined;
  /** The id of the workspace that it has opened. It never shows another. */
  #workspace: string | undefined;
  #trace: UseTrace | undefined;
  #earlierLoss: FsError | undefined;

  private constructor(connection: Connection, follower: Follower) {
    this.#connection = connection;
    this.store = connection.store;
    this.#follower = follower;
  }

  /**
   * Takes over `connection`, and closes it on failure. With `lazy`, the claim waits for the first write. A mount that
   * is reopened names the `workspace` that it had.
   */
  static async open(connection: Connection, lazy = false, workspace?: string): Promise<Log> {
    const { store } = connection;
    const { readonly, from, at } = connection.settings();
    let log: Log | undefined;
    try {
      let head = await findHead(store, from !== undefined && !readonly);
      if (workspace !== undefined && head?.workspace !== workspace) throw new WorkspaceGone(store.description);
      if (!head && readonly) throw noWorkspace(store);
      const wasAbsent = !head;
      head ??= await createHead(connection);
      store.cache.chargeTo(store.keySpace(head.workspace).scope);
      log = new Log(connection, await Follower.open(store, head, !readonly && !lazy));
      log.#workspace = workspace;
      log.throwIfGone();
      checkRelated(store, log.present, from);
      const { destroyed } = log.present.position;
      log.#hasCreated = wasAbsent || Boolean(destroyed);
      if (readonly && destroyed) throw noWorkspace(store);
      if (!readonly && (!lazy || destroyed)) await log.#acquire();
      else if (!readonly) log.#unclaimedSince = store.runtime.now();
      checkRelated(store, log.present, from);
      log.#workspace = log.present.head.workspace;
      if (!readonly) log.#beginTrace();
      if (at !== undefined) log.#past = await log.openRevision(at);
      return log;
    } catch (error) {
      if (log) await log.close().catch(logCaught);
      else connection.close();
      throw error;
    }
  }

  /** The newest state that is known here, with this log's unconfirmed writes. */
  get present(): Replica {
    return this.#follower.replica;
  }

  /** What calls see. Use it through `read`. */
  get view(): Replica {
    return this.#past ?? this.present;
  }

  /** Whether there was no workspace here until this log was opened. */
  get hasCreated(): boolean {
    return this.#hasCreated;
  }

  get showsPast(): boolean {
    return this.#past !== undefined;
  }

  get isClosed(): boolean {
    return this.#role.name === "closed";
  }

  get hasLease(): boolean {
    return this.#tenure?.writer.hasLease ?? false;
  }

  /** How long the lease still runs, whoever holds it. */
  get leaseLeftMs(): number {
    return (this.#tenure?.writer ?? this.#follower).leaseLeftMs;
  }

  /** The workspace's, with what this mount has named and is yet to store. */
  get policy(): StoredPolicy {
    return this.#connection.named.over(this.present.policy);
  }

  /** What became of the last write that was in doubt when its tenure ended. */
  get loss(): FsError | undefined {
    return this.#tenure?.writer.loss ?? this.#earlierLoss;
  }

  get #leaseHolder(): LeaseHolder | undefined {
    const kinds = Array.from(this.#leaseHolders, ({ kind }) => kind);
    return kinds.includes("call") ? "call" : kinds[0];
  }

  get #tenure(): (Tenure & { renewal: Renewal }) | undefined {
    return this.#role.name === "writing" ? this.#role : undefined;
  }

  /** Calls `use` once the view is fit to be seen, which is usually at once. The view is good until the next `await`. */
  read<T>(freshness: Freshness, use: (view: Replica) => T | Promise<T>): T | Promise<T> {
    const isPinned = typeof freshness === "object";
    const view = isPinned ? freshness.view() : this.view;
    const due = this.#catchUpDue(freshness);
    if (!due) return use(view);
    const caughtUp = (due === "any" && this.#catchUps.running) || this.catchUp();
    return caughtUp.then(() => this.read(isPinned ? freshness : "settled", use));
  }

  /** Whether `read` would not wait. */
  canRead(freshness: Freshness): boolean {
    return !this.#catchUpDue(freshness);
  }

  /** Calls `work` at a moment when this log is the writer, and has room for more unconfirmed data. */
  async write<T>(freshness: Freshness, work: (tenure: Tenure) => T | Promise<T>): Promise<T> {
    return this.read(freshness, () => {
      const tenure = this.#tenure;
      const buffer = tenure?.writer.draft.buffer;
      if (tenure && !tenure.writer.ended && buffer?.hasRoom) return work(tenure);
      const ready = !buffer ? this.#acquire() : tenure?.writer.ended ? this.catchUp() : buffer.room();
      return ready.then(() => this.write(typeof freshness === "object" ? freshness : "settled", work));
    });
  }

  /** Resolves after a read of the log that began after this call. */
  catchUp(): Promise<void> {
    // `close` may be waiting for the caller, so this must not wait for `close`.
    if (this.isClosed) return Promise.reject(closedError());
    const catchUps = this.#catchUps;
    catchUps.next ??= this.#exclusively(async () => {
      catchUps.running = catchUps.next;
      catchUps.next = undefined;
      try {
        await this.#catchUp();
      } finally {
        catchUps.running = undefined;
        for (const listener of this.#viewListeners) listener();
      }
    }).then(async () => {
      await this.#ifDestroyed();
      // A mount that is used without a live lease catches up, so this sees all use that no record tells of.
      this.#trace?.note();
    });
    return catchUps.next;
  }

  /** Settles all that somebody has asked to be durable, as confirmed or as a `loss`. Undefined if there is nothing to settle. */
  settle(): Promise<void> | undefined {
    const writer = this.#tenure?.writer;
    if (!writer?.isAwaited || writer.ended) return undefined;
    const wasInDoubt = writer.inDoubt;
    return writer.settle().catch((error) => {
      if (!writer.ended || !(wasInDoubt || writer.loss)) throw error;
      logCaught(error);
    });
  }

  /** `listener` hears whenever another writer's commits may have come in, and must only take note. Returns its end. */
  watchView(listener: () => void): () => void {
    this.#viewListeners.add(listener);
    return () => void this.#viewListeners.delete(listener);
  }

  /** The same for this log's own commits, and for its close. */
  watchCommits(listener: () => void): () => void {
    this.#commitListeners.add(listener);
    return () => void this.#commitListeners.delete(listener);
  }

  /** Takes the lease that a lazy opening has put off. */
  async claim(): Promise<void> {
    if (this.#unclaimedSince !== undefined) await this.write("settled", () => {});
  }

  /** As far as the log has been read. An `at` mount shows its revision until it has to catch up for lack of some data. */
  throwIfGone(): void {
    if (this.#workspace === undefined) return;
    const { head, position } = this.present;
    if (position.destroyed || head.workspace !== this.#workspace) throw new WorkspaceGone(this.store.description);
  }

  /** Whether `replica` shows writes that have been dropped. */
  isInvalid(replica: Replica): boolean {
    const writer = this.#tenure?.writer;
    return this.#invalidated.has(replica) || (writer?.ended !== undefined && writer.replica === replica);
  }

  /** The writer of the unconfirmed changes that `replica` shows, if it shows any. */
  unconfirmedIn(replica: Replica): Pick<Writer, "find" | "findChunk"> | undefined {
    const writer = this.#tenure?.writer;
    return writer?.replica === replica && !writer.isClean ? writer : undefined;
  }

  /** Whether this manager made that claim, on this mount or on an earlier one. */
  isOwnClaim(claim: string): boolean {
    return this.#connection.ownClaims.has(claim);
  }

  /** Renews the lease until the returned function is called. `onWriting` hears of a new tenure before it writes. */
  keepLease(kind: LeaseHolder = "call", onWriting?: () => void): () => void {
    const holder = { kind, onWriting };
    if (this.#leaseHolders.add(holder).size === 1) this.#tenure?.renewal.start();
    return () => {
      if (!this.#leaseHolders.delete(holder) || this.#leaseHolders.size > 0) return;
      if (kind === "call") this.#tenure?.renewal.finish();
      else this.#tenure?.renewal.giveBack();
    };
  }

  /**
   * Stores what the mount has named. For a lazy log, and while another writer is active, our next claim does. But
   * `protect` is for workspaces that may never be written again, so that is stored now, or the call fails.
   */
  async storePolicy(): Promise<void> {
    const { named, settings } = this.#connection;
    if (settings().readonly) return;
    for (named.dropStored(this.present.policy); !isEmpty(named.changes); named.dropStored(this.present.policy)) {
      const { protect } = named.changes;
      if (!protect && (this.#unclaimedSince !== undefined || (!this.#tenure && this.leaseLeftMs > 0))) return;
      await this.write("settled", async ({ writer }) => {
        const { changes } = named;
        if (changes.kmsKeyId) await useKey(this.store, undefined, changes.kmsKeyId);
        if (!isEmpty(changes)) await writer.append({ kind: "policy", policy: changes });
      }).catch((error) => {
        const isOvertaken = hasCode(error, "ESTALE") || (hasCode(error, "EBUSY") && !protect && this.leaseLeftMs > 0);
        if (!isOvertaken) throw error;
        logCaught(error);
      });
    }
  }

  /** Rule 18: what lies in the objects of these blocks is not reused, so that writing a file again mends it. */
  noteDamage(blocks: Pick<Block, "scope" | "key">[]): void {
    const { cache } = this.store;
    for (const block of blocks) if (!cache.damaged.has(block.key)) cache.markDamaged(block);
    this.#tenure?.writer.recordDamage();
  }

  /** For the caller to release. */
  async openRevision(revision: number | string): Promise<Replica> {
    for (let tries = 0; tries < REVISION_TRIES; tries++) {
      if (this.isClosed) throw closedError();
      const replica = await openRevision(this.store, this.present, revision);
      if (replica) return replica;
      await this.catchUp();
    }
    throw new FsError("ESTALE", `revision ${revision} kept being collected while it was read`, { cure: "try again" });
  }

  /** Gives an `at` mount a newer build of its revision. */
  renewPast(replica: Replica): void {
    if (this.#past?.position.revision !== replica.position.revision || this.isClosed) return;
    this.#past.release();
    this.#past = replica.hold();
  }

  /** Rejects only if a write that somebody asked for could not be confirmed. With `skipCheckpoint` it only frees the lease. */
  close(skipCheckpoint = false): Promise<void> {
    return this.#exclusively(async () => {
      if (this.isClosed) return;
      const tenure = this.#tenure;
      this.#role = { name: "closed" };
      tenure?.renewal.stop();
      try {
        if (tenure) await this.#resign(tenure, skipCheckpoint);
        if (!skipCheckpoint) await this.#trace?.settled();
      } finally {
        this.store.background.forget();
        this.#past?.release();
        this.present.release();
        this.#connection.close();
        this.#tellCommitListeners();
      }
    });
  }

  #tellCommitListeners(): void {
    for (const listener of this.#commitListeners) listener();
  }

  /** The one answer to "may I read now?". If not: whether it takes a `new` catch-up, or `any` that is under way. */
  #catchUpDue(freshness: Freshness): "new" | "any" | undefined {
    if (this.isClosed) throw closedError();
    const writer = this.#tenure?.writer;
    if (writer?.inDoubt) return "new";
    if (this.#past || typeof freshness === "object") return undefined;
    this.throwIfGone();
    if (writer?.ended) return "new";
    if (freshness === "settled" || writer?.hasLease) return undefined;
    if (freshness === "latest") return "new";
    const checkedAt = Math.max(this.#follower.caughtUpAt, writer?.verifiedAt ?? 0, this.#unclaimedSince ?? 0);
    const age = this.store.runtime.now() - checkedAt;
    return age >= 0 && age <= RECENT_MS ? undefined : "any";
  }

  async #catchUp(): Promise<void> {
    if (this.isClosed) throw closedError();
    const tenure = this.#tenure;
    if (!tenure) return this.#follower.catchUp();
    const { writer } = tenure;
    try {
      if (writer.inDoubt) await writer.settle();
      if (!writer.ended) await writer.checkFenced();
    } catch (error) {
      if (!writer.ended) throw error;
      logCaught(error);
    }
    if (!writer.ended) return;
    tenure.renewal.stop();
    this.store.background.forget();
    this.#invalidated.add(writer.replica);
    this.#earlierLoss = this.loss;
    this.#connection.onAbandoned(writer.replica.position.claim);
    await this.#follower.reload();
    this.#role = { name: "following" };
  }

  /** The cache lets go of a workspace that has been destroyed, and the caller is told. */
  async #ifDestroyed(): Promise<void> {
    const { keySpace, position } = this.present;
    const before = this.store.cache.chargeTo(keySpace.scope);
    if (before !== keySpace.scope || position.destroyed) await this.store.cache.drop(before);
    this.throwIfGone();
  }

  #beginTrace(): void {
    const lastWrite = (): number | undefined => {
      if (this.#tenure) return this.#tenure.writer.renewedAt;
      // A prune's records are no use, and a claim that the head does not name yet may be a prune's.
      const { head, position } = this.present;
      const mayBePrune = head.writer === PRUNER || head.tenure < position.tenure;
      return mayBePrune ? Number.NEGATIVE_INFINITY : this.#follower.lastWriteAt;
    };
    this.#trace = new UseTrace(this.store, { lastWrite, kmsKeyId: () => this.policy.kmsKeyId }, this.#hasCreated);
    this.#trace.note();
  }

  #acquire(): Promise<void> {
    let recreated = false;
    this.#acquiring ??= acquire(this.#connection, this.#follower, {
      recreate: true,
      exclusively: (step) =>
        this.#exclusively(() => {
          if (this.isClosed) throw closedError();
          return step();
        }),
      guard: () => this.throwIfGone(),
      onAcquired: (writer) => {
        this.#unclaimedSince = undefined;
        writer.onCommit = () => this.#tellCommitListeners();
        writer.terms.holder = () => this.#leaseHolder;
        if (this.#leaseHolder === "background") writer.terms.borrowClaim();
        const renewal = new Renewal(writer);
        const maintenance = new Maintenance(writer, () => this.policy.keepMs ?? DEFAULT_KEEP_MS);
        this.#role = { name: "writing", writer, renewal, maintenance };
        if (this.#leaseHolders.size > 0) renewal.start();
        for (const { onWriting } of this.#leaseHolders) onWriting?.();
        for (const listener of this.#viewListeners) listener();
        writer.recordDamage();
        const { head, position, keySpace } = writer.replica;
        this.store.cache.chargeTo(keySpace.scope);
        recreated = head.floor > 0 && head.floor === position.seq - 1 && !head.checkpoints[0]?.image;
      },
    })
      .then(async () => {
        const tenure = this.#tenure;
        if (recreated && tenure) await tenure.maintenance.sweepRemains();
      })
      .finally(() => {
        this.#acquiring = undefined;
      });
    return this.#acquiring;
  }

  async #resign({ writer, maintenance }: Tenure, skipCheckpoint: boolean): Promise<void> {
    try {
      // Those who were waiting have been told; so has everybody, if the tenure is over.
      if (writer.ended) return;
      await writer.settle().catch((error) => {
        if (writer.inDoubt && !writer.ended) throw error;
        logCaught(error);
      });
      // Every acknowledged write is in the log. What follows only spares the next mount some work and a wait.
      try {
        if (!writer.hasLease && skipCheckpoint) return;
        if (!writer.hasLease) await writer.checkFenced();
        const unfinished = skipCheckpoint
          ? undefined
          : await maintenance.finish().catch(logging((error: unknown) => error));
        // A silent store would keep the release waiting as long.
        if (!hasCode(unfinished, "EIO")) await writer.append({ kind: "release" });
      } catch (error) {
        if (writer.ended) logCaught(error);
        else this.store.background.failed("lease", error);
      }
    } finally {
      writer.end(closedError());
      this.#connection.onAbandoned(writer.replica.position.claim);
    }
  }
}
