import type { Block, Piece, Placement } from "../../blocks/block.ts";
import type { Chunks } from "../../blocks/pack.ts";
import { readParts } from "../../blocks/piece-reader.ts";
import { frameCrc } from "../format/frame.ts";
import type { Checkpoint, HeadContent } from "../format/head.ts";
import { checkpointName } from "../format/names.ts";
import { unlessDamage } from "../replay/follower.ts";
import type { Writer } from "../writer/writer.ts";
import { type ImageBuilder, type Rewrite, takeUp } from "./image-builder.ts";

const PARALLEL_OBJECTS = 16;

export interface Published extends Checkpoint {
  /** The objects that it needs, but for those that it tried in vain to rewrite. */
  sound: Set<string>;
}

/**
 * Makes the copy of `builder`, which is at `seq`, the newest checkpoint. Inline data moves into new packs. No two calls
 * of a tenure may be for one seq, or overlap a collection.
 */
export async function publishCheckpoint(
  writer: Writer,
  builder: ImageBuilder,
  seq: number,
  wanted: Rewrite,
): Promise<Published> {
  const { store, replica, uploader } = writer;
  const name = checkpointName(seq, writer.tenure);
  const pinned = [name];
  uploader.pins.add(name);
  try {
    const { revision, objects, tail, services } = await builder.plan(wanted);
    const moves = await rewrite(writer, builder, objects, pinned);
    const { frame, live } = await builder.finish(moves, replica.head.floor, "erase" in wanted);
    await uploader.put(name, frame);
    const image = { name, crc: frameCrc(frame), size: frame.length };
    store.cache.save(replica.keySpace.scope, `${name} ${image.crc}`, frame);

    // Before the head, whose swap may land unanswered: our collector must know of everything that it may name.
    takeUp(replica.namespace, moves, seq, replica.head.floor, live);
    const checkpoint = { seq, revision, image, ...(services.length > 0 && { services }) };
    await writer.updateHead((head) => withCheckpoint(head, checkpoint, store.tuning.retainedCheckpoints));
    replica.tail = {
      ...tail,
      records: replica.position.seq - seq,
      bytes: Math.max(0, replica.tail.bytes - tail.bytes),
    };
    return { ...checkpoint, sound: new Set(live).difference(new Set(objects)) };
  } finally {
    uploader.unpin(pinned);
  }
}

/** Copies the live chunks of `objects` into new packs, in the order in which they lie. */
async function rewrite(
  writer: Writer,
  builder: ImageBuilder,
  objects: string[],
  pinned: string[],
): Promise<Placement[]> {
  const { store, uploader } = writer;
  const moves: Placement[] = [];
  let chunks: Chunks = new Map();
  let size = 0;
  const flush = async (): Promise<void> => {
    const name = uploader.reserve();
    pinned.push(name);
    moves.push(await uploader.upload(name, chunks, moves.length === 0 ? "memory" : "disk"));
    chunks = new Map();
    size = 0;
  };

  for await (const group of groupsOf(builder, objects, store.tuning.packBytes)) {
    for (const read of await Promise.all(group.map((pieces) => readChunks(writer, pieces)))) {
      for (const [chunk, bytes] of read) {
        if (size > 0 && size + bytes.length > store.tuning.packBytes) await flush();
        chunks.set(chunk, bytes);
        size += bytes.length;
      }
    }
  }
  if (size > 0) await flush();
  return moves;
}

/** The pieces of as many objects as are worth reading at once. */
async function* groupsOf(builder: ImageBuilder, objects: string[], maxBytes: number): AsyncGenerator<Piece[][]> {
  let group: Piece[][] = [];
  let size = 0;
  for (const object of objects) {
    const pieces = await builder.piecesIn(object);
    group.push(pieces);
    size += pieces.reduce((sum, piece) => sum + piece.length, 0);
    if (size < maxBytes && group.length < PARALLEL_OBJECTS) continue;
    yield group;
    group = [];
    size = 0;
  }
  yield group;
}

/** Damaged data stays where it is, for `check` to report and somebody to repair. It does not stop checkpoints. */
async function readChunks(writer: Writer, pieces: Piece[]): Promise<Chunks> {
  const { store } = writer;
  const chunks: Chunks = new Map();
  try {
    for await (const bytes of readParts(store.reader, pieces, "disk")) {
      chunks.set((pieces[chunks.size] as Piece).chunk, new Uint8Array(bytes));
    }
  } catch (error) {
    unlessDamage(error);
    store.cache.markDamaged((pieces[0] as Piece).block as Block);
    writer.recordDamage();
  }
  return chunks;
}

/** When the list is full, the checkpoint whose neighbours lie closest together leaves it. */
function withCheckpoint(head: HeadContent, checkpoint: Checkpoint, most: number): HeadContent {
  const earlier = head.checkpoints.filter(({ seq }) => seq < checkpoint.seq);
  const all = [...earlier.map(({ services: _, ...rest }): Checkpoint => rest), checkpoint];
  if (all.length <= most) return { ...head, checkpoints: all };
  const gaps = all.slice(2).map((next, index) => next.seq - (all[index] as Checkpoint).seq);
  all.splice(gaps.indexOf(Math.min(...gaps)) + 1, 1);
  return { ...head, checkpoints: all, thinned: head.thinned + 1 };
}
