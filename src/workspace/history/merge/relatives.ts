import type { Fork, Head } from "../../../storage/log/format/head.ts";
import { seqOfCheckpoint } from "../../../storage/log/format/names.ts";
import { openCheckpoint } from "../../../storage/log/replay/images.ts";
import { pacedEach } from "../pacing.ts";
import { pathsBetween, revisionBefore, type Side, type Sides } from "../sides.ts";
import { versionAt } from "../version.ts";
import { Base, idOf } from "./base.ts";
import { lastMergedInFormat1 } from "./format-1.ts";
import { UNKNOWN } from "./three-way.ts";

interface FoundBase {
  base: Base;
  /** All the paths at which they may differ from it, and the same for the receiver, which is costly. */
  candidates: string[];
  oursDiffering(): Promise<string[]>;
  /** It comes from format 1's history, and the receiver must store all of it. */
  isUnstored: boolean;
}

export function isForkOf({ fork }: Head, parent: Head): boolean {
  return fork?.ancestors.at(-1)?.workspace === parent.workspace;
}

/** A parent and its fork, one of which merges the other. */
export class Relatives {
  readonly #sides: Sides;
  readonly #ours: Side;
  readonly #theirs: Side;
  readonly #parent: Side;
  readonly #fork: Side;
  #origin: Side | undefined;

  constructor(sides: Sides, ours: Side, theirs: Side) {
    const isFork = isForkOf(ours.replica.head, theirs.replica.head);
    this.#sides = sides;
    this.#ours = ours;
    this.#theirs = theirs;
    [this.#parent, this.#fork] = isFork ? [theirs, ours] : [ours, theirs];
  }

  get fork(): Fork {
    return this.#fork.replica.head.fork as Fork;
  }

  /** With `sinceLast`, it may look only at what they have done since the last merge. */
  async findBase(sinceLast: boolean): Promise<FoundBase> {
    const [ours, theirs] = [this.#ours, this.#theirs];
    const recent = sinceLast && (await this.#sinceLastMerge());
    if (recent) return recent;
    const isOld = !this.#fork.replica.head.policy && !ours.tree.mergeSource(idOf(theirs));
    const isStored = !isOld || theirs.tree.mergeSource(idOf(ours));
    const revision = isStored ? 0 : await lastMergedInFormat1(this.#parent, idOf(this.#fork), this.fork);
    const first =
      revision === 0 ? await this.#originFor(theirs) : revision && (await this.#sides.ifKept(this.#fork.log, revision));
    const base = new Base(ours, theirs, (path) => (first ? versionAt(first, path) : UNKNOWN));
    const more = revision === 0 ? [] : await this.#changedIn(first || ours);
    const paths = base.paths.concat(more);
    const oursDiffering = async (): Promise<string[]> => paths.concat(await this.#changedIn(ours));
    return { base, candidates: paths.concat(await this.#changedIn(theirs)), oursDiffering, isUnstored: isOld };
  }

  /** After a whole merge the base is their state of then, until they merge or undo a merge themselves. */
  async #sinceLastMerge(): Promise<FoundBase | undefined> {
    const [ours, theirs] = [this.#ours, this.#theirs];
    const revision = ours.tree.mergeSource(idOf(theirs))?.revision;
    const then = revision ? this.#sides.atHand(theirs.log, revision) : undefined;
    if (then?.replica !== theirs.replica) return undefined;
    const moved = then.tree.changedBasePaths(theirs.tree.revision).get(idOf(ours)) ?? [];
    let hasUndone = false;
    await pacedEach(moved, (path) => {
      const entry = theirs.tree.baseEntry(idOf(ours), path);
      hasUndone ||= !entry || entry.declined === true;
    });
    const first = hasUndone ? await this.#originFor(theirs) : then;
    const base = new Base(ours, theirs, (path) => versionAt(first, path));
    const oursDiffering = async (): Promise<string[]> => base.paths.concat(await this.#changedIn(ours));
    return { base, candidates: moved.concat(await pathsBetween(then, theirs)), oursDiffering, isUnstored: false };
  }

  /** The paths at which a state of either differs from the fork's snapshot. */
  async #changedIn(side: Side): Promise<string[]> {
    return pathsBetween(await this.#originFor(side), side);
  }

  /** The fork's snapshot, if possible through the undo log of `side`'s own workspace. */
  async #originFor({ log }: Side): Promise<Side> {
    const seq = seqOfCheckpoint(this.fork.image.name);
    const revision =
      log === this.#fork.log ? 0 : log.present.position.horizon <= seq ? revisionBefore(log, seq + 1) : -1;
    const atHand = this.#sides.atHand(log, revision);
    if (atHand) return atHand;
    // The fork's marker keeps this for as long as the fork lives.
    const { log: forkLog, replica } = this.#fork;
    this.#origin ??= this.#sides.adopt(
      forkLog,
      await openCheckpoint(forkLog.store, replica.head, { seq: 0, revision: 0 }),
    );
    return this.#origin;
  }
}
