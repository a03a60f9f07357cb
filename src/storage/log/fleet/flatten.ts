import { forEachParallel } from "../../../parallel.ts";
import type { Block, Piece, Placement } from "../../blocks/block.ts";
import { type Chunks, encodeBlocks, joinBlocks } from "../../blocks/pack.ts";
import { readParts } from "../../blocks/piece-reader.ts";
import { encodeFrame, frameCrc } from "../format/frame.ts";
import { firstHead } from "../format/head.ts";
import { checkpointName, packName } from "../format/names.ts";
import { takeUp } from "../maintenance/image-builder.ts";
import { Replica } from "../replay/replica.ts";
import type { WorkspaceStore } from "../workspace-store.ts";
import type { CopyTarget } from "./copy-target.ts";
import type { Copied, Copier, CopyOptions } from "./copy-types.ts";

const PACKS_AT_ONCE = 3;

/**
 * Makes a fork's present the revision 0 of a workspace that stands alone. Only live chunks go along, so nothing else
 * of its ancestors does. The same present gives the same packs, which lets a resumed run keep them.
 */
export class Flattener implements Copier {
  readonly #source: WorkspaceStore;
  readonly #target: CopyTarget;
  readonly #options: CopyOptions;
  readonly #placements: Placement[] = [];
  readonly #placed = new Set<number>();
  #packs = 0;
  #bytes = 0;

  constructor(source: WorkspaceStore, target: CopyTarget, options: CopyOptions) {
    this.#source = source;
    this.#target = target;
    this.#options = options;
  }

  async copy(replica: Replica): Promise<Copied> {
    const packs = this.#plan(replica);
    const totalBytes = packs.reduce((bytes, { size }) => bytes + size, this.#bytes);
    await forEachParallel(packs, PACKS_AT_ONCE, async ({ name, pieces, size }) => {
      this.#options.signal?.throwIfAborted();
      await this.#upload(name, pieces);
      this.#bytes += size;
      this.#options.onProgress?.({ bytes: this.#bytes, totalBytes });
    });

    const { store, slot: seq } = this.#target;
    const head = firstHead(replica.head.workspace, seq, undefined);
    const flat = Replica.atOrigin(store, { ...head, etag: "" }, { seq, revision: 0 }, replica.image());
    try {
      const { namespace } = flat;
      namespace.locations.forgetObjects();
      const live = takeUp(namespace, this.#placements, seq, seq);
      namespace.tables.shrink(true);
      const frame = await encodeFrame("checkpoint", flat.image());
      const image = { name: checkpointName(seq, 0), crc: frameCrc(frame), size: frame.length };
      await this.#target.put(image.name, frame);
      const checkpoints = [{ seq, revision: 0, image }];
      return { head: { ...head, checkpoints }, position: flat.position, names: new Set([image.name, ...live]) };
    } finally {
      flat.release();
    }
  }

  /** The chunks that have yet to go, in the order in which they are stored. */
  #plan({ namespace: { tree, locations } }: Replica): { name: string; pieces: Piece[]; size: number }[] {
    const wanted = new Map<number, Piece>();
    for (const [, inode] of tree.walk("/")) {
      if (inode.type !== "file") continue;
      for (const piece of locations.pieces(inode)) if (!this.#placed.has(piece.chunk)) wanted.set(piece.chunk, piece);
    }
    const row = (piece: Piece): number => (piece.block as Block).row;
    const packs: { name: string; pieces: Piece[]; size: number }[] = [];
    for (const piece of [...wanted.values()].sort((a, b) => row(a) - row(b) || a.skip - b.skip)) {
      let pack = packs.at(-1);
      if (!pack || pack.size + piece.length > this.#source.tuning.packBytes) {
        // No writer has tenure 0, so none will use these names.
        pack = { name: packName(0, ++this.#packs), pieces: [], size: 0 };
        packs.push(pack);
      }
      pack.pieces.push(piece);
      pack.size += piece.length;
    }
    return packs;
  }

  async #upload(name: string, pieces: Piece[]): Promise<void> {
    const chunks: Chunks = new Map();
    for await (const bytes of readParts(this.#source.reader, pieces, "nowhere")) {
      chunks.set((pieces[chunks.size] as Piece).chunk, new Uint8Array(bytes));
    }
    const blocks = await encodeBlocks(chunks, this.#source.tuning.blockBytes);
    const body = joinBlocks(blocks, chunks);
    await this.#target.put(name, body);
    this.#placements.push({ generation: 0, name, size: body.length, blocks: blocks.map(({ placed }) => placed) });
    for (const { chunk } of pieces) this.#placed.add(chunk);
  }
}
