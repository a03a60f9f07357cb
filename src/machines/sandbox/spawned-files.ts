import { closeSync, fstatSync, opendirSync, readSync } from "node:fs";
import * as v from "valibot";
import { logCaught, quietly } from "../../debug.ts";
import { FsError } from "../../errors.ts";
import { Cursor } from "../../host/cursor.ts";
import { ACCESS, type Folder, isGone, systemCode } from "../../host/folder.ts";
import { removeTree } from "../../host/remove-tree.ts";
import { KiB } from "../../limits.ts";
import { Pacer } from "../../pacer.ts";
import { DROPPED } from "../../provider/process-outcome.ts";
import type { OutputChunk, ProcessSource } from "../../provider/processes.ts";
import { EXIT_FILE, type ExitRecord, JOB_ID, SPAWNED_FOLDER, STREAM_NUMBERS } from "../../supervisor/protocol/jobs.ts";
import { EXIT_ENTRIES } from "./exchange.ts";

export type { ExitRecord };

const SEGMENT_NAME = /^log-(0|[1-9]\d{0,14})$/;
/** More than a line can take. */
const READ_BYTES = 256 * KiB;
const EXIT_BYTES = KiB;
/** The supervisor makes about ten. */
const MOST_NAMES = 256;
const TRIES = 4;

const EXIT = v.object({ ...EXIT_ENTRIES, timedOut: v.optional(v.boolean()), stopped: v.optional(v.boolean()) });
const LINE = v.tuple([v.picklist([1, 2]), v.string()]);

/**
 * The log and exit of a spawned process, as the host finds them with no supervisor. Guests can put anything there
 * (machine rule 1), and what is not a plain file counts as missing.
 */
export class SpawnedFiles {
  readonly #state: string;
  readonly #id: string;

  constructor(state: string, id: string) {
    if (!JOB_ID.test(id)) throw new FsError("EINVAL", "a process's id must be letters, digits, '-' and '_'");
    this.#state = state;
    this.#id = id;
  }

  /** Undefined also for what a power cut has left empty. */
  exit(): ExitRecord | undefined {
    const file = this.#inFolder((folder) => readPart(folder, EXIT_FILE, 0, EXIT_BYTES));
    if (!file || file.size > EXIT_BYTES) return undefined;
    return quietly(() => v.parse(EXIT, JSON.parse(file.bytes.toString())) as ExitRecord);
  }

  /** The position at which the log ends for now. */
  async length(): Promise<number> {
    const length = this.#inFolder((folder) => {
      const last = segmentsOf(folder).at(-1);
      return last && last.start + last.size;
    });
    return length ?? 0;
  }

  /** Some of the chunks after `position`, each with the position after it. Undefined if that is no such position. */
  async read(position: number): ReturnType<ProcessSource["read"]> {
    const found = this.#inFolder((folder) => {
      // The writer may remove a segment at any time.
      for (let tries = 0; tries < TRIES; tries++) {
        const segments = segmentsOf(folder);
        const [first] = segments;
        if (!first) return undefined;
        const segment = segments.findLast(({ start }) => start <= position);
        if (!segment) return { chunks: [{ ...DROPPED, position: first.start }] };
        const next = segments.find(({ start }) => start > position);
        const chunks = readChunks(folder, segment.start, position, next?.start);
        if (chunks !== "gone") return { chunks };
      }
      return { chunks: [] };
    });
    if (found) return found.chunks;
    return position === 0 ? [] : undefined;
  }

  async remove(): Promise<void> {
    const cursor = new Cursor(this.#state, ACCESS.write);
    try {
      const parent = cursor.folderIfAny(`/${SPAWNED_FOLDER}`);
      if (parent) await removeTree(parent, this.#id, new Pacer());
    } finally {
      cursor.close();
    }
  }

  #inFolder<T>(use: (folder: Folder) => T): T | undefined {
    const cursor = new Cursor(this.#state, ACCESS.read);
    try {
      const folder = cursor.folderIfAny(`/${SPAWNED_FOLDER}/${this.#id}`);
      return folder && use(folder);
    } catch (error) {
      if (!isGone(error) && systemCode(error) !== "EACCES") throw error;
      return logCaught(error);
    } finally {
      cursor.close();
    }
  }
}

function segmentsOf(folder: Folder): { start: number; size: number }[] {
  const segments = [];
  const listing = opendirSync(folder.at("."));
  try {
    for (let count = 0, entry = listing.readSync(); entry && count < MOST_NAMES; count++, entry = listing.readSync()) {
      const start = SEGMENT_NAME.exec(entry.name)?.[1];
      const stats = start === undefined ? undefined : folder.lstat(entry.name);
      if (stats?.isFile()) segments.push({ start: Number(start), size: Number(stats.size) });
    }
  } finally {
    listing.closeSync();
  }
  return segments.sort((a, b) => a.start - b.start);
}

function readChunks(
  folder: Folder,
  start: number,
  position: number,
  nextStart: number | undefined,
): Awaited<ReturnType<ProcessSource["read"]>> | "gone" {
  // With the byte before it, which ends a line if the position is one of ours.
  const before = position > start ? 1 : 0;
  const bytes = readPart(folder, `log-${start}`, position - start - before, READ_BYTES)?.bytes;
  if (!bytes) return "gone";
  if (before && bytes[0] !== 10) return undefined;
  const chunks = [];
  for (let from = before, to = bytes.indexOf(10, from); to >= 0; from = to + 1, to = bytes.indexOf(10, from)) {
    const chunk = chunkOf(bytes.toString("utf8", from, to));
    // One notice for a run of damage, and the end of this read, which bounds its cost.
    if (!chunk) return [...chunks, { ...DROPPED, position: position - before + endOfDamage(bytes, to) }];
    chunks.push({ ...chunk, position: position - before + to + 1 });
  }
  return chunks.length === 0 && nextStart !== undefined ? [{ ...DROPPED, position: nextStart }] : chunks;
}

/** Where the next line begins that may be one of ours. */
function endOfDamage(bytes: Buffer, from: number): number {
  const next = bytes.indexOf("\n[", from);
  return (next < 0 ? bytes.lastIndexOf(10) : next) + 1;
}

/** A power cut can leave holes in a file. */
function chunkOf(line: string): OutputChunk | undefined {
  const [number, text] = quietly(() => v.parse(LINE, JSON.parse(line))) ?? [];
  return text === undefined ? undefined : { stream: number === STREAM_NUMBERS.stdout ? "stdout" : "stderr", text };
}

function readPart(
  folder: Folder,
  name: string,
  offset: number,
  length: number,
): { bytes: Buffer; size: number } | undefined {
  let file: number;
  try {
    if (!folder.lstat(name)?.isFile()) return undefined;
    file = folder.openFile(name);
  } catch (error) {
    if (!isGone(error)) throw error;
    return logCaught(error);
  }
  try {
    const stats = fstatSync(file);
    if (!stats.isFile()) return undefined;
    const bytes = Buffer.allocUnsafe(Math.max(0, Math.min(length, stats.size - offset)));
    return {
      bytes: bytes.subarray(0, bytes.length && readSync(file, bytes, 0, bytes.length, offset)),
      size: stats.size,
    };
  } finally {
    closeSync(file);
  }
}
