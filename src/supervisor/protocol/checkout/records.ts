import { FsError } from "../../../errors.ts";
import { KiB, MiB } from "../../../limits.ts";
import type { Channel } from "../peer.ts";

// A checkout's requests carry many small values and pieces of files, so they are packed into large messages. Each
// frame has a byte for its kind and four for its length.

const KIND = { value: 0, partOfValue: 1, bytes: 2 };
const HEADER_BYTES = 5;
const BATCH_BYTES = 256 * KiB;
/** No piece of a file is longer, nor any part of a value. */
export const PIECE_BYTES: number = MiB;
/** Enough for the hashes of the largest file that a scan takes. */
const VALUE_BYTES = 256 * MiB;

export class RecordWriter {
  readonly #channel: Pick<Channel, "send">;
  #buffer = Buffer.allocUnsafe(4 * KiB);
  #length = 0;

  constructor(channel: Pick<Channel, "send">) {
    this.#channel = channel;
  }

  /** It is time to `flush`. */
  get isFull(): boolean {
    return this.#length >= BATCH_BYTES;
  }

  value(value: unknown): void {
    const json = JSON.stringify(value);
    if (3 * json.length <= PIECE_BYTES) {
      const at = this.#reserve(3 * json.length);
      this.#close(KIND.value, this.#buffer.write(json, at));
      return;
    }
    const bytes = Buffer.from(json);
    for (let at = 0; at < bytes.length; at += PIECE_BYTES) {
      this.#frame(
        at + PIECE_BYTES < bytes.length ? KIND.partOfValue : KIND.value,
        bytes.subarray(at, at + PIECE_BYTES),
      );
    }
  }

  /** More than a piece arrives as several. */
  bytes(bytes: Uint8Array): void {
    for (let at = 0; at < bytes.length; at += PIECE_BYTES)
      this.#frame(KIND.bytes, bytes.subarray(at, at + PIECE_BYTES));
  }

  /** Resolves when the other side has room for more. */
  async flush(): Promise<void> {
    const sent: Promise<void>[] = [];
    let start = 0;
    for (let end = 0; end < this.#length; ) {
      end += HEADER_BYTES + this.#buffer.readUInt32BE(end + 1);
      if (end < this.#length && end - start < PIECE_BYTES) continue;
      sent.push(this.#channel.send(this.#buffer.subarray(start, end)));
      start = end;
    }
    this.#length = 0;
    await Promise.all(sent);
  }

  #frame(kind: number, bytes: Uint8Array): void {
    const at = this.#reserve(bytes.length);
    this.#buffer.set(bytes, at);
    this.#close(kind, bytes.length);
  }

  /** Where the body of the next frame begins. */
  #reserve(bytes: number): number {
    const start = this.#length + HEADER_BYTES;
    if (start + bytes > this.#buffer.length) {
      const grown = Buffer.allocUnsafe(2 * (start + bytes));
      this.#buffer.copy(grown, 0, 0, this.#length);
      this.#buffer = grown;
    }
    return start;
  }

  #close(kind: number, bytes: number): void {
    this.#buffer[this.#length] = kind;
    this.#buffer.writeUInt32BE(bytes, this.#length + 1);
    this.#length += HEADER_BYTES + bytes;
  }
}

export class RecordReader {
  readonly #receive: () => Promise<unknown>;
  #message: Buffer = Buffer.alloc(0);
  #at = 0;

  constructor(channel: Pick<Channel, "receive">) {
    this.#receive = () => channel.receive();
  }

  /** Whether more has arrived already. */
  get hasMore(): boolean {
    return this.#at < this.#message.length;
  }

  /** A value or a piece. Undefined at the end. An empty message is only a sign of life. */
  async next(): Promise<unknown> {
    const parts: Buffer[] = [];
    for (let bytes = 0; ; ) {
      while (!this.hasMore) {
        const message = await this.#receive();
        if (message === undefined && parts.length === 0) return undefined;
        if (!(message instanceof Uint8Array)) throw malformed("a message that is no bytes");
        this.#message = Buffer.from(message.buffer, message.byteOffset, message.length);
        this.#at = 0;
      }
      const message = this.#message;
      const start = this.#at + HEADER_BYTES;
      const end = start <= message.length ? start + message.readUInt32BE(this.#at + 1) : Infinity;
      if (end > message.length) throw malformed("a record that is cut short");
      const kind = message[this.#at];
      this.#at = end;
      if (kind === KIND.bytes && parts.length === 0) return message.subarray(start, end);
      if (kind === KIND.value && parts.length === 0) return parse(message.toString("utf8", start, end));
      bytes += end - start;
      parts.push(message.subarray(start, end));
      if (bytes > VALUE_BYTES || parts.length > VALUE_BYTES / PIECE_BYTES) throw malformed("a record that is too long");
      if (kind === KIND.value) return parse(Buffer.concat(parts).toString());
      if (kind !== KIND.partOfValue) throw malformed("a record of an unknown kind");
    }
  }
}

function parse(json: string): unknown {
  try {
    return JSON.parse(json);
  } catch (cause) {
    throw malformed("a record that is no JSON", cause);
  }
}

export function malformed(what: string, cause?: unknown): FsError {
  return new FsError("EIO", `the sandbox's supervisor sent ${what}`, { cure: "run the command again", cause });
}
