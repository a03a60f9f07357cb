import { type BigIntStats, constants } from "node:fs";

export type InodeType = "file" | "directory" | "symlink";

/** An entry's status as the disk gave it. While this stays the same, so does the entry. */
export interface Stamp {
  ino: bigint;
  ctimeNs: bigint;
  mtimeNs: bigint;
  size: number;
  /** With the bits of its type. */
  mode: number;
}

const NS_PER_MS = 1_000_000n;
/** The latest time that a Date can hold. */
export const LAST_MS = 8.64e15;

export function stampOf({ ino, ctimeNs, mtimeNs, size, mode }: BigIntStats): Stamp {
  return { ino, ctimeNs, mtimeNs, size: Number(size), mode: Number(mode) };
}

export function matches(stamp: Stamp, stats: BigIntStats): boolean {
  return (
    stamp.ctimeNs === stats.ctimeNs &&
    stamp.ino === stats.ino &&
    stamp.mtimeNs === stats.mtimeNs &&
    stamp.size === Number(stats.size) &&
    stamp.mode === Number(stats.mode)
  );
}

export function isSameStamp(a: Stamp, b: Stamp): boolean {
  return (
    a.ctimeNs === b.ctimeNs && a.ino === b.ino && a.mtimeNs === b.mtimeNs && a.size === b.size && a.mode === b.mode
  );
}

/** Undefined for a socket, a FIFO or a device. */
export function typeOf(mode: number | bigint): InodeType | undefined {
  const type = Number(mode) & constants.S_IFMT;
  if (type === constants.S_IFREG) return "file";
  if (type === constants.S_IFDIR) return "directory";
  return type === constants.S_IFLNK ? "symlink" : undefined;
}

/** As a workspace keeps it. */
export function mtimeOf({ mtimeNs }: Stamp): number {
  const ms = Number(mtimeNs / NS_PER_MS) - (mtimeNs % NS_PER_MS < 0n ? 1 : 0);
  return Math.max(-LAST_MS, Math.min(ms, LAST_MS));
}
