import assert from "node:assert/strict";
import { zstdDecompressSync } from "node:zlib";
import type { PlacedBlock } from "../../src/storage/blocks/block.ts";
import { decodeHead, type HeadContent } from "../../src/storage/log/format/head.ts";
import { type CommitBody, decodeRecord, type StoredRecord } from "../../src/storage/log/format/record.ts";
import type { Bucket } from "./bucket.ts";

/** The files, by path. */
export type Files = Record<string, string>;

/** Stands for data that its own commit overwrote, and that was therefore never stored. */
const UNSTORED = "\0";

/** For each state, the chunks of each file, with their text. A later write may name those that a file holds. */
const chunksOf = new WeakMap<Files, Record<string, [number, string][]>>();

export interface Commit {
  revision: number;
  before: Files;
  after: Files;
  /** "write /path" and the like, and each entry that it added to a file. */
  effects: Set<string>;
}

/** What has truly happened at one prefix. */
export class Timeline {
  head!: HeadContent;
  /** The files after each record. */
  readonly states: Files[] = [{}];
  readonly commits: Commit[] = [];
  /** How each workspace that has lived here began. */
  readonly origins: Files[] = [{}];
  readonly snapshots = new Map<string, number>();
  /** Every snapshot that was ever taken. */
  readonly taken: { name: string; revision: number; files: Files }[] = [];
  /** The revisions that are kept, oldest first. */
  retained = [0];
  files: Files = {};
  tenure = 0;
  destroyed = false;
  /** How many times it has been destroyed. */
  deaths = 0;

  get revision() {
    return this.retained.at(-1) as number;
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
  readonly #bucket: Bucket;

  constructor(bucket: Bucket) {
    this.#bucket = bucket;
    bucket.onPut = (key, body) => {
      const [prefix = "", name = ""] = key.split("/.s3cfs/");
      if (name === "head") this.#onHead(this.of(prefix), decodeHead(key, body).content);
      if (name.startsWith("log/")) this.#onRecord(prefix, key, decodeRecord(key, Number(name.slice(4)), body));
    };
  }

  of(prefix: string) {
    if (!this.timelines.has(prefix)) this.timelines.set(prefix, new Timeline());
    return this.timelines.get(prefix) as Timeline;
  }

  #onHead(timeline: Timeline, head: HeadContent) {
    const before: HeadContent | undefined = timeline.head;
    timeline.head = head;
    assert(!before || (head.tenure >= before.tenure && head.floor >= before.floor), "the head went back");
    if (head.workspace === before?.workspace) return;
    assert(!before || timeline.destroyed, "a workspace was replaced without being destroyed");
    timeline.destroyed = head.destroyed ?? false;
    if (!head.fork) return;
    const parent = this.of(head.fork.ancestors.at(-1)?.prefix as string);
    timeline.files = parent.states[Number.parseInt(head.fork.image.name.slice("checkpoints/".length), 10)] as Files;
    timeline.origins.push(timeline.files);
    timeline.states.fill(timeline.files, head.floor);
  }

  #onRecord(prefix: string, key: string, { record, frameBytes }: StoredRecord) {
    const timeline = this.of(prefix);
    // A slot that has been collected can be filled again, but what lands there is no part of history.
    if (record.seq < timeline.states.length) return;
    assert.equal(record.seq, timeline.states.length, `${key} leaves a gap`);
    if (record.kind === "claim") timeline.tenure = record.seq;
    assert.equal(record.tenure, timeline.tenure, `${key} is from a writer that has been replaced`);

    if (record.kind === "commit") {
      assert(!timeline.destroyed, `${key} is a commit to a destroyed workspace`);
      const commit = apply(timeline.files, record, this.#chunks(prefix, key, record, frameBytes));
      assert(!Object.values(commit.after).join().includes(UNSTORED), `${key} needs data that is not in the store`);
      timeline.commits.push({ revision: record.seq, ...commit });
      timeline.retained.push(record.seq);
      timeline.files = commit.after;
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
    } else if (record.kind === "destroy") {
      Object.assign(timeline, { destroyed: true, deaths: timeline.deaths + 1, files: {}, retained: [0] });
      timeline.snapshots.clear();
      timeline.origins.push({});
    }
    timeline.states.push(timeline.files);
  }

  /** For each chunk of a commit, the text from its start to the end of its block. */
  #chunks(prefix: string, key: string, commit: CommitBody, frameBytes: number) {
    const lineage = [...(this.of(prefix).head.fork?.ancestors ?? []).map((ancestor) => ancestor.prefix), prefix];
    const chunks = new Map<number, string>();
    const read = (object: string, start: number, blocks: PlacedBlock[]) => {
      const body = this.#bucket.objects.get(object)?.body;
      for (const { offset, stored, raw, chunks: places } of body ? blocks : []) {
        const bytes = Buffer.from(body?.subarray(start + offset, start + offset + stored) ?? []);
        const text = (stored < raw ? zstdDecompressSync(bytes) : bytes).toString();
        for (const [chunk, skip] of places) chunks.set(chunk, text.slice(skip));
      }
    };
    for (const { generation, name, blocks } of commit.placements)
      read(`${lineage[generation]}/.s3cfs/${name}`, 0, blocks);
    read(key, frameBytes, commit.inline);
    return chunks;
  }
}

function apply(before: Files, { operations }: CommitBody, placed: Map<number, string>) {
  const held = { ...chunksOf.get(before) };
  const effects = new Set<string>();
  const under = (top: string) => Object.keys(held).filter((path) => path === top || path.startsWith(`${top}/`));
  // A chunk that the commit does not place keeps its place only for as long as some file has it.
  const kept = (chunk: number) =>
    Object.values(held)
      .flat()
      .find(([one]) => one === chunk)?.[1];
  for (const operation of operations) {
    const { op, path } = operation;
    effects.add(`${op} ${path}`);
    if (op === "write" || op === "append") {
      if (op === "write") {
        const old = new Set(held[path]?.map(([chunk]) => chunk));
        const keeps = operation.extents.map(([chunk]) => old.has(chunk));
        if (keeps.includes(true) && keeps.includes(false)) effects.add(`reuse ${path}`);
        held[path] = [];
      }
      const added = operation.extents.map(([chunk, length]): [number, string] => [
        chunk,
        (placed.get(chunk) ?? kept(chunk))?.slice(0, length) ?? UNSTORED,
      ]);
      held[path] = [...held[path], ...added];
      const text = added.map(([, text]) => text).join("");
      for (const [entry] of text.matchAll(/<\d+>|\0/g)) effects.add(entry === UNSTORED ? `overwritten ${path}` : entry);
    }
    if (op === "copy" || op === "rename") {
      for (const from of under(operation.from)) held[path + from.slice(operation.from.length)] = held[from];
    }
    if (op === "rename" || op === "remove")
      for (const gone of under(op === "rename" ? operation.from : path)) delete held[gone];
  }
  const after: Files = Object.fromEntries(
    Object.entries(held).map(([path, chunks]) => [path, chunks.map(([, text]) => text).join("")]),
  );
  chunksOf.set(after, held);
  return { before, after, effects };
}
