import { isUtf8 } from "node:buffer";
import {
  closeSync,
  constants,
  existsSync,
  fstatSync,
  lstatSync,
  openSync,
  readdirSync,
  readlinkSync,
  readSync,
  realpathSync,
  type Stats,
} from "node:fs";
import { realpath } from "node:fs/promises";
import { join, sep } from "node:path";
import { FsError } from "../../errors.ts";
import { Pacer } from "../../pacer.ts";
import type { Excluded } from "../../regex/exclude.ts";
import { FOLDER } from "../../storage/log/format/names.ts";
import { changedMeanwhile, hostError, onlyWorkspaces, refuseAll } from "./failures.ts";
import { SMALL_FILE_BYTES } from "./parallel.ts";
import type { SourceEntry } from "./source.ts";

// Calls are synchronous, with pauses between them: a trip to the thread pool costs five times the call.

/** Only `directory` itself is followed if it is a symlink. */
export async function scanFolder(directory: string, excluded: Excluded, signal?: AbortSignal): Promise<SourceEntry[]> {
  const root = await realpath(directory);
  if (root.split(sep).includes(FOLDER)) {
    throw new FsError("EINVAL", `'${directory}' holds a workspace's own objects, not plain files`, { path: directory });
  }
  const entries: SourceEntry[] = [];
  const faults: string[] = [];
  const pacer = new Pacer();
  let hasWorkspace = false;

  async function visit(folder: string, { mode, mtime }: Stats): Promise<void> {
    entries.push({ type: "directory", path: folder, mode: mode & 0o7777, mtime });
    const hostFolder = join(root, folder);
    for (const raw of readdirSync(hostFolder, "buffer").sort(Buffer.compare)) {
      if (pacer.isDue) await pacer.pause();
      signal?.throwIfAborted();
      const name = Buffer.from(raw).toString();
      const path = folder === "" ? name : `${folder}/${name}`;
      if (name === FOLDER) hasWorkspace ||= existsSync(join(hostFolder, FOLDER, "head"));
      if (name === FOLDER || excluded(path, false)) continue;
      if (isUtf8(raw)) await add(path, join(hostFolder, name));
      else faults.push(`the name of '${path}' is not UTF-8`);
    }
    // Had the folder been swapped for a symlink since we saw it, those would be another folder's children.
    if (realpathSync.native(hostFolder) !== hostFolder) throw changedMeanwhile(hostFolder);
  }

  async function add(path: string, hostPath: string): Promise<void> {
    const stats = lstatSync(hostPath);
    const { size, mtime } = stats;
    if (stats.isDirectory()) {
      if (!excluded(path, true)) await visit(path, stats);
    } else if (stats.isFile()) {
      const open = async () => ({ mode: stats.mode & 0o7777, mtime, body: readUnchanged(hostPath, stats, pacer) });
      entries.push({ type: "file", path, size, open });
    } else if (stats.isSymbolicLink()) {
      const target = readlinkSync(hostPath, "buffer");
      if (!isUtf8(target)) faults.push(`the target of '${path}' is not UTF-8`);
      entries.push({ type: "symlink", path, target: target.toString(), mtime });
    } else {
      faults.push(`'${path}' is ${stats.isFIFO() ? "a named pipe" : stats.isSocket() ? "a socket" : "a device"}`);
    }
  }

  await visit("", lstatSync(root));
  refuseAll(`nothing was imported from '${directory}'; exclude what a workspace cannot hold`, faults);
  if (hasWorkspace && entries.every(({ type }) => type === "directory")) throw onlyWorkspaces(directory);
  return entries;
}

/** Yields only bytes of the very file that was scanned, so neither a swapped-in link nor a torn copy gets through. */
async function* readUnchanged(path: string, scanned: Stats, pacer: Pacer): AsyncGenerator<Uint8Array> {
  let file: number | undefined;
  try {
    if (pacer.isDue) await pacer.pause();
    file = openSync(path, constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK);
    for (let position = 0; position < scanned.size; ) {
      const chunk = Buffer.allocUnsafe(Math.min(SMALL_FILE_BYTES, scanned.size - position));
      const bytesRead = readSync(file, chunk, 0, chunk.length, position);
      const now = fstatSync(file);
      const same = (["dev", "ino", "size", "mtimeMs"] as const).every((field) => now[field] === scanned[field]);
      if (!same || bytesRead === 0) throw changedMeanwhile(path);
      position += bytesRead;
      yield chunk.subarray(0, bytesRead);
      if (pacer.isDue) await pacer.pause();
    }
  } catch (error) {
    throw hostError(error);
  } finally {
    if (file !== undefined) closeSync(file);
  }
}
