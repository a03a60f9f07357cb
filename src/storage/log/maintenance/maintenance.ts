import { setImmediate } from "node:timers/promises";
import { inspect } from "node:util";
import pLimit from "p-limit";
import { logCaught, logging } from "../../../debug.ts";
import { FsError, hasCode } from "../../../errors.ts";
import type { ObjectUse } from "../../namespace/locations.ts";
import type { Task } from "../background-failures.ts";
import { listMarkers } from "../fork.ts";
import { type Checkpoint, newest } from "../format/head.ts";
import { seqOfRecord } from "../format/names.ts";
import type { ImageRef, StoredRecord } from "../format/record.ts";
import { replayFrom } from "../replay/follower.ts";
import { Replica, type StoredSnapshot } from "../replay/replica.ts";
import { noSuchSnapshot } from "../replay/revisions.ts";
import type { Writer } from "../writer/writer.ts";
import { type Published, publishCheckpoint } from "./checkpoint.ts";
import { isCheckpointDue, isCheckpointDueAtClose } from "./checkpoint-due.ts";
import { holdersOfOldData } from "./holders.ts";
import { type ImageBuilder, imageBuilder, type Rewrite } from "./image-builder.ts";
import { type Collected, heldByImages, type Needs, neededData, sweep } from "./sweep.ts";
import { needsThread, threadBuilder } from "./thread.ts";

/** A pack is rewritten when less than this share of it is live. */
const LIVE_SHARE = 0.6;
/** Small packs are merged once there are this many, since each costs a cold scan a request. */
const SMALL_PACKS = 8;
const THINNED_BEFORE_COLLECTING = 16;
/** A write that keeps old chunks may name their pack while that is being rewritten. The next round is rid of it. */
const ERASE_ROUNDS = 2;

/** A writer's checkpoints, snapshots and collections. They run one at a time, and beside its commits. */
export class Maintenance {
  readonly #writer: Writer;
  readonly #keepMs: () => number;
  readonly #queue = pLimit(1);
  readonly #needs: Needs = new Map();
  #jobs = 0;
  /** The seq of the last checkpoint that was begun. Its name is used up, whatever became of it. */
  #begun = 0;
  /** After a failure in the background, nothing is tried again before this seq. */
  #restUntil = 0;

  constructor(writer: Writer, keepMs: () => number) {
    this.#writer = writer;
    this.#keepMs = keepMs;
    writer.watchSeals(() => this.#onSeal());
    const { background } = writer.store;
    background.onChange = () => {
      if (background.differFrom(writer.replica.head)) this.exclusively(() => this.#storeFailures()).catch(logCaught);
    };
  }

  /** Runs `job` while no collection can remove what it reads. */
  async exclusively<T>(job: () => Promise<T>): Promise<T> {
    const replica = this.#writer.replica.hold();
    this.#jobs++;
    try {
      return await this.#queue(() => {
        if (this.#writer.ended) throw this.#writer.ended;
        return job();
      });
    } catch (error) {
      // What a successor has collected is no damage.
      if (hasCode(error, "EBADMSG")) await this.#writer.checkFenced();
      throw error;
    } finally {
      this.#jobs--;
      replica.release();
    }
  }

  snapshot(name: string): Promise<StoredSnapshot> {
    const writer = this.#writer;
    return this.exclusively(async () => {
      await writer.settle();
      if (writer.replica.snapshot(name)) {
        throw new FsError("EEXIST", `the snapshot name ${inspect(name)} is taken`, {
          cure: "delete that one, or choose another",
        });
      }
      let checkpoint = newest(writer.replica.head);
      if (!checkpoint.image || checkpoint.revision !== writer.replica.position.revision) {
        checkpoint = await this.#checkpoint();
      }
      const { name: key, crc } = checkpoint.image as ImageRef;
      await writer.append({ kind: "snapshot", name, revision: checkpoint.revision, image: { name: key, crc } });
      return writer.replica.snapshot(name) as StoredSnapshot;
    });
  }

  deleteSnapshot(name: string): Promise<void> {
    const writer = this.#writer;
    return this.exclusively(async () => {
      await writer.settle();
      if (!writer.replica.snapshot(name)) throw noSuchSnapshot(writer.store, name);
      await writer.append({ kind: "unsnapshot", name });
    });
  }

  collect(keepMs: number = this.#keepMs()): Promise<Collected> {
    return this.exclusively(async () => {
      const collected = await (keepMs === 0 ? this.#erase() : this.#collect(keepMs, true));
      await this.#storeFailures().catch(logCaught);
      return collected;
    });
  }

  /** Deletes what an earlier `destroy` has left, if that was cut short. Never rejects: the next collection does it too. */
  async sweepRemains(): Promise<void> {
    await this.exclusively(() => this.#unattended("collection", () => sweep(this.#writer))).catch(logCaught);
  }

  /** What a mount does before it lets go: the next one should have little to replay. */
  finish(): Promise<void> {
    return this.exclusively(async () => {
      if (isCheckpointDueAtClose(this.#writer)) await this.#unattended("checkpoint", () => this.#checkpoint());
      await this.#collectIfDue();
    });
  }

  async #collectIfDue(): Promise<void> {
    if (this.#isCollectionDue()) await this.#unattended("collection", () => this.#collect(this.#keepMs(), false));
    await this.#storeFailures();
  }

  /** Runs work whose failure no call can report. It is reported and stored here, and then thrown on. */
  async #unattended(task: Task, work: () => Promise<unknown>): Promise<void> {
    const writer = this.#writer;
    const { head } = writer.replica;
    try {
      await work();
    } catch (error) {
      // What a successor has collected is no damage, and what is left to do is then the successor's.
      if (hasCode(error, "EBADMSG")) await writer.checkFenced().catch(logCaught);
      if (writer.ended) throw error;
      writer.store.background.failed(task, error);
      const storeAnswers = !hasCode(error, "EIO") || writer.replica.head !== head;
      if (storeAnswers) await this.#storeFailures().catch(logCaught);
      throw error;
    }
  }

  /** Makes no request unless the head is out of date. */
  async #storeFailures(): Promise<void> {
    const { store, replica } = this.#writer;
    if (store.background.differFrom(replica.head))
      await this.#writer.updateHead((head) => store.background.applyTo(head));
  }

  #onSeal(): ((stored: StoredRecord) => void) | undefined {
    const { store, replica } = this.#writer;
    if (this.#jobs > 0 || replica.position.seq < this.#restUntil) return undefined;
    const due = isCheckpointDue(this.#writer);
    let image: Uint8Array | undefined;
    try {
      if (due && !needsThread(this.#writer)) image = replica.image();
    } catch (error) {
      store.background.failed("checkpoint", error);
      this.#rest();
      return undefined;
    }
    const { head, services } = replica;
    const tail = { ...replica.tail };
    return (stored) => {
      // A job that has run since may have moved data, and the image would not know of it.
      const current = this.#jobs === 0 && replica.head === head && this.#begun < stored.record.seq;
      if (!current || !(due || this.#isCollectionDue() || store.background.differFrom(head))) return;
      const checkpoint = (): Promise<Published> => {
        if (!image) return this.#checkpoint();
        const copy = Replica.fromImage(store, head, image, services);
        copy.tail = tail;
        copy.confirm(stored);
        return this.#publish(imageBuilder(copy, store.tuning), copy.position.seq);
      };
      this.exclusively(async () => {
        if (due) await this.#unattended("checkpoint", checkpoint);
        await this.#collectIfDue();
      }).catch((error) => {
        logCaught(error);
        this.#rest();
      });
    };
  }

  /** No write depends on work in the background, so a failure only puts it off. */
  #rest(): void {
    const { store, replica } = this.#writer;
    this.#restUntil = replica.position.seq + store.tuning.checkpointRecords / 4;
  }

  /** A checkpoint of what is durable now. */
  async #checkpoint(rewrite?: Rewrite): Promise<Published> {
    const writer = this.#writer;
    if (this.#begun >= writer.replica.position.seq) await writer.append({ kind: "renew" });
    const { replica, store } = writer;
    const fromMemory = (): Promise<Published> =>
      this.#publish(imageBuilder(replica.clone(), store.tuning), replica.position.seq, rewrite);
    const inThread = needsThread(writer);
    if (writer.isClean && !inThread) return fromMemory();

    // A running command may have written to our replica, and must not be cut in two; so the log is replayed instead.
    // The head is rewritten first, to learn of any checkpoint of ours whose swap landed unanswered.
    await writer.updateHead((head) => head);
    const [{ head }, { seq }] = [replica, replica.position];
    const replayed = inThread
      ? threadBuilder(store, head, seq)
      : replayFrom(store, head, newest(head), seq).then((copy) => imageBuilder(copy.replica, store.tuning));
    return replayed.then(
      (builder) => this.#publish(builder, seq, rewrite),
      // What is in memory is intact, and a checkpoint of it leaves the damage behind.
      logging((error) => (hasCode(error, "EBADMSG") && writer.isClean ? fromMemory() : Promise.reject(error))),
    );
  }

  async #publish(builder: ImageBuilder, seq: number, rewrite: Rewrite = { packs: [] }): Promise<Published> {
    this.#begun = seq;
    const published = await publishCheckpoint(this.#writer, builder, seq, rewrite).finally(builder.release);
    this.#writer.store.background.succeeded("checkpoint");
    return published;
  }

  #isCollectionDue(): boolean {
    const { replica, store } = this.#writer;
    const { checkpoints, thinned, unmark } = replica.head;
    if (thinned >= THINNED_BEFORE_COLLECTING || unmark.length > 0) return true;
    const now = store.runtime.now();
    const keepMs = this.#keepMs();
    const nextFloor = checkpoints[1];
    if (!nextFloor || now - replica.position.collectedAt < keepMs / 8) return false;
    const horizon = replica.revisionAt(now - keepMs);
    return horizon > 0 && nextFloor.revision <= horizon;
  }

  /** Rule 13: the horizon, then the head, and only then the listing. */
  async #collect(keepMs: number, thorough: boolean): Promise<Collected> {
    const writer = this.#writer;
    const { replica, store } = writer;
    await writer.settle();
    await this.#dropUnusedBases();
    const horizon = keepMs === 0 ? replica.position.revision : replica.revisionAt(store.runtime.now() - keepMs);
    await writer.append({ kind: "horizon", revision: horizon });

    const repack = await this.#worthRepacking(horizon);
    const floorCouldRise = horizon === replica.position.revision;
    if (repack.length > 0 || (thorough && floorCouldRise)) await this.#checkpoint({ packs: repack });
    return this.#dropBefore(horizon);
  }

  /** Leaves no byte of what had been deleted before the call, but for what the result names. */
  async #erase(): Promise<Collected> {
    const writer = this.#writer;
    const { replica, store, uploader } = writer;
    const { locations } = replica.namespace;
    await writer.settle();
    await this.#dropUnusedBases();
    const collected = { deletedObjects: 0, deletedBytes: 0 };
    let left = locations.neededAbove(-1).filter((name) => !uploader.pins.has(name));
    let rounds = 0;
    do {
      await writer.append({ kind: "horizon", revision: replica.position.revision });
      // Rewriting what a snapshot or fork holds in place would free nothing.
      const held = await heldByImages(writer, this.#needs);
      const { revision, sound } = await this.#checkpoint({ erase: true, held });
      // A commit that came in between would keep the floor, and all old data, where they were.
      if (revision > replica.position.horizon) await writer.append({ kind: "horizon", revision });
      const { deletedObjects, deletedBytes } = await this.#dropBefore(revision);
      collected.deletedObjects += deletedObjects;
      collected.deletedBytes += deletedBytes;
      const needed = new Set(neededData(writer, replica.head.floor));
      left = left.filter((name) => needed.has(name) && !sound.has(name) && !held.has(name));
    } while (left.length > 0 && ++rounds < ERASE_ROUNDS);
    await store.cache.drop(replica.keySpace.scope, new Set(locations.liveBlocks().map(({ id }) => id)));
    const heldBy = await holdersOfOldData(writer, left);
    return heldBy ? { ...collected, heldBy } : collected;
  }

  /** Those of forks that have been destroyed. Not under an unconfirmed commit, which a replay would apply afterwards. */
  async #dropUnusedBases(): Promise<void> {
    const writer = this.#writer;
    const merged = [...writer.replica.namespace.bases.sources()];
    if (merged.length === 0) return;
    const markers = new Set((await listMarkers(writer.store)).map(({ key }) => key));
    // A fork's own marker lies under its parent, which lives as long as it does.
    markers.add(writer.replica.head.fork?.marker ?? "");
    const sources = merged.filter(([, { marker }]) => !markers.has(marker)).map(([source]) => source);
    if (sources.length > 0 && writer.isClean) await writer.append({ kind: "unmerge", sources });
  }

  async #dropBefore(horizon: number): Promise<Collected> {
    const writer = this.#writer;
    await writer.updateHead((head) => {
      const checkpoints = head.checkpoints.slice(
        Math.max(
          0,
          head.checkpoints.findLastIndex((c) => c.revision <= horizon),
        ),
      );
      return { ...head, checkpoints, floor: (checkpoints[0] as Checkpoint).seq, thinned: 0 };
    });
    const collected = await sweep(writer, this.#needs);
    writer.store.background.succeeded("collection");
    writer.store.background.succeeded("cleanup");
    return collected;
  }

  async #worthRepacking(horizon: number): Promise<string[]> {
    const { replica, store } = this.#writer;
    // Rewriting what a snapshot holds in place would free nothing.
    const held = new Set(replica.snapshots().flatMap(({ image }) => this.#needs.get(image.name) ?? []));
    const { locations, tree } = replica.namespace;
    const packs: ObjectUse[] = [];
    const records: string[] = [];
    for (const name of locations.liveObjects()) {
      const seq = seqOfRecord(name);
      if (seq === undefined && !held.has(name)) packs.push(locations.useOf(name));
      // A record holds names and commands, which must not outlast the history that has them.
      if (seq !== undefined && seq <= Math.min(horizon, newest(replica.head).seq) && !held.has(name))
        records.push(name);
      if (tree.totals.entries >= store.tuning.threadEntries) await setImmediate();
    }
    const small = packs.filter(({ size }) => size < store.tuning.blockBytes);
    const sparse = packs.filter(({ size, live }) => live < size * LIVE_SHARE);
    return [...new Set([...sparse, ...(small.length >= SMALL_PACKS ? small : [])].map(({ name }) => name)), ...records];
  }
}
