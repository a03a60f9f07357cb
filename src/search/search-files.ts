import type { Contents } from "../workspace/index.ts";
import type { Prefilter } from "./regex/prefilter.ts";
import { asBuffer, reasonOf, type Search, type Work } from "./search.ts";
import type { FoundFile } from "./walk.ts";

/** What comes whole is searched in parts of this size, so that there are places to pause. */
const PART_BYTES = 1 << 20;

/** The search of one file, whose bytes come in parts. */
export interface FileSearch {
  /** Raw text. */
  readonly output: string;
  /** Whether it counts as a success. */
  readonly succeeded: boolean;
  /** Returns whether it wants more. It must not change `bytes`. */
  push(bytes: Buffer, isLast: boolean): Work<boolean>;
}

type Unpack = (packed: Uint8Array) => Promise<Uint8Array>;

export interface SearchPlan {
  open(file: FoundFile): FileSearch;
  /** If given, a file without a candidate has nothing to say. */
  prefilter: Prefilter | undefined;
  /** Whether a file that starts at `start` has to be decoded, so that the prefilter cannot judge it. */
  isEncoded?(bytes: Uint8Array, start: number): boolean;
  /** How to unpack a file, if it has to be. */
  unpacker?: ((name: string) => Unpack | undefined) | undefined;
  /** Raw text between the outputs of two files. */
  separator: string;
  stopsAtSuccess: boolean;
}

/** A failure of one file, which does not end the search. */
export class FileError extends Error {}

/** Searches files in the order in which they are stored, and prints them in the order in which they were found. */
export class FileSearches {
  succeeded = false;
  readonly #search: Search;
  readonly #plan: SearchPlan;
  readonly #open = new Map<FoundFile, FileSearch>();
  #outputs: { order: number; raw: string }[] = [];

  constructor(search: Search, plan: SearchPlan) {
    this.#search = search;
    this.#plan = plan;
  }

  async run(files: FoundFile[]): Promise<void> {
    const search = this.#search;
    const stored: FoundFile[] = [];
    for (const file of files) {
      if (this.#isOver) return;
      if (!file.contents && file.path) {
        await search.pause();
        file.contents = await search.fs.stored?.open(file.path);
      }
      const unpack = this.#plan.unpacker?.(file.name);
      if (file.contents && !unpack) stored.push(file);
      else await this.#readWhole(file, unpack);
    }
    if (stored.length > 0) await this.#scan(stored);
    for (const { raw } of this.#outputs.sort((a, b) => a.order - b.order)) {
      search.stdout += search.stdout === "" ? raw : this.#plan.separator + raw;
    }
    this.#outputs = [];
  }

  get #isOver(): boolean {
    return this.succeeded && this.#plan.stopsAtSuccess;
  }

  async #readWhole(file: FoundFile, unpack: Unpack | undefined): Promise<void> {
    const search = this.#search;
    await search.pause();
    let bytes: Buffer;
    try {
      bytes = file.path ? asBuffer(await search.fs.readFileBuffer(file.path)) : search.takeStdin();
      if (unpack) bytes = asBuffer(await unpack(bytes));
    } catch (error) {
      return search.fail(file.name, reasonOf(error), file.order);
    }
    for (let at = 0, wanted = true; wanted; at += PART_BYTES) {
      wanted = await search.finish(
        this.#push(file, bytes.subarray(at, at + PART_BYTES), at + PART_BYTES >= bytes.length),
      );
    }
  }

  async #scan(files: FoundFile[]): Promise<void> {
    const search = this.#search;
    const { prefilter, isEncoded } = this.#plan;
    await search.fs.stored?.scan(
      files.map(({ contents }) => contents as Contents),
      {
        sieve:
          prefilter &&
          ((bytes) => {
            const candidates = prefilter.candidatesIn(asBuffer(bytes));
            return (start, end) => candidates(start) < end || isEncoded?.(bytes, start) === true;
          }),
        take: (index, bytes, isLast) => search.finish(this.#push(files[index] as FoundFile, asBuffer(bytes), isLast)),
        isOver: () => this.#isOver,
        pause: () => search.pause(),
      },
    );
  }

  *#push(file: FoundFile, bytes: Buffer, isLast: boolean): Work<boolean> {
    yield;
    const one = this.#open.get(file) ?? this.#plan.open(file);
    try {
      if ((yield* one.push(bytes, isLast)) && !isLast) {
        this.#open.set(file, one);
        return true;
      }
      this.succeeded ||= one.succeeded;
    } catch (error) {
      if (!(error instanceof FileError)) throw error;
      this.#search.fail(file.name, error.message, file.order);
    }
    this.#open.delete(file);
    if (one.output !== "") this.#outputs.push({ order: file.order, raw: one.output });
    return false;
  }
}
