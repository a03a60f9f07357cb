import { type BaseEntry, sizeOf } from "../../../storage/namespace/operations.ts";
import type { Side } from "../sides.ts";
import { type Maybe, versionOf } from "../version.ts";
import type { MergedContents } from "./contents.ts";
import { UNKNOWN } from "./three-way.ts";

const NONE = { at: 0, seen: 0 };

/**
 * What a parent and its fork last had in common (rule 22). Each stores what the other held at the paths that it has
 * merged. At each path the later of the two entries counts, and where there is none, what they began with.
 */
export class Base {
  readonly #ours: Side;
  readonly #theirs: Side;
  readonly #first: (path: string) => Maybe;
  readonly #known = new Map<string, Found>();

  constructor(ours: Side, theirs: Side, first: (path: string) => Maybe) {
    this.#ours = ours;
    this.#theirs = theirs;
    this.#first = first;
  }

  /** Those that have an entry. */
  get paths(): string[] {
    const stored = (holder: Side, source: Side): string[] =>
      holder.tree.basePaths(idOf(source)).get(idOf(source)) ?? [];
    return [...stored(this.#ours, this.#theirs), ...stored(this.#theirs, this.#ours)];
  }

  find(path: string): Found {
    const found = this.#known.get(path) ?? this.#choose(path);
    this.#known.set(path, found);
    return found;
  }

  #choose(path: string): Found {
    const mine = this.#ours.tree.baseEntry(idOf(this.#theirs), path);
    const other = this.#theirs.tree.baseEntry(idOf(this.#ours), path);
    const [a, b] = [
      { ...NONE, ...mine },
      { ...NONE, ...other },
    ];
    const stamps = { mergedAt: a.at, seen: b.at };
    // An entry that has seen more than the other side now has was set after a merge that has since been undone.
    const [weUndid, theyUndid] = [b.seen > a.at, a.seen > b.at];
    const oursCounts = weUndid ? !theyUndid : !theyUndid && a.seen === b.at;
    const theirsCounts = theyUndid ? !weUndid : !weUndid && b.seen === a.at;
    if (oursCounts || other?.declined)
      return { ...stamps, version: this.#versionOf(this.#ours, path, mine), hasTheirTime: true };
    if (theirsCounts) return { ...stamps, version: this.#versionOf(this.#theirs, path, other), hasTheirTime: !other };
    // Each merged the other without knowing of the other's merge.
    return { ...stamps, version: UNKNOWN, hasTheirTime: false };
  }

  #versionOf(holder: Side, path: string, entry: BaseEntry | undefined): Maybe {
    return entry ? versionOfEntry(holder, path, entry) : this.#first(path);
  }
}

export function versionOfEntry(holder: Side, path: string, entry: BaseEntry): Maybe {
  const { type, mode = 0, mtime = 0, target = "", extents = [] } = entry;
  if (type === "absent" || type === "unknown") return type === "absent" ? undefined : UNKNOWN;
  const size = sizeOf(extents) + Buffer.byteLength(target);
  return versionOf(holder, path, { ino: 0, type, mode, mtime, size, nlink: 1, target, extents });
}

export async function entryOf(version: Maybe, contents: MergedContents): Promise<BaseEntry> {
  if (!version || version === UNKNOWN) return { type: version ? "unknown" : "absent" };
  const { type, mode, mtime, target } = version;
  if (type === "directory") return { type, mode };
  return type === "symlink"
    ? { type, mode, mtime, target }
    : { type, mode, mtime, extents: (await contents.of(version)).extents };
}

interface Found {
  version: Maybe;
  /** Whether its mtime is one that they had. A merge gives the receiver's file another. */
  hasTheirTime: boolean;
  /** Their revision at which the receiver last merged this path, and the receiver's at which they did. 0 for never. */
  mergedAt: number;
  seen: number;
}

export function idOf({ replica }: Side): string {
  return replica.head.workspace;
}
