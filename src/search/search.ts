import { logCaught } from "../debug.ts";
import { type FsErrorCode, StaleReference } from "../errors.ts";
import { Pacer, type Work } from "../pacer.ts";
import { decodeKeepingBytes } from "../regex/characters.ts";
import { isPathError } from "../vfs/errors.ts";
import { OwnerFiles } from "../vfs/owner.ts";
import { joinPath, resolvePath } from "../vfs/resolve-path.ts";
import type { FolderEntry, Vfs } from "../vfs/vfs.ts";
import type { Contents, SearchAccess, SearchEntry } from "../workspace/index.ts";

export interface SearchOptions {
  files: Vfs;
  cwd: string;
  maxOutputBytes: number;
  stdin?: Uint8Array;
  /** Called every few milliseconds, after the event loop has turned. It may throw. */
  checkStopped(): void;
}

/** Ends the search. A command then exits with 2, since 1 would read as "no match". */
export class SearchError extends Error {}

/** A failure of one file, which does not end the search. */
export class FileError extends Error {}

const REASONS: Partial<Record<FsErrorCode, string>> = {
  ENOENT: "No such file or directory",
  ENOTDIR: "Not a directory",
  EACCES: "Permission denied",
  EISDIR: "Is a directory",
  ELOOP: "Too many levels of symbolic links",
};

/** What is wrong with one file or path. Any other error, such as the store's, ends the search and is thrown on. */
export function reasonOf(error: unknown): string {
  if (!(error instanceof FileError || error instanceof StaleReference || isPathError(error))) throw error;
  logCaught(error);
  return (isPathError(error) && REASONS[error.code]) || error.message;
}

export function asBuffer(bytes: Uint8Array): Buffer {
  return bytes instanceof Buffer ? bytes : Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
}

/** Output is put together as raw text: bytes, one character each. */
export function toRaw(text: string): string {
  return /^[ -~]*$/.test(text) ? text : Buffer.from(text).toString("latin1");
}

/** One search: its surroundings, how much it has found, and what has gone wrong so far. */
export class Search {
  readonly files: Vfs;
  readonly cwd: string;
  failed = false;
  /** Keeps trouble with single files out of `messages`, though not out of `failed`. */
  silent = false;
  /** How many files have been found. They are searched in another order, and a message takes its place among them. */
  found = 0;
  readonly #options: SearchOptions;
  readonly #messages: { order: number; text: string }[] = [];
  readonly #pacer = new Pacer();
  /** That of the workspace in which `list` and `open` have found contents. */
  #access: SearchAccess | undefined;
  #outputBytes = 0;
  #stdinIsTaken = false;

  constructor(options: SearchOptions) {
    this.files = options.files;
    this.cwd = options.cwd;
    this.#options = options;
  }

  get messages(): string[] {
    return this.#messages.toSorted((a, b) => a.order - b.order).map(({ text }) => text);
  }

  resolve(name: string): string {
    return (this.files instanceof OwnerFiles ? joinPath : resolvePath)(this.cwd, name);
  }

  /** A folder's entries, with the places of their bytes where a workspace holds them. */
  async list(folder: string): Promise<readonly (FolderEntry & Partial<SearchEntry>)[]> {
    const stored = await this.files.stored(folder);
    this.#access ??= stored?.workspace.search;
    return (stored && (await this.#access?.list(stored.path))) ?? this.files.readdir(folder);
  }

  /** Undefined unless it is a file that a workspace holds. */
  async open(path: string): Promise<Contents | undefined> {
    const stored = await this.files.stored(path);
    this.#access ??= stored?.workspace.search;
    return stored && this.#access?.open(stored.path);
  }

  /** `contents` are from `list` and `open`. */
  async scan(...call: Parameters<SearchAccess["scan"]>): Promise<void> {
    await this.#access?.scan(...call);
  }

  takeStdin(): Buffer {
    const bytes = asBuffer(this.#options.stdin ?? Buffer.of()).subarray(0, this.#stdinIsTaken ? 0 : undefined);
    this.#stdinIsTaken = true;
    return bytes;
  }

  /** The lines of a file that an option names. */
  async readLines(name: string): Promise<string[]> {
    try {
      const bytes =
        name === "-" || name === "/dev/stdin" ? this.takeStdin() : await this.files.readFile(this.resolve(name));
      return bytes.length === 0
        ? []
        : decodeKeepingBytes(bytes)
            .replace(/^\uFEFF|\n$/g, "")
            .split("\n");
    } catch (error) {
      throw new SearchError(`${name}: ${reasonOf(error)}`);
    }
  }

  say(text: string, order: number = this.found): void {
    this.#messages.push({ order, text });
  }

  warn(name: string, message: string, order?: number): void {
    if (!this.silent) this.say(`${name}: ${message}`, order);
  }

  fail(name: string, message: string, order?: number): void {
    this.failed = true;
    this.warn(name, message, order);
  }

  /** Counts text that is going to be output, and returns it. */
  counted(text: string, overhead = 0): string {
    const limit = this.#options.maxOutputBytes;
    this.#outputBytes += text.length + overhead;
    if (this.#outputBytes > limit)
      throw new SearchError(`the output exceeds the limit of ${limit} bytes; narrow the search`);
    return text;
  }

  /** If this turn is over: lets timers and other tenants run, and rejects if the search was stopped meanwhile. */
  pause(): Promise<void> | undefined {
    return this.#pacer.isDue ? this.#pacer.pause().then(this.#options.checkStopped) : undefined;
  }

  /** A promise only if it had to pause, since one for each file would cost more than searching it. */
  finish<Result>(work: Work<Result>): Result | Promise<Result> {
    for (let step = work.next(); ; step = work.next()) {
      if (step.done) return step.value;
      if (this.#pacer.isDue) return this.#finishLater(work);
    }
  }

  async #finishLater<Result>(work: Work<Result>): Promise<Result> {
    for (;;) {
      const pause = this.pause();
      if (pause) await pause;
      const step = work.next();
      if (step.done) return step.value;
    }
  }
}
