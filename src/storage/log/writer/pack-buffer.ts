import type { Chunk } from "../../../chunker.ts";
import { allSettled, logCaught } from "../../../debug.ts";
import type { Placement } from "../../blocks/block.ts";
import type { Keep } from "../../blocks/cache.ts";
import { byteCount, type Chunks } from "../../blocks/pack.ts";
import type { Uploader } from "./uploader.ts";

interface Pack {
  name: string;
  chunks: Chunks;
  /** Absent while it has failed and nobody has tried again. */
  upload?: Promise<void>;
}

export interface PackBufferOptions {
  packBytes: number;
  blockBytes: number;
  /** Where a pack is cached, given the bytes of the packs so far. */
  keep(bytes: number): Keep;
  isLive(chunk: number): boolean;
  onStored(placement: Placement): void;
  /** Gets the bytes that a chunk had until its pack took a copy. */
  onCopied?(bytes: Uint8Array): void;
}

/** New data on its way to the store: packs go up while more is written, and the rest waits to go inline. */
export class PackBuffer {
  /** In no pack. */
  readonly loose: Chunks = new Map();
  /** Of the chunks that are not stored yet. */
  readonly hashes = new Map<number, string>();
  readonly placements: Placement[] = [];
  /** Of every pack that it has begun. */
  readonly names: string[] = [];
  readonly #uploader: Uploader;
  readonly #options: PackBufferOptions;
  readonly #unstored = new Set<Pack>();
  readonly #byHash = new Map<string, number>();
  #looseBytes = 0;
  #spillAbove: number;

  constructor(uploader: Uploader, options: PackBufferOptions) {
    this.#uploader = uploader;
    this.#options = options;
    this.#spillAbove = options.packBytes;
  }

  get hasRoom(): boolean {
    if (this.#uploader.isFull) return false;
    for (const pack of this.#unstored) if (!pack.upload) return false;
    return true;
  }

  /** Adds a chunk, or replaces one that is loose. */
  add(chunk: number, { bytes, hash }: Chunk): void {
    this.#forget(chunk);
    this.hashes.set(chunk, hash);
    this.#byHash.set(hash, chunk);
    this.#looseBytes += bytes.length - (this.loose.get(chunk)?.length ?? 0);
    this.loose.set(chunk, bytes);
  }

  find(chunk: number): Uint8Array | undefined {
    let bytes = this.loose.get(chunk);
    for (const pack of this.#unstored) bytes ??= pack.chunks.get(chunk);
    return bytes;
  }

  findChunk(chunk: number): Chunk | undefined {
    const bytes = this.find(chunk);
    return bytes && { bytes, hash: this.hashes.get(chunk) as string };
  }

  findByHash(hash: string): number | undefined {
    return this.#byHash.get(hash);
  }

  dropDead(): void {
    for (const chunk of this.loose.keys()) {
      if (this.#options.isLive(chunk)) continue;
      this.loose.delete(chunk);
      this.#forget(chunk);
    }
    this.#looseBytes = byteCount(this.loose);
  }

  /** Starts packs for what is too much to go inline. */
  spill(): void {
    if (this.#looseBytes <= this.#spillAbove) return;
    const { packBytes } = this.#options;
    this.dropDead();
    while (this.#looseBytes > packBytes) this.#start(this.#cut());
    // The margin keeps a nearly full buffer from being searched for dead chunks at every write.
    this.#spillAbove = Math.max(packBytes, this.#looseBytes + packBytes / 8);
  }

  /** Tries failed packs again, and waits until more may be added. */
  async room(): Promise<void> {
    while (!this.hasRoom) {
      const failed = [...this.#unstored].filter((pack) => !pack.upload);
      await (failed.length > 0 ? Promise.all(failed.map((pack) => this.#start(pack))) : this.#uploader.progress());
    }
  }

  /**
   * Resolves when every pack is stored (rule 6). Inline data goes up a second time, at the next checkpoint. So where
   * there are packs to wait for anyway, the rest becomes one too.
   */
  async drain(mostLooseChunks = Infinity): Promise<void> {
    const { blockBytes } = this.#options;
    while (this.loose.size > mostLooseChunks || (this.names.length > 0 && this.#looseBytes > blockBytes))
      this.#start(this.#cut());
    await Promise.all([...this.#unstored].map((pack) => pack.upload ?? this.#start(pack)));
  }

  /** Gives up data that no record will name. */
  async discard(): Promise<void> {
    await allSettled([...this.#unstored].map((pack) => pack.upload));
    await this.#uploader.discard(this.names);
  }

  #forget(chunk: number): void {
    const hash = this.hashes.get(chunk);
    if (hash === undefined) return;
    this.hashes.delete(chunk);
    if (this.#byHash.get(hash) === chunk) this.#byHash.delete(hash);
  }

  #cut(): Pack {
    const chunks: Chunks = new Map();
    let size = 0;
    for (const [chunk, bytes] of this.loose) {
      if (size > 0 && size + bytes.length > this.#options.packBytes) break;
      chunks.set(chunk, bytes);
      this.loose.delete(chunk);
      size += bytes.length;
    }
    this.#looseBytes -= size;
    const pack = { name: this.#uploader.reserve(), chunks };
    this.names.push(pack.name);
    this.#unstored.add(pack);
    return pack;
  }

  #start(pack: Pack): Promise<void> {
    const { packBytes, onStored, onCopied } = this.#options;
    const keep = this.#options.keep(this.names.length * packBytes);
    const upload = this.#uploader
      .upload(pack.name, pack.chunks, keep, { hashes: this.hashes, onCopied })
      .then((placement) => {
        this.placements.push(placement);
        onStored(placement);
        this.#unstored.delete(pack);
        for (const chunk of pack.chunks.keys()) if (!this.find(chunk)) this.#forget(chunk);
      });
    pack.upload = upload;
    // Whoever next needs room, or the commit, tries again and meets the failure.
    upload.catch((error) => {
      logCaught(error);
      pack.upload = undefined;
    });
    return upload;
  }
}
