import { createHash, hash } from "node:crypto";

/** A chunk's bytes, which nobody changes any more, and their hash. */
export interface Chunk {
  bytes: Uint8Array;
  hash: string;
}

/** 168 bits of base64url. */
export const HASH_CHARACTERS = 28;

export function hashOf(bytes: Uint8Array): string {
  return hash("sha256", bytes, "base64url").slice(0, HASH_CHARACTERS);
}

/** `hashOf` for bytes that come in parts. */
export class Hasher {
  readonly #state = createHash("sha256");

  update(bytes: Uint8Array): void {
    this.#state.update(bytes);
  }

  finish(): string {
    return this.#state.digest("base64url").slice(0, HASH_CHARACTERS);
  }
}

/** Takes a copy first, so that the hash stays true whatever the caller does with its buffer. */
export function chunkOf(bytes: Uint8Array): Chunk {
  const copy = Buffer.from(bytes);
  return { bytes: copy, hash: hashOf(copy) };
}

/** The rolling hash shifts by one bit for each byte, so it depends on the last 32. */
const WINDOW_BYTES = 32;
const GEAR = Int32Array.from({ length: 256 }, (_, byte) =>
  hash("sha256", Uint8Array.of(byte), "buffer").readInt32LE(0),
);

/**
 * Cuts one file into chunks of at most `maxBytes`. A file that fits is one chunk. A larger one is cut by its content, so
 * that an insertion changes only the chunks around it. The cuts do not depend on how the bytes arrive.
 */
export class Chunker {
  readonly #maxBytes: number;
  /** What has arrived and is in no chunk yet. At most `maxBytes`. */
  #rest: Uint8Array = new Uint8Array(0);
  #restLength = 0;
  #hasCut = false;

  constructor(maxBytes: number) {
    this.#maxBytes = maxBytes;
  }

  /** The chunks that `bytes` complete. */
  *push(bytes: Uint8Array): Generator<Chunk> {
    const maxBytes = this.#maxBytes;
    let at = 0;
    while (this.#restLength + bytes.length - at > maxBytes) {
      this.#hasCut = true;
      const kept = this.#restLength;
      const next = bytes.subarray(at, at + maxBytes - kept);
      const window = kept === 0 ? next : this.#keep(next);
      const length = firstCut(window, maxBytes);
      const chunk = chunkOf(window.subarray(0, length));
      if (length < kept) this.#rest.copyWithin(0, length, kept);
      this.#restLength = Math.max(0, kept - length);
      at += Math.max(0, length - kept);
      yield chunk;
    }
    this.#keep(bytes.subarray(at));
  }

  /** The chunks of what is left at the end of the file. */
  *flush(): Generator<Chunk> {
    for (let rest = this.#rest.subarray(0, this.#restLength); rest.length > 0; ) {
      const length = this.#hasCut ? firstCut(rest, this.#maxBytes) : rest.length;
      yield chunkOf(rest.subarray(0, length));
      rest = rest.subarray(length);
    }
  }

  /** Adds to the rest, and gives all of that. */
  #keep(bytes: Uint8Array): Uint8Array {
    const length = this.#restLength + bytes.length;
    if (length > this.#rest.length) {
      const grown = Buffer.allocUnsafe(this.#restLength === 0 ? length : this.#maxBytes);
      grown.set(this.#rest.subarray(0, this.#restLength));
      this.#rest = grown;
    }
    this.#rest.set(bytes, this.#restLength);
    this.#restLength = length;
    return this.#rest.subarray(0, length);
  }
}

/** The chunks of a file that is at hand whole. */
export function* chunksOf(bytes: Uint8Array, maxBytes: number): Generator<Chunk> {
  if (bytes.length > maxBytes) {
    const chunker = new Chunker(maxBytes);
    yield* chunker.push(bytes);
    yield* chunker.flush();
  } else if (bytes.length > 0) {
    yield chunkOf(bytes);
  }
}

/**
 * Where to divide `bytes`, of at least four times `maxBytes`, so that two appends get the chunks that one would. Both
 * parts are longer than `maxBytes`, since a shorter append is never cut.
 */
export function lateCut(bytes: Uint8Array, maxBytes: number): number {
  let at = 0;
  while (bytes.length - at > 2 * maxBytes) at += firstCut(bytes.subarray(at, at + maxBytes), maxBytes);
  return at;
}

/** No chunk but a file's last is shorter than an eighth of `maxBytes`, and the mean is about three eighths. */
function firstCut(bytes: Uint8Array, maxBytes: number): number {
  const least = Math.max(1, maxBytes >>> 3);
  const end = bytes.length;
  if (end <= least) return end;
  const mask = -1 << (32 - Math.floor(Math.log2(maxBytes / 4)));
  const gear = GEAR;
  let state = 0;
  let at = Math.max(0, least - WINDOW_BYTES);
  while (at < least) state = ((state << 1) + (gear[bytes[at++] as number] as number)) | 0;
  // Four bytes a turn, since the loop's own work is a third of the time.
  for (; at + 4 <= end; at += 4) {
    if ((state & mask) === 0) return at;
    state = ((state << 1) + (gear[bytes[at] as number] as number)) | 0;
    if ((state & mask) === 0) return at + 1;
    state = ((state << 1) + (gear[bytes[at + 1] as number] as number)) | 0;
    if ((state & mask) === 0) return at + 2;
    state = ((state << 1) + (gear[bytes[at + 2] as number] as number)) | 0;
    if ((state & mask) === 0) return at + 3;
    state = ((state << 1) + (gear[bytes[at + 3] as number] as number)) | 0;
  }
  while (at < end && (state & mask) !== 0) state = ((state << 1) + (gear[bytes[at++] as number] as number)) | 0;
  return at;
}
