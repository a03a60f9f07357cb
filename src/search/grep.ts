import type { Work } from "../pacer.ts";
import type { Prefilter } from "../regex/prefilter.ts";
import type { Contents } from "../workspace/index.ts";
import { type FileQuery, type FoundFile, findFiles } from "./glob.ts";
import { asBuffer, reasonOf, type Search } from "./search.ts";

/** What comes whole is searched in parts of this size, so that there are places to pause. */
const PART_BYTES = 1 << 20;

/** The search of one file, whose bytes come in parts. */
export interface FileSearch<Output> {
  /** Empty if it has nothing to say. */
  readonly output: Output;
  /** Whether it counts as a success. */
  readonly succeeded: boolean;
  /** Returns whether it wants more. It must not change `bytes`. */
  push(bytes: Buffer, isLast: boolean): Work<boolean>;
}

type Unpack = (packed: Uint8Array) => Promise<Uint8Array>;

/** What to look for in each file, and what to make of it. */
export interface SearchPlan<Output> {
  open(file: FoundFile): FileSearch<Output>;
  /** If given, a file without a candidate has nothing to say. */
  prefilter: Prefilter | undefined;
  /** Whether a file that starts at `start` has to be decoded, so that the prefilter cannot judge it. */
  isEncoded?(bytes: Uint8Array, start: number): boolean;
  /** How to unpack a file, if it has to be. */
  unpacker?: ((name: string) => Unpack | undefined) | undefined;
  stopsAtSuccess?: boolean;
}

export interface GrepResult<Output> {
  /** Of the files that have any, in the order in which they were found. */
  files: { name: string; output: Output }[];
  succeeded: boolean;
}

/** Searches the files that a query finds. What could not be searched is in `search.messages`. */
export async function grep<Output extends { length: number }>(
  search: Search,
  query: FileQuery,
  plan: SearchPlan<Output>,
): Promise<GrepResult<Output>> {
  const searches = new FileSearches(search, plan);
  await findFiles(search, query, (files) => searches.run(files));
  return { files: searches.outputs.sort((a, b) => a.order - b.order), succeeded: searches.succeeded };
}

/** Searches files in the order in which they are stored. */
class FileSearches<Output extends { length: number }> {
  succeeded = false;
  readonly outputs: { order: number; name: string; output: Output }[] = [];
  readonly #search: Search;
  readonly #plan: SearchPlan<Output>;
  readonly #open = new Map<FoundFile, FileSearch<Output>>();

  constructor(search: Search, plan: SearchPlan<Output>) {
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
        file.contents = await search.open(file.path);
      }
      const unpack = this.#plan.unpacker?.(file.name);
      if (file.contents && !unpack) stored.push(file);
      else await this.#readWhole(file, unpack);
    }
    if (stored.length > 0) await this.#scan(stored);
  }

  get #isOver(): boolean {
    return this.succeeded && this.#plan.stopsAtSuccess === true;
  }

  async #readWhole(file: FoundFile, unpack: Unpack | undefined): Promise<void> {
    const search = this.#search;
    await search.pause();
    let bytes: Buffer;
    try {
      bytes = file.path ? asBuffer(await search.files.readFile(file.path)) : search.takeStdin();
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
    await search.scan(
      files.map(({ contents }) => contents as Contents),
      {
        sieve:
          prefilter &&
          ((bytes) => {
            const candidates = prefilter.candidatesIn(asBuffer(bytes));
            return (start, end) => candidates(start) < end || isEncoded?.(bytes, start) === true;
          }),
        take: (index, bytes, isLast) => search.finish(this.#push(files[index] as FoundFile, asBuffer(bytes), isLast)),
        fail: (index, error) => {
          const file = files[index] as FoundFile;
          this.#open.delete(file);
          search.fail(file.name, reasonOf(error), file.order);
        },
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
      this.#search.fail(file.name, reasonOf(error), file.order);
    }
    this.#open.delete(file);
    if (one.output.length > 0) this.outputs.push({ order: file.order, name: file.name, output: one.output });
    return false;
  }
}
