import pLimit from "p-limit";
import { logCaught } from "../../../debug.ts";
import { StaleReference } from "../../../errors.ts";
import { LIMITS } from "../../../limits.ts";
import { parentPath } from "../../../paths.ts";
import type { MergeOptions } from "../../types.ts";
import { type Side, sameContents, type Version, versionAt } from "../version.ts";
import type { Overlay } from "./overlay.ts";

const FILES_AT_ONCE = 16;

type Maybe = Version | undefined;
/** The base's, ours and theirs. */
type Three<T> = [T, T, T];

/** The base of a path for which none is known. It equals nothing, so whatever differs there is a conflict. */
export const UNKNOWN: Version = { ino: 0, type: "file", mode: -1, size: -1, nlink: 1, target: "" };

const leaf = (version: Maybe): Maybe => (version?.type === "directory" ? undefined : version);
const folder = (version: Maybe): Maybe => (version?.type === "directory" ? version : undefined);

/**
 * Lays changes over ours, three-way. At each path it merges "a file or symlink" and "a folder" apart, children first,
 * and a result that has both is a conflict.
 */
export class ThreeWayMerge {
  /** Also those that `onConflict` has settled. */
  readonly conflicts = new Set<string>();
  /** Whether some conflict has not been settled. */
  isStopped = false;
  readonly #ours: Overlay;
  readonly #onConflict: NonNullable<MergeOptions["onConflict"]>;

  constructor(ours: Overlay, onConflict: MergeOptions["onConflict"] = "stop") {
    this.#ours = ours;
    this.#onConflict = onConflict;
  }

  /** Brings in what `theirs` has at the paths where it differs from the base, but for those at which ours `stays`. */
  async add(
    differing: string[],
    baseAt: (path: string) => Maybe,
    theirs: Side,
    stays?: (path: string) => boolean,
  ): Promise<void> {
    const changed = new Set(differing);
    for (const path of changed) changed.add(parentPath(path));
    const paths = [...changed].sort().reverse();
    const versions = paths.map((path): Three<Maybe> => {
      const ours = this.#ours.get(path);
      return stays?.(path) ? [ours, ours, ours] : [baseAt(path), ours, versionAt(theirs, path)];
    });
    const leaves = await pLimit(FILES_AT_ONCE).map(versions, (three, index) =>
      this.#mergeLeaf(paths[index] as string, three.map(leaf) as Three<Maybe>),
    );
    for (const [index, path] of paths.entries()) this.#settle(path, versions[index] as Three<Maybe>, leaves[index]);
  }

  #settle(path: string, versions: Three<Maybe>, merged: Maybe): void {
    const [base, ours, theirs] = versions.map(folder) as Three<Maybe>;
    let kept = ours?.mode === theirs?.mode || base?.mode === theirs?.mode ? ours : theirs;
    const baseMode = versions[0] === UNKNOWN ? UNKNOWN.mode : base?.mode;
    if (new Set([baseMode, ours?.mode, theirs?.mode]).size === 3) kept = this.#conflict(path, ours, theirs);
    // What one side has put in a folder outlasts the other's removal of that folder.
    if (!kept && (ours || theirs) && this.#ours.children(path).length > 0) kept = ours ?? theirs;
    if (kept && merged) {
      const winner = this.#conflict(path, versions[1], versions[2]);
      if (winner?.type === "directory") merged = undefined;
      else this.#ours.removeChildren(path);
    }
    this.#ours.set(path, merged ?? kept);
  }

  async #mergeLeaf(path: string, [base, ours, theirs]: Three<Maybe>): Promise<Maybe> {
    const oursIsBase = await sameContents(ours, base);
    if (oursIsBase && ours?.mode === base?.mode) {
      // A time alone is taken over, but never against one of ours.
      const onlyTimes =
        ours && ours.mtime !== base?.mtime && ours.mode === theirs?.mode && (await sameContents(ours, theirs));
      return onlyTimes ? ours : theirs;
    }
    const theirsIsBase = await sameContents(theirs, base);
    if (theirsIsBase && theirs?.mode === base?.mode) return ours;
    if (!ours || !theirs || ours.type !== theirs.type)
      return ours === theirs ? ours : this.#conflict(path, ours, theirs);

    let merged = theirs;
    if (theirsIsBase || (!oursIsBase && (await sameContents(ours, theirs)))) merged = ours;
    else if (!oursIsBase) merged = await this.#mergeText(path, base, ours, theirs);
    let mode = ours.mode === base?.mode ? theirs.mode : ours.mode;
    if (new Set([base?.mode, ours.mode, theirs.mode]).size === 3) mode = this.#conflict(path, ours.mode, theirs.mode);
    return merged.mode === mode ? merged : { ...merged, mode, nlink: 1 };
  }

  async #mergeText(path: string, base: Maybe, ours: Version, theirs: Version): Promise<Version> {
    const [old, mine, other] = await Promise.all([
      base?.type === "file" ? textOf(base) : new Uint8Array(),
      textOf(ours),
      textOf(theirs),
    ]);
    if (!old || !mine || !other) return this.#conflict(path, ours, theirs);
    const { mergeLines } = await import("./lines.ts");
    const { bytes, conflicted } = mergeLines(old, mine, other, this.#onConflict === "stop" ? "ours" : this.#onConflict);
    if (conflicted) this.conflicts.add(path);
    this.isStopped ||= conflicted && this.#onConflict === "stop";
    if (Buffer.compare(bytes, mine) === 0) return ours;
    return { ...ours, side: undefined, mtime: undefined, nlink: 1, size: bytes.length, data: bytes, hashes: [] };
  }

  /** A conflict that no markers can show. */
  #conflict<T>(path: string, ours: T, theirs: T): T {
    this.conflicts.add(path);
    this.isStopped ||= this.#onConflict === "stop" || this.#onConflict === "markers";
    return this.#onConflict === "theirs" ? theirs : ours;
  }
}

/** The bytes of a file that can be merged by line. */
async function textOf({ data, size }: Version): Promise<Uint8Array | undefined> {
  if (!data || size > LIMITS.mergedTextBytes) return undefined;
  try {
    const bytes = data instanceof Uint8Array ? data : await data.all();
    return bytes.includes(0) ? undefined : bytes;
  } catch (error) {
    if (!(error instanceof StaleReference)) throw error;
    return logCaught(error);
  }
}
