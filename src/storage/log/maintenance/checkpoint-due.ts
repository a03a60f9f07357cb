import { KiB, MiB } from "../../../limits.ts";
import { newest } from "../format/head.ts";
import type { Replica } from "../replay/replica.ts";
import type { Writer } from "../writer/writer.ts";

/** What an entry adds to a compressed image, about. */
const BYTES_PER_ENTRY = 32;
/** An image up to this size costs less than the next mount's replay would. */
const SMALL_IMAGE_BYTES = 8 * KiB;
/** The tails that a close leaves to the next mount, which reads them in one round trip beside the image. */
const SHORT_TAIL = { records: 32, idleRecords: 16, shareOfImage: 1 / 8 };

/** A fork's first image is its parent's, whose size its head does not give. */
function imageBytes({ head, namespace }: Replica): number {
  return newest(head).image?.size ?? namespace.tree.totals.entries * BYTES_PER_ENTRY;
}

/** A large image is written less often, so that checkpoints cost the same share of the work at any size. */
export function isCheckpointDue({ replica, store }: Writer): boolean {
  const scale = Math.max(1, (newest(replica.head).image?.size ?? 0) / MiB);
  const { records, bytes } = replica.tail;
  return records >= store.tuning.checkpointRecords * scale || bytes >= store.tuning.checkpointBytes * scale;
}

/** Whether a mount that closes should spare the next one its tail. A small change does not rewrite a large image. */
export function isCheckpointDueAtClose({ replica }: Writer): boolean {
  const { head, position, tail, namespace } = replica;
  const size = imageBytes(replica);
  const hasCommits = newest(head).revision !== position.revision;
  // Mounts that only open and close still lengthen the tail.
  if (size <= SMALL_IMAGE_BYTES) return hasCommits || tail.records >= SHORT_TAIL.idleRecords;
  const replayed = tail.bytes + (namespace.tree.turnover - tail.turnover) * BYTES_PER_ENTRY;
  return tail.records >= SHORT_TAIL.records || (hasCommits && replayed >= size * SHORT_TAIL.shareOfImage);
}
