// The files of a home as one log, which a machine keeps for the next server. Each record is its length (4 bytes), its kind
// (1), the length of a name (1), the name, bytes, and a seal (16) over all of that and the seal before it. So a machine
// can cut the log short, which a crash could too, and do nothing else to it (machine rule 1).

import { createHmac, timingSafeEqual } from "node:crypto";
import { MiB } from "../../limits.ts";

/** Only the changes before an `end` count. */
const KINDS = ["write", "append", "remove", "end"] as const;
export const SEAL_BYTES = 16;
const PIECE_BYTES = MiB;

export interface FileChange {
  kind: Exclude<(typeof KINDS)[number], "end">;
  name: string;
  bytes: Buffer;
}

/** Where a log ends, and what it comes to. */
export class RecordLog {
  length = 0;
  /** It has met a record that is not ours, and reads no further. */
  isForged = false;
  seal: Buffer = Buffer.alloc(0);
  /** As the records that were read leave them. */
  readonly files: Map<string, Buffer[]> = new Map();
  readonly #key: string;
  #unread: Buffer = Buffer.alloc(0);
  /** The records since the last `end`. */
  #open: { changes: FileChange[]; records: Buffer[]; seal?: Buffer } = { changes: [], records: [] };

  constructor(key: string) {
    this.#key = key;
  }

  /** Takes in more of it, and gives the bytes that have come to count. */
  read(bytes: Buffer): Buffer[] {
    const counted: Buffer[] = [];
    this.#unread = this.#unread.length > 0 ? Buffer.concat([this.#unread, bytes]) : bytes;
    while (this.#unread.length >= 4) {
      const length = this.#unread.readUInt32BE();
      this.isForged ||= length < 6 + SEAL_BYTES || length > 2 * PIECE_BYTES;
      if (this.isForged) break;
      if (this.#unread.length < length) break;
      const record = this.#unread.subarray(0, length);
      this.#unread = this.#unread.subarray(length);
      const [body, seal] = [record.subarray(0, -SEAL_BYTES), record.subarray(-SEAL_BYTES)];
      this.isForged = !timingSafeEqual(seal, this.#sealOf(this.#open.seal ?? this.seal, body));
      if (this.isForged) break;
      const [kind, start] = [KINDS[body.readUInt8(4)], 6 + body.readUInt8(5)];
      this.#open.seal = seal;
      this.#open.records.push(record);
      if (kind && kind !== "end")
        this.#open.changes.push({ kind, name: body.toString("utf8", 6, start), bytes: body.subarray(start) });
      else counted.push(...this.#closeGroup());
    }
    return counted;
  }

  /** Forgets what has been read after the last `end`. */
  dropRest(): void {
    this.isForged = false;
    this.#unread = Buffer.alloc(0);
    this.#open = { changes: [], records: [] };
  }

  /** Gives the records that add these changes to it, as one. `files` does not follow. */
  add(changes: FileChange[]): Buffer[] {
    const records: Buffer[] = [];
    for (const { kind, name, bytes } of changes) {
      for (let at = 0; at === 0 || at < bytes.length; at += PIECE_BYTES) {
        records.push(this.#record(at === 0 ? kind : "append", name, bytes.subarray(at, at + PIECE_BYTES)));
      }
    }
    return [...records, this.#record("end", "", Buffer.alloc(0))];
  }

  #closeGroup(): Buffer[] {
    const { changes, records, seal } = this.#open;
    for (const { kind, name, bytes } of changes) {
      if (kind === "remove") this.files.delete(name);
      else if (kind === "write") this.files.set(name, [bytes]);
      else this.files.get(name)?.push(bytes);
    }
    for (const record of records) this.length += record.length;
    this.seal = seal as Buffer;
    this.#open = { changes: [], records: [] };
    return records;
  }

  #record(kind: (typeof KINDS)[number], name: string, bytes: Buffer): Buffer {
    const header = Buffer.of(0, 0, 0, 0, KINDS.indexOf(kind), name.length);
    header.writeUInt32BE(header.length + name.length + bytes.length + SEAL_BYTES);
    const body = Buffer.concat([header, Buffer.from(name), bytes]);
    this.seal = this.#sealOf(this.seal, body);
    this.length += body.length + SEAL_BYTES;
    return Buffer.concat([body, this.seal]);
  }

  #sealOf(before: Buffer, body: Buffer): Buffer {
    return createHmac("sha256", this.#key).update(before).update(body).digest().subarray(0, SEAL_BYTES);
  }
}
