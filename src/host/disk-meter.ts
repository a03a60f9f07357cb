import { statfsSync } from "node:fs";
import { quietly } from "../debug.ts";
import { Pacer } from "../pacer.ts";
import { diskUsage } from "./disk-usage.ts";

/** By default a sandbox's files may grow by this much, or by this part of the room that the volume had at its start. */
const DEFAULT_GROWTH = { bytes: 32 * 2 ** 30, ofFree: 0.75 };
/** What a sandbox that is over its limit may still add, and the largest file that it may write: enough to tidy up. */
const SLACK_BYTES = 64 * 1024;
const TIDYING_FILE_BYTES = 1024 * 1024;
/** The rest after a walk, as a multiple of its time: the least, and the most under a limit that was asked for. */
const REST = { least: 2, most: 30 };
/** Such a walk for no reason is made no more often than this, however quick it is. */
const ROUTINE_WALK_MS = 1000;
/** Under such a limit, a tree that takes less than this is walked before and after each command. */
const CHEAP_WALK_MS = 100;
/** The supervisor's scratch in a confined checkout. Guests can reach it, so it is free only up to a point. */
const DRAFTS = ["run", ".drafts"];
/** The same goes for its state, which holds the logs of spawned processes. */
const FREE_STATE_BYTES = 2 ** 30;

export interface MeteredFolders {
  /** The first is the checkout, unless that is read-only. */
  writable: [string, ...string[]];
  state?: string;
  /** What the first walk finds does not count, also under a limit that was asked for. */
  countsGrowth?: boolean;
}

/**
 * The room that a sandbox's writable folders take. A quota needs root and the volume's help, so it walks them. To walk
 * seldom, it follows the volume's free space, which costs one call and shows when they may have outgrown the limit.
 */
export class DiskMeter {
  readonly #folders: string[];
  readonly #state: string | undefined;
  readonly #asked: number | undefined;
  /** The limit that was asked for, or the default's growth. */
  readonly room: number;
  /** A default is counted from the first walk, which ordinary work never brings about. */
  #limit: number | undefined;
  #bytes = 0;
  /** Above this, the sandbox has grown while over its limit. */
  #allowed: number;
  #free: number;
  /** What the volume has lost since the last walk, to anybody. */
  #lost = 0;
  #walk = { endedAt: -Infinity, ms: 0, bytes: 0 };
  readonly #measureRemoved: (() => Promise<number>) | undefined;
  /** Files that are removed but still open, as last measured, and what the volume has lost since that no walk has found. */
  #removed = { bytes: 0, unexplained: 0 };
  /** While a walk cannot reach everything, the sandbox answers for all that the volume loses. */
  #unreached = 0;

  constructor(
    { writable: folders, state, countsGrowth }: MeteredFolders,
    asked: number | undefined,
    measureRemoved?: () => Promise<number>,
  ) {
    this.#folders = folders;
    this.#state = state;
    this.#measureRemoved = measureRemoved;
    this.#asked = asked;
    this.#free = freeBytes(folders[0]);
    this.room = asked ?? Math.floor(Math.min(DEFAULT_GROWTH.bytes, (this.#free || Infinity) * DEFAULT_GROWTH.ofFree));
    this.#limit = countsGrowth ? undefined : asked;
    this.#allowed = asked ?? this.room / 16;
  }

  /** The largest file that a command which starts now may write. */
  get fileBytes(): number {
    return this.#isOver ? Math.min(this.room, TIDYING_FILE_BYTES) : this.room;
  }

  /** Whether they are over the limit, and have grown since the last answer. A `timely` answer waits for no rest. */
  async hasOutgrown(timely: boolean, signal: AbortSignal): Promise<boolean> {
    if (!this.#isWalkDue(timely)) return false;
    const bytes = await this.#measure(signal);
    this.#bytes = bytes;
    const isFirst = this.#limit === undefined;
    this.#limit ??= bytes + this.room;
    const hasGrown = !isFirst && bytes > this.#allowed;
    if (!this.#isOver) this.#allowed = this.#limit;
    else this.#allowed = Math.min(bytes + SLACK_BYTES, hasGrown ? Infinity : this.#allowed);
    return hasGrown;
  }

  async #measure(signal: AbortSignal): Promise<number> {
    const [began, lost, pacer] = [performance.now(), this.#lost, new Pacer(signal)];
    this.#lost = 0;
    let [bytes, isPartial] = [0, false];
    for (const folder of this.#folders) {
      const usage = await diskUsage(folder, pacer, folder === this.#folders[0] ? DRAFTS : []);
      bytes += usage.bytes + Math.max(0, usage.bytesApart - Math.max(this.room, usage.bytes) * 2);
      isPartial ||= usage.isPartial;
    }
    if (this.#state) bytes += Math.max(0, (await diskUsage(this.#state, pacer)).bytes - FREE_STATE_BYTES);
    // A file that a walk no longer finds may still be open.
    const unexplained = Math.max(0, lost - (bytes - this.#walk.bytes));
    this.#unreached = isPartial ? this.#unreached + unexplained : 0;
    this.#removed.unexplained += unexplained;
    if (this.#removed.bytes > 0 || bytes + this.#removed.unexplained > this.#allowed) {
      this.#removed = { bytes: (await this.#measureRemoved?.()) ?? 0, unexplained: 0 };
    }
    this.#walk = { endedAt: performance.now(), ms: performance.now() - began, bytes };
    return bytes + this.#removed.bytes + this.#unreached;
  }

  get #isOver(): boolean {
    return this.#bytes > (this.#limit ?? Infinity);
  }

  #isWalkDue(timely: boolean): boolean {
    const free = freeBytes(this.#folders[0] as string);
    this.#lost += Math.max(0, this.#free - free);
    this.#free = free;
    const restedMs = performance.now() - this.#walk.endedAt;
    const rested = restedMs / this.#walk.ms;
    // What others remove can hide what this sandbox adds.
    const isCheap = timely && this.#walk.ms < CHEAP_WALK_MS;
    if (this.#asked !== undefined && (isCheap || (rested >= REST.most && restedMs >= ROUTINE_WALK_MS))) return true;
    const mayHaveOutgrown = this.#bytes + this.#lost > this.#allowed;
    return timely ? mayHaveOutgrown || this.#isOver : mayHaveOutgrown && rested >= REST.least;
  }
}

function freeBytes(folder: string): number {
  const { bavail = 0, bsize = 0 } = quietly(() => statfsSync(folder)) ?? {};
  return bavail * bsize;
}
