import { FsError } from "../../../errors.ts";
import type { Content } from "../../namespace/change-set.ts";
import { type Extent, sizeOf } from "../../namespace/operations.ts";
import { overQuota, type Quota } from "./apply-plan.ts";
import { Chunker, type NewChunk } from "./chunker.ts";
import type { Edit } from "./draft.ts";
import { PackBuffer } from "./pack-buffer.ts";
import type { Writer } from "./writer.ts";

/** Data of any size that goes up unseen, until one edit names it. */
export class Staging {
  readonly #writer: Writer;
  readonly #quota: () => Quota;
  readonly #buffer: PackBuffer;
  /** The length of each chunk that it has made. */
  readonly #chunks = new Map<number, number>();
  /** Allocated here, and seen by no reader. */
  readonly #copies = new WeakSet<Uint8Array>();
  #bytes = 0;
  #discarded = false;

  constructor(writer: Writer, quota: () => Quota) {
    this.#writer = writer;
    this.#quota = quota;
    this.#buffer = new PackBuffer(writer.uploader, {
      packBytes: writer.store.tuning.packBytes,
      // The start of a long transfer is not what is read next.
      keep: (bytes) => (writer.store.cache.keepFor(bytes) === "nowhere" ? "nowhere" : "disk"),
      isLive: () => true,
      onStored: () => {},
      // Frees the block now. Left to itself, Bun's collector lets hundreds of megabytes pile up.
      onCopied: (bytes) => void (this.#copies.delete(bytes) && (bytes.buffer as ArrayBuffer).transfer(0)),
    });
  }

  async upload(source: Uint8Array | AsyncIterable<Uint8Array>): Promise<Content> {
    const { tree } = this.#writer.replica.namespace;
    if (source instanceof Uint8Array && source.length > 0 && source.length <= this.#writer.store.tuning.blockBytes) {
      return { tree, size: source.length, extents: [await this.addBlock(source)] };
    }
    const chunker = new Chunker(tree, this.#writer.store.tuning.blockBytes);
    const extents: Extent[] = [];
    for await (const given of source instanceof Uint8Array ? [source] : source) {
      const bytes: unknown = typeof given === "string" ? Buffer.from(given) : given;
      if (!(bytes instanceof Uint8Array)) throw new FsError("EINVAL", "a stream must yield Uint8Array chunks");
      for (const chunk of chunker.push(bytes)) extents.push(await this.#add(chunk));
    }
    for (const chunk of chunker.flush()) extents.push(await this.#add(chunk));
    return { tree, size: sizeOf(extents), extents };
  }

  /** `upload` for a copy of at most one block. */
  addBlock(bytes: Uint8Array): Promise<Extent> {
    // Most files are small, and their copies share the runtime's pooled buffers.
    return this.#add([this.#writer.replica.namespace.tree.newChunk(), Buffer.from(bytes)]);
  }

  hasMade(chunk: number): boolean {
    return this.#chunks.has(chunk);
  }

  /** Whether an edit may name `content` now: all of it was uploaded here, or is still some file's. */
  holds({ tree, extents }: Content): boolean {
    return (
      tree === this.#writer.replica.namespace.tree &&
      extents.every(([chunk, length]) => (this.#chunks.get(chunk) ?? tree.lengthOf(chunk)) === length)
    );
  }

  /** Resolves when every full pack is stored (rule 6). */
  drain(): Promise<void> {
    return this.#buffer.drain();
  }

  /** Hands the data, which has been drained, to the edit that names it. */
  addTo(edit: Edit): void {
    for (const [chunk, bytes] of this.#buffer.loose) edit.chunks.set(chunk, bytes);
    edit.placements = edit.placements.concat(this.#buffer.placements);
    edit.pins = this.#buffer.names;
  }

  discard(): Promise<void> {
    this.#discarded = true;
    return this.#buffer.discard();
  }

  async #add([chunk, bytes]: NewChunk): Promise<Extent> {
    const { length } = bytes;
    this.#bytes += length;
    // The exact check comes at the end. This one stops a stream that could never fit, however much it replaces.
    const room = Math.max(this.#quota().bytes, this.#writer.replica.namespace.tree.totals.bytes);
    if (this.#bytes > room) throw overQuota("bytes", this.#bytes, this.#quota().bytes);
    while (!this.#buffer.hasRoom) await this.#buffer.room();
    if (this.#writer.ended) throw this.#writer.ended;
    if (this.#discarded) throw new FsError("EBADF", "the transfer has ended");
    this.#chunks.set(chunk, length);
    if (bytes.buffer.byteLength === length) this.#copies.add(bytes);
    this.#buffer.add(chunk, bytes);
    this.#buffer.spill();
    return [chunk, length];
  }
}
