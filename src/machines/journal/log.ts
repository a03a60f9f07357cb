import { closeSync, ftruncateSync, openSync, rmSync, writeSync } from "node:fs";
import { open, readdir, stat } from "node:fs/promises";
import { join } from "node:path";
import { logCaught } from "../../debug.ts";
import { MiB } from "../../limits.ts";
import { DROPPED } from "../../provider/process-outcome.ts";
import type { OutputChunk, ProcessSource } from "../../provider/processes.ts";

// A process's output is lines of JSON, `[1, text]` for stdout and `[2, text]` for stderr. A position counts bytes from
// the first line ever written. The lines lie in segments, each named after its position, of which the last few are kept.

const SEGMENT_BYTES = 4 * MiB;
const SEGMENTS_KEPT = 8;
const SEGMENT_NAME = /^log-(\d+)$/;
/** At six bytes for a character, a line is shorter than one read. */
const PIECE = /.{1,32768}/gsu;
const READ_BYTES = 256 * 1024;

export class LogWriter {
  readonly #folder: string;
  readonly #starts: number[] = [];
  #file: number | undefined;
  #position = 0;
  #hasDropped = false;

  constructor(folder: string) {
    this.#folder = folder;
  }

  /** A full disk costs output, and says so once there is room, but never the process. */
  append({ stream, text }: OutputChunk): void {
    for (const [piece] of text.matchAll(PIECE)) {
      const notice = this.#hasDropped ? lineOf(DROPPED) : "";
      this.#hasDropped = !this.#write(Buffer.from(notice + lineOf({ stream, text: piece })));
    }
  }

  #write(lines: Uint8Array): boolean {
    try {
      const file = this.#segment();
      const offset = this.#position - (this.#starts.at(-1) ?? 0);
      if (writeSync(file, lines, 0, lines.length, offset) < lines.length) {
        ftruncateSync(file, offset);
        return false;
      }
      this.#position += lines.length;
      return true;
    } catch (error) {
      logCaught(error);
      return false;
    }
  }

  #segment(): number {
    if (this.#file !== undefined && this.#position - (this.#starts.at(-1) ?? 0) < SEGMENT_BYTES) return this.#file;
    const file = openSync(join(this.#folder, `log-${this.#position}`), "w", 0o600);
    if (this.#file !== undefined) closeSync(this.#file);
    this.#file = file;
    if (this.#starts.push(this.#position) > SEGMENTS_KEPT) rmSync(join(this.#folder, `log-${this.#starts.shift()}`));
    return file;
  }
}

function lineOf({ stream, text }: OutputChunk): string {
  return `${JSON.stringify([stream === "stdout" ? 1 : 2, text])}\n`;
}

export function logLength(folder: string): Promise<number> {
  return withSegments(folder, async (starts) => {
    const last = starts.at(-1);
    return last === undefined ? 0 : last + (await stat(join(folder, `log-${last}`))).size;
  });
}

export function readLog(folder: string, position: number): ReturnType<ProcessSource["read"]> {
  return withSegments(folder, async (starts) => {
    const [first] = starts;
    if (first === undefined) return position === 0 ? [] : undefined;
    const start = starts.findLast((each) => each <= position);
    if (start === undefined) return [{ ...DROPPED, position: first }];
    // With the byte before it, which ends a line if the position is one of ours.
    const before = position > start ? 1 : 0;
    const bytes = await readAt(join(folder, `log-${start}`), position - start - before);
    if (before && bytes[0] !== 10) return undefined;
    const chunks = [];
    for (let from = before, to = bytes.indexOf(10, from); to >= 0; from = to + 1, to = bytes.indexOf(10, from)) {
      chunks.push({ ...chunkOf(bytes.toString("utf8", from, to)), position: position - before + to + 1 });
    }
    return chunks;
  });
}

/** A power cut can leave holes in a file. */
function chunkOf(line: string): OutputChunk {
  try {
    const [stream, text] = JSON.parse(line);
    return { stream: stream === 1 ? "stdout" : "stderr", text };
  } catch (error) {
    logCaught(error);
    return DROPPED;
  }
}

async function readAt(path: string, offset: number): Promise<Buffer> {
  const file = await open(path);
  try {
    const { buffer, bytesRead } = await file.read(Buffer.allocUnsafe(READ_BYTES), 0, READ_BYTES, offset);
    return buffer.subarray(0, bytesRead);
  } finally {
    await file.close();
  }
}

/** Tries again if the writer has removed a segment meanwhile. Rejects with `ENOENT` if the folder is gone. */
async function withSegments<T>(folder: string, work: (starts: number[]) => Promise<T>): Promise<T> {
  for (;;) {
    const starts = (await readdir(folder)).flatMap((name) => SEGMENT_NAME.exec(name)?.[1] ?? []).map(Number);
    try {
      return await work(starts.sort((a, b) => a - b));
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== "ENOENT") throw error;
      logCaught(error);
    }
  }
}
