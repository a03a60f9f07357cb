import assert from "node:assert/strict";
import { zstdDecompressSync } from "node:zlib";
import type { PlacedBlock } from "../../src/storage/blocks/block.ts";
import { decodeHead, type Head } from "../../src/storage/log/format/head.ts";
import type { StoredPolicy } from "../../src/storage/log/format/policy.ts";
import {
  type CommitBody,
  decodeRecord,
  type LogRecord,
  type StoredRecord,
} from "../../src/storage/log/format/record.ts";
import type { Bucket } from "./bucket.ts";
import { EFFECTS, type Event, type Tally } from "./events.ts";
import { PlainObjects } from "./plain-objects.ts";
import { PolicyLedger } from "./policy.ts";
import type { Origin, Sender } from "./sender.ts";
import { applyCommit, chunksOf, type Files, UNSTORED, withoutBases } from "./tree.ts";

/** What the text of every command starts with. */
export const PROMPT = "$ ";
/** What the prefix of every copy starts with. A copy's log is no history of its own, and is judged by reading it. */
export const BACKUP = "backup-";

export interface Commit {
  revision: number;
  before: Files;
  after: Files;
  /** "write /path" and the like, and each entry that it added to a file. */
  effects: Set<string>;
  written: Map<string, string>;
  labels: string[];
}

/** What has truly happened at one prefix. */
export class Timeline {
  readonly prefix: string;
  readonly policy: PolicyLedger;
  head!: Omit<Head, "etag">;
  /** The files after each record. */
  readonly states: Files[] = [{}];
  readonly commits: Commit[] = [];
  /** How each workspace that has lived here began. */
  readonly origins: Files[] = [{}];
  readonly snapshots = new Map<string, number>();
  /** The process that each service names, and every process that one has named. */
  readonly services = new Map<string, string>();
  readonly registered = new Set<string>();
  /** Every snapshot that was ever taken. */
  readonly taken: { name: string; revision: number; files: Files }[] = [];
  /** The revisions that are kept, oldest first. */
  retained = [0];
  files: Files = {};
  tenure = 0;
  destroyed = false;
  /** How many times it has been destroyed. */
  deaths = 0;
  /** Whether a claim of format 2 stands in the log. */
  upgraded = false;
  /** The kind of the last record. */
  last: LogRecord["kind"] | undefined;
  /** The policies that it has had while it had a snapshot. */
  readonly forkable: StoredPolicy[] = [];
  /** For each object that this workspace has placed chunks in, the last commit that did. */
  readonly named = new Map<string, number>();
  /** The hashes of the chunks that this workspace has stored itself. */
  readonly hashes = new Set<string>();

  constructor(prefix: string) {
    this.prefix = prefix;
    this.policy = new PolicyLedger(prefix);
  }

  get revision() {
    return this.retained.at(-1) as number;
  }

  get parent() {
    return this.head?.fork?.ancestors.at(-1)?.prefix;
  }

  /** Format 1 has only a retention, in its head. */
  noteForkable() {
    const keepMs = this.head?.keepMs;
    if (this.snapshots.size > 0)
      this.forkable.push(this.upgraded || keepMs === undefined ? this.policy.stored : { keepMs });
  }

  /** Every workspace at a prefix has a revision 0, so there may be several answers. */
  filesAt(revision: number) {
    return revision === 0 ? this.origins : this.commits.filter((c) => c.revision === revision).map((c) => c.after);
  }
}

/**
 * Watches the bucket and keeps the true history: the first record ever to land in each slot. It shares only the
 * decoders of records and heads with the code under test, and never forgets what a collector deletes.
 */
export class Ledger {
  readonly timelines = new Map<string, Timeline>();
  readonly plain: PlainObjects;
  readonly tally: Tally = {};
  readonly #bucket: Bucket;

  constructor(bucket: Bucket) {
    this.#bucket = bucket;
    this.plain = new PlainObjects(bucket);
    bucket.onPut = (key, body, origin) => {
      const [prefix = "", name = ""] = key.split("/.s3cfs/");
      if (prefix.startsWith(BACKUP)) return;
      if (name === "head") this.#onHead(this.of(prefix), decodeHead(key, body).content, origin);
      if (name.startsWith("log/"))
        this.#onRecord(this.of(prefix), key, decodeRecord(key, Number(name.slice(4)), body), origin);
      if (name === "head" || name.startsWith("log/")) this.of(prefix).noteForkable();
    };
  }

  of(prefix: string) {
    if (!this.timelines.has(prefix)) this.timelines.set(prefix, new Timeline(prefix));
    return this.timelines.get(prefix) as Timeline;
  }

  count(event: Event) {
    this.tally[event] = (this.tally[event] ?? 0) + 1;
  }

  /** For the first try of a PUT, as it leaves. What was under way when a key was stored is not bound by it. */
  onSend(key: string, sender: Sender, kmsKeyId: string | undefined) {
    const [prefix = "", name] = key.split("/.s3cfs/");
    assert(name, `${key} is written, and is no workspace's`);
    if (name.startsWith("forks/")) return;
    assert(sender.named.has(prefix), `${key} is written by a process that only reads it`);
    const { policy, destroyed } = this.timelines.get(prefix) ?? {};
    // It may be the first head of the next workspace.
    if (destroyed && name === "head") return;
    if (policy?.writer !== sender || sender.released || policy.stored.kmsKeyId === undefined) return;
    assert(policy.allowed("kmsKeyId").includes(kmsKeyId), `${key} is put under the key ${kmsKeyId}`);
    if (sender.named.get(prefix)?.every(({ all }) => all.kmsKeyId === undefined))
      this.count("a PUT under a key that its writer did not name");
  }

  /** For each object that the code under test deletes, as it goes. */
  onDelete(key: string) {
    const [prefix = "", name] = key.split("/.s3cfs/");
    assert(name, `${key} is deleted, and is no workspace's`);
    for (const timeline of this.timelines.values()) {
      const seq = timeline.named.get(key) ?? 0;
      assert(seq <= (timeline.head?.floor ?? 0), `${key} is deleted, and commit ${seq} of ${timeline.prefix} needs it`);
      if (timeline.parent !== prefix || timeline.destroyed || !name.startsWith("data/")) continue;
      if (timeline.head.format < this.of(prefix).head.format) this.count("a parent collects under a fork of format 1");
      if (timeline.head.format > this.of(prefix).head.format) this.count("a parent of format 1 collects under a fork");
    }
  }

  #onHead(timeline: Timeline, head: Timeline["head"], { sender, kmsKeyId }: Origin) {
    const before: Timeline["head"] | undefined = timeline.head;
    timeline.head = head;
    assert(!before || (head.tenure >= before.tenure && head.floor >= before.floor), "the head went back");
    assert(!before || head.format >= before.format, "the format went back");
    if (before && head.format > before.format) this.count("an upgrade");
    if (head.workspace === before?.workspace) return;
    assert(!before || timeline.destroyed, "a workspace was replaced without being destroyed");
    timeline.destroyed = head.destroyed ?? false;
    timeline.upgraded = head.format > 1;
    const parent = timeline.parent === undefined ? undefined : this.of(timeline.parent);
    if (head.destroyed || !head.policy) timeline.policy.replace(head.policy ?? {});
    else timeline.policy.begin(head.policy, sender, parent?.forkable ?? [{}]);
    if (sender && head.policy?.kmsKeyId) assert.equal(kmsKeyId, head.policy.kmsKeyId, "a first head lacks its key");
    if (!head.fork || !parent) return;
    const seq = Number.parseInt(head.fork.image.name.slice("checkpoints/".length), 10);
    timeline.files = withoutBases(parent.states[seq] as Files);
    timeline.origins.push(timeline.files);
    timeline.states.fill(timeline.files, head.floor);
    if (head.format > parent.head.format) this.count("a fork of a parent of format 1");
  }

  #onRecord(timeline: Timeline, key: string, { record, frameBytes }: StoredRecord, { sender, kmsKeyId }: Origin) {
    // A slot that has been collected can be filled again, but what lands there is no part of history.
    if (record.seq < timeline.states.length) return;
    assert.equal(record.seq, timeline.states.length, `${key} leaves a gap`);
    if (record.kind === "claim") timeline.tenure = record.seq;
    assert.equal(record.tenure, timeline.tenure, `${key} is from a writer that has been replaced`);
    if (sender?.released) assert(!timeline.upgraded || record.kind !== "commit", `${key} is a commit of format 1`);
    else if (sender) assert(timeline.head.format > 1, `${key} is of format 2, and the head is not`);
    if (record.kind === "claim" || record.policy) this.#onPolicy(timeline, key, record, { sender, kmsKeyId });

    if (record.kind === "commit") {
      this.#onCommit(timeline, key, record, frameBytes);
    } else if (record.kind === "horizon") {
      assert(timeline.retained.includes(record.revision), `${key} keeps history from a revision that is gone`);
      timeline.retained = timeline.retained.filter((revision) => revision >= record.revision);
    } else if (record.kind === "snapshot") {
      const { name, revision } = record;
      assert(!timeline.snapshots.has(name), `${key} takes a snapshot's name twice`);
      timeline.snapshots.set(name, revision);
      timeline.taken.push({ name, revision, files: timeline.filesAt(revision).at(-1) as Files });
    } else if (record.kind === "unsnapshot") {
      timeline.snapshots.delete(record.name);
    } else if (record.kind === "service") {
      const { name, service } = record;
      assert(!service || timeline.policy.stored.commands !== false, `${key} stores a command against the policy`);
      if (service) timeline.registered.add(service.process);
      if (service) timeline.services.set(name, service.process);
      else timeline.services.delete(name);
    } else if (record.kind === "unmerge") {
      const forks = [...this.timelines.values()].filter(({ destroyed }) => !destroyed);
      assert(!forks.some(({ head }) => record.sources.includes(head?.workspace)), `${key} drops a living fork's base`);
      timeline.files = withoutBases(timeline.files, record.sources);
    } else if (record.kind === "destroy") {
      assert(!sender?.prunes || !timeline.policy.stored.protect, `${key}: a prune takes a protected workspace`);
      assert(!sender?.prunes || timeline.snapshots.size === 0, `${key}: a prune takes a workspace with snapshots`);
      if (sender?.prunes) this.count("a prune destroys a workspace");
      Object.assign(timeline, { destroyed: true, deaths: timeline.deaths + 1, files: {}, retained: [0] });
      for (const collection of [timeline.snapshots, timeline.named, timeline.hashes]) collection.clear();
      timeline.origins.push({});
    }
    if (record.kind === "destroy" || timeline.policy.stored.commands === false) timeline.services.clear();
    timeline.states.push(timeline.files);
    timeline.last = record.kind;
  }

  #onPolicy(timeline: Timeline, key: string, record: LogRecord, { sender, kmsKeyId }: Origin) {
    const { policy, head } = timeline;
    const changes = record.policy ?? {};
    const isClaim = record.kind === "claim";
    if (isClaim && sender && !sender.released && !timeline.upgraded && !timeline.destroyed) {
      assert(record.policy, `${key} is the first claim of format 2, and stores no policy`);
      assert(head.keepMs === undefined || "keepMs" in changes, `${key} forgets the retention of format 1`);
      if (policy.writer?.released && timeline.last !== "release") this.count("an upgrade fences the last release");
      timeline.upgraded = true;
    }
    const before = policy.stored;
    policy.change(changes, sender, isClaim, head.keepMs);
    if (Object.keys(before).some((field) => !(field in policy.stored))) this.count("a field of the policy is cleared");
    if (!isClaim) this.count("a policy changes within a tenure");
    if (isClaim && sender && !sender.released && !timeline.destroyed && policy.stored.kmsKeyId)
      assert.equal(kmsKeyId, policy.stored.kmsKeyId, `the claim ${key} lacks its key`);
  }

  #onCommit(timeline: Timeline, key: string, record: CommitBody & LogRecord, frameBytes: number) {
    assert(!timeline.destroyed, `${key} is a commit to a destroyed workspace`);
    const labels = record.labels.flatMap(({ text }) => text ?? []);
    const commit = { ...applyCommit(timeline.files, record, this.#chunks(timeline, key, record, frameBytes)), labels };
    assert(![...chunksOf(commit.after).values()].includes(UNSTORED), `${key} needs data that is not in the store`);

    const { policy } = timeline;
    for (const [field, sizeOf] of [
      ["bytes", (files: Files) => Object.values(files).join("").length],
      ["files", (files: Files) => Object.keys(files).length],
    ] as const) {
      const room = Math.max(sizeOf(commit.before), ...policy.allowed(field).map((most) => most ?? Infinity));
      assert(sizeOf(commit.after) <= room, `${key} passes the quota of ${policy.stored[field]} ${field}`);
    }
    const hasCommand = labels.some((text) => text.startsWith(PROMPT));
    assert(!hasCommand || policy.allowed("commands").includes(undefined), `${key} records a command's text`);

    for (const [pattern, event] of EFFECTS) if ([...commit.effects].some((one) => pattern.test(one))) this.count(event);
    if (labels.every((text) => text.startsWith(PROMPT))) this.#countReuse(timeline, commit, record);
    timeline.commits.push({ revision: record.seq, ...commit });
    timeline.retained.push(record.seq);
    timeline.files = commit.after;
  }

  /** Tells where the chunks were that a plain write has brought back. */
  #countReuse(timeline: Timeline, { before, after }: Pick<Commit, "before" | "after">, record: CommitBody) {
    const [had, has] = [chunksOf(before), chunksOf(after)];
    const placed = record.placements.flatMap(({ blocks }) => blocks.flatMap(({ chunks }) => chunks));
    const back = placed.map(([chunk]) => chunk).filter((chunk) => has.has(chunk) && !had.has(chunk));
    const found = (states: Files[]) =>
      states.some((state) => back.length > 0 && back.some((chunk) => chunksOf(state).get(chunk) === has.get(chunk)));
    const at = (revisions: number[]) => revisions.flatMap((revision) => timeline.filesAt(revision).slice(-1));
    if (!found([...timeline.commits.map((commit) => commit.after), ...at([0])])) return;
    if (back.length > 1) this.count("reuse of several chunks");
    if (found(at([0]))) this.count("reuse from a fork's origin");
    else if (found(at([...timeline.snapshots.values()]))) this.count("reuse from a snapshot");
    else if (found(at(timeline.retained))) this.count("reuse from history");
    else this.count("reuse of what a collection has dropped meanwhile");
  }

  /** For each chunk of a commit, the text from its start to the end of its block. */
  #chunks(timeline: Timeline, key: string, commit: CommitBody & LogRecord, frameBytes: number) {
    const lineage = [...(timeline.head.fork?.ancestors ?? []), timeline].map(({ prefix }) => prefix);
    const chunks = new Map<number, string>();
    const read = (object: string, start: number, blocks: PlacedBlock[]) => {
      const body = this.#bucket.objects.get(object)?.body;
      timeline.named.set(object, commit.seq);
      for (const { offset, stored, raw, chunks: places } of body ? blocks : []) {
        const bytes = Buffer.from(body?.subarray(start + offset, start + offset + stored) ?? []);
        const text = (stored < raw ? zstdDecompressSync(bytes) : bytes).toString();
        for (const [chunk, skip, hash] of places) {
          chunks.set(chunk, text.slice(skip));
          if (hash && object.startsWith(`${timeline.prefix}/`)) timeline.hashes.add(hash);
        }
      }
    };
    for (const { generation, name, blocks } of commit.placements)
      read(`${lineage[generation]}/.s3cfs/${name}`, 0, blocks);
    read(key, frameBytes, commit.inline);
    for (const { chunk, etag } of commit.references ?? []) chunks.set(chunk, this.plain.version(etag) ?? UNSTORED);
    return chunks;
  }
}
