import { crc32 } from "node:zlib";
import { damaged, FsError, newerFormat } from "../../../errors.ts";
import { GiB, MiB } from "../../../limits.ts";
import { compress, decompress, decompressOffThread } from "../../blocks/block.ts";

// A frame is compressed bytes behind a header: magic, format, raw length, packed length and checksum.

/** What this release writes. It reads every earlier one too. */
export const FORMAT = 2;

const HEADER_BYTES = 20;
const CRC_AT = 16;
/** Frames are padded to keep to this, so that a small object cannot make a reader allocate much. */
const MAX_RATIO = 256;
/** A small image is mostly empty pages, which compress at once. */
const QUICK_BYTES = MiB / 4;
/** Below this, decompressing takes a few milliseconds. */
const LARGE_BYTES = 4 * MiB;
const KINDS = {
  record: { magic: "S3CR", maxBytes: 500 * MiB },
  checkpoint: { magic: "S3CC", maxBytes: GiB - MiB },
  index: { magic: "S3CI", maxBytes: 500 * MiB },
} as const;

export type FrameKind = keyof typeof KINDS;

export async function encodeFrame(kind: FrameKind, raw: Uint8Array): Promise<Buffer> {
  const { magic, maxBytes } = KINDS[kind];
  if (raw.length > maxBytes) throw new FsError("EFBIG", `a ${kind} holds at most ${maxBytes} bytes of metadata`);
  const packed = await compress(raw, QUICK_BYTES);
  const frame = Buffer.alloc(paddedLength(raw.length, packed.length));
  frame.write(magic, "latin1");
  frame.writeUInt32LE(FORMAT, 4);
  frame.writeUInt32LE(raw.length, 8);
  frame.writeUInt32LE(packed.length, 12);
  frame.set(packed, HEADER_BYTES);
  frame.writeUInt32LE(checksum(frame), CRC_AT);
  return frame;
}

/** How long the frame at the start of `bytes` claims to be. */
export function frameLength(bytes: Uint8Array): number {
  if (bytes.length < HEADER_BYTES) return HEADER_BYTES;
  const header = asBuffer(bytes);
  return paddedLength(header.readUInt32LE(8), header.readUInt32LE(12));
}

export function frameCrc(frame: Uint8Array): number {
  return asBuffer(frame).readUInt32LE(CRC_AT);
}

/** Decodes the frame at the start of `bytes`. */
export function decodeFrame(kind: FrameKind, key: string, bytes: Uint8Array): Uint8Array {
  const { packed, rawLength } = checkFrame(kind, key, bytes);
  try {
    return decompress(packed, rawLength);
  } catch (error) {
    throw undecodable(key, error);
  }
}

/** Checks the frame at once, and throws if it is damaged. A large one is then decompressed in another thread. */
export function startDecoding(kind: FrameKind, key: string, bytes: Uint8Array): Uint8Array | Promise<Uint8Array> {
  if (bytes.length < LARGE_BYTES) return decodeFrame(kind, key, bytes);
  const { packed, rawLength } = checkFrame(kind, key, bytes);
  return decompressOffThread(packed, rawLength).catch((error) => {
    throw undecodable(key, error);
  });
}

function undecodable(key: string, error: unknown): FsError {
  return damaged(key, "cannot be decoded", error);
}

function checkFrame(kind: FrameKind, key: string, bytes: Uint8Array): { packed: Uint8Array; rawLength: number } {
  const length = frameLength(bytes);
  if (length > bytes.length) throw damaged(key, "is cut short");
  const frame = asBuffer(bytes.subarray(0, length));
  if (frameCrc(frame) !== checksum(frame)) throw damaged(key, "fails its checksum");
  const format = frame.readUInt32LE(4);
  if (format > FORMAT) throw newerFormat(key, `is in format ${format}`);
  const rawLength = frame.readUInt32LE(8);
  const { magic, maxBytes } = KINDS[kind];
  if (frame.toString("latin1", 0, 4) !== magic || rawLength > maxBytes) throw damaged(key, `is no ${kind}`);
  return { packed: frame.subarray(HEADER_BYTES, HEADER_BYTES + frame.readUInt32LE(12)), rawLength };
}

function paddedLength(raw: number, packed: number): number {
  return HEADER_BYTES + Math.max(packed, Math.ceil(raw / MAX_RATIO));
}

function checksum(frame: Uint8Array): number {
  return crc32(frame.subarray(HEADER_BYTES), crc32(frame.subarray(0, CRC_AT)));
}

function asBuffer(bytes: Uint8Array): Buffer {
  return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
}
