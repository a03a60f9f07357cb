import { isUtf8 } from "node:buffer";
import { closeSync, fstatSync, readlinkSync } from "node:fs";
import { type Chunk, Chunker, chunkOf } from "../../chunker.ts";
import { logCaught } from "../../debug.ts";
import { isGone, systemCode } from "../../host/folder.ts";
import { LIMITS } from "../../limits.ts";
import { baseName, parentPath } from "../../paths.ts";
import { type Entry, type Extent, NO_CHUNK, newEntry, walk } from "../protocol/checkout/manifest.ts";
import { CHUNK_BYTES, type Fault } from "../protocol/checkout/messages.ts";
import { isSameStamp, mtimeOf, type Stamp, stampOf, typeOf } from "../protocol/checkout/stamp.ts";
import type { ChunkShelf } from "./chunk-shelf.ts";
import { type Content, PIECE_BYTES, PieceReader } from "./content.ts";
import { type Finding, isForbidden, type Pass, type Scan } from "./scan.ts";

/** A finding, with what the path holds now. The chunks of a file that the manifest does not name are on the shelf. */
export interface Change extends Finding {
  after: Entry | undefined;
}

export interface GatherOptions {
  shelf: ChunkShelf;
  /** The files of which every chunk goes on the shelf. */
  resend: Set<string>;
  /** What has been read of files whose stamps prove it, by inode. It is added to, and may serve a later scan. */
  read: Map<bigint, Entry>;
  /** Whether a file with this stamp may change and keep it. */
  isUnsettled(stamp: Stamp): boolean;
  /** Whether a file may have changed and kept the stamp that the manifest has. */
  isSuspect(file: Entry): boolean;
}

/** Reads what a scan found. What cannot be stored joins its unsupported entries, and what has vanished is left for the next. */
export class Gatherer {
  /** Folders that have an entry which the manifest will not know, and so must be listed again. */
  readonly incomplete = new Set<string>();
  readonly #pass: Pass;
  readonly #scan: Scan;
  readonly #options: GatherOptions;
  readonly #reader = new PieceReader();
  /** The files that are no longer where they were, and may have been renamed, by inode. */
  readonly #departed = new Map<bigint, Entry>();
  /** What was read of each file that has several names. */
  readonly #linked = new Map<bigint, Entry>();

  constructor(pass: Pass, scan: Scan, options: GatherOptions) {
    this.#pass = pass;
    this.#scan = scan;
    this.#options = options;
  }

  async *changes(findings: Finding[] = this.#scan.findings): AsyncGenerator<Change> {
    const { pacer } = this.#pass;
    await this.#noteDeparted();
    for (const finding of findings) {
      if (pacer.isDue) await pacer.pause();
      const { path, stamp, before } = finding;
      let after: Entry | undefined;
      try {
        after = stamp && (await this.#read(finding, stamp));
      } catch (error) {
        logCaught(error);
        const fault = error instanceof Unfit ? error.fault : isForbidden(error) ? "unreadable" : undefined;
        if (fault) this.#scan.unsupported.push({ folder: parentPath(path), name: baseName(path), fault });
        else if (!isGone(error) && systemCode(error) !== "EINVAL") throw error;
        this.incomplete.add(parentPath(path));
        continue;
      }
      if (!isAsBefore(before, after)) yield { ...finding, after };
    }
    for (const { folder } of this.#scan.unsupported) this.incomplete.add(folder);
  }

  async #noteDeparted(): Promise<void> {
    const { pacer } = this.#pass;
    const { findings } = this.#scan;
    if (!findings.some(({ stamp }) => stamp && stamp.size > 0 && typeOf(stamp.mode) === "file")) return;
    for (const { path, before, stamp } of findings) {
      if (!before || (before.children && stamp && typeOf(stamp.mode) === "directory")) continue;
      for (const [, entry] of walk(path, before)) {
        if (entry.type === "file") this.#departed.set(entry.stamp.ino, entry);
        if (pacer.isDue) await pacer.pause();
      }
    }
  }

  #read(finding: Finding, stamp: Stamp): Entry | Promise<Entry> {
    const type = typeOf(stamp.mode);
    if (type === "file") return this.#file(finding, stamp);
    if (type === "directory") return this.#entry(finding, stamp, {});
    const { path } = finding;
    const target = readlinkSync(this.#pass.cursor.folder(parentPath(path)).at(baseName(path)), "buffer");
    if (!isUtf8(target)) throw new Unfit("target");
    return this.#entry(finding, stamp, { target: Buffer.from(target).toString() });
  }

  async #file(finding: Finding, scanned: Stamp): Promise<Entry> {
    const { path, before, linked } = finding;
    const { read, resend, isSuspect } = this.#options;
    const departed = this.#departed.get(scanned.ino);
    const isProved = (entry: Entry | undefined): boolean =>
      entry !== undefined && !entry.unsettled && !isSuspect(entry) && isSameStamp(entry.stamp, scanned);
    // Moving a folder leaves the stamps of its files alone.
    const known = this.#linked.get(scanned.ino) ?? [read.get(scanned.ino), departed].find(isProved);
    if (known && !resend.has(path)) return this.#entry(finding, known.stamp, known);

    const file = this.#pass.cursor.folder(parentPath(path)).openFile(baseName(path));
    try {
      // Taken before the bytes, so that a write during the read shows next time.
      const stamp = stampOf(fstatSync(file, { bigint: true }));
      if (typeOf(stamp.mode) !== "file") throw Object.assign(new Error("it is no longer a file"), { code: "ENOENT" });
      if (stamp.size > LIMITS.scannedFileBytes) throw new Unfit("size");
      const earlier = [...new Set([before, departed])].filter((entry) => entry?.type === "file") as Entry[];
      const content = await this.#content(path, file, stamp.size, resend.has(path) ? [] : earlier);
      const entry = this.#entry(finding, stamp, content);
      if (linked) this.#linked.set(stamp.ino, entry);
      if (!this.#pass.isQuiet) read.set(stamp.ino, entry);
      return entry;
    } finally {
      closeSync(file);
    }
  }

  /** A file that has only been touched or renamed keeps its extents, so a reference stays one. */
  async #content(path: string, file: number, size: number, earlier: Content[]): Promise<Content> {
    const { pacer, isQuiet } = this.#pass;
    for (const content of earlier) if (await this.#reader.holds(file, size, content, pacer)) return content;

    const extents: Extent[] = [];
    const hashes: string[] = [];
    const stored = isQuiet ? undefined : new Set(earlier.flatMap((content) => content.hashes));
    let offset = 0;
    const add = (chunk: Chunk): void => {
      const { length } = chunk.bytes;
      if (!stored?.has(chunk.hash)) this.#options.shelf.put(chunk, isQuiet ? { path, offset } : undefined);
      extents.push([NO_CHUNK, length]);
      hashes.push(chunk.hash);
      offset += length;
    };
    if (size <= CHUNK_BYTES) {
      const whole = this.#reader.read(file, 0, size);
      if (whole.length > 0) add(chunkOf(whole));
      return { extents, hashes };
    }
    const chunker = new Chunker(CHUNK_BYTES);
    for (let position = 0; position < size; ) {
      const piece = this.#reader.read(file, position, Math.min(PIECE_BYTES, size - position));
      // It has been cut short during a read ahead, and its stamp will show that.
      if (piece.length === 0) break;
      position += piece.length;
      for (const chunk of chunker.push(piece)) add(chunk);
      if (pacer.isDue) await pacer.pause();
    }
    for (const chunk of chunker.flush()) add(chunk);
    return { extents, hashes };
  }

  /** What has not changed on disk keeps the workspace's value, which the disk may not have been able to hold. */
  #entry({ before, linked }: Finding, stamp: Stamp, content: Partial<Content & { target: string }>): Entry {
    const type = typeOf(stamp.mode) as Entry["type"];
    const old = before?.type === type ? before : undefined;
    const { hashes, extents, target } = content;
    return newEntry(type, stamp, {
      mode: old?.stamp.mode === stamp.mode ? old.mode : type === "symlink" ? 0o777 : undefined,
      mtime: old?.stamp.mtimeNs === stamp.mtimeNs ? old.mtime : mtimeOf(stamp),
      target,
      extents,
      hashes,
      linked,
      unsettled: this.#options.isUnsettled(stamp),
      role: old?.role,
    });
  }
}

/** A file that was only compared by content, and has passed, need go no further. */
function isAsBefore(before: Entry | undefined, after: Entry | undefined): boolean {
  if (!before || !after || before.unsettled !== after.unsettled || before.linked || after.linked) return false;
  return before.extents === after.extents && before.target === after.target && isSameStamp(before.stamp, after.stamp);
}

/** A workspace cannot hold the entry. */
class Unfit extends Error {
  readonly fault: Fault;

  constructor(fault: Fault) {
    super(fault);
    this.fault = fault;
  }
}
