import {
  appendFileSync,
  closeSync,
  existsSync,
  mkdirSync,
  openSync,
  readdirSync,
  readFileSync,
  readSync,
  renameSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { readFile } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { logCaught, logging, quietly } from "../../debug.ts";
import { FsError } from "../../errors.ts";
import { lstatIfAny } from "../../host/folder.ts";
import { journalFolders, UNSAVED_FILE } from "../../host/home-records.ts";
import { MiB } from "../../limits.ts";
import type { Peer } from "../../supervisor/protocol/peer.ts";
import { RECORDS_WRITE, type RecordsTip } from "../../supervisor/protocol/remote.ts";
import { inTime } from "./approach.ts";
import { type FileChange, RecordLog } from "./record-log.ts";
import type { Target } from "./types.ts";

/** Of a file that has been sent. A file that has only grown still has `tail` where it ended. */
interface Sent {
  ino: bigint;
  ctimeNs: bigint;
  size: number;
  tail: Buffer;
}

const TAIL_BYTES = 128;
const NONE: Buffer = Buffer.alloc(0);

/** The folder of a home that has the manifest of the Nth attached folder. */
export function attachedFolder(index: number): string {
  return `attached-${index}`;
}

/**
 * Any server may adopt a remote machine, so what a home says of its checkout is kept there too: the manifest, the
 * deliveries, the mark of unsaved work and the journal. The machine's copy decides. This host keeps the log as well, so that
 * only what is new must travel.
 */
export class HomeRecords {
  readonly #home: string;
  readonly #key: string;
  readonly #path: string;
  /** The files outside the journal. */
  readonly #names: string[];
  readonly #sent = new Map<string, Sent>();
  #log: RecordLog;
  /** What this host's copy of the log lacks. It starts at `from`. */
  #fetched: { from: number; records: Buffer[] } | undefined;
  /** The machine's copy may lack anything. */
  #isBroken = false;
  #written: Promise<unknown> = Promise.resolve();

  constructor({ home, key, attached }: Target) {
    this.#home = home;
    this.#key = key;
    this.#path = join(home, "records");
    this.#names = ["manifest", "deliveries", UNSAVED_FILE, ...attached.map((_, n) => `${attachedFolder(n)}/manifest`)];
    this.#log = new RecordLog(key);
  }

  /** Brings the log in memory up to the machine's. It writes nothing. */
  async fetch(peer: Peer): Promise<void> {
    if (!this.#fetched) this.#log.read((await readFile(this.#path).catch(logCaught)) ?? NONE);
    this.#log.dropRest();
    const tip: RecordsTip = { length: this.#log.length, tail: this.#log.seal.toString("base64") };
    const channel = peer.open("records.read", tip);
    try {
      if ((await inTime(channel.receive())) !== tip.length) this.#log = new RecordLog(this.#key);
      this.#fetched = { from: this.#log.length, records: [] };
      for (
        let piece = await inTime(channel.receive());
        piece instanceof Uint8Array && piece.length > 0;
        piece = await inTime(channel.receive())
      ) {
        for (const record of this.#log.read(Buffer.from(piece))) this.#fetched.records.push(record);
        if (this.#log.isForged) break;
      }
    } finally {
      this.#log.dropRest();
      channel.close();
    }
  }

  /** Whether the machine's journal has the process whose folder this is. */
  knows(folder: string): boolean {
    return this.#log.files.has(`journal/${basename(folder)}/process.json`);
  }

  /** For an observer that has the home's lock. What the journal says is written once, so nothing is replaced. */
  copyJournal(): void {
    for (const [name, pieces] of this.#log.files) {
      if (name.startsWith("journal/") && !existsSync(join(this.#home, name))) this.#writeFile(name, pieces);
    }
  }

  /** The same for the mark, which is of no concern here while another server `isDriving`. */
  copyMark(isDriving: boolean): void {
    const pieces = isDriving ? undefined : this.#log.files.get(UNSAVED_FILE);
    if (pieces) this.#writeFile(UNSAVED_FILE, pieces);
    else rmSync(join(this.#home, UNSAVED_FILE), { force: true });
  }

  /** For the driver, once: makes the home's files those of the log. What only this host's journal has is kept. */
  restore(): void {
    const { files } = this.#log;
    const { from = 0, records = [] } = this.#fetched ?? {};
    const kept = from > 0 ? readFileSync(this.#path).subarray(0, from) : NONE;
    if (records.length > 0 || Number(lstatIfAny(this.#path)?.size) !== from)
      this.#writeFile("records", [kept, ...records]);
    for (const name of this.#names) if (!files.has(name)) rmSync(join(this.#home, name), { force: true });
    for (const [name, pieces] of files) {
      const bytes = Buffer.concat(pieces);
      if (!quietly(() => readFileSync(join(this.#home, name)))?.equals(bytes)) this.#writeFile(name, [bytes]);
      this.#changeOf(name);
    }
    files.clear();
    this.#fetched = { from, records: [] };
  }

  /** Sends what has changed, ahead of any later request. Returns whether there was any. */
  push(peer: Peer): boolean {
    const live = [...this.#sent.values()].reduce((sum, { size }) => sum + size, 0);
    const isAfresh = this.#isBroken || this.#log.length > 3 * live + MiB;
    if (isAfresh) {
      this.#sent.clear();
      this.#log = new RecordLog(this.#key);
    }
    // Until it is all on its way.
    this.#isBroken = true;
    const changes = this.#changes();
    let offset = this.#log.length;
    const pieces = changes.length > 0 || isAfresh ? inMessages(this.#log.add(changes)) : [];
    const answers = pieces.map((piece, n) => {
      const header = Buffer.alloc(7);
      header[0] = !isAfresh
        ? RECORDS_WRITE.append
        : n < pieces.length - 1
          ? RECORDS_WRITE.draft
          : RECORDS_WRITE.lastOfDraft;
      header.writeUIntBE(offset, 1, 6);
      offset += piece.length;
      return peer.call("records.write", Buffer.concat([header, piece]), { background: true });
    });
    this.#isBroken = false;
    if (pieces.length === 0) return false;
    // The machine writes a piece only behind all the earlier ones.
    this.#written = Promise.all(answers);
    this.#written.catch(
      logging(() => {
        this.#isBroken = true;
      }),
    );
    quietly(() => (isAfresh ? this.#writeFile("records", pieces) : appendFileSync(this.#path, Buffer.concat(pieces))));
    return true;
  }

  /** Resolves once the machine has all that was pushed. */
  async written(): Promise<void> {
    await inTime(this.#written).catch((cause) => {
      if (cause instanceof FsError) throw cause;
      throw new FsError("EIO", `the machine could not keep the checkout's records: ${cause.message}`, { cause });
    });
  }

  #changes(): FileChange[] {
    const journal = journalFolders(this.#home).flatMap((folder) => {
      const prefix = `journal/${basename(folder)}/`;
      return (quietly(() => readdirSync(folder)) ?? []).flatMap((name) =>
        name.endsWith(".json") ? prefix + name : [],
      );
    });
    const present = new Set(journal);
    const gone = [...this.#sent.keys()].filter((name) => name.startsWith("journal/") && !present.has(name));
    return [...this.#names, ...journal.filter((name) => !this.#sent.has(name)), ...gone].flatMap(
      (name) => this.#changeOf(name) ?? [],
    );
  }

  /** It counts as sent from now on. */
  #changeOf(name: string): FileChange | undefined {
    const path = join(this.#home, name);
    const [stats, sent] = [lstatIfAny(path), this.#sent.get(name)];
    if (!stats) return this.#sent.delete(name) ? { kind: "remove", name, bytes: NONE } : undefined;
    const { ino, ctimeNs } = stats;
    const size = Number(stats.size);
    if (sent?.ino === ino && sent.size === size && sent.ctimeNs === ctimeNs) return undefined;
    const grown =
      sent?.ino === ino && sent.size < size && name !== UNSAVED_FILE
        ? readFrom(path, sent.size - sent.tail.length, size)
        : undefined;
    const isAppend = sent && grown?.subarray(0, sent.tail.length).equals(sent.tail);
    const bytes = isAppend && grown ? grown : readFrom(path, 0, size);
    this.#sent.set(name, { ino, ctimeNs, size, tail: Buffer.from(bytes.subarray(-TAIL_BYTES)) });
    return isAppend
      ? { kind: "append", name, bytes: bytes.subarray(sent.tail.length) }
      : { kind: "write", name, bytes };
  }

  #writeFile(name: string, pieces: Buffer[]): void {
    const path = join(this.#home, name);
    mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
    writeFileSync(`${path}.draft`, Buffer.concat(pieces), { mode: 0o600 });
    renameSync(`${path}.draft`, path);
  }
}

function readFrom(path: string, start: number, end: number): Buffer {
  const bytes = Buffer.allocUnsafe(end - start);
  const file = openSync(path, "r");
  try {
    return bytes.subarray(0, readSync(file, bytes, 0, bytes.length, start));
  } finally {
    closeSync(file);
  }
}

function inMessages(records: Buffer[]): Buffer[] {
  const all = Buffer.concat(records);
  return Array.from({ length: Math.ceil(all.length / MiB) }, (_, n) => all.subarray(n * MiB, (n + 1) * MiB));
}
