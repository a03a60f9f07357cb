import { finishNow } from "../../../pacer.ts";
import type { KeySpace, Placement, Reference } from "../../blocks/block.ts";
import type { Namespace } from "../../namespace/namespace.ts";
import { type Extent, extentsOf, type Operation } from "../../namespace/operations.ts";
import { encodeFrame } from "../format/frame.ts";
import { type CommitBody, encodeRecord, type StoredRecord } from "../format/record.ts";
import { lineage, type Replica } from "../replay/replica.ts";
import type { WorkspaceStore } from "../workspace-store.ts";
import { type BroughtData, type HashedPiece, piecesIn } from "./brought-data.ts";

/** What has become of the objects that were copied before this one. */
export interface Copies {
  /** By how many bytes that record has grown. Its inline data has moved by as many. */
  growthOf(record: string): number;
  crcOf(image: string): number | undefined;
}

/**
 * Makes the records and images of a source those of a workspace that stands alone: all of its objects are of
 * generation 0, and it has no references. They must come in the order of the log.
 */
export class Translator {
  readonly #brought: BroughtData;
  readonly #copies: Copies;
  readonly #lineage: KeySpace[];
  readonly #bringsReferences: boolean;

  constructor(
    source: { store: WorkspaceStore; replica: Replica },
    brought: BroughtData,
    copies: Copies,
    bringsReferences: boolean,
  ) {
    this.#brought = brought;
    this.#copies = copies;
    this.#lineage = lineage(source.store, source.replica.head);
    this.#bringsReferences = bringsReferences;
  }

  /** Gives `body` itself if nothing changes. */
  async record(name: string, { record, frameBytes }: StoredRecord, body: Uint8Array): Promise<Uint8Array> {
    if (!this.#isNeeded(record.kind === "commit" ? (record.references ?? []) : [])) return body;
    if (record.kind === "commit") {
      const frame = await encodeRecord({ ...record, ...(await this.#commit(name, record)) });
      return Buffer.concat([frame, body.subarray(frameBytes)]);
    }
    if (record.kind !== "snapshot") return body;
    const crc = this.#copies.crcOf(record.image.name) ?? record.image.crc;
    return encodeRecord({ ...record, image: { ...record.image, crc } });
  }

  /** Changes `replica`, and gives its frame. Undefined if nothing changes. */
  async image(name: string, replica: Replica): Promise<Uint8Array | undefined> {
    const { namespace, position } = replica;
    const { tables, locations, hashes, references } = namespace;
    const referenced = references.live();
    if (!this.#isNeeded(referenced)) return undefined;
    const inherited = locations.inherited();
    await this.#bring(
      inherited.map((piece) => ({ ...piece, hash: hashes.of(piece.chunk) })),
      referenced,
    );

    const { generation } = locations;
    const expanded = referenced.flatMap((reference) => this.#expandIn(namespace, reference));
    const chunks = [...inherited.map(({ chunk }) => chunk), ...expanded.map(([chunk]) => chunk)];
    const placements = this.#brought.placementsFor(name, chunks).map((placement) => ({ ...placement, generation }));
    tables.transaction(() => {
      hashes.forgetInherited();
      namespace.undo.reset(position.revision);
      finishNow(namespace.place({ placements, references: [] }, position.seq + 1));
      for (const placement of placements) locations.move(placement, position.seq + 1);
      for (const { pack, used } of this.#brought.usedUpTo(position.seq))
        locations.place({ ...pack, generation, blocks: [] }, used);
      locations.standAlone((record) => this.#copies.growthOf(record));
      if (this.#bringsReferences) references.forgetUnheld();
      for (const { name, image } of replica.snapshots()) {
        tables.run("UPDATE snapshots SET crc = ? WHERE name = ?", this.#copies.crcOf(image.name) ?? image.crc, name);
      }
    });
    tables.shrink(true);
    return encodeFrame("checkpoint", replica.image());
  }

  #isNeeded(references: Reference[]): boolean {
    return this.#lineage.length > 1 || this.#brought.isInUse || (this.#bringsReferences && references.length > 0);
  }

  async #commit(
    name: string,
    commit: CommitBody,
  ): Promise<Pick<CommitBody, "operations" | "placements" | "references">> {
    const generation = this.#lineage.length - 1;
    const { own = [], others = [] } = Object.groupBy(commit.placements, (one) =>
      one.generation === generation ? "own" : "others",
    );
    const inherited = this.#piecesOf(others, new Map(commit.operations.flatMap(extentsOf)));
    const { references = [] } = commit;
    await this.#bring(inherited, references);

    const expanded = new Map(references.map((reference) => [reference.chunk, this.#brought.extentsOf(reference)]));
    const operations = commit.operations.map((operation): Operation => {
      const extents = expanded.get(extentsOf(operation)[0]?.[0] ?? 0);
      return extents ? ({ ...operation, extents } as Operation) : operation;
    });
    const made = [...expanded.values()].flatMap((extents) => extents?.map(([chunk]) => chunk) ?? []);
    const placements = this.#brought.placementsFor(name, [...inherited.map(({ chunk }) => chunk), ...made]);
    const staying = references.filter(({ chunk }) => !expanded.get(chunk));
    return {
      operations,
      placements: [...own.map((placement) => this.#moved(placement)), ...placements],
      references: staying.length > 0 ? staying : undefined,
    };
  }

  #bring(pieces: HashedPiece[], references: Reference[]): Promise<void> {
    return this.#brought.bring(pieces, this.#bringsReferences ? references : []);
  }

  #piecesOf(placements: Placement[], lengths: Map<number, number>): HashedPiece[] {
    const pieces = placements.flatMap((one) => piecesIn(one, this.#lineage[one.generation] as KeySpace, lengths));
    return [...new Map(pieces.filter(({ length }) => length > 0).map((piece) => [piece.chunk, piece])).values()];
  }

  #moved(placement: Placement): Placement {
    const growth = this.#copies.growthOf(placement.name);
    const blocks = placement.blocks.map((block) => ({ ...block, offset: block.offset + growth }));
    return { ...placement, generation: 0, size: placement.size + growth, blocks };
  }

  /** Gives the files that are this reference the extents of its bytes. */
  #expandIn({ tree }: Namespace, reference: Reference): Extent[] {
    const extents = this.#brought.extentsOf(reference);
    if (extents) tree.replaceChunk(reference.chunk, extents);
    return extents ?? [];
  }
}
