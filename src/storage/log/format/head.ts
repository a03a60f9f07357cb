import { crc32 } from "node:zlib";
import { damaged, FsError, newerFormat } from "../../../errors.ts";
import type { StoredFailures } from "../background-failures.ts";
import type { WorkspaceStore } from "../workspace-store.ts";
import { FORMAT } from "./frame.ts";
import type { PolicyChanges, StoredPolicy } from "./policy.ts";
import type { ImageRef, StoredService } from "./record.ts";

/** The namespace at `seq`. The one without an image is where the workspace begins: empty, or its fork's snapshot. */
export interface Checkpoint {
  seq: number;
  revision: number;
  image?: ImageRef & { size: number };
  /** Only the newest has them. They are in no image, which a snapshot or a fork would keep. */
  services?: readonly StoredService[];
}

export interface Fork {
  /** Oldest first; the last is the parent. */
  ancestors: { prefix: string; workspace: string }[];
  snapshot: string;
  image: ImageRef;
  /** The key of this fork's marker, under its parent. */
  marker: string;
}

/** How a workspace begins. */
export interface Origin {
  fork?: Fork | undefined;
  policy: StoredPolicy;
}

/** What a copy needs in order to be brought up to date (rule 17). */
export interface CopyState {
  /** The source's id. */
  source: string;
  /** Random, and new whenever a copy takes the log over or hands it back. */
  run: string;
  /** The seq and the id of the last record that came from the source, and that record's tenure. */
  end: number;
  record: string;
  tenure: number;
  /** The last seq that the copy itself wrote. */
  last: number;
  /** What the target's own configuration has named. */
  policy: PolicyChanges;
  hasIndex: boolean;
  /** While an update is unfinished, the log ends at `end`, and nobody may claim. Its own claim was at `claim`. */
  updating?: { claim: number } | undefined;
}

export interface HeadContent {
  workspace: string;
  tenure: number;
  /** The `name` of the tenure's mount. It stands here and not in the claim, which `destroy` may have to leave. */
  writer?: string;
  /** The seq of the first checkpoint. */
  floor: number;
  /** Oldest first, and never empty. */
  checkpoints: Checkpoint[];
  /** How many checkpoints have left the list since the last collection. */
  thinned: number;
  /** Claims of earlier workspaces at this prefix that must stay. */
  fences: number[];
  /** Those of `fences` whose slots may hold a record of a copy's source. */
  filled?: number[] | undefined;
  /** Markers of destroyed forks that have yet to be removed. */
  unmark: string[];
  fork?: Fork;
  destroyed?: true;
  /** The policy with which it began. Absent if that was in format 1. */
  policy?: StoredPolicy | undefined;
  /** Format 1's retention. It stays, since a reader may see this head beside a log that it read before the upgrade. */
  keepMs?: number | undefined;
  copy?: CopyState | undefined;
  /** By task, the work in the background that failed when it was last tried. */
  failures?: StoredFailures;
}

export type Head = HeadContent & { etag: string; format: number };

/** What a reader must know, beyond the format's number, to read what this release writes. */
const FEATURES = ["hashes", "merge-bases", "policy", "references", "services"];

/** Where the log ends for a reader, if not at its last record. */
export function endOfLog({ copy }: HeadContent): number | undefined {
  return copy?.updating && copy.end;
}

/** Whether records that were read under one head can be joined with those read under the other. */
export function isSameLog(a: HeadContent, b: HeadContent): boolean {
  return a.workspace === b.workspace && a.copy?.run === b.copy?.run;
}

export function newest(head: HeadContent): Checkpoint {
  return head.checkpoints.at(-1) as Checkpoint;
}

/** The head of a workspace whose log begins after `seq`. */
export function firstHead(workspace: string, seq: number, origin: Origin): HeadContent {
  return {
    workspace,
    tenure: 0,
    floor: seq,
    checkpoints: [{ seq, revision: 0 }],
    thinned: 0,
    fences: [],
    unmark: [],
    ...origin,
  };
}

export async function readHead(store: WorkspaceStore): Promise<Head | undefined> {
  const key = `${store.root}head`;
  const object = await store.objects.get(key);
  return object && { ...decodeHead(key, object.body).content, etag: object.etag };
}

export async function readExistingHead(store: WorkspaceStore): Promise<Head> {
  const head = await readHead(store);
  if (!head) throw damaged(`${store.root}head`, "is missing");
  return head;
}

/**
 * Replaces `expected`, or creates the head if that is `undefined`. Returns the head that stands afterwards.
 * `swapped: false` does not prove that `content` never stood there.
 */
export async function swapHead(
  store: WorkspaceStore,
  expected: Head | undefined,
  content: HeadContent,
): Promise<{ swapped: boolean; head: Head }> {
  const key = `${store.root}head`;
  // Rule 2: the nonce keeps two versions from sharing an ETag.
  const nonce = store.runtime.id();
  const { format: _, etag: __, ...fields } = content as Head;
  const json = JSON.stringify({ format: FORMAT, features: FEATURES, ...fields, nonce });
  const body = Buffer.from(`${json}\n${crcText(Buffer.from(json))}\n`);
  for (let tries = 0; tries < REFUSED_SWAPS; tries++) {
    const result = await store.objects.put(key, body, expected ? { ifMatch: expected.etag } : { ifAbsent: true });
    if (result.stored) return { swapped: true, head: { ...content, etag: result.etag, format: FORMAT } };

    const object = await store.objects.get(key);
    if (!object) throw damaged(key, "is missing");
    if (object.etag === expected?.etag) continue;
    const current = decodeHead(key, object.body);
    return { swapped: current.nonce === nonce, head: { ...current.content, etag: object.etag } };
  }
  const reason = `the store refuses a conditional write (If-Match) of '${key}' with the ETag that it gave itself`;
  const cure = "use a store that supports them, with no proxy that alters ETags, or mount it read-only";
  throw new FsError("ENOTSUP", reason, { cure });
}

const REFUSED_SWAPS = 3;
const TRAILER_BYTES = 10;

function crcText(bytes: Uint8Array): string {
  return crc32(bytes).toString(16).padStart(8, "0");
}

export function decodeHead(key: string, bytes: Uint8Array): { content: Omit<Head, "etag">; nonce: string } {
  const text = new TextDecoder();
  const json = bytes.subarray(0, -TRAILER_BYTES);
  if (text.decode(bytes.subarray(-TRAILER_BYTES)) !== `\n${crcText(json)}\n`) throw damaged(key, "fails its checksum");
  let stored: HeadContent & { format: number; features?: string[]; nonce: string };
  let unknown: string | undefined;
  try {
    stored = JSON.parse(text.decode(json));
    unknown = stored.format > FORMAT ? undefined : stored.features?.find((feature) => !FEATURES.includes(feature));
    if (!(stored.format > FORMAT) && unknown === undefined && !isHead(stored))
      throw new Error("a field is missing or malformed");
  } catch (error) {
    throw damaged(key, "is no head", error);
  }
  const { features: _, nonce, ...content } = stored;
  if (content.format > FORMAT) throw newerFormat(key, `is in format ${content.format}`);
  if (unknown !== undefined) throw newerFormat(key, `needs the feature ${JSON.stringify(unknown)}`);
  return { content, nonce };
}

function isHead(head: HeadContent): boolean {
  // Ids become the names of cache folders.
  const ids = [head, ...(head.fork?.ancestors ?? [])].map(({ workspace }) => workspace);
  const numbers = [head.tenure, ...head.fences, ...head.checkpoints.flatMap(({ seq, revision }) => [seq, revision])];
  return (
    ids.every((id) => /^[0-9a-f]{32}$/.test(id)) &&
    numbers.every((number) => Number.isSafeInteger(number) && number >= 0) &&
    head.checkpoints.length > 0 &&
    head.floor === head.checkpoints[0]?.seq &&
    Array.isArray(head.unmark)
  );
}
