import { promisify } from "node:util";
import { crc32, zstdCompress, zstdCompressSync, zstdDecompress, zstdDecompressSync } from "node:zlib";
import { damaged, newerFormat } from "../../errors.ts";
import { KiB, MiB } from "../../limits.ts";

/** Where one workspace's objects lie: in the store, and in the cache. */
export interface KeySpace {
  root: string;
  scope: string;
  /** What tells the object `name` from an earlier one of that name, in the cache. */
  versionOf(name: string): string;
}

/** A block's place in its object. `crc` covers the stored bytes. */
export interface BlockSpan {
  offset: number;
  stored: number;
  raw: number;
  crc: number;
  /** `raw` or `zstd`, unless a later release wrote it. */
  codec: string;
}

export interface PlacedBlock extends BlockSpan {
  /** A chunk of format 1 has no hash. */
  chunks: [chunk: number, skip: number, hash?: string][];
}

/** The chunks that one object holds. `generation` says which workspace of a fork's lineage wrote it. */
export interface Placement {
  generation: number;
  name: string;
  size: number;
  blocks: PlacedBlock[];
}

/** A plain object of the store, which is the whole of one chunk. */
export interface Reference {
  chunk: number;
  key: string;
  size: number;
  etag: string;
}

/** Where some chunks are. */
export interface Places {
  placements: Placement[];
  references: Reference[];
}

export interface Block extends BlockSpan {
  /** Its object's key in the store. */
  key: string;
  scope: string;
  /** Names these very bytes, across workspaces. */
  id: string;
  /** Its row in the namespace that it came from, which follows the order of writing. */
  row: number;
  /** For a slice of a referenced object, which has no `crc`. */
  reference?: Reference;
}

/** A run of a file's bytes: `length` of them, from `skip` on in a block. Without a block it is still in memory. */
export interface Piece {
  chunk: number;
  length: number;
  skip: number;
  block: Block | undefined;
}

/** The format's bound on a block, which keeps a decoder from allocating what a damaged object asks for. */
export const MAX_BLOCK_BYTES: number = 4 * MiB;

/** So many are encoded or decoded between two turns of the event loop. */
export const SLICE_BYTES: number = 512 * KiB;

/** Below this, handing work to another thread costs more than doing it. */
const QUICK_BYTES = 64 * KiB;
const SAMPLE_BYTES = 2 * KiB;
const compressOffThread = promisify(zstdCompress);
const zstdOffThread = promisify(zstdDecompress);

export function blockAt(keySpace: KeySpace, name: string, span: BlockSpan, row = 0): Block {
  const { offset, stored, raw, crc, codec } = span;
  const id = `${keySpace.scope}/${name}${keySpace.versionOf(name)}@${offset}+${stored}:${crc}`;
  return { key: keySpace.root + name, scope: keySpace.scope, id, row, offset, stored, raw, crc, codec };
}

/** Our own choice, and all that format 1 has: a block is compressed only if that makes it smaller. */
export function codecOf({ stored, raw }: Pick<BlockSpan, "stored" | "raw">): string {
  return stored < raw ? "zstd" : "raw";
}

export async function compress(bytes: Uint8Array, quickBytes: number = QUICK_BYTES): Promise<Uint8Array> {
  if (bytes.length < quickBytes) return zstdCompressSync(bytes);
  return compressOffThread(bytes, { chunkSize: Math.min(bytes.length, MiB) });
}

/** Throws unless the result has exactly `length` bytes, and never allocates much more. */
export function decompress(bytes: Uint8Array, length: number): Uint8Array {
  return ofLength(zstdDecompressSync(bytes, boundsFor(length)), length);
}

/** The same in another thread. */
export async function decompressOffThread(bytes: Uint8Array, length: number): Promise<Uint8Array> {
  return ofLength(await zstdOffThread(bytes, boundsFor(length)), length);
}

function boundsFor(length: number): { maxOutputLength: number; chunkSize: number } {
  return { maxOutputLength: length, chunkSize: Math.max(length + 1, 64) };
}

function ofLength(raw: Uint8Array, length: number): Uint8Array {
  if (raw.length !== length) throw new Error(`expected ${length} bytes and got ${raw.length}`);
  return raw;
}

export async function encodeBlock(raw: Uint8Array): Promise<Uint8Array> {
  if (raw.length >= QUICK_BYTES && looksRandom(raw)) return raw;
  const packed = await compress(raw);
  return packed.length < raw.length ? packed : raw;
}

export function isIntact(block: BlockSpan, stored: Uint8Array): boolean {
  return stored.length === block.stored && crc32(stored) === block.crc;
}

/** `stored` has passed `isIntact`. */
export function decodeBlock(block: Block, stored: Uint8Array): Uint8Array {
  if (block.codec === "raw") return stored;
  if (block.codec !== "zstd") throw newerFormat(block.key, `has a block in the codec '${block.codec}'`);
  try {
    if (block.raw > MAX_BLOCK_BYTES) throw new Error(`a block of ${block.raw} bytes is too large`);
    return decompress(stored, block.raw);
  } catch (error) {
    throw damaged(block.key, `has a block at byte ${block.offset} that cannot be decoded`, error);
  }
}

/** Archives and media are stored as they are, without the cost of trying to compress all of them. */
function looksRandom(raw: Uint8Array): boolean {
  const starts = [0, raw.length >> 1, raw.length - SAMPLE_BYTES];
  const sample = Buffer.concat(starts.map((start) => raw.subarray(start, start + SAMPLE_BYTES)));
  // Text is told by its few values, for less than it costs to set up a compressor.
  const seen = new Uint8Array(256);
  for (const byte of sample) seen[byte] = 1;
  if (seen.reduce((count, one) => count + one) < 200) return false;
  return zstdCompressSync(sample).length >= sample.length;
}
