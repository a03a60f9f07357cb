import { hash } from "node:crypto";
import { readSync } from "node:fs";
import type { Pacer } from "../../pacer.ts";
import { type Extent, sizeOf, type Upload } from "../../workspace/index.ts";
import type { Entry } from "./manifest.ts";

export type Content = Pick<Entry, "extents" | "digests">;

/** SHA-256, since repositories do hold files that were made to collide under SHA-1. */
export function digestOf(bytes: Uint8Array): string {
  return hash("sha256", bytes, "base64url");
}

export function sameDigests(a: Pick<Content, "digests">, b: Pick<Content, "digests">): boolean {
  return a.digests.length === b.digests.length && a.digests.every((digest, index) => digest === b.digests[index]);
}

/** Reads open files piece by piece, through one buffer. */
export class PieceReader {
  #buffer = Buffer.alloc(0);

  /** Good until the next call. Shorter at the end of the file. */
  read(file: number, position: number, length: number): Uint8Array {
    if (length > this.#buffer.length) this.#buffer = Buffer.allocUnsafe(Math.max(length, 2 * this.#buffer.length));
    let filled = 0;
    for (let count = 1; count > 0 && filled < length; filled += count) {
      count = readSync(file, this.#buffer, filled, length - filled, position + filled);
    }
    return this.#buffer.subarray(0, filled);
  }

  async holds(file: number, size: number, { extents, digests }: Content, pacer: Pacer): Promise<boolean> {
    if (size !== sizeOf(extents)) return false;
    let position = 0;
    for (const [index, [, length]] of extents.entries()) {
      if (digestOf(this.read(file, position, length)) !== digests[index]) return false;
      position += length;
      if (pacer.isDue) await pacer.pause();
    }
    return true;
  }
}

/** Turns files into extents, and uploads only the pieces whose bytes the workspace lacks. */
export class ContentStore {
  readonly #upload: Upload;
  readonly #pacer: Pacer;
  readonly #reader = new PieceReader();
  readonly #known = new Map<string, Extent>();

  constructor(upload: Upload, pacer: Pacer) {
    this.#upload = upload;
    this.#pacer = pacer;
  }

  /** Offers a file's pieces for use in others. */
  learn({ extents, digests }: Content): void {
    for (const [index, digest] of digests.entries()) this.#known.set(digest, extents[index] as Extent);
  }

  /** Cuts where `previous` was cut, as far as its bytes are still there, so that a small edit costs about a block. */
  async store(
    file: number,
    size: number,
    previous: Content | undefined,
    onBytes: (n: number) => void,
  ): Promise<Content> {
    const { blockBytes } = this.#upload;
    const old = previous && (size > blockBytes || size === sizeOf(previous.extents)) ? previous : undefined;
    const tail = old ? await this.#movedTail(file, size, old) : { extents: [], digests: [] };
    const end = size - sizeOf(tail.extents);
    onBytes(size - end);
    const extents: Extent[] = [];
    const digests: string[] = [];
    for (let position = 0, index = 0; position < end; ) {
      if (this.#pacer.isDue) await this.#pacer.pause();
      const oldLength = old?.extents[index]?.[1];
      let bytes = this.#reader.read(file, position, Math.min(oldLength ?? blockBytes, end - position));
      let digest = digestOf(bytes);
      if (oldLength !== undefined && digest !== old?.digests[index++]) {
        // Pieces that are new anyway grow to a block, and still end where an old one did.
        let length = oldLength;
        for (let next = old?.extents[index]; next && length + next[1] <= blockBytes; next = old?.extents[++index]) {
          length += next[1];
        }
        if (index === old?.extents.length) length = blockBytes;
        if (length !== oldLength) {
          bytes = this.#reader.read(file, position, Math.min(length, end - position));
          digest = digestOf(bytes);
        }
      }
      // The file has been cut short under us, and is looked at again next time.
      if (bytes.length === 0) return { extents, digests };
      const own = digest === old?.digests[index - 1] ? old.extents[index - 1] : undefined;
      extents.push(this.#held(own) ?? this.#held(this.#known.get(digest)) ?? (await this.#add(digest, bytes)));
      digests.push(digest);
      position += bytes.length;
      onBytes(bytes.length);
    }
    return { extents: extents.concat(tail.extents), digests: digests.concat(tail.digests) };
  }

  /** The old pieces that the file still ends in, after an insertion or a deletion has moved them. */
  async #movedTail(file: number, size: number, { extents, digests }: Content): Promise<Content> {
    let first = extents.length;
    for (let end = size === sizeOf(extents) ? 0 : size; first > 0; first--) {
      const extent = extents[first - 1] as Extent;
      end -= extent[1];
      if (end < 0 || digestOf(this.#reader.read(file, end, extent[1])) !== digests[first - 1]) break;
      if (!this.#upload.holds(extent)) break;
      if (this.#pacer.isDue) await this.#pacer.pause();
    }
    return { extents: extents.slice(first), digests: digests.slice(first) };
  }

  #held(extent: Extent | undefined): Extent | undefined {
    return extent && this.#upload.holds(extent) ? extent : undefined;
  }

  async #add(digest: string, bytes: Uint8Array): Promise<Extent> {
    const extent = await this.#upload.add(bytes);
    this.#known.set(digest, extent);
    return extent;
  }
}
