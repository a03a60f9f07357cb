import { createHash } from "node:crypto";
import { type BigIntStats, constants } from "node:fs";
import { type FileHandle, open } from "node:fs/promises";
import { logCaught } from "../../debug.ts";
import { MiB } from "../../limits.ts";
import type { GetOptions } from "./object-store.ts";

/** Up to this size an ETag is a hash of the content. Above it, listings and range reads would pay too much for one. */
const HASHED_BYTES = 64 * 1024;
const STEP_BYTES = 4 * MiB;

export interface FileObject {
  body: Uint8Array;
  size: number;
  etag: string;
  modified: Date;
}

export function errno(error: unknown): string | undefined {
  return (error as NodeJS.ErrnoException | undefined)?.code;
}

/** For `catch`: turns "no such file" into undefined. */
export function ifMissing(error: unknown): undefined {
  if (errno(error) !== "ENOENT") throw error;
  logCaught(error);
}

function etagOf(stats: BigIntStats, content: Uint8Array): string {
  const facts = stats.size <= HASHED_BYTES ? content : `${stats.ino} ${stats.size} ${stats.mtimeNs}`;
  return `"${createHash("sha256").update(facts).digest("hex").slice(0, 32)}"`;
}

export async function readObject(path: string, options: GetOptions = {}): Promise<FileObject | undefined> {
  const file = await open(path, constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK).catch(ifMissing);
  if (!file) return undefined;
  try {
    const stats = await file.stat({ bigint: true });
    if (!stats.isFile()) return undefined;
    const size = Number(stats.size);
    const start = Math.min(options.range?.start ?? 0, size);
    const end = Math.max(Math.min((options.range?.end ?? size) + 1, size), start);
    const whole = size <= HASHED_BYTES;
    const content = await readRange(file, whole ? 0 : start, whole ? size : end, options);
    const body = whole ? content.subarray(start, end) : content;
    return { body, size, etag: etagOf(stats, content), modified: new Date(Number(stats.mtimeMs)) };
  } finally {
    await file.close();
  }
}

/** An object's size, ETag and time, with an empty body. */
export function describeObject(path: string): Promise<FileObject | undefined> {
  return readObject(path, { range: { start: 0, end: -1 } });
}

async function readRange(file: FileHandle, start: number, end: number, options: GetOptions): Promise<Uint8Array> {
  const bytes = new Uint8Array(end - start);
  for (let done = 0; done < bytes.length; ) {
    options.signal?.throwIfAborted();
    const { bytesRead } = await file.read(bytes, done, Math.min(bytes.length - done, STEP_BYTES), start + done);
    if (bytesRead === 0) throw new Error("the file shrank while it was read");
    done += bytesRead;
    options.onProgress?.();
  }
  return bytes;
}

/** Writes and syncs a new file, and resolves with its ETag. */
export async function writeObject(
  path: string,
  body: Uint8Array,
  options: GetOptions & { mode: number },
): Promise<string> {
  const file = await open(path, "wx", options.mode);
  try {
    for (let done = 0; done < body.length; ) {
      options.signal?.throwIfAborted();
      done += (await file.write(body, done, Math.min(body.length - done, STEP_BYTES))).bytesWritten;
      options.onProgress?.();
    }
    await file.sync();
    return etagOf(await file.stat({ bigint: true }), body);
  } finally {
    await file.close();
  }
}

export async function syncFolder(path: string): Promise<void> {
  // Windows cannot sync a folder, and NTFS journals its entries.
  if (process.platform === "win32") return;
  const folder = await open(path, "r");
  try {
    await folder.sync();
  } finally {
    await folder.close();
  }
}
