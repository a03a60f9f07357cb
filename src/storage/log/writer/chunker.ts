import type { Tree } from "../../namespace/tree.ts";

export type NewChunk = [chunk: number, bytes: Uint8Array];

/** Cuts one file's bytes into copies of at most a block, and gives each the next chunk number. */
export class Chunker {
  readonly #tree: Tree;
  readonly #blockBytes: number;
  #buffer = new Uint8Array(0);
  #filled = 0;

  constructor(tree: Tree, blockBytes: number) {
    this.#tree = tree;
    this.#blockBytes = blockBytes;
  }

  /** The chunks that `bytes` complete. */
  *push(bytes: Uint8Array): Generator<NewChunk> {
    for (let taken = 0; taken < bytes.length; ) {
      const part = bytes.subarray(taken, taken + this.#blockBytes - this.#filled);
      if (this.#filled + part.length > this.#buffer.length) {
        // Most files come whole, and get a buffer of their own size.
        const grown = new Uint8Array(this.#filled === 0 ? part.length : this.#blockBytes);
        grown.set(this.#buffer);
        this.#buffer = grown;
      }
      this.#buffer.set(part, this.#filled);
      this.#filled += part.length;
      taken += part.length;
      if (this.#filled === this.#blockBytes) yield* this.flush();
    }
  }

  /** The rest, if there is any. */
  flush(): NewChunk[] {
    if (this.#filled === 0) return [];
    const bytes = this.#filled === this.#buffer.length ? this.#buffer : this.#buffer.slice(0, this.#filled);
    this.#buffer = new Uint8Array(0);
    this.#filled = 0;
    return [[this.#tree.newChunk(), bytes]];
  }
}
