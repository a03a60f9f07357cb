import { hash } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import { type Chunk, Chunker } from "../../../chunker.ts";
import { allSettled, logCaught } from "../../../debug.ts";
import { damaged, FsError, StaleReference } from "../../../errors.ts";
import { blockAt, type KeySpace, type Piece, type Placement, type Reference } from "../../blocks/block.ts";
import type { Fetched } from "../../blocks/block-reader.ts";
import { type Chunks, encodeBlocks, joinBlocks } from "../../blocks/pack.ts";
import { fetchParts, readParts } from "../../blocks/piece-reader.ts";
import { joinPlacements } from "../../blocks/placements.ts";
import { CHUNKS_PER_REFERENCE, type Extent } from "../../namespace/operations.ts";
import { slicesOf } from "../../namespace/references.ts";
import { decodeFrame, encodeFrame } from "../format/frame.ts";
import { COPY_INDEX, packName, seqOfCheckpoint, seqOfRecord } from "../format/names.ts";
import type { WorkspaceStore } from "../workspace-store.ts";
import type { Target } from "./types.ts";

/** What stands at `COPY_INDEX`. */
interface Index {
  packs: Placement[];
  /** By key and ETag, what a reference has become. */
  references: [object: string, extents: Extent[]][];
  /** By the name of an image or a record, the packs that it names. */
  uses: [name: string, packs: string[]][];
}

export type HashedPiece = Piece & { hash: string | undefined };

const PACKS_AT_ONCE = 3;

/**
 * The data that a source holds outside its own objects, as the copy has it in packs of its own: the chunks of a fork's
 * ancestors, under the same numbers, and the bytes of references. Only what is needed goes along.
 */
export class BroughtData {
  readonly #source: WorkspaceStore;
  readonly #target: Target;
  readonly #onBytes: (bytes: number) => void;
  readonly #packs = new Map<string, Placement>();
  /** Each as a placement of its own. */
  readonly #chunks = new Map<number, Placement>();
  readonly #references: Map<string, Extent[]>;
  /** The objects that were found changed, and stay references. */
  readonly #stale = new Set<string>();
  /** The packs that no image or record which stays has named so far. */
  #unclaimed = new Set<string>();
  /** The objects that the source's present files refer to. */
  #required = new Set<string>();
  readonly #uses: Map<string, string[]>;
  readonly #stored: Index;
  #isInUse: boolean;
  #loose = { chunks: new Map() as Chunks, hashes: new Map<number, string>(), bytes: 0 };
  readonly #uploads: Promise<void>[] = [];

  private constructor(source: WorkspaceStore, target: Target, index: Index, onBytes: (bytes: number) => void) {
    this.#source = source;
    this.#target = target;
    this.#onBytes = onBytes;
    this.#references = new Map(index.references);
    this.#uses = new Map(index.uses);
    this.#stored = index;
    this.#isInUse = target.earlier?.state.hasIndex ?? false;
    for (const pack of index.packs) this.#addPack(pack);
  }

  static async open(source: WorkspaceStore, target: Target, onBytes: (bytes: number) => void): Promise<BroughtData> {
    let index: Index = { packs: [], references: [], uses: [] };
    if (target.earlier?.state.hasIndex) {
      const key = target.store.root + COPY_INDEX;
      const object = await target.store.objects.get(key);
      if (!object) throw damaged(key, "is missing");
      index = JSON.parse(new TextDecoder().decode(decodeFrame("index", key, object.body)));
    }
    return new BroughtData(source, target, index, onBytes);
  }

  /** Whether this copy has ever been asked to bring something. Its images may then differ from the source's. */
  get isInUse(): boolean {
    return this.#isInUse;
  }

  /**
   * Before each round. A `required` reference that is stale fails the copy. Any other, such as one that only history has,
   * does not stand in the way of a backup.
   */
  begin(names: Set<string>, floor: number, required: Reference[]): void {
    const named = new Set(this.#staying(names, floor).flatMap(([, packs]) => packs));
    this.#unclaimed = new Set(this.#packs.keys()).difference(named);
    this.#required = new Set(required.map(objectOf));
    this.#stale.clear();
  }

  /** Resolves when all of them are stored. */
  async bring(pieces: HashedPiece[], references: Reference[]): Promise<void> {
    const brought = new Map<string, Extent[]>();
    this.#isInUse ||= pieces.length + references.length > 0;
    try {
      const distinct = new Map(references.map((reference) => [objectOf(reference), reference]));
      const known = [...distinct.keys()].flatMap((object) => this.#references.get(object) ?? []);
      const inPartlyDead = this.#claim(
        new Map([...known, ...pieces.map(({ chunk, length }): Extent => [chunk, length])]),
      );
      const lacking = pieces.filter(({ chunk }) => !this.#chunks.has(chunk));
      await this.#addAll(this.#target.store, inPartlyDead);
      await this.#addAll(this.#source, lacking);
      const wanted = [...distinct].filter(([object]) => !this.#references.has(object) && !this.#stale.has(object));
      await this.#bringReferences(
        wanted.map(([, reference]) => reference),
        brought,
      );
      this.#flush();
      await Promise.all(this.#uploads);
    } finally {
      await allSettled(this.#uploads.splice(0));
      this.#loose = { chunks: new Map(), hashes: new Map(), bytes: 0 };
    }
    for (const [object, extents] of brought) this.#references.set(object, extents);
  }

  /** Undefined for one that stays a reference. */
  extentsOf(reference: Reference): Extent[] | undefined {
    return this.#references.get(objectOf(reference));
  }

  /** Where `chunks` lie, for the image or record `user`. */
  placementsFor(user: string, chunks: Iterable<number>): Placement[] {
    const placements = joinPlacements(Array.from(new Set(chunks), (chunk) => this.#chunks.get(chunk) as Placement));
    if (placements.length > 0)
      this.#uses.set(
        user,
        placements.map(({ name }) => name),
      );
    return placements;
  }

  /** The packs that the images and records up to `seq` name, each with the seq until which history needs it. */
  usedUpTo(seq: number): { pack: Placement; used: number }[] {
    const used = new Map<string, number>();
    for (const [user, packs] of this.#uses) {
      const until = neededUntil(user);
      if (until <= seq + 1) for (const pack of packs) used.set(pack, Math.max(until, used.get(pack) ?? 0));
    }
    return Array.from(used, ([name, until]) => ({ pack: this.#packs.get(name) as Placement, used: until }));
  }

  /** Stores the index of what `names`, and history above `floor`, still need, and adds those objects to `names`. */
  async finish(names: Set<string>, floor: number): Promise<boolean> {
    if (!this.#isInUse) return false;
    const uses = this.#staying(names, floor);
    const kept = new Set(uses.flatMap(([, packs]) => packs));
    const isKept = ([chunk]: Extent): boolean => kept.has(this.#chunks.get(chunk)?.name ?? "");
    const index: Index = {
      packs: [...this.#packs.values()].filter(({ name }) => kept.has(name)).sort((a, b) => (a.name < b.name ? -1 : 1)),
      references: [...this.#references].filter(([, extents]) => extents.every(isKept)),
      uses,
    };
    if (!this.#target.earlier?.state.hasIndex || !isDeepStrictEqual(index, this.#stored))
      await this.#target.put(COPY_INDEX, await encodeFrame("index", Buffer.from(JSON.stringify(index))));
    for (const name of [COPY_INDEX, ...kept]) names.add(name);
    return true;
  }

  #staying(names: Set<string>, floor: number): Index["uses"] {
    return [...this.#uses].filter(([user]) => names.has(user) || neededUntil(user) > floor);
  }

  /**
   * An unclaimed pack stays only if all of its chunks are among `lengths`, so that the copy loses what its source has
   * erased. Gives those chunks that have to move out of the others.
   */
  #claim(lengths: Map<number, number>): HashedPiece[] {
    const keySpace = this.#target.store.keySpace("copy");
    const packs = new Set(Array.from(lengths.keys(), (chunk) => this.#chunks.get(chunk)?.name ?? ""));
    return [...packs.intersection(this.#unclaimed)].flatMap((name) => {
      const places = piecesIn(this.#packs.get(name) as Placement, keySpace, lengths);
      const live = places.filter(({ chunk, length }) => length > 0 && this.#chunks.get(chunk)?.name === name);
      if (live.length < places.length) return live;
      this.#unclaimed.delete(name);
      return [];
    });
  }

  async #addAll({ reader }: WorkspaceStore, pieces: HashedPiece[]): Promise<void> {
    let index = 0;
    for await (const bytes of readParts(reader, pieces, "nowhere")) {
      const { chunk, hash } = pieces[index++] as HashedPiece;
      await this.#add(chunk, new Uint8Array(bytes), hash);
    }
  }

  /** As one long read, since most objects are small. */
  async #bringReferences(references: Reference[], brought: Map<string, Extent[]>): Promise<void> {
    const { reader, tuning, scopePrefix } = this.#source;
    const slices = references.map((reference) => slicesOf(reference, scopePrefix));
    const fetched = fetchParts(reader, slices.flat(), "nowhere");
    for (const [index, reference] of references.entries()) {
      const chunker = new Chunker(tuning.blockBytes);
      const extents: Extent[] = [];
      const add = async (chunks: Iterable<Chunk>): Promise<void> => {
        for (const { bytes, hash } of chunks) {
          const chunk = -(reference.chunk * CHUNKS_PER_REFERENCE + extents.length);
          if (extents.push([chunk, bytes.length]) > CHUNKS_PER_REFERENCE || !Number.isSafeInteger(chunk))
            throw new FsError("EFBIG", `the object '${reference.key}' is too large to be copied`);
          await this.#add(chunk, bytes, hash);
        }
      };
      let isStale = false;
      for (const _ of slices[index] ?? []) {
        const slice: Fetched = (await fetched.next()).value;
        if (slice instanceof StaleReference && this.#required.has(objectOf(reference))) throw slice;
        if (slice instanceof StaleReference) isStale = true;
        else if (!isStale) await add(chunker.push(slice));
      }
      if (isStale) {
        this.#stale.add(objectOf(reference));
        continue;
      }
      await add(chunker.flush());
      brought.set(objectOf(reference), extents);
    }
  }

  async #add(chunk: number, bytes: Uint8Array, hash: string | undefined): Promise<void> {
    if (this.#loose.bytes + bytes.length > this.#source.tuning.packBytes) this.#flush();
    this.#loose.chunks.set(chunk, bytes);
    if (hash) this.#loose.hashes.set(chunk, hash);
    this.#loose.bytes += bytes.length;
    await this.#uploads.at(-1 - PACKS_AT_ONCE);
  }

  #flush(): void {
    const { chunks, hashes } = this.#loose;
    if (chunks.size === 0) return;
    this.#loose = { chunks: new Map(), hashes: new Map(), bytes: 0 };
    const upload = this.#upload(chunks, hashes);
    // It is met in its turn.
    upload.catch(logCaught);
    this.#uploads.push(upload);
  }

  async #upload(chunks: Chunks, hashes: Map<number, string>): Promise<void> {
    const blocks = await encodeBlocks(chunks, this.#source.tuning.blockBytes, hashes);
    const body = joinBlocks(blocks, chunks);
    // No writer has tenure 0. The same chunks get the same name, which lets a resumed run keep the pack.
    const identity = hash("sha256", JSON.stringify(blocks.map(({ placed }) => placed)), "buffer");
    const name = packName(0, 1 + identity.readUIntBE(0, 6));
    await this.#target.put(name, body);
    this.#addPack({ generation: 0, name, size: body.length, blocks: blocks.map(({ placed }) => placed) });
    this.#onBytes(body.length);
  }

  #addPack(pack: Placement): void {
    this.#packs.set(pack.name, pack);
    for (const block of pack.blocks) {
      for (const place of block.chunks)
        this.#chunks.set(place[0], { ...pack, blocks: [{ ...block, chunks: [place] }] });
    }
  }
}

/** Each chunk of a placement. One that `lengths` lacks has length 0. */
export function piecesIn({ name, blocks }: Placement, keySpace: KeySpace, lengths: Map<number, number>): HashedPiece[] {
  return blocks.flatMap((span) => {
    const block = blockAt(keySpace, name, span);
    return span.chunks.map(([chunk, skip, hash]) => ({ chunk, length: lengths.get(chunk) ?? 0, skip, block, hash }));
  });
}

function objectOf({ key, etag }: Reference): string {
  return JSON.stringify([key, etag]);
}

/** As `used` has it for an object that this image or record names. */
function neededUntil(user: string): number {
  return seqOfRecord(user) ?? seqOfCheckpoint(user) + 1;
}
