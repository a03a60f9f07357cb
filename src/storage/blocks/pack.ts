import { crc32 } from "node:zlib";
import { logCaught } from "../../debug.ts";
import { CountingPacer } from "../../pacer.ts";
import { codecOf, encodeBlock, type PlacedBlock, SLICE_BYTES } from "./block.ts";

export type Chunks = Map<number, Uint8Array>;

export interface EncodedBlock {
  /** Its offset counts from the first block. */
  placed: PlacedBlock;
  raw: Uint8Array;
  stored: Uint8Array;
}

/** Lays chunks into blocks in their order, so that neighbouring files share one. No chunk is split. */
export async function encodeBlocks(
  chunks: Chunks,
  blockBytes: number,
  hashes?: ReadonlyMap<number, string>,
): Promise<EncodedBlock[]> {
  const groups: { chunks: PlacedBlock["chunks"]; parts: Uint8Array[]; size: number }[] = [];
  for (const [chunk, bytes] of chunks) {
    let group = groups.at(-1);
    if (!group || group.size + bytes.length > blockBytes) {
      group = { chunks: [], parts: [], size: 0 };
      groups.push(group);
    }
    const hash = hashes?.get(chunk);
    group.chunks.push(hash ? [chunk, group.size, hash] : [chunk, group.size]);
    group.parts.push(bytes);
    group.size += bytes.length;
  }

  const pacer = new CountingPacer(SLICE_BYTES);
  const encoding: Promise<Omit<EncodedBlock, "placed"> & Pick<PlacedBlock, "chunks">>[] = [];
  for (const { chunks, parts, size } of groups) {
    const pause = pacer.before(size);
    if (pause) await pause;
    const raw = parts.length === 1 ? (parts[0] as Uint8Array) : Buffer.concat(parts);
    const block = encodeBlock(raw).then((stored) => ({ chunks, raw, stored }));
    // A failure is met below.
    block.catch(logCaught);
    encoding.push(block);
  }
  const encoded = await Promise.all(encoding);
  let end = 0;
  return encoded.map(({ chunks, raw, stored }) => {
    const sizes = { stored: stored.length, raw: raw.length };
    const placed = { offset: end, ...sizes, crc: crc32(stored), codec: codecOf(sizes), chunks };
    end += stored.length;
    return { placed, raw, stored };
  });
}

/**
 * The bytes of a pack. `blocks` and `chunks` then point into it where they can, so that an upload holds its data once.
 * `onCopied` gets each chunk that is no longer needed.
 */
export function joinBlocks(blocks: EncodedBlock[], chunks: Chunks, onCopied?: (bytes: Uint8Array) => void): Uint8Array {
  const body = Buffer.concat(blocks.map((block) => block.stored));
  for (const block of blocks) {
    const { offset, stored, raw, chunks: places } = block.placed;
    block.stored = body.subarray(offset, offset + stored);
    if (stored < raw) continue;
    block.raw = block.stored;
    for (const [index, [chunk, skip]] of places.entries()) {
      onCopied?.(chunks.get(chunk) as Uint8Array);
      chunks.set(chunk, block.raw.subarray(skip, places[index + 1]?.[1]));
    }
  }
  return body;
}

export function byteCount(chunks: Chunks): number {
  let count = 0;
  for (const bytes of chunks.values()) count += bytes.length;
  return count;
}
