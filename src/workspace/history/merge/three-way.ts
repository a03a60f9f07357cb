import { LIMITS } from "../../../limits.ts";
import type { MergeOptions } from "../../types.ts";
import { mergeLines } from "../lines/merge.ts";
import { paced, pacedMap } from "../pacing.ts";
import type { Side } from "../sides.ts";
import { bytesUpTo, type Maybe, newFile, sameContents, type Version } from "../version.ts";
import type { Overlay } from "./overlay.ts";

/** The base's, ours and theirs. */
export type Three = [Maybe, Maybe, Maybe];

/** What one merge brings, or the undoing of some commits that follow each other. */
export interface Step {
  theirs: Side;
  baseAt(path: string): Maybe;
  /** Sorted. The paths at which theirs differs from the base. */
  differing: string[];
  /** All at which the receiver may differ from the base. It is costly. */
  oursDiffering(): Promise<string[]>;
  /** What their git refs are kept under. */
  name: string;
  /** Whether theirs is the receiver's own past. */
  isUndo: boolean;
  /** Tells the paths at which ours stays as it is. */
  stays?(path: string): boolean;
}

/** The base of a path for which none is known. It equals nothing, so whatever differs there is a conflict. */
export const UNKNOWN: Version = { ino: 0, type: "file", mode: -1, size: -1, nlink: 1, target: "" };

export const leaf = (version: Maybe): Maybe => (version?.type === "directory" ? undefined : version);
const folder = (version: Maybe): Maybe => (version?.type === "directory" ? version : undefined);

/**
 * Lays changes over ours, three-way. At each path it merges "a file or symlink" and "a folder" apart, children first,
 * and a result that has both is a conflict.
 */
export class ThreeWayMerge {
  readonly ours: Overlay;
  /** Also those that `onConflict` has settled. */
  readonly conflicts = new Set<string>();
  /** Whether some conflict has not been settled. */
  isStopped = false;
  readonly #onConflict: NonNullable<MergeOptions["onConflict"]>;

  constructor(ours: Overlay, onConflict: MergeOptions["onConflict"] = "stop") {
    this.ours = ours;
    this.#onConflict = onConflict;
  }

  /** `paths` have the folders above them. `leaves` has the files and symlinks to merge in place of some paths' own. */
  async add(paths: Iterable<string>, versionsAt: (path: string) => Three, leaves: Map<string, Three>): Promise<void> {
    const merged = await pacedMap([...paths].sort().reverse(), async (path) => {
      const versions = versionsAt(path);
      return { path, versions, file: await this.#mergeLeaf(path, leaves.get(path) ?? (versions.map(leaf) as Three)) };
    });
    const merge = this;
    await paced(
      (function* () {
        for (const { path, versions, file } of merged) yield* merge.#settle(path, versions, file);
      })(),
    );
  }

  /** A conflict that no markers can show. Returns the side that wins. */
  conflict<T>(paths: string[], ours: T, theirs: T): T {
    for (const path of paths) this.conflicts.add(path);
    this.isStopped ||= this.#onConflict === "stop" || this.#onConflict === "markers";
    return this.#onConflict === "theirs" ? theirs : ours;
  }

  *#settle(path: string, versions: Three, merged: Maybe): Generator<unknown, void> {
    const [base, ours, theirs] = versions.map(folder) as Three;
    let kept = ours?.mode === theirs?.mode || base?.mode === theirs?.mode ? ours : theirs;
    const baseMode = versions[0] === UNKNOWN ? UNKNOWN.mode : base?.mode;
    if (new Set([baseMode, ours?.mode, theirs?.mode]).size === 3) kept = this.conflict([path], ours, theirs);
    // What one side has put in a folder outlasts the other's removal of that folder.
    if (!kept && (ours || theirs) && this.ours.names(path).length > 0) kept = ours ?? theirs;
    if (kept && merged) {
      const winner = this.conflict([path], versions[1], versions[2]);
      if (winner?.type === "directory") merged = undefined;
      else yield* this.ours.removeChildren(path);
    }
    yield this.ours.set(path, merged ?? kept);
  }

  async #mergeLeaf(path: string, [base, ours, theirs]: Three): Promise<Maybe> {
    const oursIsBase = await sameContents(ours, base);
    if (oursIsBase && ours?.mode === base?.mode) {
      // Their time is taken over, but never against one of ours.
      if (!ours || !theirs || ours.mtime === base?.mtime || !(await sameContents(ours, theirs))) return theirs;
      return withMode(ours, theirs.mode);
    }
    const theirsIsBase = await sameContents(theirs, base);
    if (theirsIsBase && theirs?.mode === base?.mode) return ours;
    if (!ours || !theirs || ours.type !== theirs.type)
      return ours === theirs ? ours : this.conflict([path], ours, theirs);

    let merged = theirs;
    if (theirsIsBase || (!oursIsBase && (await sameContents(ours, theirs)))) merged = ours;
    else if (!oursIsBase) merged = await this.#mergeText(path, base, ours, theirs);
    let mode = ours.mode === base?.mode ? theirs.mode : ours.mode;
    if (new Set([base?.mode, ours.mode, theirs.mode]).size === 3) mode = this.conflict([path], ours.mode, theirs.mode);
    return withMode(merged, mode);
  }

  async #mergeText(path: string, base: Maybe, ours: Version, theirs: Version): Promise<Version> {
    const [old, mine, other] = await Promise.all([
      base?.type === "file" ? textOf(base) : Buffer.alloc(0),
      textOf(ours),
      textOf(theirs),
    ]);
    if (!old || !mine || !other) return this.conflict([path], ours, theirs);
    const choice = this.#onConflict === "stop" ? "ours" : this.#onConflict;
    const { bytes, conflicted } = await paced(mergeLines([old, mine, other], choice));
    if (conflicted) this.conflicts.add(path);
    this.isStopped ||= conflicted && this.#onConflict === "stop";
    return bytes.equals(mine) ? ours : newFile(bytes, ours.mode);
  }
}

function withMode(version: Version, mode: number): Version {
  return version.mode === mode ? version : { ...version, mode, nlink: 1 };
}

/** The bytes of a file that can be merged by line. */
export async function textOf(version: Version): Promise<Buffer | undefined> {
  const bytes = await bytesUpTo(version, LIMITS.mergedTextBytes);
  return bytes?.includes(0) ? undefined : bytes;
}
