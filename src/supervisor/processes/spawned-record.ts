import {
  chmodSync,
  closeSync,
  ftruncateSync,
  mkdirSync,
  openSync,
  renameSync,
  rmSync,
  writeFileSync,
  writeSync,
} from "node:fs";
import { join } from "node:path";
import { StringDecoder } from "node:string_decoder";
import { logCaught, quietly } from "../../debug.ts";
import { lstatIfAny } from "../../host/folder.ts";
import { MiB } from "../../limits.ts";
import {
  DROPPED_TEXT,
  EXIT_FILE,
  type ExitRecord,
  SPAWNED_FOLDER,
  STREAM_NUMBERS,
  type Stream,
} from "../protocol/jobs.ts";

const SEGMENT_BYTES = 4 * MiB;
const SEGMENTS_KEPT = 8;
/** At six bytes for a character, a line is shorter than one read. */
const PIECE = /.{1,32768}/gsu;
const EXIT_DRAFT = "exit.draft";

/** By id. */
const followers = new Map<string, Set<() => void>>();

/** Resolves when that process's log has grown, `done` has resolved, or `signal` has aborted. */
export function untilRecordGrows(id: string, done: Promise<void>, signal: AbortSignal): Promise<void> {
  const waiting = followers.get(id) ?? new Set();
  if (!followers.has(id)) {
    followers.set(id, waiting);
    void done.then(() => {
      wake(id);
      followers.delete(id);
    });
  }
  return new Promise((resolve) => {
    const onNews = (): void => {
      waiting.delete(onNews);
      signal.removeEventListener("abort", onNews);
      resolve();
    };
    waiting.add(onNews);
    signal.addEventListener("abort", onNews);
  });
}

function wake(id: string): void {
  for (const onNews of followers.get(id) ?? []) onNews();
}

/** Writes the log and the exit of one spawned process, in the formats of protocol/jobs.ts. */
export class SpawnedRecord {
  readonly #id: string;
  readonly #folder: string;
  readonly #decoders = { stdout: new StringDecoder(), stderr: new StringDecoder() };
  readonly #starts: number[] = [];
  #file: number | undefined;
  #position = 0;
  #hasDropped = false;

  constructor(state: string, id: string) {
    const parent = join(state, SPAWNED_FOLDER);
    this.#id = id;
    this.#folder = join(parent, id);
    // What a guest has made of it must not stop every later spawn.
    if (lstatIfAny(parent)?.isDirectory()) chmodSync(parent, 0o700);
    else rmSync(parent, { force: true });
    this.remove();
    // This keeps room for the exit on a disk that fills up.
    const draft = this.#create(EXIT_DRAFT);
    quietly(() => writeSync(draft, " "));
    closeSync(draft);
  }

  output(stream: Stream, bytes: Uint8Array): void {
    this.append(stream, this.#decoders[stream].write(bytes));
  }

  /** A full disk costs output, and says so once there is room, but never the process. */
  append(stream: Stream, text: string): void {
    for (const [piece] of text.matchAll(PIECE)) {
      const notice = this.#hasDropped ? lineOf("stderr", DROPPED_TEXT) : "";
      this.#hasDropped = !this.#write(Buffer.from(notice + lineOf(stream, piece)));
    }
    wake(this.#id);
  }

  /** `lastWords` end its stderr. */
  finish(exit: ExitRecord, lastWords: string): void {
    for (const stream of ["stdout", "stderr"] as const) this.append(stream, this.#decoders[stream].end());
    this.append("stderr", lastWords);
    this.#closeSegment();
    const draft = this.#create(EXIT_DRAFT);
    try {
      writeFileSync(draft, JSON.stringify(exit));
    } finally {
      closeSync(draft);
    }
    rmSync(join(this.#folder, EXIT_FILE), { recursive: true, force: true });
    renameSync(join(this.#folder, EXIT_DRAFT), join(this.#folder, EXIT_FILE));
  }

  remove(): void {
    this.#closeSegment();
    rmSync(this.#folder, { recursive: true, force: true });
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
    const file = this.#create(`log-${this.#position}`);
    this.#closeSegment();
    this.#file = file;
    if (this.#starts.push(this.#position) > SEGMENTS_KEPT) {
      rmSync(join(this.#folder, `log-${this.#starts.shift()}`), { force: true });
    }
    return file;
  }

  #closeSegment(): void {
    if (this.#file !== undefined) closeSync(this.#file);
    this.#file = undefined;
  }

  /** A guest may have removed the folder, or left a FIFO or a link under this name. */
  #create(name: string): number {
    const path = join(this.#folder, name);
    mkdirSync(this.#folder, { recursive: true, mode: 0o700 });
    rmSync(path, { recursive: true, force: true });
    return openSync(path, "wx", 0o600);
  }
}

function lineOf(stream: Stream, text: string): string {
  return `${JSON.stringify([STREAM_NUMBERS[stream], text])}\n`;
}
