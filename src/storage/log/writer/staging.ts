import { type Chunk, Chunker, chunkOf } from "../../../chunker.ts";
import { FsError } from "../../../errors.ts";
import type { Reference } from "../../blocks/block.ts";
import { addPlaces } from "../../blocks/placements.ts";
import type { Content } from "../../namespace/change-set.ts";
import { type Extent, sizeOf } from "../../namespace/operations.ts";
import { overQuota, type Quota } from "./apply-plan.ts";
import type { Edit } from "./draft.ts";
import { PackBuffer } from "./pack-buffer.ts";
import { Reuse } from "./reuse.ts";
import type { Writer } from "./writer.ts";

export interface Uploaded extends Content {
  /** Of each extent. */
  readonly hashes: string[];
}

/** Data of any size that goes up unseen, as far as the workspace lacks it, until one edit names it. */
export class Staging {
  readonly #writer: Writer;
  readonly #quota: () => Quota;
  readonly #buffer: PackBuffer;
  readonly #reuse: Reuse;
  readonly #references: Reference[] = [];
  /** The length of each chunk that it has made or found. */
  readonly #lengths = new Map<number, number>();
  readonly #byHash = new Map<string, number>();
  /** Allocated here, and seen by no reader. */
  readonly #copies = new WeakSet<Uint8Array>();
  #bytes = 0;
  #discarded = false;

  /** `close` must follow. */
  constructor(writer: Writer, quota: () => Quota) {
    this.#writer = writer;
    this.#quota = quota;
    this.#reuse = new Reuse(writer, writer.replica.namespace);
    writer.borrowed.add(this.#reuse.objects);
    const { packBytes, blockBytes } = writer.store.tuning;
    this.#buffer = new PackBuffer(writer.uploader, {
      packBytes,
      blockBytes,
      // The start of a long transfer is not what is read next.
      keep: (bytes) => (writer.store.cache.keepFor(bytes) === "nowhere" ? "nowhere" : "disk"),
      isLive: () => true,
      onStored: () => {},
      onCopied: (bytes) => void (this.#copies.delete(bytes) && free(bytes)),
    });
  }

  async upload(source: Uint8Array | AsyncIterable<Uint8Array>): Promise<Uploaded> {
    const { tree } = this.#writer.replica.namespace;
    const { blockBytes } = this.#writer.store.tuning;
    if (source instanceof Uint8Array && source.length > 0 && source.length <= blockBytes) {
      const chunk = chunkOf(source);
      return { tree, size: source.length, extents: [await this.#add(chunk)], hashes: [chunk.hash] };
    }
    const chunker = new Chunker(blockBytes);
    const extents: Extent[] = [];
    const hashes: string[] = [];
    const add = async (chunks: Iterable<Chunk>): Promise<void> => {
      for (const chunk of chunks) {
        hashes.push(chunk.hash);
        extents.push(await this.#add(chunk));
      }
    };
    for await (const given of source instanceof Uint8Array ? [source] : source) {
      const bytes: unknown = typeof given === "string" ? Buffer.from(given) : given;
      if (!(bytes instanceof Uint8Array)) throw new FsError("EINVAL", "a stream must yield Uint8Array chunks");
      await add(chunker.push(bytes));
    }
    await add(chunker.flush());
    return { tree, size: sizeOf(extents), extents, hashes };
  }

  /** `upload` for a copy of a chunk that another workspace has cut. */
  addChunk(bytes: Uint8Array): Promise<Extent> {
    return this.#add(chunkOf(bytes));
  }

  /** The extent of the `length` bytes that have this hash, if they need no upload. */
  find(hash: string, length: number): Extent | undefined {
    if (this.#writer.ended) throw this.#writer.ended;
    const chunk = this.#byHash.get(hash) ?? this.#reuse.find(hash);
    if (chunk === undefined) return undefined;
    this.#byHash.set(hash, chunk);
    this.#lengths.set(chunk, length);
    return [chunk, length];
  }

  /** `find` for a hash and a length that are only somebody's word. A retired chunk's length is not on record. */
  findHeld(hash: string, length: number): number | undefined {
    if (this.#writer.ended) throw this.#writer.ended;
    const chunk = this.#byHash.get(hash) ?? this.#reuse.find(hash);
    if (chunk === undefined) return undefined;
    const known = this.#lengths.get(chunk) ?? this.#writer.replica.namespace.tree.lengthOf(chunk);
    if (known !== length) return undefined;
    this.#byHash.set(hash, chunk);
    this.#lengths.set(chunk, length);
    return chunk;
  }

  /** `addChunk` for bytes that are said to have `hash`. Undefined if they have not. */
  async addIf(bytes: Uint8Array, hash: string): Promise<number | undefined> {
    const chunk = chunkOf(bytes);
    return chunk.hash === hash ? (await this.#add(chunk))[0] : undefined;
  }

  /** Contents that stay where they are. */
  refer({ key, size, etag }: Omit<Reference, "chunk">): Content {
    const { tree } = this.#writer.replica.namespace;
    if (size === 0) return { tree, size, extents: [] };
    const chunk = tree.newChunk();
    this.#references.push({ chunk, key, size, etag });
    this.#lengths.set(chunk, size);
    return { tree, size, extents: [[chunk, size]] };
  }

  /** Whether an edit may name `content` now: all of it was uploaded or found here, or is still some file's. */
  holds({ tree, extents }: Content): boolean {
    return (
      tree === this.#writer.replica.namespace.tree &&
      extents.every(([chunk, length]) => (this.#lengths.get(chunk) ?? tree.lengthOf(chunk)) === length)
    );
  }

  /** Whether some of a file's bytes are known to be damaged, so that the same bytes must be stored again (rule 18). */
  isDamaged(extents: readonly Extent[]): boolean {
    return extents.some(([chunk]) => this.#reuse.isDamaged(chunk));
  }

  /** Whether it sees to the place of that chunk. */
  provides(chunk: number): boolean {
    return this.#lengths.has(chunk);
  }

  /** Resolves when every pack is stored (rule 6). More chunks than `mostLooseChunks` go into packs, however small. */
  drain(mostLooseChunks?: number): Promise<void> {
    return this.#buffer.drain(mostLooseChunks);
  }

  /** Hands the data, which has been drained, to the edit that names it. */
  *addTo(edit: Edit): Generator<unknown, void> {
    const buffer = this.#buffer;
    for (const chunk of buffer.loose.keys()) edit.chunks.set(chunk, buffer.findChunk(chunk) as Chunk);
    addPlaces(edit, { placements: buffer.placements, references: this.#references });
    edit.pins = buffer.names;
    yield* this.#reuse.addTo(edit);
  }

  discard(): Promise<void> {
    this.#discarded = true;
    return this.#buffer.discard();
  }

  /** What it has found is no longer kept from collection, unless an edit has named it. */
  close(): void {
    this.#writer.borrowed.delete(this.#reuse.objects);
  }

  async #add(data: Chunk): Promise<Extent> {
    const { bytes, hash } = data;
    const { length } = bytes;
    const { tree } = this.#writer.replica.namespace;
    this.#bytes += length;
    // The exact check comes at the end. This one stops a stream that could never fit, however much it replaces.
    const room = Math.max(this.#quota().bytes, tree.totals.bytes);
    if (this.#bytes > room) throw overQuota("bytes", this.#bytes, this.#quota().bytes);
    while (!this.#buffer.hasRoom) await this.#buffer.room();
    if (this.#writer.ended) throw this.#writer.ended;
    if (this.#discarded) throw new FsError("EBADF", "the transfer has ended");
    const found = this.find(hash, length);
    if (found) return found;
    const chunk = tree.newChunk();
    this.#byHash.set(hash, chunk);
    this.#lengths.set(chunk, length);
    if (length >= Buffer.poolSize && bytes.buffer.byteLength === length) this.#copies.add(bytes);
    this.#buffer.add(chunk, data);
    this.#buffer.spill();
    return [chunk, length];
  }
}

/** Left to itself, Bun's collector lets hundreds of megabytes pile up. */
function free(bytes: Uint8Array): void {
  (bytes.buffer as ArrayBuffer).transfer(0);
}
