import { randomUUID } from "node:crypto";
import {
  chmodSync,
  lstatSync,
  lutimesSync,
  mkdirSync,
  renameSync,
  rmSync,
  type Stats,
  symlinkSync,
  unlinkSync,
} from "node:fs";
import { mkdir, realpath } from "node:fs/promises";
import { dirname, join, resolve, sep } from "node:path";
import { logCaught } from "../../debug.ts";
import { FsError } from "../../errors.ts";
import { systemCode } from "../../host/folder.ts";
import { NewFile } from "../../host/new-file.ts";
import { diskTime } from "../../host/times.ts";
import { Pacer } from "../../pacer.ts";
import { FOLDER } from "../../storage/log/format/names.ts";
import type { TransferAccess, WalkedEntry } from "./access.ts";
import { refuseAll } from "./failures.ts";
import type { Meter } from "./meter.ts";

/** Without setuid and setgid: an agent must not be able to plant a program that runs as whoever exported it. */
const FILE_MODE_BITS = 0o1777;

/**
 * Nothing is written through a link. Every folder on the way is first made a real one, a file is made where nothing is
 * or renamed into place, and a rename cannot replace a folder. Only `directory` itself is followed.
 */
export async function writeFolder(
  directory: string,
  entries: WalkedEntry[],
  readAll: TransferAccess["readAll"],
  meter: Meter,
): Promise<void> {
  const root = await realTarget(resolve(directory));
  if (root.split(sep).includes(FOLDER)) {
    throw new FsError("EINVAL", `'${directory}' is for a workspace's own objects, not plain files`, {
      path: directory,
    });
  }
  if (sep !== "/") {
    const faults = entries.filter(({ path }) => /[\\:]|[. ](\/|$)/.test(path)).map(({ path }) => `'${path}'`);
    refuseAll("nothing was exported; exclude the names that Windows would take for others", faults);
  }
  const pacer = new Pacer();
  const present = await survey(root, entries, pacer);
  const ofType = (type: WalkedEntry["type"]): WalkedEntry[] => entries.filter((entry) => entry.type === type);

  const created = await mkdir(root, { recursive: true });
  // The mode of a folder that the user already had is not the agent's to choose.
  const folders = ofType("directory").filter(({ path }) => path !== "" || created !== undefined);
  for (const { path } of folders) {
    if (pacer.isDue) await pacer.pause();
    if (path !== "") makeFolder(join(root, path), present.get(path));
  }

  for await (const [{ path, mode, mtime, size }, pieces] of readAll(ofType("file"))) {
    const target = join(root, path);
    const bits = mode & FILE_MODE_BITS;
    const file = (!present.has(path) && createIfFree(target, bits)) || new NewFile(draftBeside(target), bits);
    try {
      for (let written = 0; written < size; ) {
        const bytes = await pieces.next();
        file.write(bytes);
        written += bytes.length;
        meter.advance(0, bytes.length);
        if (pacer.isDue) await pacer.pause();
      }
      file.finish(mtime.getTime());
      if (file.path !== target) renameSync(file.path, target);
    } catch (error) {
      file.discard();
      throw error;
    }
    meter.advance(1, 0);
    if (pacer.isDue) await pacer.pause();
  }
  for (const entry of ofType("symlink")) {
    writeSymlink(join(root, entry.path), entry);
    meter.advance(1, 0);
    if (pacer.isDue) await pacer.pause();
  }
  refuseMergedNames(root, entries);

  // Last and deepest first, because writing into a folder moves its time, and its mode may lock us out.
  for (const { path, mode, mtime } of folders.reverse()) {
    lutimesSync(join(root, path), diskTime(mtime.getTime()), diskTime(mtime.getTime()));
    chmodSync(join(root, path), mode);
    if (pacer.isDue) await pacer.pause();
  }
}

/** The real path of a folder that need not exist yet. */
async function realTarget(path: string): Promise<string> {
  const parent = dirname(path);
  if (parent === path || lstatIfAny(path)) return realpath(path);
  return join(await realTarget(parent), path.slice(parent.length));
}

/** What the target holds at the entries' paths, looked at before anything is written and never through a link. */
async function survey(root: string, entries: WalkedEntry[], pacer: Pacer): Promise<Map<string, Stats>> {
  const present = new Map<string, Stats>();
  const top = lstatIfAny(root);
  if (!top) return present;
  if (!top.isDirectory()) throw new FsError("ENOTDIR", `not a directory, export '${root}'`, { path: root });
  present.set("", top);
  for (const { path, type } of entries) {
    if (pacer.isDue) await pacer.pause();
    const parent = present.get(path.slice(0, Math.max(0, path.lastIndexOf("/"))));
    const hostPath = join(root, path);
    const stats = parent?.isDirectory() ? lstatIfAny(hostPath) : undefined;
    if (stats?.isDirectory() && type !== "directory") {
      const message = `nothing was exported: the folder '${hostPath}' is in the way of a ${type}`;
      throw new FsError("EISDIR", message, { path: hostPath });
    }
    if (stats) present.set(path, stats);
  }
  return present;
}

function makeFolder(path: string, present: Stats | undefined): void {
  if (present?.isDirectory()) {
    chmodSync(path, present.mode | 0o700);
    return;
  }
  if (present) unlinkSync(path);
  mkdirSync(path, 0o700);
}

function createIfFree(path: string, mode: number): NewFile | undefined {
  try {
    return new NewFile(path, mode);
  } catch (error) {
    logCaught(error);
    if (systemCode(error) === "EEXIST") return undefined;
    throw error;
  }
}

/** What is at `path` stays whole until its successor is. */
function draftBeside(path: string): string {
  return join(dirname(path), `.s3cfs-${randomUUID()}`);
}

function writeSymlink(path: string, { target, mtime }: WalkedEntry): void {
  const draft = draftBeside(path);
  try {
    symlinkSync(target, draft);
    lutimesSync(draft, diskTime(mtime.getTime()), diskTime(mtime.getTime()));
    renameSync(draft, path);
  } catch (error) {
    rmSync(draft, { force: true });
    throw error;
  }
}

/** A disk that ignores letter case or accents' encoding keeps one file of two, which must not pass for success. */
function refuseMergedNames(root: string, entries: WalkedEntry[]): void {
  const faults: string[] = [];
  for (const alike of Map.groupBy(entries, ({ path }) => path.normalize().toLowerCase()).values()) {
    if (alike.length === 1) continue;
    const stats = alike.map(({ path }) => lstatSync(join(root, path), { bigint: true }));
    const inodes = new Set(stats.map(({ ino }) => ino));
    if (inodes.size < alike.length) faults.push(alike.map(({ path }) => `'${path}'`).join(" and "));
  }
  refuseAll(`the export is incomplete, because the disk of '${root}' takes these names for one`, faults);
}

function lstatIfAny(path: string): Stats | undefined {
  return lstatSync(path, { throwIfNoEntry: false });
}
