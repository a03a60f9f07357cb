import pLimit from "p-limit";
import type { Chunk } from "../../../chunker.ts";
import { logCaught } from "../../../debug.ts";
import { FsError, hasCode, inContext } from "../../../errors.ts";
import { type Step, traced } from "../../../telemetry.ts";
import { type EncodedBlock, encodeBlocks } from "../../blocks/pack.ts";
import { type HeadContent, swapHead } from "../format/head.ts";
import { recordName } from "../format/names.ts";
import { encodeRecord, type Label, type LogRecord, type RecordBody, type StoredRecord } from "../format/record.ts";
import type { Replica } from "../replay/replica.ts";
import { cacheRecord, listRecords } from "../replay/tail.ts";
import type { WorkspaceStore } from "../workspace-store.ts";
import { Draft } from "./draft.ts";
import { LeaseTerms, type Term } from "./lease-terms.ts";
import { PackBuffer } from "./pack-buffer.ts";
import { putRecord } from "./slot.ts";
import { Uploader } from "./uploader.ts";

/** The one record that has been begun and not confirmed. Once it is encoded, every try sends the same bytes. */
interface Flight {
  content: Draft | RecordBody;
  encoded?: StoredRecord & { bytes: Uint8Array; blocks: EncodedBlock[]; term: Term };
  /** When it was first sent, if it may be in the store. */
  sentAt?: number;
  onConfirmed?: (stored: StoredRecord) => void;
}

/**
 * idle → flying (`#send`) → idle (`#land`). A flight that fails stays, and is flown again before anything else.
 * Either → ended (`end`), for good: fenced, released or closed.
 */
type Phase = { name: "idle" } | { name: "flying"; flight: Flight } | { name: "ended"; error: FsError };

export interface WriterOptions {
  leaseMs(): number;
  /** When the claim was sent. */
  claimedAt: number;
}

/** One tenure: appends records one at a time, and gathers what callers write meanwhile into the next commit. */
export class Writer {
  readonly store: WorkspaceStore;
  readonly replica: Replica;
  readonly tenure: number;
  readonly uploader: Uploader;
  /** Rule 19: for each upload that is under way, the objects in which it has found bytes. */
  readonly borrowed = new Set<ReadonlySet<string>>();
  draft: Draft;
  /** When the last confirmed record was first sent. */
  renewedAt: number;
  readonly terms: LeaseTerms;
  /** Hears of each commit that is confirmed, and must only take note. */
  onCommit: (() => void) | undefined;
  /** The commits whose callers were told that they might land, until the tenure is in no more doubt. */
  readonly #doubted = new Set<Draft["commitState"]>();
  #loss: FsError | undefined;
  readonly #queue = pLimit(1);
  #onSeal: (() => Flight["onConfirmed"]) | undefined;
  #phase: Phase = { name: "idle" };
  #lastFailure: { error: unknown } | undefined;
  #inDoubt = false;
  #checkedAt = Number.NEGATIVE_INFINITY;

  constructor(store: WorkspaceStore, replica: Replica, options: WriterOptions) {
    this.store = store;
    this.replica = replica;
    this.tenure = replica.position.tenure;
    this.uploader = new Uploader(store, replica, () => this.ended);
    this.draft = this.#newDraft();
    this.renewedAt = options.claimedAt;
    this.terms = new LeaseTerms(options.leaseMs, { sentAt: options.claimedAt, leaseMs: replica.position.leaseMs });
  }

  /** Why the tenure is over, if it is. */
  get ended(): FsError | undefined {
    return this.#phase.name === "ended" ? this.#phase.error : undefined;
  }

  /** Whether a write whose callers were told of a failure has yet to be settled. */
  get inDoubt(): boolean {
    return this.#inDoubt;
  }

  /** Whether something that somebody has asked to be durable is not yet known to be. */
  get isAwaited(): boolean {
    return this.#inDoubt || this.draft.commitState.is === "wanted" || this.#flyingDraft !== undefined;
  }

  /** Defined if the tenure has ended over a commit that was in doubt. */
  get loss(): FsError | undefined {
    return this.#loss;
  }

  get hasLease(): boolean {
    return this.leaseLeftMs > 0;
  }

  get leaseLeftMs(): number {
    const { sentAt = Infinity, encoded } = this.#phase.name === "flying" ? this.#phase.flight : {};
    // A record in flight may have landed, and cut the lease short.
    const end = Math.min(this.renewedAt + this.replica.position.leaseMs, sentAt + (encoded?.record.leaseMs ?? 0));
    return end - this.store.runtime.now();
  }

  /** When it was last known to have no successor. */
  get verifiedAt(): number {
    return Math.max(this.renewedAt, this.#checkedAt);
  }

  /** Whether the replica holds exactly what the log does. */
  get isClean(): boolean {
    return this.draft.isEmpty && !this.#flyingDraft && !this.ended;
  }

  get #flyingDraft(): Draft | undefined {
    const content = this.#phase.name === "flying" ? this.#phase.flight.content : undefined;
    return content instanceof Draft ? content : undefined;
  }

  /** The objects that an unconfirmed commit names, or that an upload is going to. They may have been dead until then. */
  get pendingObjects(): string[] {
    const placements = [...this.draft.placements, ...(this.#flyingDraft?.placements ?? [])];
    const { generation } = this.replica.namespace.locations;
    const named = placements.filter((placement) => placement.generation === generation).map(({ name }) => name);
    return named.concat([...this.borrowed].flatMap((objects) => [...objects]));
  }

  /** `listener` is called at the one moment when the replica holds exactly the commit that is about to be sent. */
  watchSeals(listener: () => Flight["onConfirmed"]): void {
    this.#onSeal = listener;
  }

  /** The bytes of a chunk that has no place yet. */
  find(chunk: number): Uint8Array | undefined {
    return this.draft.buffer.find(chunk) ?? this.#flyingDraft?.buffer.find(chunk);
  }

  findChunk(chunk: number): Chunk | undefined {
    return this.draft.buffer.findChunk(chunk) ?? this.#flyingDraft?.buffer.findChunk(chunk);
  }

  findByHash(hash: string): number | undefined {
    return this.draft.buffer.findByHash(hash) ?? this.#flyingDraft?.buffer.findByHash(hash);
  }

  /** Resolves when everything that has been applied so far is durable. */
  async commit(label?: Label): Promise<void> {
    if (this.ended) throw this.ended;
    if (label) this.draft.labels.push(label);
    const draft = this.draft.isEmpty ? this.#flyingDraft : this.draft;
    if (!draft) return;
    draft.commitState.is = "wanted";
    draft.turn ??= this.#enqueue(() => (draft === this.draft ? this.#seal() : undefined))
      .catch((error) => {
        logCaught(error);
        if (draft.commitState.is === "confirmed") return;
        this.#inDoubt = true;
        this.#doubted.add(draft.commitState);
        throw this.ended ? error : unconfirmed(error);
      })
      .finally(() => {
        draft.turn = undefined;
      });
    return draft.turn;
  }

  /** Confirms every write that somebody has asked to be durable, and leaves those of running commands alone. */
  async settle(): Promise<void> {
    const failure = this.#lastFailure;
    const wanted = this.draft.commitState.is === "wanted" ? this.draft.commitState : undefined;
    const landed = (): Promise<void> =>
      this.#enqueue(() => {}).catch((error) => {
        throw this.ended || !this.#inDoubt ? error : unconfirmed(error);
      });
    await landed();
    if (this.draft.commitState.is === "wanted") await this.commit();
    // Another caller may have sent it meanwhile.
    if (wanted && wanted.is !== "confirmed") await landed();
    if (failure !== this.#lastFailure) return;
    this.#inDoubt = false;
    this.#doubted.clear();
  }

  /** Appends a record that is no commit. A function is asked for it once all earlier ones are confirmed, and may give none. */
  append(given: RecordBody | (() => RecordBody | undefined)): Promise<void> {
    return this.#enqueue(async () => {
      const body = typeof given === "function" ? given() : given;
      if (!body) return;
      await this.#send({ content: body }).catch((error) => {
        if (this.ended || !["snapshot", "unsnapshot", "policy", "service"].includes(body.kind)) throw error;
        this.#inDoubt = true;
        throw unconfirmed(error);
      });
      if (body.kind === "release") this.end(new FsError("EBADF", "the mount has been closed"));
    });
  }

  /** Tells later writers of the damage that this mount has met, so that they do not reuse what lies there. */
  recordDamage(): void {
    const keys = [...this.store.cache.damaged].filter((key) => !this.replica.namespace.hashes.isDamaged(key));
    if (keys.length > 0 && !this.ended) this.append({ kind: "damage", keys }).catch(logCaught);
  }

  /** Looks for a successor. Its claim would stand in our next slot, and by rule 3 it would stay there. */
  async checkFenced(): Promise<void> {
    const { position } = this.replica;
    const began = this.store.runtime.now();
    // A record that is in flight may have landed long ago. Only one that is sent from now on proves anything.
    const fresh = position.seq + (this.#phase.name === "flying" ? 2 : 1);
    while (position.seq < fresh) {
      const slot = position.seq + 1;
      if (this.#phase.name === "idle") {
        // Our last record is asked for too: an empty slot means nothing in a log that somebody has deleted.
        const { records } = await listRecords(this.store, slot - 1, slot);
        if (records.has(slot - 1) && !records.has(slot)) break;
      }
      // A record of our own in flight is settled first. If the slot is still our next, what is in it is another's.
      await this.#enqueue(async () => {
        if (position.seq < slot) throw await this.#fence();
      });
    }
    this.#checkedAt = began;
  }

  /** Rule 2. Calls must not overlap, and `change` may be called again. */
  async updateHead(change: (head: HeadContent) => HeadContent): Promise<void> {
    for (;;) {
      if (this.ended) throw this.ended;
      const { swapped, head } = await swapHead(this.store, this.replica.head, change(this.replica.head));
      // The tenures of a copy that has been brought up to date are its source's, and one may have our number.
      if (head.tenure !== this.tenure || (!swapped && head.copy?.run !== this.replica.head.copy?.run)) {
        // The queue settles a record in flight first, so that its callers learn what became of it.
        return this.#enqueue(async () => {
          throw await this.#fence();
        });
      }
      // If it was not swapped, an earlier try of ours that went unanswered has landed.
      this.replica.head = head;
      if (swapped) return;
    }
  }

  /** Drops whatever is unconfirmed. Returns the error that every later call gets. */
  end(error: FsError): FsError {
    if (this.#phase.name === "ended") return this.#phase.error;
    const flying = this.#flyingDraft;
    if (flying && this.#phase.name === "flying" && this.#phase.flight.sentAt !== undefined)
      flying.commitState.is = "unknown";
    const states = [...this.#doubted].map((state) => state.is);
    const what = `the tenure in ${this.store.description} ended while a write was unconfirmed`;
    if (states.includes("unknown"))
      this.#loss = new FsError("EIO", `${what}; it may or may not have been saved`, { cause: error });
    else if (states.includes("wanted"))
      this.#loss = new FsError("ESTALE", `${what}; it was not saved`, { cause: error });
    this.#phase = { name: "ended", error };
    return error;
  }

  /** Those who wait behind a failure share it, and do not each wait out the store's timeout again. */
  #enqueue(job: () => void | Promise<void>): Promise<void> {
    const failure = this.#lastFailure;
    return this.#queue(async () => {
      if (this.ended) throw this.ended;
      if (this.#lastFailure !== failure) throw this.#lastFailure?.error;
      try {
        if (this.#phase.name === "flying") await this.#fly(this.#phase.flight);
        await job();
      } catch (error) {
        this.#lastFailure = { error };
        throw error;
      }
    });
  }

  #seal(): Promise<void> {
    const { draft } = this;
    draft.buffer.dropDead();
    this.replica.namespace.hashes.forgetRetiredIn([...draft.buffer.names, ...draft.pins]);
    this.replica.dateLetGo(this.replica.position.seq + 1);
    this.replica.namespace.undo.seal(this.replica.position.seq + 1);
    const onConfirmed = this.#onSeal?.();
    this.draft = this.#newDraft();
    return this.#send({ content: draft, onConfirmed });
  }

  #send(flight: Flight): Promise<void> {
    if (this.ended) throw this.ended;
    this.#phase = { name: "flying", flight };
    return this.#fly(flight);
  }

  #fly(flight: Flight): Promise<void> {
    if (!(flight.content instanceof Draft)) return this.#land(flight);
    const attributes = () => ({ "s3cfs.prefix": this.store.prefix, "s3cfs.revision": this.replica.position.seq + 1 });
    return traced("commit", attributes, (step) => this.#land(flight, step));
  }

  async #land(flight: Flight, step?: Step): Promise<void> {
    flight.encoded ??= await this.#encode(flight.content);
    if (this.ended) throw this.ended;
    const { record, frameBytes, bytes, blocks, term } = flight.encoded;
    step?.set({ "s3cfs.bytes": bytes.length });
    const resent = flight.sentAt !== undefined;
    flight.sentAt ??= this.store.runtime.now();
    const outcome = await putRecord(this.store, record, bytes, resent);
    if (outcome.name === "taken") {
      flight.sentAt = undefined;
      throw await this.#fence();
    }
    if (outcome.name === "unknown") {
      await this.#fence();
      throw new FsError("EIO", "another writer took over, and whether this write landed first can no longer be told");
    }
    if (this.ended) throw this.ended;

    this.replica.confirm({ record, frameBytes });
    if (record.kind === "horizon") this.#repeatHashes();
    if (record.policy) this.store.kmsKeyId = this.replica.policy.kmsKeyId;
    this.renewedAt = flight.sentAt;
    this.terms.confirm(term, flight.sentAt);
    this.#phase = { name: "idle" };
    if (outcome.etag)
      cacheRecord(this.store, this.replica.keySpace, record.seq, outcome.etag, bytes.subarray(0, frameBytes));
    if (flight.content instanceof Draft) {
      flight.content.commitState.is = "confirmed";
      this.onCommit?.();
      this.uploader.cache(recordName(record.seq), frameBytes, blocks, "memory");
      this.uploader.unpin([...flight.content.buffer.names, ...flight.content.pins]);
    }
    flight.onConfirmed?.({ record, frameBytes });
  }

  /** A replay has just forgotten retired chunks, among which may be some that the draft has brought back. */
  #repeatHashes(): void {
    const { placements } = this.draft;
    for (const [index, placement] of placements.entries())
      placements[index] = this.replica.namespace.hashes.withKnown(placement);
  }

  async #encode(content: Draft | RecordBody): Promise<NonNullable<Flight["encoded"]>> {
    const { runtime, tuning } = this.store;
    let body: RecordBody;
    let blocks: EncodedBlock[] = [];
    if (content instanceof Draft) {
      const { buffer, operations, references, background } = content;
      // In this order, since draining may take the loose chunks.
      [, blocks] = await Promise.all([buffer.drain(), encodeBlocks(buffer.loose, tuning.blockBytes, buffer.hashes)]);
      if (content.holds.length > 0) await Promise.all(content.holds);
      const placements = [...buffer.placements, ...content.placements];
      body = {
        kind: "commit",
        labels: content.storedLabels,
        shared: content.isShared || undefined,
        background: background.size > 0 ? [...background].sort() : undefined,
        operations,
        placements,
        references: references.length > 0 ? references : undefined,
        inline: blocks.map((block) => block.placed),
      };
    } else {
      body = content;
    }
    const term = this.terms.termOf(content, runtime.now());
    const record: LogRecord = {
      id: runtime.id(),
      seq: this.replica.position.seq + 1,
      tenure: this.tenure,
      claim: this.replica.position.claim,
      time: runtime.now(),
      leaseMs: term.leaseMs,
      ...body,
    };
    // What cannot be encoded never will be, and the replica already shows it.
    const frame = await encodeRecord(record).catch((error) => {
      throw hasCode(error, "EFBIG") ? this.end(error) : error;
    });
    const bytes = Buffer.concat([frame, ...blocks.map((block) => block.stored)]);
    return { record, frameBytes: frame.length, bytes, blocks, term };
  }

  async #fence(): Promise<FsError> {
    // A record that was sent twice may have filled its slot again after that was collected.
    const strays = [...this.uploader.pins, recordName(this.replica.position.seq)];
    const error = this.end(
      new FsError(
        "ESTALE",
        `another writer took over ${this.store.description}, and this call's writes were not saved`,
      ),
    );
    await this.uploader.discardIfDestroyed(strays);
    return error;
  }

  #newDraft(): Draft {
    const { replica, store } = this;
    const { tree, locations } = replica.namespace;
    return new Draft(
      new PackBuffer(this.uploader, {
        packBytes: store.tuning.packBytes,
        blockBytes: store.tuning.blockBytes,
        keep: (bytes) => store.cache.keepFor(bytes),
        isLive: (chunk) => tree.lengthOf(chunk) !== undefined,
        onStored: (placement) => {
          if (!this.ended) locations.place(placement, replica.position.seq + 1);
        },
      }),
    );
  }
}

function unconfirmed(error: unknown): unknown {
  if (!(error instanceof FsError)) return error;
  return inContext("a write is unconfirmed, and may have landed or still land", error);
}
