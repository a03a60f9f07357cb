import pLimit, { type LimitFunction } from "p-limit";
import { logging } from "../../../debug.ts";
import type { FsError } from "../../../errors.ts";
import { blockAt, type KeySpace, type Placement } from "../../blocks/block.ts";
import type { Keep } from "../../blocks/cache.ts";
import { type Chunks, type EncodedBlock, encodeBlocks, joinBlocks } from "../../blocks/pack.ts";
import { readHead } from "../format/head.ts";
import { packName, recordName } from "../format/names.ts";
import type { Position, Replica } from "../replay/replica.ts";
import type { WorkspaceStore } from "../workspace-store.ts";

const PARALLEL_PACKS = 4;

interface PackOptions {
  /** Not needed for chunks that only move. */
  hashes?: ReadonlyMap<number, string>;
  onCopied?: ((bytes: Uint8Array) => void) | undefined;
}

/** Stores the packs and images of one tenure. */
export class Uploader {
  /** Rule 13: the objects that no record or head names yet, from the start of their upload. */
  readonly pins = new Set<string>();
  readonly #store: WorkspaceStore;
  readonly #keySpace: KeySpace;
  readonly #generation: number;
  readonly #position: Position;
  readonly #ended: () => FsError | undefined;
  readonly #limit: LimitFunction;
  readonly #backlog = new Set<Promise<void>>();
  /** It starts anywhere, so that names do not repeat after a backup of the store is put back, and fool a cache. */
  #count: number;

  constructor(store: WorkspaceStore, replica: Replica, ended: () => FsError | undefined) {
    this.#store = store;
    this.#keySpace = replica.keySpace;
    this.#generation = replica.namespace.locations.generation;
    this.#position = replica.position;
    this.#ended = ended;
    this.#count = Math.floor(store.runtime.random() * 2 ** 40);
    this.#limit = pLimit(store.cache.isSmall ? PARALLEL_PACKS / 2 : PARALLEL_PACKS);
  }

  /** Writers wait while a pack is waiting for its turn. */
  get isFull(): boolean {
    return this.#backlog.size > this.#limit.concurrency;
  }

  /** Resolves when some upload has ended, well or not. */
  progress(): Promise<void> {
    return this.#backlog.size > 0 ? Promise.race(this.#backlog) : Promise.resolve();
  }

  /** A name for a pack, pinned until `unpin`. */
  reserve(): string {
    const name = packName(this.#position.tenure, ++this.#count);
    this.pins.add(name);
    return name;
  }

  unpin(names: Iterable<string>): void {
    for (const name of names) this.pins.delete(name);
  }

  /** May be repeated with the same chunks after a failure. */
  upload(name: string, chunks: Chunks, keep: Keep, { hashes, onCopied }: PackOptions = {}): Promise<Placement> {
    const uploaded = this.#limit(async () => {
      const blocks = await encodeBlocks(chunks, this.#store.tuning.blockBytes, hashes);
      const body = joinBlocks(blocks, chunks, onCopied);
      await this.put(name, body);
      this.cache(name, 0, blocks, keep);
      return { generation: this.#generation, name, size: body.length, blocks: blocks.map((block) => block.placed) };
    });
    const leave = (): void => void this.#backlog.delete(ended);
    const ended: Promise<void> = uploaded.then(leave, logging(leave));
    this.#backlog.add(ended);
    return uploaded;
  }

  /** Throws once the tenure is over. */
  async put(name: string, body: Uint8Array): Promise<void> {
    if (this.#ended()) throw this.#ended();
    await this.#store.objects.put(this.#keySpace.root + name, body);
    if (!this.#ended()) return;
    await this.discardIfDestroyed([name]);
    throw this.#ended();
  }

  /** What was just written is what is read next. `start` is where the first block lies in the object. */
  cache(name: string, start: number, blocks: EncodedBlock[], keep: Keep): void {
    if (keep === "nowhere") return;
    for (const { placed, raw, stored } of blocks) {
      const block = blockAt(this.#keySpace, name, { ...placed, offset: start + placed.offset });
      this.#store.cache.keepOnDisk(block, stored);
      if (keep === "memory") this.#store.cache.keepInMemory(block, raw, true);
    }
  }

  /** A successor collects what a fenced writer stored in vain, but after `destroy` there is none. */
  async discardIfDestroyed(names: string[]): Promise<void> {
    const fail = (error: unknown): undefined => void this.#store.background.failed("cleanup", error);
    const head = names.length > 0 ? await readHead(this.#store).catch(logging(fail)) : undefined;
    // A workspace that was deleted by hand and begun again has no such fence, and uses the same names for its own data.
    if (!head?.fences.some((fence) => fence > this.#position.seq)) return;
    await this.discard(names.filter((name) => !head.fences.some((fence) => recordName(fence) === name)));
  }

  /** Deletes objects that nothing names or ever will. If that fails, they are left to collection. */
  async discard(names: string[]): Promise<void> {
    this.unpin(names);
    const { objects, background } = this.#store;
    try {
      for (let start = 0; start < names.length; start += 1000) {
        await objects.delete(names.slice(start, start + 1000).map((name) => this.#keySpace.root + name));
      }
      if (names.length > 0) background.succeeded("cleanup");
    } catch (error) {
      background.failed("cleanup", error);
    }
  }
}
