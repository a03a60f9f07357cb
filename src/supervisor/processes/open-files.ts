import { isUtf8 } from "node:buffer";
import { readdirSync, readlinkSync, realpathSync, statSync } from "node:fs";
import { logCaught } from "../../debug.ts";
import { systemCode } from "../../host/folder.ts";
import type { SupervisorConfig } from "../config.ts";
import type { OpenFile } from "../guests.ts";
import { readProc, threadsOf } from "./proc-table.ts";
import type { Guest, Look } from "./tracer.ts";

const REMOVED = " (deleted)";
const SHARED_MAPPING = /^([\da-f]+-[\da-f]+) .(.).s \S+ \S+ (\d+) +(\/.*)$/gm;
const ACCESS_MODE = 3;

/** From a path as /proc gives it, a character for each byte, to the workspace's. */
type Locate = (shown: string, inode: string) => string | undefined;

/** The files of the checkout that guests have open for writing, or mapped so. */
export function openFilesOf(
  { guests, isCertain }: Look,
  config: SupervisorConfig,
): { files: OpenFile[]; isComplete: boolean } {
  if (guests.length === 0) return { files: [], isComplete: isCertain };
  if (process.platform !== "linux") return { files: [], isComplete: false };
  const locate = locator(config);
  const files = new Map<string, OpenFile>();
  let isComplete = isCertain;
  for (const guest of guests) {
    const { job } = guest;
    const add = (path: string, isMapped: boolean): void =>
      void files.set(`${job} ${isMapped} ${path}`, { path, job, isMapped });
    try {
      const folder = folderOf(guest);
      for (const path of writtenBy(folder, locate)) add(path, false);
      for (const path of mappedBy(folder, locate)) add(path, true);
    } catch (error) {
      logCaught(error);
      if (!["ENOENT", "ESRCH"].includes(systemCode(error) ?? "")) isComplete = false;
    }
  }
  return { files: [...files.values()], isComplete };
}

/** A first thread that has ended before the others shows nothing. */
function folderOf({ pid, state }: Guest): string {
  return state === "Z" ? `${pid}/task/${threadsOf(pid).at(-1)}` : `${pid}`;
}

function* writtenBy(folder: string, locate: Locate): Generator<string> {
  for (const fd of readdirSync(`/proc/${folder}/fd`)) {
    const link = `/proc/${folder}/fd/${fd}`;
    const shown = unlessClosed(() => readlinkSync(link, "latin1"));
    if (!shown?.startsWith("/")) continue;
    const flags = /^flags:\s*(\d+)/m.exec(readProc(`${folder}/fdinfo/${fd}`) ?? "")?.[1];
    if (flags !== undefined && (Number.parseInt(flags, 8) & ACCESS_MODE) === 0) continue;
    const stats = unlessClosed(() => statSync(link, { bigint: true }));
    const path = stats?.isFile() ? locate(shown, `${stats.ino}`) : undefined;
    if (path) yield path;
  }
}

function* mappedBy(folder: string, locate: Locate): Generator<string> {
  let details: string | undefined;
  for (const [, range, write, inode = "", shown = ""] of (readProc(`${folder}/maps`) ?? "").matchAll(SHARED_MAPPING)) {
    const path = locate(shown, inode) ?? locate(shown.replaceAll("\\012", "\n"), inode);
    if (!path) continue;
    if (write !== "w") {
      // `mw` says that `mprotect` could make it writable.
      details ??= readProc(`${folder}/smaps`) ?? "";
      const flags = new RegExp(`^${range} [^]*?^VmFlags:(.*)`, "m").exec(details)?.[1];
      if (flags !== undefined && !flags.includes(" mw")) continue;
    }
    yield path;
  }
}

/** A confined guest has other mounts over the checkout, so the file must be in the checkout too. */
function locator({ confined, root }: SupervisorConfig): Locate {
  const top = realpathSync(root).replace(/^\/$/, "");
  return (bytes, inode) => {
    const raw = Buffer.from(bytes, "latin1");
    if (!isUtf8(raw)) return undefined;
    const shown = raw.toString();
    const isUnderTop = shown.startsWith(`${top}/`);
    if (!confined && !isUnderTop) return undefined;
    const path = isUnderTop ? shown.slice(top.length) : shown;
    const stats = ifThere(top + path);
    if (shown.endsWith(REMOVED)) return `${stats?.ino}` === inode ? path : undefined;
    // A folder above it may be closed to us.
    return stats === undefined || stats?.isFile() ? path : undefined;
  };
}

/** Null if nothing is there, and undefined if that cannot be told. */
function ifThere(path: string): ReturnType<typeof statSync> | null {
  try {
    return statSync(path, { bigint: true, throwIfNoEntry: false }) ?? null;
  } catch (error) {
    logCaught(error);
    return systemCode(error) === "EACCES" ? undefined : null;
  }
}

function unlessClosed<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch (error) {
    if (systemCode(error) !== "ENOENT") throw error;
    return logCaught(error);
  }
}
