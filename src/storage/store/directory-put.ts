import { createHash, randomBytes } from "node:crypto";
import { link, lstat, readdir, rename, unlink } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { logCaught } from "../../debug.ts";
import { describeObject, errno, ifMissing, syncFolder, writeObject } from "./directory-files.ts";
import type { PutOptions, PutResult } from "./object-store.ts";

/** A file on its way to a key is first a draft and then, if it may replace another, a bid for that key. */
export const SCRATCH_PREFIX = ".s3cfs-put-";
const SCRATCH = /^\.s3cfs-put-(\d+)-[0-9a-f]{16}(?:-([0-9a-f]{16}))?$/;
const ABANDONED_MS = 60 * 60 * 1000;
const NO_HARD_LINKS = new Set<string | undefined>(["EPERM", "ENOTSUP", "EOPNOTSUPP", "ENOSYS"]);
/** What Windows answers to a rename while a reader or a virus scanner has the file open. */
const HELD_OPEN = new Set<string | undefined>(["EPERM", "EBUSY"]);
/** About two seconds. */
const ROUNDS_WHILE_HELD = 45;

type FilePut = PutOptions & { mode: number };

export async function putFile(path: string, body: Uint8Array, options: FilePut): Promise<PutResult> {
  for (let round = 0; ; round++) {
    const result = await tryPut(path, body, options).catch((error) => {
      if (!HELD_OPEN.has(errno(error)) || round >= ROUNDS_WHILE_HELD) throw error;
      logCaught(error);
    });
    if (result) {
      // Also after a refusal: the caller may go on to rely on the winner's object, which the winner has yet to sync.
      await syncFolder(dirname(path));
      return result;
    }
    await sleep(Math.random() * Math.min(2 ** round, 100), undefined, { signal: options.signal });
  }
}

/** Undefined if a rival withdrew our bid. */
async function tryPut(path: string, body: Uint8Array, options: FilePut): Promise<PutResult | undefined> {
  const draft = join(dirname(path), `${SCRATCH_PREFIX}${process.pid}-${randomBytes(8).toString("hex")}`);
  const bid = `${draft}-${tagOf(basename(path))}`;
  let leftover = draft;
  try {
    const etag = await writeObject(draft, body, options);
    options.signal?.throwIfAborted();
    if (options.ifMatch === undefined) {
      try {
        await link(draft, path);
        return { stored: true, etag };
      } catch (error) {
        if (errno(error) !== "EEXIST" && !NO_HARD_LINKS.has(errno(error))) throw error;
        logCaught(error);
        if (errno(error) === "EEXIST" && options.ifAbsent) return { stored: false };
      }
    }
    await rename(draft, bid);
    leftover = bid;
    return await replace(path, bid, etag, options);
  } finally {
    await unlink(leftover).catch(logCaught);
  }
}

/**
 * Compare-and-swap without a lock, which a stopped process could hold for ever. Each bidder removes all other
 * bids, then compares, then renames its own. Of two that overlap, at least one sees the other's bid and removes
 * it, and a bid that is gone cannot be renamed: so nothing lands between a winner's comparison and its rename.
 */
async function replace(path: string, bid: string, etag: string, options: PutOptions): Promise<PutResult | undefined> {
  await withdrawBids(dirname(path), [basename(path)], basename(bid));
  const current = await describeObject(path);
  if (options.ifAbsent && current) return { stored: false };
  if (options.ifMatch !== undefined && current?.etag !== options.ifMatch) return { stored: false };
  return rename(bid, path).then(() => ({ stored: true, etag }), ifMissing);
}

export async function withdrawBids(folder: string, names: string[], except?: string): Promise<void> {
  const tags = new Set<string | undefined>(names.map(tagOf));
  for (const name of await readdir(folder)) {
    if (name !== except && tags.has(SCRATCH.exec(name)?.[2])) await unlink(join(folder, name)).catch(ifMissing);
  }
}

/** Removes what crashed puts left. Taking a live put's file by mistake only makes that put try again. */
export async function removeLeftovers(folder: string): Promise<void> {
  for (const name of await readdir(folder)) {
    const pid = SCRATCH.exec(name)?.[1];
    if (pid === undefined) continue;
    const path = join(folder, name);
    const stats = await lstat(path).catch(ifMissing);
    if (stats && (!isRunning(Number(pid)) || Date.now() - stats.mtimeMs > ABANDONED_MS)) {
      await unlink(path).catch(logCaught);
    }
  }
}

function isRunning(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch (error) {
    logCaught(error);
    return errno(error) === "EPERM";
  }
}

function tagOf(name: string): string {
  return createHash("sha256").update(name).digest("hex").slice(0, 16);
}
