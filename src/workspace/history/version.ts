import { logCaught } from "../../debug.ts";
import { StaleReference } from "../../errors.ts";
import type { Part } from "../../storage/blocks/piece-reader.ts";
import { sameBytes } from "../../storage/blocks/same-bytes.ts";
import type { Log } from "../../storage/log/log.ts";
import type { Replica } from "../../storage/log/replay/replica.ts";
import type { Inode } from "../../storage/namespace/tree.ts";
import { Contents, hashIn } from "../io/reading.ts";

/** One state of a workspace, and the log that reads its data. */
export interface Side {
  log: Log;
  replica: Replica;
}

/** What one path holds on one side. A merge makes new ones, whose `data` is bytes and which have no `side`. */
export interface Version extends Omit<Inode, "mtime"> {
  /** Absent for "now". */
  mtime?: number;
  side?: Side;
  data?: Contents | Uint8Array;
  /** Of each part of `data`, as far as it has one. */
  hashes?: (string | undefined)[];
}

/** `path` is taken as it is written: no symlink is followed. */
export function versionAt(side: Side, path: string): Version | undefined {
  const inode = side.replica.namespace.tree.lookup(path);
  return inode && versionOf(side, path, inode);
}

export function versionOf(side: Side, path: string, inode: Inode): Version {
  if (inode.type !== "file") return { ...inode, side };
  const { log, replica } = side;
  const data = new Contents(log, replica, path, inode);
  return {
    ...inode,
    side,
    data,
    hashes: data.reference ? [] : data.parts.map(({ chunk }) => hashIn(log, replica, chunk)),
  };
}

export function streamOf({ data = new Uint8Array() }: Version): AsyncIterable<Uint8Array> {
  return data instanceof Uint8Array ? ReadableStream.from([data]) : data.stream();
}

/** Whether both are absent, or have one type and the same bytes or target. */
export async function sameContents(a: Version | undefined, b: Version | undefined): Promise<boolean> {
  if (!a || !b) return a === b;
  if (a.type !== b.type || a.size !== b.size || a.target !== b.target) return false;
  if (a.type !== "file" || a.data === b.data) return true;
  try {
    if (!(a.data instanceof Contents && b.data instanceof Contents)) return await sameBytes(streamOf(a), streamOf(b));
    const ranges = rangesInDoubt(a.data.parts, a.hashes ?? [], b.data.parts, b.hashes ?? []);
    for (const [start, end] of ranges ?? []) {
      if (!(await sameBytes(a.data.range(start, end), b.data.range(start, end)))) return false;
    }
    return ranges !== undefined;
  } catch (error) {
    if (!(error instanceof StaleReference)) throw error;
    logCaught(error);
    // Bytes that are gone are not those that are there.
    return false;
  }
}

/** Of two files of one size, the ranges that only their bytes can tell apart. Undefined if a hash shows a difference. */
function rangesInDoubt(
  left: readonly Part[],
  leftHashes: (string | undefined)[],
  right: readonly Part[],
  rightHashes: (string | undefined)[],
): [start: number, end: number][] | undefined {
  const starts = new Map<number, number>();
  right.reduce((start, { length }, index) => {
    starts.set(start, index);
    return start + length;
  }, 0);
  const ranges: [number, number][] = [];
  let end = 0;
  for (const [index, part] of left.entries()) {
    const start = end;
    end += part.length;
    const at = starts.get(start) ?? -1;
    const other = right[at];
    if (other?.length === part.length) {
      const [ours, theirs] = [leftHashes[index], rightHashes[at]];
      if (ours && theirs && ours !== theirs) return undefined;
      if ((ours && theirs) || liesWith(part, other)) continue;
    }
    const last = ranges.at(-1);
    if (last?.[1] === start) last[1] = end;
    else ranges.push([start, end]);
  }
  return ranges;
}

/** By place, since a parent and its fork give the same numbers to different chunks. */
function liesWith({ block, skip }: Part, other: Part): boolean {
  if (!block?.reference) return block !== undefined && block.id === other.block?.id && skip === other.skip;
  return block.key === other.block?.key && block.reference.etag === other.block.reference?.etag;
}
