import type { Chunk } from "../../../chunker.ts";
import type { Block, Placement, Reference } from "../../blocks/block.ts";
import { joinPlacements } from "../../blocks/placements.ts";
import type { HashedChunk } from "../../namespace/hashes.ts";
import type { Namespace } from "../../namespace/namespace.ts";
import { chunksIn } from "../../namespace/operations.ts";
import type { Edit } from "./draft.ts";
import type { Writer } from "./writer.ts";

type Kept = { placement: Placement; isByHash: boolean } | { reference: Reference } | { unplaced: Chunk };

/**
 * The chunks that one edit names, and that the workspace has already (rule 18). A chunk loses its place with its last
 * file, here and in a replay, so this remembers enough of each for the commit to place it again.
 */
export class Reuse {
  /** The workspace's own objects that hold them. */
  readonly objects = new Set<string>();
  readonly #writer: Writer;
  readonly #namespace: Namespace;
  readonly #kept = new Map<number, Kept>();

  /** `namespace` is the writer's, or a copy of that. */
  constructor(writer: Writer, namespace: Namespace) {
    this.#writer = writer;
    this.#namespace = namespace;
  }

  /** A chunk of the present, of kept history or of a fork's snapshot that has these bytes. */
  find(hash: string): number | undefined {
    const writer = this.#writer;
    const { hashes } = this.#namespace;
    const unplaced = writer.findByHash(hash);
    if (unplaced !== undefined) {
      this.#keepUnplaced(unplaced);
      return unplaced;
    }
    const found = hashes.find(hash, writer.replica.head.floor).find((one) => !this.#isDamaged(one));
    if (!found) return undefined;
    this.#kept.set(found.chunk, { placement: this.#borrow(found), isByHash: true });
    return found.chunk;
  }

  /** Whether a chunk that a file holds now lies in an object that is known to be damaged. */
  isDamaged(chunk: number): boolean {
    const block = this.#namespace.locations.find(chunk)?.block;
    return block !== undefined && this.#isDamagedObject(block);
  }

  /** For a chunk that a file holds now. */
  keep(chunk: number): void {
    if (this.#kept.has(chunk)) return;
    const { locations, references } = this.#namespace;
    const placement = locations.placementOf(chunk);
    const reference = placement ? undefined : references.of(chunk);
    if (placement) this.#kept.set(chunk, { placement, isByHash: false });
    else if (reference) this.#kept.set(chunk, { reference });
    else this.#keepUnplaced(chunk);
  }

  /** Gives `edit`, whose operations have been applied, what those need. */
  *addTo(edit: Edit): Generator<unknown, void> {
    if (this.#kept.size === 0) return;
    const placements: Placement[] = [];
    // A chunk may have kept its place through a merge's base alone, which a record before this commit may drop.
    const hasBases = !this.#namespace.bases.isEmpty;
    for (const chunk of new Set(chunksIn(edit.operations))) {
      const kept = this.#kept.get(chunk);
      if (!kept) continue;
      if ("reference" in kept) edit.references.push(kept.reference);
      else if ("unplaced" in kept) this.#addUnplaced(edit, chunk, kept.unplaced);
      else if (kept.isByHash || hasBases || !this.#namespace.locations.find(chunk)) placements.push(kept.placement);
      yield;
    }
    for (const placement of joinPlacements(placements)) edit.placements.push(placement);
  }

  #keepUnplaced(chunk: number): void {
    const unplaced = this.#writer.findChunk(chunk);
    if (!unplaced) throw new Error(`chunk ${chunk} has no place`);
    this.#writer.draft.stopGrowing(chunk);
    this.#kept.set(chunk, { unplaced });
  }

  /** It goes up again only if the commit that it was in has left, and there is still no place to name. */
  #addUnplaced(edit: Edit, chunk: number, unplaced: Chunk): void {
    const { draft, replica } = this.#writer;
    if (draft.buffer.find(chunk)) return;
    const { hashes } = this.#namespace;
    const placed = hashes.find(unplaced.hash, replica.head.floor).find((found) => found.chunk === chunk);
    if (placed) edit.placements.push(this.#borrow(placed));
    else edit.chunks.set(chunk, unplaced);
  }

  #borrow({ chunk, generation, name }: HashedChunk): Placement {
    const { locations } = this.#namespace;
    if (generation === locations.generation) this.objects.add(name);
    return locations.placementOf(chunk) as Placement;
  }

  #isDamaged({ generation, name }: HashedChunk): boolean {
    const { root, scope } = this.#namespace.locations.keySpaceOf(generation);
    return this.#isDamagedObject({ scope, key: root + name });
  }

  #isDamagedObject(object: Pick<Block, "scope" | "key">): boolean {
    return this.#namespace.hashes.isDamaged(object.key) || this.#writer.store.cache.isDamaged(object);
  }
}
