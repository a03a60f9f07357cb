import { Transform, type TransformCallback } from "node:stream";
import type { Mask } from "./mask.ts";

const FINAL = 0x80;
const CONTROL = 0x08;
const OPCODE = 0x0f;
const SHORT_BYTES = 125;

/** Masks the messages that a WebSocket's server sends, also across fragments. A message's end is never held back. */
export class MaskedFrames extends Transform {
  readonly #mask: Mask;
  /** A frame's head, or a control frame, that has not all come. */
  #unread: Buffer = Buffer.alloc(0);
  /** The data frame whose payload is coming. */
  #frame: { left: number; isFinal: boolean } | undefined;
  /** For the next frame that is sent: the message's type, and from then on 0. */
  #opcode = 0;

  constructor(mask: Mask) {
    super();
    this.#mask = mask;
  }

  override _transform(bytes: Buffer, _: string, done: TransformCallback): void {
    this.#unread = Buffer.concat([this.#unread, bytes]);
    for (let goesOn = true; goesOn; ) goesOn = this.#frame ? this.#readPayload(this.#frame) : this.#readHead();
    done();
  }

  #readHead(): boolean {
    const [first = 0, second] = this.#unread;
    if (second === undefined) return false;
    // No mask could see into a frame that is compressed or scrambled.
    if (first & 0x70 || second & 0x80 || (first & CONTROL && second > SHORT_BYTES)) {
      this.destroy(new Error("a WebSocket's frame is not plain"));
      return false;
    }
    const headBytes = second === 127 ? 10 : second === 126 ? 4 : 2;
    if (this.#unread.length < headBytes + (first & CONTROL ? second : 0)) return false;
    const head = this.#take(headBytes);
    const length = second === 127 ? Number(head.readBigUInt64BE(2)) : second === 126 ? head.readUInt16BE(2) : second;
    if (first & CONTROL) this.push(frame(first, this.#mask.whole(this.#take(length))));
    else {
      this.#opcode ||= first & OPCODE;
      this.#frame = { left: length, isFinal: (first & FINAL) !== 0 };
    }
    return true;
  }

  /** What has come is sent on as a fragment, so that a large frame is never gathered. */
  #readPayload(current: { left: number; isFinal: boolean }): boolean {
    const piece = this.#take(current.left);
    current.left -= piece.length;
    const isLast = current.isFinal && current.left === 0;
    const payload = Buffer.concat([this.#mask.push(piece), ...(isLast ? [this.#mask.flush()] : [])]);
    if (isLast || payload.length > 0) {
      this.push(frame((isLast ? FINAL : 0) | this.#opcode, payload));
      this.#opcode = 0;
    }
    if (current.left === 0) this.#frame = undefined;
    return current.left === 0;
  }

  #take(most: number): Buffer {
    const taken = this.#unread.subarray(0, most);
    this.#unread = this.#unread.subarray(taken.length);
    return taken;
  }
}

function frame(first: number, payload: Buffer): Buffer {
  const { length } = payload;
  const wide = Buffer.alloc(8);
  wide.writeBigUInt64BE(BigInt(length));
  const size = length <= SHORT_BYTES ? [length] : length < 2 ** 16 ? [126, ...wide.subarray(6)] : [127, ...wide];
  return Buffer.concat([Buffer.from([first, ...size]), payload]);
}
