import { logCaught } from "../../debug.ts";
import { StaleReference } from "../../errors.ts";
import type { Part } from "../../storage/blocks/piece-reader.ts";
import { sameBytes } from "../../storage/blocks/same-bytes.ts";
import { LIVE, type Node, ViewLost } from "../../storage/namespace/tree-view.ts";
import { Contents } from "../io/reading.ts";
import { revisionOf, type Side } from "./sides.ts";

/** What one path holds on one side. A merge makes new ones, whose `data` is bytes and which have no `side`. */
export interface Version extends Omit<Node, "mtime" | "extents"> {
  /** Absent for "now". */
  mtime?: number;
  side?: Side;
  data?: Contents | Uint8Array;
  /** Of each part of `data`, as far as it has one. */
  hashes?: (string | undefined)[];
}

/** Undefined where a path holds nothing. */
export type Maybe = Version | undefined;

/** `path` is taken as it is written: no symlink is followed. */
export function versionAt(side: Side, path: string): Maybe {
  return versionOf(side, path, side.tree.lookup(path));
}

export function versionOf(side: Side, path: string, node: Node | undefined): Maybe {
  if (!node) return undefined;
  const { ino, type, mode, mtime, size, nlink, target } = node;
  if (type !== "file") return { ino, type, mode, mtime, size, nlink, target, side };
  const { log, replica, tree } = side;
  const parts = replica.namespace.locations.hashedPieces(node.extents);
  if (tree.revision !== LIVE && parts.some(({ block }) => !block)) throw new ViewLost(tree.revision);
  const data = new Contents(log, replica, path, { size, parts, revision: revisionOf(side) });
  const hashes = parts.map(({ chunk, hash }) => hash ?? log.unconfirmedIn(replica)?.findChunk(chunk)?.hash);
  return { ino, type, mode, mtime, size, nlink, target, side, data, hashes };
}

/** A file that no side has yet. */
export function newFile(bytes: Uint8Array, mode: number): Version {
  return { ino: 0, type: "file", mode, size: bytes.length, nlink: 1, target: "", data: bytes, hashes: [] };
}

/** Empty for what is no file. */
export async function bytesOf(version: Maybe): Promise<Buffer> {
  const { data = new Uint8Array() } = version ?? {};
  const bytes = data instanceof Uint8Array ? data : await data.all();
  return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
}

/** Undefined if it is larger than `maxBytes`, or refers to an object that has changed. */
export async function bytesUpTo(version: Version, maxBytes: number): Promise<Buffer | undefined> {
  try {
    return version.data && version.size <= maxBytes ? await bytesOf(version) : undefined;
  } catch (error) {
    if (!(error instanceof StaleReference)) throw error;
    return logCaught(error);
  }
}

export function streamOf({ data = new Uint8Array() }: Version): AsyncIterable<Uint8Array> {
  return data instanceof Uint8Array ? ReadableStream.from([data]) : data.stream();
}

/** Whether both are absent, or have one type and the same bytes or target. */
export async function sameContents(a: Maybe, b: Maybe): Promise<boolean> {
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

/** The same, and of one mode. */
export async function sameVersion(a: Maybe, b: Maybe): Promise<boolean> {
  return a?.mode === b?.mode && sameContents(a, b);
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
