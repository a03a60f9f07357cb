import type { Places } from "../../../storage/blocks/block.ts";
import { addPlaces } from "../../../storage/blocks/placements.ts";
import type { Log } from "../../../storage/log/log.ts";
import type { Replica } from "../../../storage/log/replay/replica.ts";
import type { Staging } from "../../../storage/log/writer/staging.ts";
import type { Content } from "../../../storage/namespace/change-set.ts";
import type { Extent } from "../../../storage/namespace/operations.ts";
import { Contents } from "../../io/reading.ts";
import { type Side, streamOf, type Version } from "../version.ts";

/**
 * Gives a merge's files their contents in the receiver. Those of its own past are named where they lie. Of another
 * workspace's, it copies the chunks that the receiver lacks.
 */
export class MergedContents {
  readonly #log: Log;
  readonly #staging: Staging;
  readonly #fromPast = new Map<Replica, number[]>();
  /** By ino. */
  readonly #staged = new Map<Replica, Map<number, Promise<Content>>>();

  constructor(log: Log, staging: Staging) {
    this.#log = log;
    this.#staging = staging;
  }

  /** A file that both the merge and its base take is staged once. */
  of(version: Version): Promise<Content> {
    const { side, data, ino } = version;
    if (!side || !(data instanceof Contents)) return this.#staging.upload(streamOf(version));
    const files = this.#staged.get(side.replica) ?? new Map<number, Promise<Content>>();
    this.#staged.set(side.replica, files);
    if (!files.has(ino)) files.set(ino, this.#stage(version, side, data));
    return files.get(ino) as Promise<Content>;
  }

  async #stage({ size, hashes = [] }: Version, side: Side, data: Contents): Promise<Content> {
    if (side.log === this.#log) {
      this.bringBack(side.replica, data.extents);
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
    return { tree: this.#log.present.namespace.tree, size, extents: extents as Extent[] };
  }

  /** Notes that the edit names these extents of the receiver's own `past`. */
  bringBack(past: Replica, extents: Extent[]): void {
    if (past === this.#log.present) return;
    const chunks = this.#fromPast.get(past) ?? [];
    for (const [chunk] of extents) chunks.push(chunk);
    this.#fromPast.set(past, chunks);
  }

  addPlacesTo(edit: Places): void {
    for (const [{ namespace }, chunks] of this.#fromPast) addPlaces(edit, namespace.locations.describe(chunks));
  }
}
