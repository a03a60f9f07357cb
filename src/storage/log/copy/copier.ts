import { damaged } from "../../../errors.ts";
import { MiB } from "../../../limits.ts";
import { forEachParallel } from "../../../parallel.ts";
import { type Block, isIntact } from "../../blocks/block.ts";
import { bareEtag } from "../../store/conditions.ts";
import { listAll } from "../../store/list-all.ts";
import type { ListedObject } from "../../store/object-store.ts";
import { decodeFrame, frameCrc } from "../format/frame.ts";
import { type Checkpoint, isSameLog, readExistingHead } from "../format/head.ts";
import { checkpointName, recordName, seqOfCheckpoint, seqOfRecord } from "../format/names.ts";
import { decodeRecord } from "../format/record.ts";
import { openCheckpoint, openImage } from "../replay/images.ts";
import { Replica } from "../replay/replica.ts";
import { fetchFrame } from "../replay/tail.ts";
import type { WorkspaceStore } from "../workspace-store.ts";
import { BroughtData } from "./brought-data.ts";
import { type Copies, Translator } from "./translator.ts";
import type { CopyOptions, Target } from "./types.ts";

const SMALL_AT_ONCE = 32;
const LARGE_AT_ONCE = 4;
const BYTES_AT_ONCE = 32 * MiB;

/** A workspace that lacks only the end of its log, and its head. */
export interface Copied {
  checkpoints: Checkpoint[];
  /** All of its objects. */
  names: Set<string>;
  hasIndex: boolean;
}

type Named = ListedObject & { name: string };

/**
 * Puts into a target the objects that a workspace's present, history and snapshots need, as far as it lacks them.
 * After a failure it may be given a later replica, and keeps what it has done.
 */
export class Copier implements Copies {
  readonly #source: WorkspaceStore;
  readonly #target: Target;
  readonly #options: CopyOptions;
  readonly #resumes: boolean;
  /** By name, each object that has been copied: the source's ETag, and the copy's size. */
  readonly #done = new Map<string, { etag: string; size: number }>();
  readonly #crcs: Map<string, number>;
  /** The objects that each snapshot's image needs. */
  readonly #held = new Map<string, string[]>();
  /** The blocks that the present and the snapshots use, by their object's key and their offset. */
  readonly #blocks = new Map<string, Map<number, Block>>();
  #listed = new Map<string, Named>();
  #brought: BroughtData | undefined;
  readonly #progress = { bytes: 0, totalBytes: 0 };

  /** With `resumes`, the earlier copy had been cut short, and its packs are compared as a new target's are. */
  constructor(source: WorkspaceStore, target: Target, options: CopyOptions, resumes: boolean) {
    this.#resumes = resumes;
    this.#source = source;
    this.#target = target;
    this.#options = options;
    this.#crcs = new Map(target.earlier?.images);
  }

  async copy(replica: Replica): Promise<Copied> {
    const source = this.#source;
    const { head } = replica;
    const [names, { objects }] = await Promise.all([this.#needs(replica), listAll(source.objects, source.root)]);
    // Rule 4: a record in a slot that had been collected before the listing may be anybody's.
    const now = await readExistingHead(source);
    if (!isSameLog(now, head) || now.floor > head.floor) {
      throw damaged(source.root + recordName(head.floor + 1), "has been collected");
    }

    const named = objects.map((object): Named => ({ ...object, name: object.key.slice(source.root.length) }));
    this.#listed = new Map(named.map((object) => [object.name, object]));
    const hollow = await this.#hollowFences(names, head.floor);
    const left = [...names].flatMap((name) => {
      const object = this.#listed.get(name);
      if (!object) throw damaged(source.root + name, "is missing");
      return this.#isThere(object) && !hollow.has(name) ? [] : [object];
    });
    this.#progress.totalBytes = left.reduce((bytes, { size }) => bytes + size, this.#progress.bytes);
    // A record up to the floor is never replayed: only its inline data counts.
    const { data = [], log = [] } = Object.groupBy(left, ({ name }) =>
      name.startsWith("data/") || (seqOfRecord(name) ?? Infinity) <= head.floor ? "data" : "log",
    );
    await this.#copyData(data);

    this.#brought ??= await BroughtData.open(source, this.#target, (bytes) => this.#advance(bytes, bytes));
    this.#brought.begin(names, head.floor, replica.namespace.references.inFiles());
    const isElsewhere = source.address.identity !== this.#target.store.address.identity;
    const translator = new Translator({ store: source, replica }, this.#brought, this, isElsewhere);
    const origin = await this.#copyOrigin(replica, translator);
    if (origin) names.add(origin);
    await this.#copyLog(log, replica, translator);

    const checkpoints = head.checkpoints.map(({ seq, revision, image }): Checkpoint => {
      const name = image?.name ?? origin;
      if (!name) return { seq, revision };
      return {
        seq,
        revision,
        image: { name, crc: this.#crcs.get(name) as number, size: this.#sizeOf(name) as number },
      };
    });
    return { checkpoints, names, hasIndex: await this.#brought.finish(names, head.floor) };
  }

  growthOf(name: string): number {
    const [before, after] = [this.#listed.get(name)?.size, this.#sizeOf(name)];
    return seqOfRecord(name) === undefined || before === undefined || after === undefined ? 0 : after - before;
  }

  crcOf(image: string): number | undefined {
    return this.#crcs.get(image);
  }

  #sizeOf(name: string): number | undefined {
    return this.#done.get(name)?.size ?? this.#target.objects.seen(name)?.size;
  }

  /** An object keeps its bytes for as long as its workspace lives, so what an earlier copy has is known by its name. */
  #isThere(object: Named): boolean {
    const { name, etag, size } = object;
    const { earlier, objects } = this.#target;
    if (this.#done.get(name)?.etag === etag) return true;
    if (name.startsWith("data/"))
      return earlier && !this.#resumes ? objects.seen(name)?.size === size : objects.has(name, object);
    if (!earlier || !objects.seen(name)) return false;
    return earlier.images.has(name) || (seqOfRecord(name) ?? Infinity) <= earlier.state.end;
  }

  /** Those of the collected records among `names` whose slots in the copy hold a mere fence, since no update needed them. */
  async #hollowFences(names: Set<string>, floor: number): Promise<Set<string>> {
    const { earlier, store } = this.#target;
    const seqs = earlier?.fences.filter((seq) => seq <= floor && names.has(recordName(seq))) ?? [];
    const hollow = new Set<string>();
    await forEachParallel(seqs, SMALL_AT_ONCE, async (seq) => {
      const [theirs, ours] = await Promise.all([fetchFrame(this.#source, seq), fetchFrame(store, seq)]);
      if (theirs?.record.id !== ours?.record.id) hollow.add(recordName(seq));
    });
    return hollow;
  }

  /** The large ones first: a collector spares packs longer than records, so that work is seldom in vain. */
  async #copyData(objects: Named[]): Promise<void> {
    const copyOne = async (object: Named): Promise<void> => this.#put(object, await this.#read(object));
    const { small = [], large = [] } = Object.groupBy(objects, ({ size }) => (size > MiB ? "large" : "small"));
    await forEachParallel(large, LARGE_AT_ONCE, copyOne);
    await forEachParallel(small, SMALL_AT_ONCE, copyOne);
  }

  /** A fork that still keeps its beginning has its parent's image for that. The copy gets one of its own, which is named here. */
  async #copyOrigin({ head }: Replica, translator: Translator): Promise<string | undefined> {
    const [first] = head.checkpoints as [Checkpoint];
    if (!head.fork || first.image) return undefined;
    const name = checkpointName(first.seq, 0);
    if (this.#crcs.has(name)) return name;
    const origin = await openCheckpoint(this.#source, head, first);
    const frame = (await translator.image(name, origin).finally(() => origin.release())) as Uint8Array;
    this.#progress.totalBytes += frame.length;
    await this.#put({ name, etag: "", size: frame.length }, frame);
    this.#crcs.set(name, frameCrc(frame));
    return name;
  }

  /** Read and put many at a time, and translated in the order of the log. */
  async #copyLog(objects: Named[], { head }: Replica, translator: Translator): Promise<void> {
    const order = ({ name }: Named): number => seqOfRecord(name) ?? seqOfCheckpoint(name) + 0.5;
    for (const group of inGroups(objects.toSorted((a, b) => order(a) - order(b)))) {
      const bodies = new Map<Named, Uint8Array>();
      await forEachParallel(group, SMALL_AT_ONCE, async (object) => void bodies.set(object, await this.#read(object)));
      for (const object of group) {
        const { name, key } = object;
        const seq = seqOfRecord(name);
        let body = bodies.get(object) as Uint8Array;
        if (seq !== undefined) {
          body = await translator.record(name, decodeRecord(key, seq, body), body);
        } else {
          const image = Replica.fromImage(this.#source, head, decodeFrame("checkpoint", key, body));
          body = (await translator.image(name, image).finally(() => image.release())) ?? body;
          this.#crcs.set(name, frameCrc(body));
        }
        bodies.set(object, body);
        // Later ones need its size at once. Without the ETag it does not count as done.
        this.#done.set(name, { etag: "", size: body.length });
      }
      await forEachParallel(group, SMALL_AT_ONCE, (object) => this.#put(object, bodies.get(object) as Uint8Array));
    }
  }

  async #put({ name, etag, size }: Pick<Named, "name" | "etag" | "size">, body: Uint8Array): Promise<void> {
    await this.#target.put(name, body);
    this.#done.set(name, { etag, size: body.length });
    this.#advance(size, 0);
  }

  #advance(bytes: number, moreInAll: number): void {
    this.#progress.bytes += bytes;
    this.#progress.totalBytes += moreInAll;
    this.#options.onProgress?.({ ...this.#progress });
    if (moreInAll > 0) this.#options.signal?.throwIfAborted();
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
  async #read({ key, etag }: Named): Promise<Uint8Array> {
    this.#options.signal?.throwIfAborted();
    const object = await this.#source.objects.get(key);
    if (!object || bareEtag(object.etag) !== bareEtag(etag)) throw damaged(key, "is missing");
    const { body } = object;
    for (const block of this.#blocks.get(key)?.values() ?? []) {
      if (isIntact(block, body.subarray(block.offset, block.offset + block.stored))) continue;
      throw damaged(key, `fails its checksum at byte ${block.offset}`);
    }
    return body;
  }
}

function* inGroups(objects: Named[]): Generator<Named[]> {
  let [group, bytes]: [Named[], number] = [[], 0];
  for (const object of objects) {
    group.push(object);
    bytes += object.size;
    if (group.length < SMALL_AT_ONCE && bytes < BYTES_AT_ONCE) continue;
    yield group;
    [group, bytes] = [[], 0];
  }
  yield group;
}
