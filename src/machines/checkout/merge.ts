import { childPath, parentPath } from "../../paths.ts";
import { type Entry, type Manifest, newEntry } from "../../supervisor/protocol/checkout/manifest.ts";
import { foldersDownTo, type PathRules } from "../../supervisor/protocol/checkout/path-rules.ts";
import type { Mirror, Operation, StoredEntry } from "../../workspace/index.ts";
import { agrees, sameContent } from "./agreement.ts";
import type { Change } from "./incoming-scan.ts";
import { findMoves } from "./moves.ts";
import type { StalePaths } from "./stale-paths.ts";
import type { UnreadableFiles } from "./unreadable-files.ts";

/** One operation cannot be paused, so a larger tree is removed in parts. */
const ENTRIES_PER_REMOVAL = 2000;

export interface MergeInput {
  mirror: Mirror;
  manifest: Manifest;
  rules: PathRules;
  stale: StalePaths;
  unreadable: UnreadableFiles;
  /** Whether the workspace changed this path, and the checkout followed, after the programs had begun. */
  cameLate(path: string): boolean;
  /** A name of each unchanged file that has several, by inode. */
  linked: Map<bigint, string>;
  time: number;
}

/**
 * Checkout rule 5: the operations that take a scan's changes into the workspace as it is at this moment. Where the workspace
 * has changed too, it wins. Nothing is changed here.
 */
export class Merge {
  readonly operations: Operation[] = [];
  /** The paths that both have changed. */
  readonly conflicts: string[] = [];
  /** The unreadable files in whose place programs have put something. */
  readonly unseen: string[] = [];
  /** The changes that were left out, in whole or in part. The checkout must go back to the workspace there. */
  readonly rejected = new Set<string>();
  /** The folders whose time the workspace has taken, each with its entry. */
  readonly folders = new Map<string, Entry>();
  readonly #input: MergeInput;
  /** Whether each path will be a folder, as far as that has been asked. */
  readonly #isFolder = new Map<string, boolean>([["/", true]]);
  /** The folders that were changed on disk and that the workspace has or will have. */
  readonly #scanned = new Map<string, Change & { after: Entry }>();
  /** The folders whose time must be set. */
  readonly #timed = new Set<string>();
  /** For each inode with several names, the one that the others are linked to. */
  readonly #anchors: Map<bigint, string>;
  readonly #written = new Set<string>();

  constructor(input: MergeInput) {
    this.#input = input;
    this.#anchors = new Map([...input.linked].filter(([, path]) => this.#isUntouched(path)));
  }

  /** Yields wherever it may be paused. */
  *take(changes: Change[]): Generator<unknown, void> {
    for (const { path, before, after } of changes) {
      const isKept = after?.linked && before?.stamp.ino === after.stamp.ino && sameContent(before, after);
      if (isKept && !this.#anchors.has(after.stamp.ino) && this.#isUntouched(path)) {
        this.#anchors.set(after.stamp.ino, path);
      }
    }
    const { stale, cameLate, time, unreadable } = this.#input;
    // What has gone may have been moved to such a path, where it is not saved.
    const keepsRemoved = changes.some(({ path, after }) => after && unreadable.has(path));
    // What is stored at a reserved or unreadable path was not seen, and so has not moved with its folder.
    const isOurs = (path: string): boolean => !stale.touches(path) && !cameLate(path) && !this.#holdsUnseen(path);
    const moves = yield* findMoves(changes, isOurs);
    const sources = new Set(Array.from(moves.values(), ({ from }) => from));
    for (let index = 0; index < changes.length; index++) {
      yield;
      const change = changes[index] as Change;
      const { path } = change;
      const move = moves.get(path);
      if (move && this.#makeFolder(parentPath(path))) {
        this.operations.push({ op: "rename", path, time, from: move.from });
        this.#timed.add(parentPath(path)).add(parentPath(move.from));
        index += move.entries - 1;
      } else if (!sources.has(path) && ((keepsRemoved && !change.after) || !this.#take(change))) {
        this.rejected.add(path);
      }
      // The folder could not be moved there, so it has only gone.
      if (move && this.rejected.has(path)) this.#remove(move.from, this.#input.manifest.get(move.from));
    }
    yield* this.#setFolderTimes();
  }

  #take(change: Change): boolean {
    const { path, before, after } = change;
    if (!after) return this.#remove(path, before);
    if (before?.type === "directory" && after.type === "directory")
      return this.#changeFolder({ ...change, after }, before);
    if (before && this.#isSame(path, before, after)) return true;

    const { stale, unreadable, mirror } = this.#input;
    // `touch` or `>>` would replace a file that it took for absent.
    if (unreadable.has(path)) {
      this.#isFolder.set(path, false);
      this.unseen.push(path);
      return false;
    }
    const stored = stale.touches(path) || before ? mirror.entry(path) : undefined;
    // Both have made the same folder, which is no conflict.
    if (after.type === "directory" && stored?.type === "directory") return false;
    if (after.type === "directory") this.#isFolder.set(path, false);
    if (this.#isTheirs(path, before)) return this.#conflict(path);
    if (!this.#makeFolder(parentPath(path))) return this.rejected.has(parentPath(path)) ? false : this.#conflict(path);
    if (before?.type === "directory" && !this.#remove(path, before)) return this.#conflict(path);
    this.#put({ ...change, after }, before?.type === "directory" ? undefined : stored);
    return true;
  }

  #isSame(path: string, before: Entry, after: Entry): boolean {
    if (before.mode !== after.mode || before.mtime !== after.mtime || !sameContent(before, after)) return false;
    if (!before.linked && !after.linked) return true;
    if (before.stamp.ino !== after.stamp.ino) return false;
    const { mirror } = this.#input;
    const anchor = this.#anchors.get(after.stamp.ino) ?? path;
    return !this.#isUntouched(path) || mirror.entry(anchor)?.ino === mirror.entry(path)?.ino;
  }

  /** `stored` is the file or symlink that is in the way. */
  #put(change: Change & { after: Entry }, stored: StoredEntry | undefined): void {
    const { path, before, after } = change;
    const { mirror, time } = this.#input;
    const { type, mode, mtime, stamp } = after;
    const anchor = (after.linked && this.#anchors.get(stamp.ino)) || path;
    if (after.linked) this.#anchors.set(stamp.ino, anchor);

    if (stored && before && sameContent(before, after)) {
      const isOwn = stored.nlink === 1 || before.stamp.ino === stamp.ino;
      const isInPlace =
        anchor === path ? isOwn : !this.#written.has(anchor) && mirror.entry(anchor)?.ino === stored.ino;
      if (isInPlace) {
        this.#setAttributes(path, stored, after);
        return;
      }
    }
    this.#written.add(path);
    const isOverwritten = anchor === path && type === "file" && stored?.type === "file" && stored.nlink === 1;
    if (stored && !isOverwritten) this.operations.push({ op: "remove", path, time });
    if (!isOverwritten) this.#timed.add(parentPath(path));

    if (anchor !== path) {
      this.operations.push({ op: "link", path, time, from: anchor });
    } else if (type === "symlink") {
      this.operations.push({ op: "symlink", path, time, mtime, target: after.target });
    } else if (type === "file") {
      this.operations.push({ op: "write", path, time, mode, mtime, extents: [...after.extents] });
      if (isOverwritten) this.#setAttributes(path, { mode: stored.mode, mtime }, after);
    } else {
      this.#scanned.set(path, change);
      this.#mkdir(path, mode);
    }
  }

  #changeFolder(change: Change & { after: Entry }, before: Entry): boolean {
    const { path, after, hasIncidentalTime } = change;
    const hasNewMode = after.mode !== before.mode;
    if (hasNewMode && this.#isTheirs(path, before)) return this.#conflict(path);
    this.#scanned.set(path, change);
    if (!hasNewMode && (after.stamp.mtimeNs === before.stamp.mtimeNs || hasIncidentalTime)) return true;
    if (!this.#makeFolder(path)) return hasNewMode && this.#conflict(path);
    if (hasNewMode) this.operations.push({ op: "attributes", path, mode: after.mode });
    this.#timed.add(path);
    return true;
  }

  /** Removes what may go of the entry, and returns whether that was all of it. */
  #remove(path: string, before: Entry | undefined): boolean {
    const { paths, isWhole } = this.#removable(path, before);
    const removed = new Set(paths);
    for (const each of paths) {
      this.operations.push({ op: "remove", path: each, time: this.#input.time });
      const parent = parentPath(each);
      if (!foldersDownTo(parent).some((folder) => removed.has(folder))) this.#timed.add(parent);
    }
    return isWhole;
  }

  /** Checkout rule 4: only the manifest's entries go, and no local or reserved one. `entries` counts those that go with the last path. */
  #removable(path: string, before: Entry | undefined): { paths: string[]; isWhole: boolean; entries: number } {
    const { mirror, stale, rules, unreadable } = this.#input;
    const nothing = (isWhole: boolean) => ({ paths: [], isWhole, entries: 0 });
    if (rules.isReserved(path) || unreadable.has(path)) return nothing(false);
    const isStale = stale.touches(path);
    if (isStale ? !mirror.entry(path) : before?.role === "implied") return nothing(true);
    if (before?.role === "local") return nothing(false);
    if (this.#isTheirs(path, before)) return nothing(this.#conflict(path));
    if (!before?.children) return { paths: [path], isWhole: true, entries: 1 };

    const { children } = before;
    const names = isStale || this.#holdsUnseen(path) ? mirror.list(path).keys() : children.keys();
    const inside = Array.from(names, (name) => this.#removable(childPath(path, name), children.get(name)));
    const entries = inside.reduce((total, each) => total + each.entries, 1);
    if (!inside.every((each) => each.isWhole))
      return { ...nothing(false), paths: inside.flatMap((each) => each.paths) };
    if (entries > ENTRIES_PER_REMOVAL)
      return { paths: [...inside.flatMap((each) => each.paths), path], isWhole: true, entries: 1 };
    return { paths: [...inside.flatMap((each) => each.paths.slice(0, -1)), path], isWhole: true, entries };
  }

  /** Whether `path` is a folder of the workspace, or an implied one that now becomes one. */
  #makeFolder(path: string): boolean {
    let isFolder = this.#isFolder.get(path);
    if (isFolder !== undefined) return isFolder;
    const stored = this.#input.mirror.entry(path);
    const entry = this.#input.manifest.get(path);
    isFolder = stored ? stored.type === "directory" : entry?.role === "implied" && this.#makeFolder(parentPath(path));
    this.#isFolder.set(path, isFolder);
    if (isFolder && !stored && entry) this.#mkdir(path, entry.mode);
    return isFolder;
  }

  #mkdir(path: string, mode: number): void {
    this.operations.push({ op: "mkdir", path, time: this.#input.time, mode });
    this.#isFolder.set(path, true);
    this.#timed.add(path).add(parentPath(path));
  }

  /** Last, since operations move them. A time that only tells of a passing file is no reason for a commit. */
  *#setFolderTimes(): Generator<unknown, void> {
    for (const [path, { before, after }] of this.operations.length > 0 ? this.#scanned : []) {
      yield;
      if (before?.role === "tracked" && before.mtime !== after.mtime && this.#makeFolder(path)) this.#timed.add(path);
    }
    for (const path of this.#timed) {
      const entry = this.#scanned.get(path)?.after ?? this.#input.manifest.get(path);
      if (path === "/" || !entry || this.rejected.has(path)) continue;
      this.operations.push({ op: "attributes", path, mtime: entry.mtime });
      this.folders.set(path, newEntry("directory", entry.stamp, { ...entry, role: "tracked" }));
    }
  }

  #setAttributes(path: string, from: Pick<Entry, "mode" | "mtime">, { mode, mtime }: Entry): void {
    if (from.mode === mode && from.mtime === mtime) return;
    this.operations.push({ op: "attributes", path, mode: from.mode === mode ? undefined : mode, mtime });
  }

  #isTheirs(path: string, before: Entry | undefined): boolean {
    const { mirror, stale, cameLate } = this.#input;
    return cameLate(path) || (stale.touches(path) && !agrees(before, mirror.entry(path)));
  }

  #holdsUnseen(path: string): boolean {
    return this.#input.rules.holdsReserved(path) || this.#input.unreadable.holdsAny(path);
  }

  #isUntouched(path: string): boolean {
    const { mirror, stale, manifest } = this.#input;
    return !stale.touches(path) || agrees(manifest.get(path), mirror.entry(path));
  }

  #conflict(path: string): false {
    this.conflicts.push(path);
    return false;
  }
}
