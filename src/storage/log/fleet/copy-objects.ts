import { damaged } from "../../../errors.ts";
import { MiB } from "../../../limits.ts";
import { forEachParallel } from "../../../parallel.ts";
import { type Block, isIntact } from "../../blocks/block.ts";
import { bareEtag } from "../../store/conditions.ts";
import { listAll } from "../../store/list-all.ts";
import type { ListedObject } from "../../store/object-store.ts";
import { decodeFrame } from "../format/frame.ts";
import { firstHead, readExistingHead } from "../format/head.ts";
import { recordName, seqOfRecord } from "../format/names.ts";
import { decodeRecord } from "../format/record.ts";
import { openImage } from "../replay/images.ts";
import type { Replica } from "../replay/replica.ts";
import type { WorkspaceStore } from "../workspace-store.ts";
import type { CopyTarget } from "./copy-target.ts";
import type { Copied, Copier, CopyOptions } from "./copy-types.ts";

const SMALL_AT_ONCE = 32;
const LARGE_AT_ONCE = 4;

/** Copies, byte for byte, the objects that a workspace's present, history and snapshots need. */
export class ObjectCopier implements Copier {
  readonly #source: WorkspaceStore;
  readonly #target: CopyTarget;
  readonly #options: CopyOptions;
  /** The source's ETag of each object that has been copied, by name. */
  readonly #done = new Map<string, string>();
  /** The objects that each snapshot's image needs. */
  readonly #held = new Map<string, string[]>();
  /** The blocks that the present and the snapshots use, by their object's key and their offset. */
  readonly #blocks = new Map<string, Map<number, Block>>();
  #bytes = 0;

  constructor(source: WorkspaceStore, target: CopyTarget, options: CopyOptions) {
    this.#source = source;
    this.#target = target;
    this.#options = options;
  }

  async copy(replica: Replica): Promise<Copied> {
    const source = this.#source;
    const { head, position } = replica;
    const [names, { objects }] = await Promise.all([this.#needs(replica), listAll(source.objects, source.root)]);
    // Rule 4: a record in a slot that had been collected before the listing may be anybody's.
    const now = await readExistingHead(source);
    if (now.workspace !== head.workspace || now.floor > head.floor) {
      throw damaged(source.root + recordName(head.floor + 1), "has been collected");
    }

    const listed = new Map(objects.map((object) => [object.key.slice(source.root.length), object]));
    const left = [...names].flatMap((name) => {
      const object = listed.get(name);
      if (!object) throw damaged(source.root + name, "is missing");
      return this.#done.get(name) === object.etag || this.#target.has(name, object) ? [] : [{ name, ...object }];
    });
    const totalBytes = left.reduce((bytes, { size }) => bytes + size, this.#bytes);
    const copyOne = async (object: ListedObject & { name: string }): Promise<void> => {
      this.#options.signal?.throwIfAborted();
      await this.#target.put(object.name, await this.#read(object));
      this.#done.set(object.name, object.etag);
      this.#bytes += object.size;
      this.#options.onProgress?.({ bytes: this.#bytes, totalBytes });
    };
    // The large ones first: a collector spares packs longer than records, so that work is seldom in vain.
    const { small = [], large = [] } = Object.groupBy(left, ({ size }) => (size > MiB ? "large" : "small"));
    await forEachParallel(large, LARGE_AT_ONCE, copyOne);
    await forEachParallel(small, SMALL_AT_ONCE, copyOne);
    const first = firstHead(head.workspace, head.floor, undefined);
    return { head: { ...first, checkpoints: head.checkpoints, tenure: position.tenure }, position, names };
  }

  /** What a collector would spare, but for fences and for what only forks hold. */
  async #needs(replica: Replica): Promise<Set<string>> {
    const { head, position, namespace } = replica;
    const names = new Set([...this.#live(replica), ...namespace.locations.neededAbove(head.floor)]);
    for (const { image } of head.checkpoints) if (image) names.add(image.name);
    for (const { image } of replica.snapshots()) {
      if (!this.#held.has(image.name)) {
        const snapshot = await openImage(this.#source, head, image);
        this.#held.set(image.name, [image.name, ...this.#live(snapshot)]);
        snapshot.release();
      }
      for (const name of this.#held.get(image.name) ?? []) names.add(name);
    }
    for (let seq = head.floor + 1; seq <= position.seq; seq++) names.add(recordName(seq));
    return names;
  }

  #live({ namespace: { locations } }: Replica): string[] {
    for (const block of locations.liveBlocks()) {
      this.#blocks.set(block.key, (this.#blocks.get(block.key) ?? new Map()).set(block.offset, block));
    }
    return locations.liveObjects();
  }

  /** Rule 11: damage does not pass into a backup unseen. */
  async #read({ name, key, etag }: ListedObject & { name: string }): Promise<Uint8Array> {
    const object = await this.#source.objects.get(key);
    if (!object || bareEtag(object.etag) !== bareEtag(etag)) throw damaged(key, "is missing");
    const { body } = object;
    const seq = seqOfRecord(name);
    if (seq !== undefined) decodeRecord(key, seq, body);
    else if (name.startsWith("checkpoints/")) decodeFrame("checkpoint", key, body);
    for (const block of this.#blocks.get(key)?.values() ?? []) {
      if (isIntact(block, body.subarray(block.offset, block.offset + block.stored))) continue;
      throw damaged(key, `fails its checksum at byte ${block.offset}`);
    }
    return body;
  }
}
