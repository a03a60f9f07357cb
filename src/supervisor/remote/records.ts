import { closeSync, constants, fstatSync, ftruncateSync, openSync, readSync, renameSync, writeSync } from "node:fs";
import { join } from "node:path";
import { quietly } from "../../debug.ts";
import { MiB } from "../../limits.ts";
import type { Channel } from "../protocol/peer.ts";
import { RECORDS_WRITE, type RecordsTip } from "../protocol/remote.ts";

const { O_CREAT, O_NONBLOCK, O_RDONLY, O_WRONLY } = constants;

/** What one server leaves on the machine for the next. To the supervisor it is only bytes. */
export class Records {
  readonly #path: string;

  constructor(state: string) {
    this.#path = join(state, "records");
  }

  /** At once, so that it is done before any later request begins. */
  write(message: Uint8Array): true {
    const bytes = Buffer.from(message.buffer, message.byteOffset, message.length);
    const [kind, offset, piece] = [bytes[0], bytes.readUIntBE(1, 6), bytes.subarray(7)];
    const path = kind === RECORDS_WRITE.append ? this.#path : `${this.#path}.draft`;
    const file = openSync(path, O_WRONLY | O_CREAT | O_NONBLOCK, 0o600);
    try {
      if (fstatSync(file).size < offset) throw new Error("the records lack an earlier piece");
      ftruncateSync(file, offset);
      for (let done = 0; done < piece.length; )
        done += writeSync(file, piece, done, piece.length - done, offset + done);
    } finally {
      closeSync(file);
    }
    if (kind === RECORDS_WRITE.lastOfDraft) renameSync(path, this.#path);
    return true;
  }

  async read({ length, tail }: RecordsTip, channel: Channel): Promise<void> {
    const file = quietly(() => openSync(this.#path, O_RDONLY | O_NONBLOCK));
    if (file === undefined) return channel.send(0);
    const readAt = (position: number, count: number): Buffer => {
      const bytes = Buffer.allocUnsafe(count);
      return bytes.subarray(0, readSync(file, bytes, 0, count, position));
    };
    try {
      const last = Buffer.from(tail, "base64");
      let at = readAt(length - last.length, last.length).equals(last) ? length : 0;
      await channel.send(at);
      for (let piece = readAt(at, MiB); piece.length > 0; piece = readAt(at, MiB)) {
        at += piece.length;
        await channel.send(piece);
      }
    } finally {
      closeSync(file);
    }
  }
}
