import {
  type BigIntStats,
  closeSync,
  constants,
  fstatSync,
  ftruncateSync,
  futimesSync,
  openSync,
  writeFileSync,
} from "node:fs";
import { logCaught } from "../../debug.ts";
import type { Name } from "../../host/folder.ts";
import { diskTime } from "../../host/times.ts";
import { matches, type Stamp } from "./stamp.ts";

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
