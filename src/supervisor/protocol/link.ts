// A packet is the length of its body (4 bytes), how many bytes of bodies its sender has received (6), and the body.

import type { Duplex } from "node:stream";
import { logging } from "../../debug.ts";
import { FsError } from "../../errors.ts";
import { Connection, type Wire } from "./connection.ts";
import { breach } from "./frames.ts";
import type { Handlers } from "./peer.ts";
import { Queue } from "./queue.ts";

const HEADER_BYTES = 10;
/** In place of a length: its sender will not come back. */
const GOODBYE = 0xffffffff;
/** No more is sent while this much is unacknowledged. */
const REPLAY_BYTES = 4 * 1024 * 1024;
const ACKNOWLEDGE_BYTES = 128 * 1024;
/** Senders wait while this much has not left. */
const BACKLOG_BYTES = 1024 * 1024;
/** Credit waits for no room, so a machine that sends and never reads would make it pile up. */
export const BACKLOG_FRAMES = 131_072;
/** Smaller frames are joined into one write. */
const BATCH_BYTES = 32 * 1024;

/**
 * Machine rule 8: one connection over one stream after another. What the other side has not acknowledged is kept, and
 * a new stream starts at the byte where the last one broke, so nothing arrives twice.
 */
export class Link implements Wire {
  readonly connection: Connection;
  queued = 0;
  written = 0;
  received = 0;
  readonly #onBreak: () => void;
  readonly #mostUnsent: number;
  readonly #unsent = new Queue<Buffer>();
  readonly #unacknowledged = new Queue<Buffer>();
  /** Where in the stream the first of those starts. */
  #kept = 0;
  #acknowledged = 0;
  #told = 0;
  #stream: Duplex | undefined;
  #isFull = false;
  #isDue = false;
  #room: PromiseWithResolvers<void> | undefined;

  /** After `onBreak`, its owner either attaches another stream or ends the connection. */
  constructor(side: "server" | "machine", handlers: () => Handlers, onBreak: () => void) {
    this.connection = new Connection(side, this, handlers);
    this.#onBreak = onBreak;
    this.#mostUnsent = side === "server" ? BACKLOG_FRAMES : Infinity;
  }

  /** `arrived` is the other side's `received`. The stream is paused, and nothing of it has been taken but the greeting. */
  attach(stream: Duplex, arrived: number): void {
    this.detach();
    if (!this.connection.isOpen) {
      stream.destroy();
      return;
    }
    this.#stream = stream;
    if (!this.#acknowledge(arrived)) return;
    const again = [...this.#unacknowledged.clear(), ...this.#unsent.clear()];
    for (const [index, part] of again.entries()) this.#unsent.push(index ? part : part.subarray(arrived - this.#kept));
    this.#kept = this.written = arrived;
    this.#told = this.received;
    this.#isFull = false;
    const broken = (): void => {
      if (this.#stream === stream) this.break();
    };
    stream.on("error", logging(broken)).on("end", broken).on("close", broken).on("data", this.#packetReader(stream));
    stream.on("drain", () => {
      if (this.#stream !== stream) return;
      this.#isFull = false;
      this.#flush();
    });
    stream.resume();
    if (stream.destroyed) broken();
    else this.#schedule();
  }

  /** Takes nothing more from the present stream, so that `received` stands still. */
  detach(): void {
    const stream = this.#stream;
    this.#stream = undefined;
    stream?.destroy();
  }

  /** Gives up the present stream, as if it had broken. */
  break(): void {
    if (!this.#stream) return;
    this.detach();
    this.#onBreak();
  }

  write(frame: Buffer): void {
    if (!this.connection.isOpen) return;
    this.#unsent.push(frame);
    this.queued += frame.length;
    this.#schedule();
  }

  room(): Promise<void> | undefined {
    if (this.queued - this.written < BACKLOG_BYTES || !this.connection.isOpen) return undefined;
    this.#room ??= Promise.withResolvers();
    return this.#room.promise;
  }

  end(): void {
    this.#flush();
    const stream = this.#stream;
    this.#stream = undefined;
    this.#unsent.clear();
    this.#unacknowledged.clear();
    this.#room?.resolve();
    if (!stream) return;
    stream.end(this.#header(GOODBYE));
    // The other side need not read, or close.
    setTimeout(() => stream.destroy(), 2000).unref();
  }

  #schedule(): void {
    if (this.#isDue) return;
    this.#isDue = true;
    process.nextTick(() => {
      this.#isDue = false;
      this.#flush();
      if (this.#unsent.length > this.#mostUnsent)
        this.connection.end(new FsError("EIO", "the sandbox has stopped reading"));
    });
  }

  #flush(): void {
    while (this.#stream && !this.#isFull) {
      const parts: Buffer[] = [];
      let length = 0;
      while (length < BATCH_BYTES && this.written + length - this.#acknowledged < REPLAY_BYTES) {
        const part = this.#unsent.shift();
        if (!part) break;
        parts.push(part);
        this.#unacknowledged.push(part);
        length += part.length;
      }
      if (length === 0 && this.received - this.#told < ACKNOWLEDGE_BYTES) break;
      this.written += length;
      const stream = this.#stream;
      const large = (parts.at(-1)?.length ?? 0) >= BATCH_BYTES ? parts.pop() : undefined;
      this.#isFull = !stream.write(Buffer.concat([this.#header(length), ...parts]));
      if (large) this.#isFull = !stream.write(large);
    }
    if (this.queued - this.written >= BACKLOG_BYTES) return;
    this.#room?.resolve();
    this.#room = undefined;
  }

  #header(length: number): Buffer {
    const header = Buffer.allocUnsafe(HEADER_BYTES);
    header.writeUInt32BE(length);
    header.writeUIntBE(this.received, 4, 6);
    this.#told = this.received;
    return header;
  }

  #acknowledge(count: number): boolean {
    if (!Number.isInteger(count) || count < this.#acknowledged || count > this.written) {
      this.connection.end(breach("a receipt for what was not sent"));
      return false;
    }
    this.#acknowledged = count;
    for (let part = this.#unacknowledged.first; part; part = this.#unacknowledged.first) {
      if (this.#kept + part.length > count) break;
      this.#kept += part.length;
      this.#unacknowledged.shift();
    }
    return true;
  }

  #packetReader(stream: Duplex): (chunk: Buffer) => void {
    const header = Buffer.alloc(HEADER_BYTES);
    let filled = 0;
    let left = 0;
    return (chunk) => {
      for (let at = 0; at < chunk.length && this.#stream === stream; ) {
        const part = chunk.subarray(at, at + (left || HEADER_BYTES - filled));
        at += part.length;
        if (left > 0) {
          left -= part.length;
          this.received += part.length;
          this.connection.push(part);
          continue;
        }
        filled += part.copy(header, filled);
        if (filled < HEADER_BYTES) break;
        filled = 0;
        left = header.readUInt32BE();
        if (left === GOODBYE) this.connection.end(new FsError("EIO", "the connection to the sandbox was ended"));
        else this.#acknowledge(header.readUIntBE(4, 6));
      }
      this.#schedule();
    };
  }
}
