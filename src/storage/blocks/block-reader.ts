import pLimit from "p-limit";
import { logging } from "../../debug.ts";
import { damaged, StaleReference } from "../../errors.ts";
import { KiB, MiB } from "../../limits.ts";
import { CountingPacer } from "../../pacer.ts";
import type { Runtime } from "../../runtime.ts";
import { bareEtag } from "../store/conditions.ts";
import type { ObjectStore } from "../store/object-store.ts";
import { type Block, decodeBlock, isIntact, SLICE_BYTES } from "./block.ts";
import type { Cache, Keep } from "./cache.ts";
import { type Hint, ReadAhead } from "./read-ahead.ts";

const PARALLEL_GETS = 32;
const LARGEST_GET = 8 * MiB;
/** Fetching this much that nobody asked for costs less than another request. */
const BRIDGED_GAP = 256 * KiB;

/** A reference that is stale fails its own file, and not those that are read along with it. */
export type Fetched = Uint8Array | StaleReference;

/** Gets blocks from memory, the disk or the store, in few large requests, and checks every one. */
export class BlockReader {
  readonly #store: ObjectStore;
  readonly #cache: Cache;
  readonly #readAhead: ReadAhead;
  readonly #limit = pLimit(PARALLEL_GETS);
  readonly #fetching = new Map<string, Promise<Fetched>>();

  constructor(store: ObjectStore, cache: Cache, runtime: Runtime) {
    this.#store = store;
    this.#cache = cache;
    this.#readAhead = new ReadAhead(cache, runtime, ({ id }) => this.#fetching.has(id));
  }

  /** How much of a long read to ask for at once. */
  get groupBytes(): number {
    return this.#cache.isSmall ? LARGEST_GET / 4 : LARGEST_GET;
  }

  /** The block's bytes if they are in memory. Callers must not change them. */
  peek(block: Block): Uint8Array | undefined {
    this.#readAhead.noteRead(block);
    const entry = this.#cache.inMemory(block);
    if (!entry) return undefined;
    this.#cache.noteReads("memory");
    return entry.decoded ? entry.bytes : this.#decode(block, entry.bytes, "memory");
  }

  /** The bytes of `blocks`, by id. With a `hint` a miss may read ahead. */
  async read(blocks: Block[], keep: Keep, hint?: Hint): Promise<Map<string, Fetched>> {
    const found = new Map<string, Fetched>();

    await Promise.all(
      blocks.map(async (block) => {
        let raw = this.peek(block);
        if (!raw && !this.#fetching.has(block.id)) {
          const stored = await this.#cache.blockOnDisk(block);
          if (stored) this.#cache.noteReads("disk");
          raw = stored && this.#decode(block, stored, keep);
        }
        if (raw) found.set(block.id, raw);
      }),
    );
    // Another read may have brought them in while this one was asking the disk.
    const missing = blocks.filter((block) => {
      if (found.has(block.id)) return false;
      const raw = this.peek(block);
      if (raw) found.set(block.id, raw);
      return !raw;
    });

    const unasked = missing.filter((block) => !this.#fetching.has(block.id));
    this.#cache.noteReads("store", missing.length);
    const ahead = unasked.length > 0 && hint ? this.#readAhead.choose(unasked, hint) : [];
    for (const run of runs([...unasked, ...ahead])) this.#fetch(run, keep);
    const fetched = await Promise.all(missing.map(({ id }) => this.#fetching.get(id) as Promise<Fetched>));
    const pacer = new CountingPacer(SLICE_BYTES);
    for (const [index, block] of missing.entries()) {
      const pause = pacer.before(block.codec === "raw" ? 0 : block.raw);
      if (pause) await pause;
      const stored = fetched[index] as Fetched;
      const known = this.#cache.inMemory(block);
      if (!(stored instanceof Uint8Array)) found.set(block.id, stored);
      else found.set(block.id, known?.decoded ? known.bytes : this.#decode(block, stored, keep));
    }
    return found;
  }

  #decode(block: Block, stored: Uint8Array, keep: Keep): Uint8Array {
    const raw = decodeBlock(block, stored);
    if (keep === "memory") this.#cache.keepInMemory(block, raw, true);
    return raw;
  }

  #fetch(run: Run, keep: Keep): void {
    const { key, start, end, etag } = run;
    const reply = this.#limit(() => this.#store.get(key, { range: { start, end: end - 1 }, ifMatch: etag }));
    for (const block of run.blocks) {
      const fetched = reply.then((object): Fetched => {
        if (etag !== undefined && (!object || bareEtag(object.etag) !== bareEtag(etag))) return new StaleReference(key);
        if (!object) throw damaged(key, "is missing");
        const stored = object.body.subarray(block.offset - start, block.offset - start + block.stored);
        if (etag !== undefined && stored.length !== block.stored) return new StaleReference(key);
        if (etag === undefined && !isIntact(block, stored))
          throw damaged(key, `fails its checksum in the block at byte ${block.offset}`);
        if (keep !== "nowhere") this.#cache.keepOnDisk(block, stored);
        if (keep === "memory") this.#cache.keepInMemory(block, stored, false);
        return stored;
      });
      this.#fetching.set(block.id, fetched);
      // A block that was only read ahead fails when somebody asks for it, not now.
      const done = (): boolean => this.#fetching.delete(block.id);
      fetched.then(done, logging(done));
    }
  }
}

interface Run {
  key: string;
  /** Of a referenced object. */
  etag: string | undefined;
  start: number;
  end: number;
  blocks: Block[];
}

/** Joins blocks that lie close together in one object into one request. */
function runs(blocks: Block[]): Run[] {
  const joined: Run[] = [];
  const distinct = [...new Map(blocks.map((block) => [block.id, block])).values()];
  for (const block of distinct.sort((a, b) => (a.key === b.key ? a.offset - b.offset : a.key < b.key ? -1 : 1))) {
    const run = joined.at(-1);
    const end = block.offset + block.stored;
    const etag = block.reference?.etag;
    if (
      run?.key === block.key &&
      run.etag === etag &&
      block.offset - run.end <= BRIDGED_GAP &&
      end - run.start <= LARGEST_GET
    ) {
      run.end = Math.max(run.end, end);
      run.blocks.push(block);
    } else {
      joined.push({ key: block.key, etag, start: block.offset, end, blocks: [block] });
    }
  }
  return joined;
}
