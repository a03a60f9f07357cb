import { sameBytes } from "../../storage/blocks/same-bytes.ts";
import type { Log } from "../../storage/log/log.ts";
import type { Replica } from "../../storage/log/replay/replica.ts";
import type { Inode } from "../../storage/namespace/tree.ts";
import { Contents } from "../io/reading.ts";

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
}

/** `path` is taken as it is written: no symlink is followed. */
export function versionAt(side: Side, path: string): Version | undefined {
  const inode = side.replica.namespace.tree.lookup(path);
  return (
    inode && {
      ...inode,
      side,
      data: inode.type === "file" ? new Contents(side.log, side.replica, path, inode) : undefined,
    }
  );
}

export function streamOf({ data = new Uint8Array() }: Version): AsyncIterable<Uint8Array> {
  return data instanceof Uint8Array ? ReadableStream.from([data]) : data.stream();
}

/** Whether both are absent, or have one type and the same bytes or target. */
export async function sameContents(a: Version | undefined, b: Version | undefined): Promise<boolean> {
  if (!a || !b) return a === b;
  if (a.type !== b.type || a.size !== b.size || a.target !== b.target) return false;
  return a.type !== "file" || a.data === b.data || liesWith(a.data, b.data) || sameBytes(streamOf(a), streamOf(b));
}

/** By place, since a parent and its fork give the same numbers to different chunks. */
function liesWith(a: Version["data"], b: Version["data"]): boolean {
  if (!(a instanceof Contents && b instanceof Contents) || a.parts.length !== b.parts.length) return false;
  return a.parts.every(({ block, skip, length }, index) => {
    const other = b.parts[index];
    return block && block.id === other?.block?.id && skip === other.skip && length === other.length;
  });
}
