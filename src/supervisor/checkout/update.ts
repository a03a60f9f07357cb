import { randomUUID } from "node:crypto";
import {
  type BigIntStats,
  chmodSync,
  linkSync,
  lutimesSync,
  mkdirSync,
  renameSync,
  rmSync,
  statSync,
  symlinkSync,
  utimesSync,
} from "node:fs";
import { join } from "node:path";
import { Hasher, hashOf } from "../../chunker.ts";
import { logCaught } from "../../debug.ts";
import { FsError } from "../../errors.ts";
import { type Folder, isGone, lstatIfAny, permissions, systemCode } from "../../host/folder.ts";
import { NewFile } from "../../host/new-file.ts";
import { removeTree } from "../../host/remove-tree.ts";
import { diskTime } from "../../host/times.ts";
import { MiB } from "../../limits.ts";
import { baseName, isWithin, parentPath } from "../../paths.ts";
import { type Entry, newEntry, sameExtents, sizeOf } from "../protocol/checkout/manifest.ts";
import { isHole, type StepRecord, type Wanted } from "../protocol/checkout/messages.ts";
import { foldersDownTo } from "../protocol/checkout/path-rules.ts";
import { matches, mtimeOf, stampOf } from "../protocol/checkout/stamp.ts";
import { noteConflicts } from "./conflicts.ts";
import { hasContentOf } from "./dirt.ts";
import { appendInPlace, overwriteInPlace } from "./in-place.ts";
import type { Pass } from "./scan.ts";
import { type StepContents, Unreadable } from "./step-contents.ts";

export interface Step extends StepRecord {
  /** Its place in the request. */
  index: number;
  before: Entry | undefined;
}

export interface UpdateOptions {
  contents: StepContents;
  /** The pass is quiet, and the checkout holds no dirt. */
  isClean: boolean;
  /** The paths that a process has open for writing. */
  open: Set<string>;
}

/** An append is held in memory, so a longer one replaces the file. */
const SHORT_APPEND_BYTES = 4 * MiB;

/** Of a draft that lies in the checkout, for want of another place on its mount. */
export const DRAFT_PREFIX = ".s3cfs-draft-";

type Put = Step & { stored: Wanted };

/** Carries differences to the disk. The manifest follows entry by entry, so it is true wherever this is cut short. */
export class Update {
  readonly #pass: Pass;
  readonly #options: UpdateOptions;
  /** The folders that a program had removed, and that had to come back. */
  readonly #restored = new Set<string>();

  constructor(pass: Pass, options: UpdateOptions) {
    this.#pass = pass;
    this.#options = options;
  }

  async run(steps: Step[]): Promise<void> {
    const { pacer } = this.#pass;
    const files: Put[] = [];
    const links: Put[] = [];
    for (const step of steps.filter(({ isFolderFinish }) => !isFolderFinish)) {
      if (pacer.isDue) await pacer.pause();
      const put = step as Put;
      if (!step.stored) await this.#remove(step);
      else if (step.stored.type === "directory") await this.#makeFolder(put);
      else if (step.keepsContent && (await this.#setAttributes(put))) this.#delivered(step.path);
      else if (await this.#append(put)) this.#delivered(step.path);
      else if (step.linkTo) links.push(put);
      else if (step.stored.type === "file") files.push(put);
      else await this.#symlink(put);
    }
    await this.#writeFiles(files);
    for (const step of links) {
      if (pacer.isDue) await pacer.pause();
      await this.#link(step);
    }
    for (const step of steps.filter(({ isFolderFinish }) => isFolderFinish)) {
      if (pacer.isDue) await pacer.pause();
      this.#finishFolder(step);
    }
  }

  async #remove(step: Step): Promise<void> {
    const { cursor, manifest, pacer } = this.#pass;
    const parent = cursor.folderIfAny(parentPath(step.path));
    if (parent?.lstat(baseName(step.path))) {
      await this.#noteConflicts(step, undefined);
      await removeTree(cursor.folder(parentPath(step.path)), baseName(step.path), pacer);
    }
    manifest.delete(step.path);
    this.#delivered(step.path);
  }

  /** Its mode and time come last, when it has been filled. */
  async #makeFolder(step: Put): Promise<void> {
    const { path, stored, isLocal } = step;
    const name = baseName(path);
    let parent = await this.#parentOf(path);
    const found = parent.lstat(name);
    if (found) await this.#refuseFolded(step, parent);
    if (!found?.isDirectory()) {
      await this.#noteConflicts(step, undefined);
      parent = await this.#parentOf(path);
      if (found) await removeTree(parent, name, this.#pass.pacer);
      mkdirSync(parent.at(name), stored.mode | 0o700);
    }
    const stamp = stampOf(parent.lstat(name) as BigIntStats);
    const role = isLocal ? "local" : "tracked";
    this.#pass.manifest.set(path, newEntry("directory", stamp, { mtime: mtimeOf(stamp), role, unsettled: true }));
    this.#delivered(path);
  }

  #finishFolder({ path, before, stored, isLocal }: Step): void {
    const { cursor, manifest } = this.#pass;
    const entry = manifest.get(path);
    if (entry?.type !== "directory") return;
    const { mode, mtime } = stored ?? entry;
    const hasNewMode = mode !== entry.mode;
    let { stamp } = entry;
    try {
      cursor.folder(parentPath(path)).hold(baseName(path), (held, found) => {
        if (!found.isDirectory()) return;
        if (this.#pass.rules.isFixed(path)) {
          stamp = stampOf(found);
          return;
        }
        const wasChanged = Number(found.mode) !== stamp.mode && permissions(found) !== mode;
        if (hasNewMode && wasChanged && !isLocal) this.#pass.note("conflict", path);
        if (hasNewMode) chmodSync(held, mode);
        utimesSync(held, diskTime(mtime), diskTime(mtime));
        const now = stampOf(statSync(held, { bigint: true }));
        // A mode that a program has set stays for the next scan to find.
        stamp = hasNewMode ? now : { ...now, mode: stamp.mode };
      });
    } catch (error) {
      if (!isGone(error)) throw error;
      logCaught(error);
    }
    const role = !stored ? "implied" : isLocal ? "local" : "tracked";
    manifest.set(path, newEntry("directory", stamp, { mode, mtime, role, unsettled: !this.#options.isClean }));
    if (hasNewMode && before?.role === "tracked") this.#delivered(path);
  }

  /** False if the entry on disk is no longer the one that the manifest knows. */
  async #setAttributes(step: Put): Promise<boolean> {
    const { path, stored, isLocal } = step;
    const before = step.before as Entry;
    const name = baseName(path);
    const found = this.#pass.cursor.folderIfAny(parentPath(path))?.lstat(name);
    if (!found || isLocal || found.ino !== before.stamp.ino) return false;
    if (before.unsettled || !matches(before.stamp, found)) {
      // Another of its names may have been given the new attributes already.
      const stamp = stampOf(found);
      const hasAttributes = (entry: Entry | Wanted): boolean =>
        permissions(found) === entry.mode && mtimeOf(stamp) === entry.mtime;
      if (!hasAttributes(before) && !hasAttributes(stored)) return false;
      if (!(await hasContentOf(this.#pass, path, stamp, before))) return false;
    }
    const parent = this.#pass.cursor.folder(parentPath(path));
    if (stored.type === "file" && stored.mode !== before.mode)
      parent.hold(name, (held) => chmodSync(held, stored.mode));
    if (stored.mtime !== before.mtime) lutimesSync(parent.at(name), diskTime(stored.mtime), diskTime(stored.mtime));
    this.#pass.manifest.set(path, this.#entry(step, parent.lstat(name) ?? found, before.hashes));
    return true;
  }

  /** In place, so that a long log is not written again, and `tail -f` follows it. False if that cannot be done. */
  async #append(step: Put): Promise<boolean> {
    const { path, before, stored, isLocal } = step;
    if (!before || isLocal || !hasGrown(before, stored)) return false;
    const added = stored.extents.slice(before.extents.length);
    const hasHole = added.some(([, length], at) => isHole(length, stored.hashes[before.extents.length + at]));
    if (sizeOf(added) > SHORT_APPEND_BYTES || hasHole) return false;
    const { contents } = this.#options;
    const pieces: Uint8Array[] = [];
    for await (const _ of contents.of([step], before.extents.length)) {
      for (const [, length] of added) {
        const parts: Uint8Array[] = [];
        for (let left = length; left > 0; left -= (parts.at(-1) as Uint8Array).length)
          parts.push(await contents.piece());
        pieces.push(Buffer.concat(parts));
      }
    }
    if (before.unsettled && !(await hasContentOf(this.#pass, path, before.stamp, before))) return false;
    const parent = this.#pass.cursor.folderIfAny(parentPath(path));
    const stats = parent && appendInPlace(parent.at(baseName(path)), before.stamp, Buffer.concat(pieces), stored.mtime);
    if (stats) this.#pass.manifest.set(path, this.#entry(step, stats, [...before.hashes, ...pieces.map(hashOf)]));
    return stats !== undefined;
  }

  async #writeFiles(files: Put[]): Promise<void> {
    const { contents, isClean } = this.#options;
    const { pacer } = this.#pass;
    for await (const step of contents.of(files)) {
      if (pacer.isDue) await pacer.pause();
      const { path, before, stored, isLocal } = step;
      // Where nobody can see it half written, a new file is spared the draft.
      const direct = isClean && !before && !isLocal ? this.#create(path, stored.mode) : undefined;
      const file = direct ?? new NewFile(this.#draftPath(path), stored.mode);
      try {
        const hashes = await this.#fill(file, stored);
        const entry = this.#entry(step, file.finish(stored.mtime), hashes);
        if (direct) this.#record(path, entry);
        else await this.#moveIn(step, file.path as string, entry);
      } catch (error) {
        file.discard();
        if (!(error instanceof Unreadable)) throw error;
        logCaught(error);
        // What was there is not what the workspace has.
        if (before) await this.#remove(step);
      }
    }
  }

  /** Gives the hash of each extent. */
  async #fill(file: NewFile, stored: Wanted): Promise<string[]> {
    const { pacer } = this.#pass;
    const hashes: string[] = [];
    for (const [index, [, length]] of stored.extents.entries()) {
      const known = stored.hashes[index] ?? undefined;
      const hole = isHole(length, known) ? length : 0;
      file.skip(hole);
      const hasher = known === undefined ? new Hasher() : undefined;
      for (let written = hole; written < length; ) {
        const bytes = await this.#options.contents.piece();
        file.write(bytes);
        hasher?.update(bytes);
        written += bytes.length;
        if (pacer.isDue) await pacer.pause();
      }
      hashes.push(known ?? (hasher as Hasher).finish());
    }
    return hashes;
  }

  #create(path: string, mode: number): NewFile | undefined {
    try {
      return new NewFile(this.#pass.cursor.folder(parentPath(path)).at(baseName(path)), mode);
    } catch (error) {
      logCaught(error);
      if (systemCode(error) === "EEXIST" || isGone(error)) return undefined;
      throw error;
    }
  }

  #write(step: Put): Promise<void> {
    return step.stored.type === "file" ? this.#writeFiles([step]) : this.#symlink(step);
  }

  async #symlink(step: Put): Promise<void> {
    const { target, mtime } = step.stored;
    const draft = this.#draftPath(step.path);
    symlinkSync(target, draft);
    lutimesSync(draft, diskTime(mtime), diskTime(mtime));
    await this.#moveIn(step, draft, this.#entry(step, lstatIfAny(draft) as BigIntStats, undefined));
  }

  async #link(step: Put): Promise<void> {
    const { manifest, cursor } = this.#pass;
    const from = step.linkTo as string;
    const source = manifest.get(from);
    // Its first name is unreadable.
    if (!source) return this.#write(step);
    const draft = this.#draftPath(step.path);
    try {
      linkSync(cursor.folder(parentPath(from)).at(baseName(from)), draft);
    } catch (error) {
      if (!isGone(error) && systemCode(error) !== "EXDEV") throw error;
      logCaught(error);
      // A program has removed the name that we know it by, or that lies on another mount.
      return this.#write(step);
    }
    await this.#moveIn(step, draft, newEntry(source.type, source.stamp, { ...source, role: roleOf(step) }));
    // A rename onto another name of the same file does nothing.
    rmSync(draft, { force: true });
  }

  /** Puts a finished draft in its place at one stroke, so that a running program sees the old entry or the new. */
  async #moveIn(step: Put, draft: string, entry: Entry): Promise<void> {
    const name = baseName(step.path);
    let parent = await this.#parentOf(step.path);
    if (!step.before && parent.lstat(name)) await this.#refuseFolded(step, parent);
    await this.#noteConflicts(step, entry);
    parent = await this.#parentOf(step.path);
    if (entry.type === "file" && !entry.linked && this.#options.open.has(step.path)) {
      const stats = await overwriteInPlace(parent.at(name), draft, entry, this.#pass.pacer);
      if (stats) rmSync(draft);
      if (stats) return this.#record(step.path, newEntry("file", stampOf(stats), entry));
    }
    if (parent.lstat(name)?.isDirectory()) await removeTree(parent, name, this.#pass.pacer);
    renameSync(draft, parent.at(name));
    // The rename has moved its ctime. If a program may have too, the entry is unsettled.
    const ctimeNs = parent.lstat(name)?.ctimeNs;
    this.#record(step.path, newEntry(entry.type, { ...entry.stamp, ctimeNs: ctimeNs ?? entry.stamp.ctimeNs }, entry));
  }

  #record(path: string, entry: Entry): void {
    this.#pass.manifest.set(path, entry);
    this.#delivered(path);
  }

  #entry(step: Put, stats: BigIntStats, hashes: Entry["hashes"] | undefined): Entry {
    const { type, mode, mtime, target, extents, linked } = step.stored;
    const fields = { mode, mtime, target, extents, hashes, linked, role: roleOf(step) };
    return newEntry(type, stampOf(stats), { ...fields, unsettled: !this.#pass.isQuiet });
  }

  async #noteConflicts(step: Step, entry: Entry | undefined): Promise<void> {
    if (this.#options.isClean || step.isLocal) return;
    if (this.#restored.has(parentPath(step.path))) this.#pass.note("conflict", step.path);
    else await noteConflicts(this.#pass, step, entry);
  }

  #delivered(path: string): void {
    if (!this.#pass.isQuiet) this.#pass.note("delivered", path);
  }

  /** The folder that `path` lies in, made again if a program has removed or replaced it. */
  async #parentOf(path: string): Promise<Folder> {
    const { cursor, manifest, pacer } = this.#pass;
    const present = cursor.folderIfAny(parentPath(path));
    if (present && (this.#pass.isQuiet || !present.isRemoved)) return present;
    cursor.close();
    for (const folder of foldersDownTo(parentPath(path))) {
      const parent = cursor.folder(parentPath(folder));
      const name = baseName(folder);
      if (parent.lstat(name)?.isDirectory()) continue;
      await removeTree(parent, name, pacer);
      mkdirSync(parent.at(name));
      const entry = manifest.get(folder);
      if (entry) parent.hold(name, (held) => chmodSync(held, entry.mode));
      if (entry?.role === "tracked") this.#restored.add(folder);
    }
    return cursor.folder(parentPath(path));
  }

  /** A disk that ignores letter case would keep one entry of two, and the next scan would delete the other. */
  async #refuseFolded({ path }: Step, parent: Folder): Promise<void> {
    const name = baseName(path);
    if ((await parent.names()).includes(name) || !parent.lstat(name)) return;
    throw new FsError("ENOTSUP", `the disk takes '${path}' for another name in its folder`, {
      cure: "rename one of them, or put checkoutRoot on a disk that tells letter case apart",
      path,
    });
  }

  #draftPath(path: string): string {
    const { root, drafts, apart } = this.#pass;
    const folder = apart.findLast((top) => isWithin(path, top));
    return folder ? join(root, folder, DRAFT_PREFIX + randomUUID()) : join(drafts, randomUUID());
  }
}

function roleOf({ isLocal }: Step): Entry["role"] {
  return isLocal ? "local" : "tracked";
}

/** Whether `stored` is the file of `entry` with more at its end. */
function hasGrown(entry: Entry, stored: Wanted): boolean {
  const isSameFile = entry.type === "file" && entry.mode === stored.mode && !entry.linked && !stored.linked;
  const kept = stored.extents.slice(0, entry.extents.length);
  // Only a whole file can be a reference, which may turn out to be unreadable.
  const isStored = kept.length > 0 || stored.hashes.every((hash) => hash !== null);
  return isSameFile && isStored && stored.extents.length > kept.length && sameExtents(entry.extents, kept);
}
