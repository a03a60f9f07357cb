import { crc32 } from "node:zlib";
import { damaged, FsError } from "../../../errors.ts";
import type { StoredFailures } from "../background-failures.ts";
import type { WorkspaceStore } from "../workspace-store.ts";
import { FORMAT, newerFormat } from "./frame.ts";
import type { ImageRef } from "./record.ts";

/** The namespace at `seq`. The one without an image is where the workspace begins: empty, or its fork's snapshot. */
export interface Checkpoint {
  seq: number;
  revision: number;
  image?: ImageRef & { size: number };
}

export interface Fork {
  /** Oldest first; the last is the parent. */
  ancestors: { prefix: string; workspace: string }[];
  snapshot: string;
  image: ImageRef;
  /** The key of this fork's marker, under its parent. */
  marker: string;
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
  /** Markers of destroyed forks that have yet to be removed. */
  unmark: string[];
  fork?: Fork;
  destroyed?: true;
  /** The last retention that a writer asked for, so that one which names none does not cut it short. */
  keepMs?: number;
  /** By task, the work in the background that failed when it was last tried. */
  failures?: StoredFailures;
}

export type Head = HeadContent & { etag: string };

export function newest(head: HeadContent): Checkpoint {
  return head.checkpoints.at(-1) as Checkpoint;
}

/** The head of a workspace whose log begins after `seq`. */
export function firstHead(workspace: string, seq: number, fork: Fork | undefined): HeadContent {
  return {
    workspace,
    tenure: 0,
    floor: seq,
    checkpoints: [{ seq, revision: 0 }],
    thinned: 0,
    fences: [],
    unmark: [],
    fork,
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
  const json = JSON.stringify({ format: FORMAT, ...content, etag: undefined, nonce });
  const body = Buffer.from(`${json}\n${crcText(Buffer.from(json))}\n`);
  for (let tries = 0; tries < REFUSED_SWAPS; tries++) {
    const result = await store.objects.put(key, body, expected ? { ifMatch: expected.etag } : { ifAbsent: true });
    if (result.stored) return { swapped: true, head: { ...content, etag: result.etag } };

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

export function decodeHead(key: string, bytes: Uint8Array): { content: HeadContent; nonce: string } {
  const text = new TextDecoder();
  const json = bytes.subarray(0, -TRAILER_BYTES);
  if (text.decode(bytes.subarray(-TRAILER_BYTES)) !== `\n${crcText(json)}\n`) throw damaged(key, "fails its checksum");
  let stored: HeadContent & { format: number; nonce: string };
  try {
    stored = JSON.parse(text.decode(json));
    if (!(stored.format > FORMAT) && !isHead(stored)) throw new Error("a field is missing or malformed");
  } catch (error) {
    throw damaged(key, "is no head", error);
  }
  const { format, nonce, ...content } = stored;
  if (format > FORMAT) throw newerFormat(key, format);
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
