// A frame is its type (1 byte), its channel (4), the length of its body (4), and the body.
// None is cut from the pool of small buffers, since a few bytes that wait would keep a whole slab of it in memory.

import { FsError } from "../../errors.ts";
import type { Message } from "./peer.ts";

export const FRAME = { open: 1, json: 2, bytes: 3, end: 4, close: 5, credit: 6 } as const;
export const HEADER_BYTES = 9;

export interface Frame {
  type: number;
  id: number;
  body: Buffer;
}

/** The other side has broken the protocol, which ends the connection. */
export function breach(what: string): FsError {
  return new FsError("EIO", `the connection to the sandbox carried ${what}`);
}

export function frameOf(type: number, id: number, ...parts: (string | Uint8Array)[]): Buffer {
  const length = parts.reduce((sum, part) => sum + Buffer.byteLength(part), 0);
  const frame = Buffer.allocUnsafeSlow(HEADER_BYTES + length);
  frame[0] = type;
  frame.writeUInt32BE(id, 1);
  frame.writeUInt32BE(length, 5);
  let at = HEADER_BYTES;
  for (const part of parts) {
    if (typeof part === "string") at += frame.write(part, at);
    else {
      frame.set(part, at);
      at += part.length;
    }
  }
  return frame;
}

export function encode(message: Message): [type: number, body: string | Uint8Array] {
  return message instanceof Uint8Array ? [FRAME.bytes, message] : [FRAME.json, JSON.stringify(message)];
}

export function decode(type: number | undefined, body: Buffer): unknown {
  if (type === FRAME.bytes) return body;
  if (type !== FRAME.json) throw breach("a message of an unknown type");
  try {
    return JSON.parse(body.toString());
  } catch (cause) {
    throw Object.assign(breach("a message that is not JSON"), { cause });
  }
}

/** Cuts a stream into frames. `check` sees each header before any room is made for its body. */
export class FrameReader {
  readonly #check: (type: number, id: number, length: number) => void;
  readonly #take: (frame: Frame) => void;
  readonly #header = Buffer.alloc(HEADER_BYTES);
  #frame: Frame | undefined;
  #filled = 0;

  constructor(check: (type: number, id: number, length: number) => void, take: (frame: Frame) => void) {
    this.#check = check;
    this.#take = take;
  }

  push(chunk: Buffer): void {
    for (let at = 0; at < chunk.length; ) {
      const target = this.#frame?.body ?? this.#header;
      const count = Math.min(target.length - this.#filled, chunk.length - at);
      chunk.copy(target, this.#filled, at, at + count);
      at += count;
      this.#filled += count;
      if (this.#filled < target.length) return;
      this.#filled = 0;
      if (!this.#frame) {
        const [type, id, length] = [target.readUInt8(0), target.readUInt32BE(1), target.readUInt32BE(5)];
        this.#check(type, id, length);
        // A body that waits to be read must not keep a much larger chunk in memory.
        const isLent = length <= chunk.length - at && 2 * length >= chunk.buffer.byteLength;
        this.#frame = { type, id, body: isLent ? chunk.subarray(at, at + length) : Buffer.allocUnsafeSlow(length) };
        if (isLent) at += length;
        else if (length > 0) continue;
      }
      const frame = this.#frame;
      this.#frame = undefined;
      this.#take(frame);
    }
  }
}
