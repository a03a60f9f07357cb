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
import { logCaught } from "../../debug.ts";
import { FsError, StaleReference } from "../../errors.ts";
import { type Folder, isGone, lstatIfAny, permissions, systemCode } from "../../host/folder.ts";
import { NewFile } from "../../host/new-file.ts";
import { removeTree } from "../../host/remove-tree.ts";
import { diskTime } from "../../host/times.ts";
import { MiB } from "../../limits.ts";
import { baseName, parentPath } from "../../paths.ts";
import {
  Hasher,
  hashOf,
  type Located,
  Meter,
  type Mirror,
  type Pieces,
  type StoredEntry,
  type TransferOptions,
} from "../../workspace/index.ts";
import { hasGrown } from "./agreement.ts";
import { appendInPlace } from "./append.ts";
import type { Differences, Step } from "./compare.ts";
import { hasContentOf, isDirt } from "./dirt.ts";
import { type Entry, newEntry } from "./manifest.ts";
import { foldersDownTo } from "./path-rules.ts";
import { type Pass, scan } from "./scan.ts";
import { matches, mtimeOf, stampOf, typeOf } from "./stamp.ts";
import type { UnreadableFiles } from "./unreadable-files.ts";

export interface UpdateOptions {
  mirror: Mirror;
  unreadable: UnreadableFiles;
  /** A folder on the same disk that no guest sees. */
  drafts: string;
  /** The pass is quiet, and the checkout holds no dirt. */
  isClean: boolean;
  /** Told of each path that the checkout has followed the workspace in. */
  onDelivered(path: string): void;
  /** Told of each path at which that overwrote what a program had done (checkout rule 5). */
  onConflict(path: string): void;
  onProgress: TransferOptions["onProgress"];
}

/** An append is held in memory, so a longer one replaces the file. */
const SHORT_APPEND_BYTES = 4 * MiB;

type Put = Step & { stored: StoredEntry };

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

  async run({ steps, folders }: Differences): Promise<void> {
    const { pacer } = this.#pass;
    const files: (Put & { located: Located })[] = [];
    const links: Put[] = [];
    for (const step of steps) {
      if (pacer.isDue) await pacer.pause();
      const put = step as Put;
      if (!step.stored) await this.#remove(step);
      else if (step.stored.type === "directory") await this.#makeFolder(put);
      else if (step.keepsContent && (await this.#setAttributes(put))) this.#options.onDelivered(step.path);
      else if (step.located && (await this.#append(put, step.located))) this.#options.onDelivered(step.path);
      else if (step.linkTo) links.push(put);
      else if (step.located) files.push(put as Put & { located: Located });
      else await this.#symlink(put);
    }
    await this.#writeFiles(files);
    for (const step of links) {
      if (pacer.isDue) await pacer.pause();
      await this.#link(step);
    }
    for (const step of folders) {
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
    this.#options.onDelivered(step.path);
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
    this.#options.onDelivered(path);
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
        const wasChanged = Number(found.mode) !== stamp.mode && permissions(found) !== mode;
        if (hasNewMode && wasChanged && !isLocal) this.#options.onConflict(path);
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
    if (hasNewMode && before?.role === "tracked") this.#options.onDelivered(path);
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
      const hasAttributes = (entry: Entry | StoredEntry): boolean =>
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
  async #append(step: Put, located: Located): Promise<boolean> {
    const { path, before, stored, isLocal } = step;
    if (
      !before ||
      isLocal ||
      located.reference ||
      !hasGrown(before, stored) ||
      stored.size - before.stamp.size > SHORT_APPEND_BYTES
    )
      return false;
    const pieces: Uint8Array[] = [];
    for await (const bytes of located.borrowed(before.extents.length)) pieces.push(bytes);
    if (before.unsettled && !(await hasContentOf(this.#pass, path, before.stamp, before))) return false;
    const parent = this.#pass.cursor.folderIfAny(parentPath(path));
    const stats = parent && appendInPlace(parent.at(baseName(path)), before.stamp, Buffer.concat(pieces), stored.mtime);
    if (stats) this.#pass.manifest.set(path, this.#entry(step, stats, [...before.hashes, ...pieces.map(hashOf)]));
    return stats !== undefined;
  }

  async #writeFiles(files: (Put & { located: Located })[]): Promise<void> {
    const { mirror, isClean, onProgress, unreadable } = this.#options;
    const { pacer } = this.#pass;
    const meter = new Meter(
      files.map(({ stored }) => stored),
      { onProgress },
    );
    for await (const [step, pieces] of mirror.read(files)) {
      if (pacer.isDue) await pacer.pause();
      const { path, before, stored, isLocal } = step;
      // Where nobody can see it half written, a new file is spared the draft.
      const direct = isClean && !before && !isLocal ? this.#create(path, stored.mode) : undefined;
      const file = direct ?? new NewFile(this.#draftPath(), stored.mode);
      try {
        const hashes = await this.#fill(file, step, pieces, meter);
        const entry = this.#entry(step, file.finish(stored.mtime), hashes);
        if (direct) this.#record(path, entry);
        else await this.#moveIn(step, file.path as string, entry);
        unreadable.delete(path);
      } catch (error) {
        file.discard();
        if (!(error instanceof StaleReference)) throw error;
        logCaught(error);
        // What was there is not what the workspace has.
        if (before) await this.#remove(step);
        unreadable.add(path, stored, error);
      }
      meter.advance(1, 0);
    }
  }

  /** Gives the hash of each extent. */
  async #fill(file: NewFile, step: Put & { located: Located }, pieces: Pieces, meter: Meter): Promise<string[]> {
    const { pacer } = this.#pass;
    const hashes: string[] = [];
    for (const [index, [, length]] of step.stored.extents.entries()) {
      const known = step.located.hashes[index];
      const hasher = known === undefined ? new Hasher() : undefined;
      for (let written = 0; written < length; ) {
        const bytes = await pieces.next();
        file.write(bytes);
        hasher?.update(bytes);
        written += bytes.length;
        meter.advance(0, bytes.length);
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

  async #symlink(step: Put): Promise<void> {
    const { target, mtime } = step.stored;
    const draft = this.#draftPath();
    symlinkSync(target, draft);
    lutimesSync(draft, diskTime(mtime), diskTime(mtime));
    await this.#moveIn(step, draft, this.#entry(step, lstatIfAny(draft) as BigIntStats, undefined));
  }

  async #link(step: Put): Promise<void> {
    const { manifest, cursor } = this.#pass;
    const from = step.linkTo as string;
    const source = manifest.get(from);
    // Its first name is unreadable.
    if (!source) return step.located && this.#writeFiles([{ ...step, located: step.located }]);
    const draft = this.#draftPath();
    try {
      linkSync(cursor.folder(parentPath(from)).at(baseName(from)), draft);
    } catch (error) {
      if (!isGone(error)) throw error;
      logCaught(error);
      // A program has removed the name that we know it by.
      const { located } = step;
      return located ? this.#writeFiles([{ ...step, located }]) : this.#symlink(step);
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
    if (parent.lstat(name)?.isDirectory()) await removeTree(parent, name, this.#pass.pacer);
    renameSync(draft, parent.at(name));
    // The rename has moved its ctime. If a program may have too, the entry is unsettled.
    const ctimeNs = parent.lstat(name)?.ctimeNs;
    this.#record(step.path, newEntry(entry.type, { ...entry.stamp, ctimeNs: ctimeNs ?? entry.stamp.ctimeNs }, entry));
  }

  #record(path: string, entry: Entry): void {
    this.#pass.manifest.set(path, entry);
    this.#options.onDelivered(path);
  }

  #entry(step: Put, stats: BigIntStats, hashes: Entry["hashes"] | undefined): Entry {
    const { type, mode, mtime, target, extents, nlink } = step.stored;
    const fields = { mode, mtime, target, extents, hashes, linked: nlink > 1, role: roleOf(step) };
    return newEntry(type, stampOf(stats), { ...fields, unsettled: !this.#pass.isQuiet });
  }

  /** Reports what a program has done at or under a path that is about to become `entry`, unless it did the same. */
  async #noteConflicts({ path, before, isLocal }: Step, entry: Entry | undefined): Promise<void> {
    if (this.#options.isClean || isLocal) return;
    const pass = this.#pass;
    const { onConflict } = this.#options;
    const found = pass.cursor.folder(parentPath(path)).lstat(baseName(path));
    if (!found) {
      if ((before && before.role !== "implied") || this.#restored.has(parentPath(path))) onConflict(path);
      return;
    }
    if (before?.children && found.isDirectory()) {
      // What both have removed is no conflict.
      for (const finding of (await scan(pass, { top: path, depth: "known" })).findings) {
        if (finding.stamp && (await isDirt(pass, finding))) onConflict(finding.path);
      }
      return;
    }
    const stamp = stampOf(found);
    if (!typeOf(stamp.mode) || (before && !before.unsettled && matches(before.stamp, found))) return;
    if (!(await isDirt(pass, { path, before, stamp, linked: found.nlink > 1n }))) return;
    if (entry?.stamp.mode !== stamp.mode || !(await hasContentOf(pass, path, stamp, entry))) onConflict(path);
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

  #draftPath(): string {
    return join(this.#options.drafts, randomUUID());
  }
}

function roleOf({ isLocal }: Step): Entry["role"] {
  return isLocal ? "local" : "tracked";
}
