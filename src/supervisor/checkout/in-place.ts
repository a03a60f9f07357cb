import {
  type BigIntStats,
  closeSync,
  constants,
  fchmodSync,
  fstatSync,
  ftruncateSync,
  futimesSync,
  openSync,
  writeFileSync,
  writeSync,
} from "node:fs";
import { logCaught } from "../../debug.ts";
import type { Name } from "../../host/folder.ts";
import { diskTime } from "../../host/times.ts";
import type { Pacer } from "../../pacer.ts";
import { matches, type Stamp } from "../protocol/checkout/stamp.ts";
import { PIECE_BYTES, PieceReader } from "./content.ts";

const { O_APPEND, O_NOFOLLOW, O_NONBLOCK, O_WRONLY } = constants;

/** Adds to the file at `path` if that is still the one of `stamp`, and returns its new status. Otherwise undefined. */
export function appendInPlace(path: Name, stamp: Stamp, bytes: Uint8Array, mtime: number): BigIntStats | undefined {
  let file: number;
  try {
    file = openSync(path, O_WRONLY | O_APPEND | O_NOFOLLOW | O_NONBLOCK);
  } catch (error) {
    logCaught(error);
    // It is gone, read-only, or a running program. None of that keeps it from being replaced.
    return undefined;
  }
  try {
    const found = fstatSync(file, { bigint: true });
    if (!matches(stamp, found) || found.nlink > 1n) return undefined;
    try {
      writeFileSync(file, bytes);
    } catch (error) {
      // Half an append would pass for a program's work.
      ftruncateSync(file, stamp.size);
      throw error;
    }
    futimesSync(file, diskTime(mtime), diskTime(mtime));
    return fstatSync(file, { bigint: true });
  } finally {
    closeSync(file);
  }
}

/** Gives the file at `path` the bytes of `draft`, so that those who have it open go on writing to it. Undefined if it cannot. */
export async function overwriteInPlace(
  path: Name,
  draft: string,
  { mode, mtime }: { mode: number; mtime: number },
  pacer: Pacer,
): Promise<BigIntStats | undefined> {
  const files: number[] = [];
  try {
    try {
      files.push(openSync(path, O_WRONLY | O_NOFOLLOW | O_NONBLOCK), openSync(draft, "r"));
    } catch (error) {
      return logCaught(error);
    }
    const [file, source] = files as [number, number];
    const found = fstatSync(file);
    if (!found.isFile() || found.nlink > 1) return undefined;
    const reader = new PieceReader();
    const { size } = fstatSync(source);
    // First, so that what a program appends from now on stays.
    ftruncateSync(file, size);
    for (let at = 0; at < size; ) {
      const piece = reader.read(source, at, Math.min(PIECE_BYTES, size - at));
      at += writeSync(file, piece, 0, piece.length, at);
      if (pacer.isDue) await pacer.pause();
    }
    fchmodSync(file, mode);
    futimesSync(file, diskTime(mtime), diskTime(mtime));
    return fstatSync(file, { bigint: true });
  } finally {
    for (const file of files) closeSync(file);
  }
}
