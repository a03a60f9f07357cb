import { MiB } from "../../limits.ts";
import type { Runtime } from "../../runtime.ts";
import type { Block } from "./block.ts";
import type { Cache } from "./cache.ts";

/** What is likely to be read after a miss. */
export interface Hint {
  /** For a small file, the blocks that were written around its own. For a range of a large one, that file's others. */
  kind: "neighbours" | "range";
  /** Nearest first. */
  around(block: Block): { after: Block[]; before: Block[] };
}

const FIRST_WINDOW = MiB;
const LARGEST_WINDOW = 16 * MiB;
const MAX_OBJECTS = 32;
/** Misses this close together are one scan. */
const SCAN_PAUSE_MS = 2000;
/** What a scan may fetch ahead before any of it has proved useful. */
const FIRST_CREDIT = 8 * MiB;
/** Each byte that was fetched ahead and then read pays for this many more. */
const REWARD = 3;
const MAX_REMEMBERED_BLOCKS = 20_000;
const MAX_RUNS = 16;

/** Chooses what to fetch along with a miss, so that a scan takes few requests and scattered reads waste few bytes. */
export class ReadAhead {
  readonly #cache: Cache;
  readonly #runtime: Runtime;
  readonly #isFetching: (block: Block) => boolean;
  #lastMiss = -Infinity;
  #misses = 0;
  #credit = 0;
  /** The blocks that this scan has fetched. If one is gone again the cache is too small, and fetching it ahead in vain. */
  readonly #fetched = new Set<string>();
  readonly #unread = new Set<string>();
  /** Files that are read range by range: for the last block fetched, the bytes that were fetched in a row. */
  readonly #runs = new Map<string, number>();

  constructor(cache: Cache, runtime: Runtime, isFetching: (block: Block) => boolean) {
    this.#cache = cache;
    this.#runtime = runtime;
    this.#isFetching = isFetching;
  }

  noteRead(block: Block): void {
    if (this.#unread.size > 0 && this.#unread.delete(block.id)) this.#credit += REWARD * block.stored;
  }

  /** `missed` is not empty. */
  choose(missed: Block[], hint: Hint): Block[] {
    return hint.kind === "range" ? this.#following(missed, hint) : this.#neighbours(missed, hint);
  }

  #neighbours(missed: Block[], hint: Hint): Block[] {
    const now = this.#runtime.now();
    const isNewScan = now - this.#lastMiss >= SCAN_PAUSE_MS;
    if (isNewScan || this.#fetched.size > MAX_REMEMBERED_BLOCKS) {
      this.#fetched.clear();
      this.#unread.clear();
    }
    this.#lastMiss = now;
    this.#misses = isNewScan ? 0 : this.#misses + 1;
    this.#credit = (isNewScan ? FIRST_CREDIT : this.#credit) + storedBytes(missed);
    for (const { id } of missed) this.#fetched.add(id);

    const first = missed[0] as Block;
    const window = Math.min(FIRST_WINDOW * 4 ** this.#misses, LARGEST_WINDOW, this.#cache.roomInMemory, this.#credit);
    // A lone read stays in its own object; a scan spreads to those around it.
    const objectLimit = Math.min(4 ** this.#misses, MAX_OBJECTS);
    const { after, before } = hint.around(first);
    const objects = new Set([first.key]);
    const chosen: Block[] = [];
    let bytes = 0;
    for (const side of [after, before]) {
      for (const block of side) {
        if (this.#fetched.has(block.id) || this.#isAtHand(block)) continue;
        if (bytes + block.stored > window || (!objects.has(block.key) && objects.size >= objectLimit)) break;
        objects.add(block.key);
        this.#fetched.add(block.id);
        this.#unread.add(block.id);
        chosen.push(block);
        bytes += block.stored;
      }
    }
    this.#credit -= bytes;
    return chosen;
  }

  /** Nothing, unless the miss goes on where an earlier fetch ended; then as much again as was fetched in a row. */
  #following(missed: Block[], hint: Hint): Block[] {
    const previous = hint.around(missed[0] as Block).before[0]?.id ?? "";
    const run = this.#runs.get(previous) ?? 0;
    this.#runs.delete(previous);
    let room = Math.min(run, LARGEST_WINDOW, this.#cache.roomInMemory);
    const chosen: Block[] = [];
    for (const block of run > 0 ? hint.around(missed.at(-1) as Block).after : []) {
      room -= block.raw;
      if (room < 0 || this.#isAtHand(block)) break;
      chosen.push(block);
    }
    if (this.#runs.size >= MAX_RUNS) this.#runs.delete(this.#runs.keys().next().value as string);
    const all = [...missed, ...chosen];
    this.#runs.set(
      (all.at(-1) as Block).id,
      all.reduce((sum, { raw }) => sum + raw, run),
    );
    return chosen;
  }

  #isAtHand(block: Block): boolean {
    return this.#isFetching(block) || this.#cache.hasBlock(block);
  }
}

function storedBytes(blocks: Block[]): number {
  return blocks.reduce((sum, { stored }) => sum + stored, 0);
}
