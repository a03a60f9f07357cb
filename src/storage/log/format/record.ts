import { constants } from "node:buffer";
import { damaged, FsError } from "../../../errors.ts";
import { CountingPacer } from "../../../pacer.ts";
import { codecOf, type PlacedBlock, type Placement, type Reference } from "../../blocks/block.ts";
import type { Receipt } from "../../namespace/import-receipts.ts";
import type { Operation } from "../../namespace/operations.ts";
import { decodeFrame, encodeFrame, frameLength } from "./frame.ts";
import type { PolicyChanges } from "./policy.ts";

export type Tags = Record<string, string>;

/** One command or batch that ends in a commit. One that has tags labels every commit that it writes in. */
export interface Label {
  text?: string;
  exitCode?: number;
  tags?: Tags;
  /** In format 1, which stores no base: the revision of each fork, by its workspace id, that it has merged. */
  merged?: Record<string, number>;
  /** The id of a spawned process. */
  process?: string;
  /** Machine rule 4: the work of processes that no call was waiting for. It labels every commit that it writes in. */
  background?: true;
  /** Of a background label that is not its commit's only one: the operations that are its own. */
  spans?: Span[];
}

/** Indexes into a commit's operations. `end` is exclusive. */
export type Span = [start: number, end: number];

/** A process that the workspace remembers (machine rule 9). */
export interface StoredService {
  name: string;
  /** The type of provider that registered it. */
  provider: string;
  command: string;
  cwd: string;
  /** The id of the process that was last started for it. */
  process: string;
  tags?: Tags;
  stdin?: "pipe";
  tty?: { cols: number; rows: number };
  timeoutMs?: number;
  /** A close has stopped its process, so any machine may start it. */
  released?: true;
}

/** A checkpoint's name, and the checksum in its frame. */
export interface ImageRef {
  name: string;
  crc: number;
}

export interface CommitBody {
  kind: "commit";
  labels: Label[];
  /** It holds writes with tags and writes without, the background's aside. */
  shared?: true;
  /** The paths at which a command's commit holds the background's work. */
  background?: string[] | undefined;
  operations: Operation[];
  /** Data in other objects. */
  placements: Placement[];
  references?: Reference[] | undefined;
  /** Data that follows the frame in this object. Offsets count from the frame's end. */
  inline: PlacedBlock[];
}

/** What a prune saw before its claim: the log ended at `seq`, and had last been used at the store's time `since`. */
export interface Idle {
  seq: number;
  since: number;
}

export type RecordBody =
  | CommitBody
  | { kind: "claim"; instance: string; idle?: Idle }
  | { kind: "renew" | "release" | "bar" | "destroy" }
  | { kind: "policy"; policy: PolicyChanges }
  /** The keys of objects whose chunks are not to be reused. */
  | { kind: "damage"; keys: string[] }
  | { kind: "imported"; receipts: Receipt[] }
  /** The workspaces, by id, that are gone, and whose merges need no base any more. */
  | { kind: "unmerge"; sources: string[] }
  | { kind: "snapshot"; name: string; revision: number; image: ImageRef }
  | { kind: "unsnapshot"; name: string }
  /** Without `service`, the name is dropped. */
  | { kind: "service"; name: string; service?: StoredService | undefined }
  /** Revisions before this one are no longer kept. */
  | { kind: "horizon"; revision: number };

export type LogRecord = RecordBody & {
  id: string;
  seq: number;
  tenure: number;
  /** The id of the tenure's claim. A seq alone could be that of a workspace which was deleted by hand. */
  claim: string;
  time: number;
  leaseMs: number;
  /** A claim or a release may change the policy too. */
  policy?: PolicyChanges | undefined;
};

export interface StoredRecord {
  record: LogRecord;
  frameBytes: number;
}

/** So many operations or chunks are encoded between two turns of the event loop. */
const SLICE = 4000;

export async function encodeRecord(record: LogRecord): Promise<Uint8Array> {
  if (record.kind !== "commit") return encodeFrame("record", Buffer.from(JSON.stringify(record)));
  const { operations, placements, ...rest } = record;
  const pacer = new CountingPacer(SLICE);
  const head = JSON.stringify({ ...rest, inline: recodeBlocks(rest.inline, toSteps) });
  const parts = [Buffer.from(`${head.slice(0, -1)},"operations":[`)];
  for (let start = 0; start < operations.length; start += SLICE) {
    const slice = operations.slice(start, start + SLICE);
    await pacer.before(slice.length);
    parts.push(Buffer.from((start > 0 ? "," : "") + JSON.stringify(slice).slice(1, -1)));
  }
  parts.push(Buffer.from('],"placements":['));
  for (const [index, placement] of placements.entries()) {
    await pacer.before(placement.blocks.reduce((count, { chunks }) => count + chunks.length, 0));
    const json = JSON.stringify({ ...placement, blocks: recodeBlocks(placement.blocks, toSteps) });
    parts.push(Buffer.from((index > 0 ? "," : "") + json));
  }
  const json = Buffer.concat([...parts, Buffer.from("]}")]);
  // A reader takes it as one string.
  if (json.length > constants.MAX_STRING_LENGTH)
    throw new FsError("EFBIG", "the commit has more metadata than one record holds");
  return encodeFrame("record", json);
}

/** `bytes` holds at least the record's frame. */
export function decodeRecord(key: string, seq: number, bytes: Uint8Array): StoredRecord {
  const json = decodeFrame("record", key, bytes);
  try {
    const record: LogRecord = JSON.parse(new TextDecoder().decode(json));
    if (record.seq !== seq) throw new Error(`it is record ${record.seq}`);
    if (![record.tenure, record.time, record.leaseMs].every(Number.isFinite)) throw new Error("a number is missing");
    return { record: record.kind === "commit" ? decodeChunks(record) : record, frameBytes: frameLength(bytes) };
  } catch (error) {
    throw damaged(key, "is not the record that belongs there", error);
  }
}

type Chunks = PlacedBlock["chunks"];

/** A block's chunks are stored as the step from each pair to the next, which compresses far better. */
function recodeBlocks(blocks: PlacedBlock[], convert: (chunks: Chunks) => Chunks): PlacedBlock[] {
  return blocks.map((block) => ({ ...block, codec: block.codec ?? codecOf(block), chunks: convert(block.chunks) }));
}

function decodeChunks<T extends CommitBody>(commit: T): T {
  const placements = commit.placements.map((one) => ({ ...one, blocks: recodeBlocks(one.blocks, fromSteps) }));
  return { ...commit, placements, inline: recodeBlocks(commit.inline, fromSteps) };
}

function toSteps(chunks: Chunks): Chunks {
  return chunks.map(([chunk, skip, ...hash], index) => {
    const [lastChunk, lastSkip] = chunks[index - 1] ?? [0, 0];
    return [chunk - lastChunk, skip - lastSkip, ...hash];
  });
}

function fromSteps(steps: Chunks): Chunks {
  let last: Chunks[number] = [0, 0];
  return steps.map(([chunk, skip, ...hash]) => {
    last = [last[0] + chunk, last[1] + skip, ...hash];
    return last;
  });
}
