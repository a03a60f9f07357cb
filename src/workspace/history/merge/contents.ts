import type { Work } from "../../../pacer.ts";
import type { Places } from "../../../storage/blocks/block.ts";
import { addPlaces } from "../../../storage/blocks/placements.ts";
import type { Staging } from "../../../storage/log/writer/staging.ts";
import type { Content } from "../../../storage/namespace/change-set.ts";
import type { Extent } from "../../../storage/namespace/operations.ts";
import { Contents } from "../../io/reading.ts";
import type { Side } from "../sides.ts";
import { streamOf, type Version } from "../version.ts";

/**
 * Gives a merge's files their contents in the receiver. Those of its own past are named where they lie. Of another
 * workspace's, it copies the chunks that the receiver lacks.
 */
export class MergedContents {
  readonly #ours: Side;
  readonly #staging: Staging;
  readonly #fromPast = new Map<Side, number[]>();
  /** By extents. */
  readonly #staged = new Map<Side, Map<string, Promise<Content>>>();

  constructor(ours: Side, staging: Staging) {
    this.#ours = ours;
    this.#staging = staging;
  }

  /** A file that both the merge and its base take is staged once. */
  of(version: Version): Promise<Content> {
    const { side, data } = version;
    if (!side || !(data instanceof Contents)) return this.#staging.upload(streamOf(version));
    const files = this.#staged.get(side) ?? new Map<string, Promise<Content>>();
    this.#staged.set(side, files);
    const key = String(data.extents);
    if (!files.has(key)) files.set(key, this.#stage(version, side, data));
    return files.get(key) as Promise<Content>;
  }

  async #stage({ size, hashes = [] }: Version, side: Side, data: Contents): Promise<Content> {
    if (side.log === this.#ours.log) {
      this.bringBack(side, data.extents);
      return { tree: side.replica.namespace.tree, size, extents: data.extents };
    }
    if (data.reference) return this.#staging.refer(data.reference);
    if (hashes.includes(undefined)) return this.#staging.upload(data.borrowed());

    // The other's cuts are kept, so that its next merge finds these chunks by their hashes.
    const extents = data.parts.map(({ length }, index) => this.#staging.find(hashes[index] as string, length));
    const lacking = data.parts.filter((_, index) => !extents[index]);
    let at = -1;
    for await (const bytes of data.borrowed(0, lacking)) {
      at = extents.indexOf(undefined, at + 1);
      extents[at] = await this.#staging.addChunk(bytes);
    }
    return { tree: this.#ours.replica.namespace.tree, size, extents: extents as Extent[] };
  }

  /** Notes that the edit names these extents of the receiver's own `past`. */
  bringBack(past: Side, extents: Extent[]): void {
    if (past === this.#ours) return;
    const chunks = this.#fromPast.get(past) ?? [];
    for (const [chunk] of extents) chunks.push(chunk);
    this.#fromPast.set(past, chunks);
  }

  *addPlacesTo(edit: Places): Work<void> {
    for (const [{ tree }, chunks] of this.#fromPast) addPlaces(edit, yield* tree.placesOf(chunks));
  }
}
