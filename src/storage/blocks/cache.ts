import { LRUCache } from "lru-cache";
import { MiB } from "../../limits.ts";
import { count } from "../../telemetry.ts";
import { type Block, isIntact } from "./block.ts";
import type { DiskCache } from "./disk-cache.ts";

export type Disk = Pick<DiskCache, "get" | "has" | "put" | "bytes" | "drop">;

/** Recently used blocks, for all mounts of a manager. A block is decoded when it is first read. */
export type MemoryCache = LRUCache<string, { bytes: Uint8Array; decoded: boolean }>;

/** Where blocks stay after their use. What stays in memory is on the disk too. */
export type Keep = "memory" | "disk" | "nowhere";

const ENTRY_OVERHEAD = 512;
const SCAN_SHARE = 7 / 8;
const SMALL_CACHE_BYTES = 64 * MiB;

export function createMemoryCache(maxBytes: number): MemoryCache {
  return new LRUCache({ maxSize: maxBytes, sizeCalculation: ({ bytes }) => bytes.length + ENTRY_OVERHEAD });
}

/** A disk that keeps nothing, for what must read the store itself. */
export const NO_DISK: Disk = {
  get: async () => undefined,
  has: () => false,
  put: async () => {},
  bytes: () => 0,
  drop: async () => {},
};

/** One mount's use of its manager's caches. */
export class Cache {
  hits = 0;
  misses = 0;
  /** The keys of the objects in which this mount has met damage. */
  readonly damaged = new Set<string>();
  /** The scope whose share this mount's entries count against. */
  #owner = "";
  readonly #disk: Disk;
  readonly #memory: MemoryCache;
  readonly #share: () => number;

  constructor(disk: Disk, memory: MemoryCache, share: () => number) {
    this.#disk = disk;
    this.#memory = memory;
    this.#share = share;
  }

  /** Returns the scope that was charged until now. */
  chargeTo(scope: string): string {
    const before = this.#owner;
    this.#owner = scope;
    return before;
  }

  get bytes(): number {
    return this.#disk.bytes(this.#owner);
  }

  /** How much may be fetched ahead, or kept of one read, without pushing out what it was fetched for. */
  get roomInMemory(): number {
    return this.#memory.maxSize / 4;
  }

  /** A small cache asks for little memory, so transfers have less on the way, at some cost in throughput. */
  get isSmall(): boolean {
    return this.#memory.maxSize <= SMALL_CACHE_BYTES;
  }

  /** One read or write may fill half of the disk cache. More would push out what is used again. */
  keepFor(bytes: number): Keep {
    if (bytes <= this.roomInMemory) return "memory";
    return bytes <= this.#share() / 2 ? "disk" : "nowhere";
  }

  /**
   * Where to keep the blocks of a scan that has come this far. Its first ones stay: if each pushed out an earlier one,
   * the next scan would find none of them.
   */
  keepInScan({ raw, stored }: { raw: number; stored: number }): Keep {
    if (raw <= this.#memory.maxSize * SCAN_SHARE) return "memory";
    return stored <= this.#share() * SCAN_SHARE ? "disk" : "nowhere";
  }

  noteReads(source: "memory" | "disk" | "store", blocks = 1): void {
    if (source === "store") this.misses += blocks;
    else this.hits += blocks;
    count("cache.reads", blocks, { "s3cfs.cache.source": source });
  }

  load(scope: string, name: string): Promise<Uint8Array | undefined> {
    return this.#disk.get(scope, name);
  }

  /** Returns at once; the disk catches up. */
  save(scope: string, name: string, bytes: Uint8Array): void {
    void this.#disk.put(scope, name, bytes, { owner: this.#owner || scope, maxBytes: this.#share() });
  }

  hasBlock(block: Block): boolean {
    return this.#memory.has(block.id) || this.#disk.has(block.scope, block.id);
  }

  inMemory(block: Block): { bytes: Uint8Array; decoded: boolean } | undefined {
    return this.#memory.get(block.id);
  }

  async blockOnDisk(block: Block): Promise<Uint8Array | undefined> {
    const stored = await this.load(block.scope, block.id);
    return stored && (block.reference || isIntact(block, stored)) ? stored : undefined;
  }

  keepInMemory(block: Block, bytes: Uint8Array, decoded: boolean): void {
    // A view would keep the whole of its buffer alive, uncounted.
    const own = bytes.buffer.byteLength > bytes.length + ENTRY_OVERHEAD ? new Uint8Array(bytes) : bytes;
    this.#memory.set(block.id, { bytes: own, decoded: decoded || block.codec === "raw" });
  }

  keepOnDisk(block: Block, stored: Uint8Array): void {
    this.save(block.scope, block.id, stored);
  }

  /** On the disk too, so that a later mount on this machine knows. */
  markDamaged({ scope, key }: Pick<Block, "scope" | "key">): void {
    this.damaged.add(key);
    this.save(scope, `damaged ${key}`, Uint8Array.of(1));
  }

  isDamaged({ scope, key }: Pick<Block, "scope" | "key">): boolean {
    return this.damaged.has(key) || this.#disk.has(scope, `damaged ${key}`);
  }

  /** Removes everything whose scope starts with `scopePrefix`, but for the blocks of that scope that are `spared`. */
  async drop(scopePrefix: string, spared?: Set<string>): Promise<void> {
    for (const id of [...this.#memory.keys()])
      if (id.startsWith(scopePrefix) && !spared?.has(id)) this.#memory.delete(id);
    await this.#disk.drop(scopePrefix, spared);
  }
}
