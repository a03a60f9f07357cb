import { isUtf8 } from "node:buffer";
import { closeSync, fstatSync, readlinkSync } from "node:fs";
import { logCaught } from "../../debug.ts";
import { FsError } from "../../errors.ts";
import { isGone, systemCode } from "../../host/folder.ts";
import { LIMITS } from "../../limits.ts";
import { baseName, parentPath } from "../../paths.ts";
import { Meter, type TransferOptions, type Upload } from "../../workspace/index.ts";
import { type Content, PieceReader } from "./content.ts";
import { type Entry, newEntry, walk } from "./manifest.ts";
import { type Finding, isForbidden, type Pass, type Scan, UNREADABLE } from "./scan.ts";
import { isSameStamp, mtimeOf, type Stamp, stampOf, typeOf } from "./stamp.ts";

/** A finding, with what the path holds now. A file's bytes are in the workspace, or on their way there. */
export interface Change extends Finding {
  after: Entry | undefined;
}

/** Reads what `scan` found. What cannot be stored joins its unsupported entries, and what has vanished is left for the next scan. */
export async function gather(
  pass: Pass,
  scan: Scan,
  upload: Upload,
  onProgress: TransferOptions["onProgress"],
): Promise<Change[]> {
  const sizes = scan.findings.flatMap(({ stamp }) =>
    stamp ? [{ type: typeOf(stamp.mode) ?? "", size: stamp.size }] : [],
  );
  const gatherer = new Gatherer(pass, upload, new Meter(sizes, { onProgress }));
  await gatherer.noteDeparted(scan.findings);
  const changes: Change[] = [];
  /** Folders that have an entry which the manifest will not know, and so must be listed again. */
  const incomplete = new Set<string>();
  for (const finding of scan.findings) {
    if (pass.pacer.isDue) await pass.pacer.pause();
    const { path, stamp } = finding;
    try {
      const after = stamp && (await gatherer.read(finding, stamp));
      if (!isAsBefore(finding.before, after)) changes.push({ ...finding, after });
    } catch (error) {
      logCaught(error);
      const fault = error instanceof Unfit ? error.message : isForbidden(error) ? UNREADABLE : undefined;
      if (fault) scan.unsupported.push({ folder: parentPath(path), name: baseName(path), fault });
      else if (!isGone(error) && (systemCode(error) !== "EINVAL" || error instanceof FsError)) throw error;
      incomplete.add(parentPath(path));
    }
  }
  for (const { folder } of scan.unsupported) incomplete.add(folder);
  for (const { path, after } of changes) if (after && incomplete.has(path)) after.unsettled = true;
  return changes;
}

/** Beside a running server, each scan reads many files that have not changed, and that need go no further. */
function isAsBefore(before: Entry | undefined, after: Entry | undefined): boolean {
  if (!before?.unsettled || !after?.unsettled || before.linked || after.linked) return false;
  return before.extents === after.extents && before.target === after.target && isSameStamp(before.stamp, after.stamp);
}

/** Why a workspace cannot hold an entry. */
class Unfit extends Error {}

class Gatherer {
  readonly #pass: Pass;
  readonly #upload: Upload;
  readonly #meter: Meter;
  readonly #reader = new PieceReader();
  /** The files that are no longer where they were, and may have been renamed, by inode. */
  readonly #departed = new Map<bigint, Entry>();
  /** What was read of each file that has several names. */
  readonly #linked = new Map<bigint, Entry>();

  constructor(pass: Pass, upload: Upload, meter: Meter) {
    this.#pass = pass;
    this.#upload = upload;
    this.#meter = meter;
  }

  async noteDeparted(findings: Finding[]): Promise<void> {
    const { pacer } = this.#pass;
    if (!findings.some(({ stamp }) => stamp && stamp.size > 0 && typeOf(stamp.mode) === "file")) return;
    for (const { path, before, stamp } of findings) {
      if (before?.children && stamp && typeOf(stamp.mode) === "directory") continue;
      for (const [, entry] of walk(path, before)) {
        if (entry.type === "file") this.#departed.set(entry.stamp.ino, entry);
        if (pacer.isDue) await pacer.pause();
      }
    }
  }

  async read(finding: Finding, stamp: Stamp): Promise<Entry> {
    const type = typeOf(stamp.mode);
    if (type === "directory") return this.#entry(finding, stamp, {});
    const entry = type === "file" ? await this.#file(finding, stamp) : this.#symlink(finding, stamp);
    this.#meter.advance(1, 0);
    return entry;
  }

  #symlink(finding: Finding, stamp: Stamp): Entry {
    const { path } = finding;
    const target = readlinkSync(this.#pass.cursor.folder(parentPath(path)).at(baseName(path)), "buffer");
    if (!isUtf8(target)) throw new Unfit("its target is not UTF-8");
    return this.#entry(finding, stamp, { target: Buffer.from(target).toString() });
  }

  async #file(finding: Finding, scanned: Stamp): Promise<Entry> {
    const { path, before, linked } = finding;
    const departed = this.#departed.get(scanned.ino);
    // Moving a folder leaves the stamps of its files alone.
    const isMoved = departed && !departed.unsettled && isSameStamp(departed.stamp, scanned);
    const known = this.#linked.get(scanned.ino) ?? (isMoved ? departed : undefined);
    if (known?.extents.every((extent) => this.#upload.holds(extent))) {
      this.#meter.advance(0, scanned.size);
      return this.#entry(finding, known.stamp, known);
    }

    const file = this.#pass.cursor.folder(parentPath(path)).openFile(baseName(path));
    try {
      // Taken before the bytes, so that a write during the read shows next time.
      const stamp = stampOf(fstatSync(file, { bigint: true }));
      if (typeOf(stamp.mode) !== "file") throw Object.assign(new Error("it is no longer a file"), { code: "ENOENT" });
      if (stamp.size > LIMITS.scannedFileBytes) throw new Unfit(`it has more than ${LIMITS.scannedFileBytes} bytes`);
      this.#upload.checkSize(stamp.size);
      const isHeld = departed !== before && departed?.extents.every((extent) => this.#upload.holds(extent));
      const content = await this.#content(file, stamp.size, [
        before?.type === "file" ? before : undefined,
        isHeld ? departed : undefined,
      ]);
      const entry = this.#entry(finding, stamp, content);
      if (linked) this.#linked.set(stamp.ino, entry);
      return entry;
    } finally {
      closeSync(file);
    }
  }

  /** A file that has only been touched or renamed keeps its extents, so a reference stays one. */
  async #content(file: number, size: number, earlier: (Content | undefined)[]): Promise<Content> {
    const { pacer } = this.#pass;
    for (const content of earlier) {
      if (!content || !(await this.#reader.holds(file, size, content, pacer))) continue;
      if (this.#upload.isDamaged(content.extents)) continue;
      this.#meter.advance(0, size);
      return content;
    }
    return this.#upload.store(this.#reader.bytes(file, size, pacer, (bytes) => this.#meter.advance(0, bytes)));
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
      unsettled: !this.#pass.isQuiet,
      role: old?.role,
    });
  }
}
