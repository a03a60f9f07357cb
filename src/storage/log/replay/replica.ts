import { damaged } from "../../../errors.ts";
import { finishNow } from "../../../pacer.ts";
import { childPath } from "../../../paths.ts";
import type { KeySpace, Placement } from "../../blocks/block.ts";
import { Namespace } from "../../namespace/namespace.ts";
import type { Inode } from "../../namespace/tree.ts";
import type { Checkpoint, Head } from "../format/head.ts";
import { recordName } from "../format/names.ts";
import { type StoredPolicy, withChanges } from "../format/policy.ts";
import type { CommitBody, ImageRef, LogRecord, StoredRecord, StoredService, Tags } from "../format/record.ts";
import type { WorkspaceStore } from "../workspace-store.ts";
import { commitFilter } from "./commit-filter.ts";
import { expireTags, type IndexedTags, indexTags, tagPattern } from "./tag-index.ts";

const OPERATIONS_A_STEP = 500;

/** What the records up to `seq` add up to, beside the namespace. It is stored in checkpoints. */
export interface Position {
  seq: number;
  revision: number;
  /** The oldest revision that is kept. */
  horizon: number;
  /** When the horizon was last committed. */
  collectedAt: number;
  /** The kind of record `seq`. */
  last: LogRecord["kind"] | "origin";
  tenure: number;
  /** The id of the tenure's claim, and the process that made it. */
  claim: string;
  instance: string;
  leaseMs: number;
  destroyed: boolean;
  /** Absent until the first record of format 2. */
  policy?: StoredPolicy | undefined;
  /** The revision at which it left format 1. */
  upgradedAt?: number;
}

export interface StoredSnapshot {
  name: string;
  revision: number;
  time: number;
  image: ImageRef;
}

export interface ListedCommit extends IndexedTags {
  revision: number;
  time: number;
  filter: Uint8Array | null;
}

/** What has been applied since the checkpoint. */
export interface Tail {
  records: number;
  bytes: number;
  /** The tree's `turnover` at the checkpoint. */
  turnover: number;
}

/** A workspace at one point of its log, in memory. */
export class Replica {
  readonly namespace: Namespace;
  readonly position: Position;
  /** The head that it was built from, or a later one with the same newest checkpoint. */
  head: Head;
  tail: Tail;
  /** Replaced, and never changed. Known only to a replica that was built from the newest checkpoint. */
  services: readonly StoredService[] = [];
  readonly #store: WorkspaceStore;
  #holders = 1;

  private constructor(store: WorkspaceStore, head: Head, namespace: Namespace, position: Position) {
    this.#store = store;
    this.head = head;
    this.namespace = namespace;
    this.position = position;
    namespace.undo.leastRows = store.tuning.undoRows;
    this.tail = { records: 0, bytes: 0, turnover: namespace.tree.turnover };
  }

  static fromImage(
    store: WorkspaceStore,
    head: Head,
    image: Uint8Array,
    services: readonly StoredService[] = [],
  ): Replica {
    const namespace = new Namespace(lineage(store, head), image);
    const position = namespace.tables.readMeta<Position>("position");
    if (!position) throw new Error("the image has no position");
    // Its writer kept no undo log.
    if (namespace.undo.revision < position.revision) namespace.undo.reset(position.revision);
    return Object.assign(new Replica(store, head, namespace, position), { services });
  }

  /** Where a workspace begins. A fork's `image` is its parent's, of which only the files count. */
  static atOrigin(store: WorkspaceStore, head: Head, origin: Checkpoint, image?: Uint8Array): Replica {
    const replica = new Replica(store, head, new Namespace(lineage(store, head), image), {
      seq: origin.seq,
      revision: 0,
      horizon: 0,
      collectedAt: 0,
      last: "origin",
      tenure: head.tenure,
      claim: "",
      instance: "",
      leaseMs: 0,
      destroyed: head.destroyed ?? false,
      policy: head.policy,
    });
    if (image) {
      replica.#forgetHistory();
      replica.namespace.tables.run("DELETE FROM fences");
      replica.namespace.locations.resetUse();
      replica.namespace.hashes.forgetRetired();
      replica.namespace.references.resetHistory();
    }
    return replica;
  }

  get keySpace(): KeySpace {
    return this.#store.keySpace(this.head.workspace);
  }

  /** Format 1's retention seeds it. */
  get policy(): StoredPolicy {
    const { keepMs } = this.head;
    return this.position.policy ?? (keepMs === undefined || this.position.destroyed ? {} : { keepMs });
  }

  /** Whether somebody besides its first holder relies on it. */
  get isShared(): boolean {
    return this.#holders > 1;
  }

  hold(): this {
    this.#holders++;
    return this;
  }

  /** Frees the database once every holder, the one that made it included, has let go. */
  release(): void {
    if (--this.#holders === 0) this.namespace.tables.close();
  }

  image(): Uint8Array {
    this.namespace.tables.writeMeta("position", this.position);
    return this.namespace.image();
  }

  clone(): Replica {
    const copy = Replica.fromImage(this.#store, this.head, this.image(), this.services);
    copy.tail = { ...this.tail };
    return copy;
  }

  /** Applies another's record: all of it, or, if it does not fit, none. */
  replay(stored: StoredRecord): void {
    this.namespace.atomically(() => finishNow(this.replaySteps(stored)));
  }

  /** The same for a replica that nobody sees yet, and that is dropped if it fails. Each step gives the work that it did. */
  *replaySteps(stored: StoredRecord): Generator<number, void> {
    const { record } = stored;
    const { namespace } = this;
    try {
      const claim = record.kind === "claim" ? record.id : this.position.claim;
      if (record.seq !== this.position.seq + 1 || record.claim !== claim) {
        throw new Error(`it was written under another claim than record ${this.position.seq}`);
      }
      if (record.kind !== "commit") return this.confirm(stored);
      for (let start = 0; start < record.operations.length; start += OPERATIONS_A_STEP) {
        const operations = record.operations.slice(start, start + OPERATIONS_A_STEP);
        namespace.atomically(() => {
          for (const operation of operations) namespace.apply(operation);
        });
        yield operations.length;
      }
      this.dateLetGo(record.seq);
      // `confirm` would place them at one go.
      if (record.operations.length > OPERATIONS_A_STEP)
        for (const _ of this.#place(record, stored.frameBytes)) yield OPERATIONS_A_STEP;
      this.confirm(stored);
      namespace.undo.seal(record.seq);
    } catch (error) {
      throw damaged(this.#store.root + recordName(record.seq), "does not fit the records before it", error);
    }
  }

  #place(record: CommitBody & { seq: number }, frameBytes: number): Generator<unknown, void> {
    const placements = [...record.placements, ...this.inlinePlacement(record, frameBytes)];
    return this.namespace.place({ placements, references: record.references ?? [] }, record.seq);
  }

  /** Notes that revision `seq` is the first without the chunks and references that have been let go of. */
  dateLetGo(seq: number): void {
    this.namespace.hashes.date(seq);
    this.namespace.references.date(seq);
  }

  /** Applies a record but for its operations, which a writer has applied as they were made, and dated when it sent them. */
  confirm(stored: StoredRecord): void {
    const { record } = stored;
    const { position } = this;
    const { namespace } = this;
    const { tables, hashes, references } = namespace;
    switch (record.kind) {
      case "claim":
        // Rule 3.
        if (position.last !== "release") tables.run("INSERT OR IGNORE INTO fences VALUES (?)", record.seq);
        Object.assign(position, { tenure: record.seq, claim: record.id, instance: record.instance });
        break;
      case "commit":
        this.#store.noteRecord(record);
        tables.transaction(() => {
          finishNow(this.#place(record, stored.frameBytes));
          // Data in packs costs a replay nothing but the entries that name it.
          this.tail.bytes += record.inline.reduce((bytes, block) => bytes + block.stored, 0);
          tables.run("INSERT INTO commits VALUES (?, ?)", record.seq, record.time);
          indexTags(tables, record.seq, record);
          const filter = commitFilter(record);
          if (filter) tables.run("INSERT OR REPLACE INTO filters VALUES (?, ?, ?)", record.seq, record.time, filter);
        });
        // A replay seals its commit afterwards.
        if (namespace.undo.revision === record.seq) namespace.undo.confirm();
        position.revision = record.seq;
        break;
      case "snapshot": {
        const { name, revision, time, image } = record;
        tables.run("INSERT INTO snapshots VALUES (?, ?, ?, ?, ?)", name, revision, time, image.name, image.crc);
        break;
      }
      case "unsnapshot":
        tables.run("DELETE FROM snapshots WHERE name = ?", record.name);
        break;
      case "service":
        // Machine rule 9: those that came with a copy are its source's.
        if (record.seq > (this.head.copy?.last ?? 0))
          this.services = withService(this.services, record.name, record.service);
        break;
      case "horizon":
        tables.run("DELETE FROM commits WHERE revision < ?", record.revision);
        tables.run("DELETE FROM filters WHERE revision <= ?", record.revision);
        expireTags(tables, record.revision);
        namespace.undo.dropBefore(record.revision);
        hashes.expire(record.revision);
        references.expire(record.revision);
        Object.assign(position, { horizon: record.revision, collectedAt: record.time });
        break;
      case "destroy":
        for (const { name } of this.namespace.tree.list(this.namespace.tree.lookup("/") as Inode)) {
          this.namespace.apply({ op: "remove", path: childPath("/", name), time: record.time });
        }
        this.#forgetHistory();
        Object.assign(position, { destroyed: true, revision: 0, horizon: 0 });
        break;
      case "damage":
        for (const key of record.keys) hashes.markDamaged(key);
        break;
      case "imported":
        tables.transaction(() => namespace.receipts.add(record.receipts));
        break;
      case "unmerge":
        // What a writer's unconfirmed edits have let go of is still the present revision's.
        this.dateLetGo(record.seq + 1);
        for (const source of record.sources) {
          namespace.bases.remove(source);
          namespace.undo.forgetSource(source);
        }
        // No commit may follow before an erasure, which must take these too.
        this.dateLetGo(position.revision);
        break;
      case "policy":
      case "renew":
      case "release":
      case "bar":
        break;
      default:
        throw new Error("it is of no known kind");
    }
    if (record.policy) {
      if (!position.policy) position.upgradedAt = position.revision;
      position.policy = withChanges(position.policy ?? {}, record.policy);
    }
    if (position.destroyed || position.policy?.commands === false) this.services = [];
    Object.assign(position, { seq: record.seq, last: record.kind, leaseMs: record.leaseMs });
    this.tail.records++;
    this.tail.bytes += stored.frameBytes;
  }

  /** A commit's inline data as a placement in the record's own object. None if it has no such data. */
  inlinePlacement(record: CommitBody & { seq: number }, frameBytes: number): Placement[] {
    const blocks = record.inline.map((block) => ({ ...block, offset: frameBytes + block.offset }));
    const last = blocks.at(-1);
    const { generation } = this.namespace.locations;
    return last ? [{ generation, name: recordName(record.seq), size: last.offset + last.stored, blocks }] : [];
  }

  /** Oldest first. */
  snapshots(): StoredSnapshot[] {
    return this.namespace.tables
      .all<Omit<StoredSnapshot, "image"> & { checkpoint: string; crc: number }>(
        "SELECT * FROM snapshots ORDER BY revision, time, name",
      )
      .map(({ name, revision, time, checkpoint, crc }) => ({ name, revision, time, image: { name: checkpoint, crc } }));
  }

  snapshot(name: string): StoredSnapshot | undefined {
    return this.snapshots().find((snapshot) => snapshot.name === name);
  }

  /** The claims that may never be deleted. */
  fences(): number[] {
    const own = this.namespace.tables.column<number>("SELECT seq AS value FROM fences");
    return [...new Set([...this.head.fences, ...own])];
  }

  /** Retained commits below `before`, newest first, but for some that lack `tags`. Each has its filter if it has one. */
  commits(before: number, count: number, tags: Tags = {}): ListedCommit[] {
    // By time too: a writer that knows no filters leaves a parent's in its fork's image.
    return this.namespace.tables.all(
      `SELECT revision, time, bits AS filter, digests, plain FROM commits LEFT JOIN tags USING (revision)
       LEFT JOIN filters USING (revision, time)
       WHERE revision < ? AND (digests IS NULL OR digests GLOB ?) ORDER BY revision DESC LIMIT ?`,
      ...[before, tagPattern(tags), count],
    );
  }

  /** Oldest first. */
  commitsAfter(after: number, count: number): { revision: number; time: number }[] {
    return this.namespace.tables.all(
      "SELECT * FROM commits WHERE revision > ? ORDER BY revision LIMIT ?",
      after,
      count,
    );
  }

  retains(revision: number): boolean {
    return revision === this.position.horizon || this.commits(revision + 1, 1)[0]?.revision === revision;
  }

  /** The revision that stood at `time`. Writers' clocks differ, so the first commit after `from` that seems later ends the search. */
  revisionAt(time: number, from = 0): number {
    const [later] = this.namespace.tables.column<number>(
      "SELECT revision AS value FROM commits WHERE time > ? AND revision > ? ORDER BY revision LIMIT 1",
      ...[time, from],
    );
    if (later === undefined) return this.position.revision;
    return this.commits(later, 1)[0]?.revision ?? this.position.horizon;
  }

  #forgetHistory(): void {
    this.namespace.bases.clear();
    this.namespace.tables.run("DELETE FROM commits");
    this.namespace.undo.reset(0);
    this.namespace.tables.run("DELETE FROM filters");
    this.namespace.tables.run("DELETE FROM tags");
    this.namespace.tables.run("DELETE FROM snapshots");
  }
}

/** Sorted by name. */
export function withService(
  services: readonly StoredService[],
  name: string,
  service: StoredService | undefined,
): StoredService[] {
  const others = services.filter((other) => other.name !== name);
  return service ? [...others, service].sort((a, b) => (a.name < b.name ? -1 : 1)) : others;
}

export function lineage(store: WorkspaceStore, head: Head): KeySpace[] {
  const ancestors = head.fork?.ancestors.map(({ prefix, workspace }) => store.at(prefix).keySpace(workspace)) ?? [];
  return [...ancestors, store.keySpace(head.workspace)];
}
