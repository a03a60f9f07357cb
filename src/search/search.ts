import { posix } from "node:path";
import { setImmediate } from "node:timers/promises";
import type { SearchAccess } from "../workspace/index.ts";

/** What a search needs of a filesystem. Paths are absolute, and an error's message starts with its code. */
export interface SearchFs {
  stat(path: string): Promise<{ isDirectory: boolean; size: number }>;
  realpath(path: string): Promise<string>;
  readdirWithFileTypes(path: string): Promise<{ name: string; isDirectory: boolean; isSymbolicLink: boolean }[]>;
  readFileBuffer(path: string): Promise<Uint8Array>;
  /** The faster way to the files that lie in a workspace. Where it has no answer, the calls above are used. */
  stored?: SearchAccess;
}

export interface SearchRequest {
  program: "grep" | "egrep" | "fgrep" | "rg";
  args: string[];
  cwd: string;
  stdin: Uint8Array;
  maxOutputBytes: number;
  /** For `rg`, in place of its own. */
  dialect?: "perl";
}

/** Work that may take long, and so yields wherever it can be paused. */
export type Work<Result> = Generator<void, Result, void>;

/** Ends the search with exit code 2, since 1 would read as "no match". */
export class SearchError extends Error {}

const TURN_MS = 10;

const REASONS: Record<string, string> = {
  ENOENT: "No such file or directory",
  ENOTDIR: "Not a directory",
  EISDIR: "Is a directory",
  ELOOP: "Too many levels of symbolic links",
};

export function reasonOf(error: unknown): string {
  const message = error instanceof Error ? error.message : String(error);
  return REASONS[/^E[A-Z]+(?=:)/.exec(message)?.[0] ?? ""] ?? message;
}

export function asBuffer(bytes: Uint8Array): Buffer {
  return bytes instanceof Buffer ? bytes : Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
}

/** Output is put together as raw text: bytes, one character each. */
export function toRaw(text: string): string {
  return /^[ -~]*$/.test(text) ? text : Buffer.from(text).toString("latin1");
}

/** One run of a search command: its surroundings, its output, and what has gone wrong so far. */
export class Search {
  readonly program: string;
  readonly request: SearchRequest;
  readonly fs: SearchFs;
  /** Raw text. */
  stdout = "";
  failed = false;
  /** Keeps trouble with single files off stderr, though not out of the exit code. */
  silent = false;
  /** How many files have been found. They are searched in another order, and a message takes its place among them. */
  found = 0;
  readonly #messages: { order: number; text: string }[] = [];
  readonly #checkStopped: () => void;
  #outputBytes = 0;
  #stdinIsTaken = false;
  #turnStart = Date.now();

  constructor(request: SearchRequest, fs: SearchFs, checkStopped: () => void) {
    this.program = request.program === "rg" ? "rg" : "grep";
    this.request = request;
    this.fs = fs;
    this.#checkStopped = checkStopped;
  }

  get stderr(): string {
    return this.#messages.toSorted((a, b) => a.order - b.order).reduce((all, { text }) => all + text, "");
  }

  resolve(name: string): string {
    return posix.resolve(this.request.cwd, name);
  }

  takeStdin(): Buffer {
    const bytes = asBuffer(this.request.stdin).subarray(0, this.#stdinIsTaken ? 0 : undefined);
    this.#stdinIsTaken = true;
    return bytes;
  }

  /** The lines of a file that an option names. */
  async readLines(name: string): Promise<string[]> {
    try {
      const bytes =
        name === "-" || name === "/dev/stdin" ? this.takeStdin() : await this.fs.readFileBuffer(this.resolve(name));
      return bytes.length === 0 ? [] : new TextDecoder().decode(bytes).replace(/\n$/, "").split("\n");
    } catch (error) {
      throw new SearchError(`${name}: ${reasonOf(error)}`);
    }
  }

  say(message: string, order: number = this.found): void {
    this.#messages.push({ order, text: `${this.program}: ${message}\n` });
  }

  warn(name: string, message: string, order?: number): void {
    if (!this.silent) this.say(`${name}: ${message}`, order);
  }

  fail(name: string, message: string, order?: number): void {
    this.failed = true;
    this.warn(name, message, order);
  }

  /** Counts raw text that is going to be output, and returns it. */
  counted(raw: string): string {
    const limit = this.request.maxOutputBytes;
    this.#outputBytes += raw.length;
    if (this.#outputBytes > limit)
      throw new SearchError(`the output exceeds the limit of ${limit} bytes; narrow the search`);
    return raw;
  }

  /** If this turn is over: lets timers and other tenants run, and rejects if the command was stopped meanwhile. */
  pause(): Promise<void> | undefined {
    return Math.abs(Date.now() - this.#turnStart) < TURN_MS ? undefined : this.#nextTurn();
  }

  /** A promise only if it had to pause, since one for each file would cost more than searching it. */
  finish<Result>(work: Work<Result>): Result | Promise<Result> {
    for (let step = work.next(); ; step = work.next()) {
      if (step.done) return step.value;
      const pause = this.pause();
      if (pause) return this.#finishLater(pause, work);
    }
  }

  async #finishLater<Result>(pause: Promise<void>, work: Work<Result>): Promise<Result> {
    await pause;
    for (let step = work.next(); ; step = work.next()) {
      if (step.done) return step.value;
      const next = this.pause();
      if (next) await next;
    }
  }

  async #nextTurn(): Promise<void> {
    await setImmediate();
    this.#checkStopped();
    this.#turnStart = Date.now();
  }
}
