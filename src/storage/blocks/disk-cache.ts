import { setImmediate as nextTurn } from "node:timers/promises";
import pLimit from "p-limit";
import { logCaught, quietly } from "../../debug.ts";
import { MiB } from "../../limits.ts";
import { CacheFolder, entryId, HEADER_BYTES, scopeOf, seal } from "./cache-folder.ts";
import { CacheIndex } from "./cache-index.ts";

const MAX_QUEUED_BYTES = 32 * MiB;
/** Tiny entries cost more in index and inodes than their bytes show. */
const MAX_ENTRIES = 200_000;
const SLICE_MS = 10;
/** With this much queued a slice is longer, which holds back the read that fills the queue. */
const BACKLOG_BYTES = 4 * MiB;
const BACKLOG_SLICE_MS = 250;
/** What other processes add is counted after we have written this part of the bound, or after a while. */
const SURVEY_SHARE = 1 / 32;
const SURVEY_INTERVAL_MS = 1000;

interface Share {
  owner: string;
  maxBytes: number;
}

/**
 * A bounded cache of checksummed entries. Whatever goes wrong on its disk is a miss, never an error.
 *
 * The folder is changed by one task at a time, with synchronous calls in short slices. An asynchronous write takes
 * five turns of the event loop, in which a store delivers megabytes, so most of a long read would go uncached.
 */
export class DiskCache {
  readonly #folder: CacheFolder;
  readonly #maxBytes: number;
  readonly #index = new CacheIndex();
  readonly #oneAtATime = pLimit(1);
  readonly #queued = new Map<string, Buffer>();
  #queuedBytes = 0;
  #state: "new" | "surveying" | "indexed" = "new";
  #closed = false;
  #sliceStart = -Infinity;
  #nextSurvey = { time: 0, bytes: 0 };

  constructor(root: string, maxBytes: number) {
    this.#folder = new CacheFolder(root);
    this.#maxBytes = maxBytes;
  }

  async get(scope: string, name: string): Promise<Uint8Array | undefined> {
    const id = entryId(scope, name);
    if (!id) return undefined;
    this.#start();
    this.#index.touch(id);
    const queued = this.#queued.get(id);
    if (queued) return new Uint8Array(queued.subarray(HEADER_BYTES));
    const known = this.#index.peek(id);
    const content = await this.#folder.read(id);
    if (!content && known && this.#index.peek(id) === known) quietly(() => this.#evict(id));
    return content;
  }

  has(scope: string, name: string): boolean {
    const id = entryId(scope, name);
    if (!id) return false;
    this.#start();
    if (this.#queued.has(id)) return true;
    return this.#state === "indexed" ? this.#index.peek(id) !== undefined : this.#folder.exists(id);
  }

  async put(scope: string, name: string, bytes: Uint8Array, share?: Share): Promise<void> {
    const id = entryId(scope, name);
    const size = HEADER_BYTES + bytes.length;
    if (!id || this.#closed || size > Math.min(this.#maxBytes, share?.maxBytes ?? Infinity, 2 ** 31 - 1)) return;
    if (this.#queuedBytes > 0 && this.#queuedBytes + size > MAX_QUEUED_BYTES) return;
    this.#start();
    const sealed = seal(id, bytes);
    this.#queued.set(id, sealed);
    this.#queuedBytes += size;
    await this.#inTurn(() => this.#write(id, sealed, share));
    this.#queuedBytes -= size;
    if (this.#queued.get(id) === sealed) this.#queued.delete(id);
  }

  bytes(owner?: string): number {
    return this.#index.bytes(owner);
  }

  /** Removes every scope that starts with `scopePrefix`, whichever process wrote it, but for that scope's `spared` names. */
  drop(scopePrefix: string, spared: Iterable<string> = []): Promise<void> {
    const kept = new Set(Array.from(spared, (name) => entryId(scopePrefix, name)));
    const goes = (id: string): boolean => id.startsWith(scopePrefix) && !kept.has(id);
    for (const id of this.#queued.keys()) if (goes(id)) this.#queued.delete(id);
    return this.#inTurn(async () => {
      await this.#survey();
      for (const id of this.#index.ids().filter(goes)) {
        await this.#breathe();
        quietly(() => this.#evict(id));
      }
    });
  }

  close(): Promise<void> {
    this.#closed = true;
    return this.#inTurn(async () => {});
  }

  #start(): void {
    if (this.#state !== "new" || this.#closed) return;
    this.#state = "surveying";
    void this.#inTurn(async () => {
      await this.#survey();
      await this.#makeRoom(0, this.#maxBytes);
    });
  }

  #inTurn(task: () => Promise<void>): Promise<void> {
    return this.#oneAtATime(task).catch(logCaught);
  }

  /** Lets the event loop turn if this slice is used up. */
  async #breathe(): Promise<void> {
    const sliceMs = this.#queuedBytes > BACKLOG_BYTES ? BACKLOG_SLICE_MS : SLICE_MS;
    if (performance.now() < this.#sliceStart + sliceMs) return;
    await nextTurn();
    this.#sliceStart = performance.now();
  }

  async #write(id: string, sealed: Buffer, share: Share | undefined): Promise<void> {
    await this.#breathe();
    if (this.#queued.get(id) !== sealed) return;
    this.#nextSurvey.bytes -= sealed.length;
    if (this.#nextSurvey.bytes < 0 || performance.now() > this.#nextSurvey.time) await this.#survey();
    if (this.#index.peek(id)) this.#evict(id);
    if (share) await this.#makeRoom(sealed.length, share.maxBytes, share.owner);
    await this.#makeRoom(sealed.length, this.#maxBytes);
    try {
      this.#folder.write(id, sealed);
      this.#index.add(id, { size: sealed.length, owner: share?.owner ?? scopeOf(id) });
    } catch (error) {
      logCaught(error);
      this.#forget(id);
    }
  }

  async #makeRoom(size: number, maxBytes: number, owner?: string): Promise<void> {
    while (this.#index.bytes(owner) + size > maxBytes || (owner === undefined && this.#index.count >= MAX_ENTRIES)) {
      const oldest = this.#index.oldest(owner);
      if (oldest === undefined) return;
      this.#evict(oldest);
      await this.#breathe();
    }
  }

  /** Throws if the file stays, so that nothing is written in its room. */
  #evict(id: string): void {
    try {
      this.#folder.remove(id);
    } finally {
      this.#forget(id);
    }
  }

  #forget(id: string): void {
    this.#index.delete(id);
    if (!this.#index.hasScope(scopeOf(id))) this.#folder.removeScopeIfEmpty(scopeOf(id));
  }

  /** Brings the index into line with the folder, which other processes fill and empty too. */
  async #survey(): Promise<void> {
    await this.#breathe();
    const started = performance.now();
    const unknown = new Set<string>();
    for (const scope of this.#folder.scopes()) {
      for (const id of this.#folder.ids(scope)) unknown.add(id);
      await this.#breathe();
    }
    for (const id of this.#index.ids()) if (!unknown.delete(id)) this.#index.delete(id);
    const listingMs = performance.now() - started;

    const found: { id: string; size: number; mtimeMs: number }[] = [];
    for (const id of unknown) {
      const file = this.#folder.measure(id);
      if (file) found.push({ id, size: file.size, mtimeMs: file.mtimeMs });
      await this.#breathe();
    }
    found.sort((a, b) => a.mtimeMs - b.mtimeMs);
    for (const { id, size } of found) this.#index.add(id, { size, owner: scopeOf(id) });
    this.#state = "indexed";
    this.#nextSurvey = {
      time: performance.now() + Math.max(SURVEY_INTERVAL_MS, listingMs * 20),
      bytes: this.#maxBytes * SURVEY_SHARE,
    };
  }
}
