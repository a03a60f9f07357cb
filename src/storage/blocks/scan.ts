import { logCaught } from "../../debug.ts";
import type { StaleReference } from "../../errors.ts";
import { MiB } from "../../limits.ts";
import type { Block } from "./block.ts";
import type { BlockReader, Fetched } from "./block-reader.ts";
import type { Cache } from "./cache.ts";
import { cut, GROUPS_IN_FLIGHT, type Part } from "./piece-reader.ts";

/** Takes the bytes of many files: each file's in order, but the files in any order, and mixed. It must not change them. */
export interface Scanner {
  /** For bytes that hold small files: tells, for ascending ranges, whether the file there is wanted at all. */
  sieve?: ((bytes: Uint8Array) => (start: number, end: number) => boolean) | undefined;
  /** Returns whether it wants more of that file. */
  take(file: number, bytes: Uint8Array, isLast: boolean): boolean | Promise<boolean>;
  /** No more of that file will come. */
  fail(file: number, error: StaleReference): void;
  isOver(): boolean;
  /** Called between blocks, so that the scanner can let the event loop turn. */
  pause(): Promise<void> | undefined;
}

/** Of parts that came before their turn. One that finds no room is fetched again in a later pass. */
const MAX_HELD_BYTES = 32 * MiB;
/** A file this large is read in its own order, since an edit near its start would make all the rest come early. */
const LARGE_FILE_PARTS = 16;
const NO_BYTES = new Uint8Array(0);

/** A block, and the parts that are wanted of it. */
interface Visit {
  block: Block;
  wanted: { file: number; index: number; part: Part }[];
}

/**
 * Reads many files in the order in which their bytes are stored. So each block is fetched once, however the files were
 * written and however small the cache is.
 */
export class Scan {
  /** May be replaced between runs by the same parts in other blocks. */
  readonly files: (readonly Part[])[];
  /** By file, the index of the part whose turn it is. Infinity once it is done. */
  readonly next: number[];
  readonly #reader: BlockReader;
  readonly #cache: Cache;
  readonly #scanner: Scanner;
  readonly #held = new Map<number, Map<number, Uint8Array>>();
  #heldBytes = 0;
  readonly #passed = { raw: 0, stored: 0 };

  constructor({ reader, cache }: { reader: BlockReader; cache: Cache }, files: (readonly Part[])[], scanner: Scanner) {
    this.files = files;
    this.next = new Array(files.length).fill(0);
    this.#reader = reader;
    this.#cache = cache;
    this.#scanner = scanner;
  }

  /** After a failure it can be run again, and goes on where it was. */
  async run(): Promise<void> {
    const small = await this.#plan(
      (parts) => parts.length < LARGE_FILE_PARTS || (parts[0] as Part).length < (parts[0]?.block?.raw ?? 0) / 8,
    );
    await this.#pass(
      small.sort((a, b) => a.block.row - b.block.row),
      "stored",
    );
    while (!this.#scanner.isOver()) {
      const visits = await this.#plan(() => true);
      if (visits.length === 0) return;
      await this.#pass(visits, "needed");
    }
  }

  /** The blocks that some files still need, in the order in which they first need them. */
  async #plan(includes: (parts: readonly Part[]) => boolean): Promise<Visit[]> {
    const visits = new Map<string, Visit>();
    let visit: Visit | undefined;
    for (let file = 0; file < this.files.length; file++) {
      if (file % 4096 === 4095) await this.#scanner.pause();
      const parts = this.files[file] as readonly Part[];
      if (this.next[file] === Infinity || !includes(parts)) continue;
      if (!parts[this.next[file] as number]?.block) await this.#giveFrom(file, this.#atHand(file) ?? NO_BYTES);
      for (let index = this.next[file] as number; index < parts.length; index++) {
        const part = parts[index] as Part;
        const { block } = part;
        if (!block || (this.#heldBytes > 0 && this.#held.get(file)?.has(index))) continue;
        if (visit?.block !== block) {
          visit = visits.get(block.id) ?? { block, wanted: [] };
          visits.set(block.id, visit);
        }
        visit.wanted.push({ file, index, part });
      }
    }
    return [...visits.values()];
  }

  async #pass(visits: Visit[], order: "stored" | "needed"): Promise<void> {
    const started: { visits: Visit[]; blocks: Promise<Map<string, Fetched>> }[] = [];
    // The start of a large file often settles the matter, so there the requests begin small.
    let groupBytes = order === "needed" ? 0 : this.#reader.groupBytes;
    let position = 0;
    while (!this.#scanner.isOver()) {
      while (
        position < visits.length &&
        started.length < (groupBytes < this.#reader.groupBytes ? 1 : GROUPS_IN_FLIGHT)
      ) {
        const group: Visit[] = [];
        let bytes = 0;
        for (; position < visits.length && (bytes === 0 || bytes < groupBytes); position++) {
          const visit = visits[position] as Visit;
          if (visit.wanted.every(({ file }) => this.next[file] === Infinity)) continue;
          group.push(visit);
          bytes += visit.block.raw;
        }
        started.push({ visits: group, blocks: this.#read(group.map(({ block }) => block)) });
        groupBytes = Math.min(4 * bytes, this.#reader.groupBytes);
        await this.#scanner.pause();
      }
      const group = started.shift();
      if (!group) return;
      const blocks = await group.blocks;
      for (const visit of group.visits) {
        const fetched = blocks.get(visit.block.id) as Fetched;
        if (fetched instanceof Uint8Array) await this.#visit(visit, fetched, order === "stored");
        else this.#fail(visit, fetched);
        await this.#scanner.pause();
      }
    }
  }

  #read(blocks: Block[]): Promise<Map<string, Fetched>> {
    for (const { raw, stored } of blocks) {
      this.#passed.raw += raw;
      this.#passed.stored += stored;
    }
    const read = this.#reader.read(blocks, this.#cache.keepInScan(this.#passed));
    // The failure is met in its turn, or never if the scan ends first.
    read.catch(logCaught);
    return read;
  }

  #fail({ wanted }: Visit, error: StaleReference): void {
    for (const { file } of wanted) {
      if (this.next[file] !== Infinity) this.#scanner.fail(file, error);
      this.#advance(file, false);
    }
  }

  async #visit({ wanted }: Visit, bytes: Uint8Array, sifts: boolean): Promise<void> {
    const admits = sifts && this.#scanner.sieve ? sifter(wanted, bytes, this.#scanner.sieve) : undefined;
    for (const { file, index, part } of wanted) {
      const next = this.next[file] as number;
      if (index < next) continue;
      if (admits && this.files[file]?.length === 1 && !admits(part)) this.next[file] = Infinity;
      else if (index > next) this.#hold(file, index, cut(part, bytes));
      else {
        const giving = this.#giveFrom(file, cut(part, bytes));
        if (giving) await giving;
      }
    }
  }

  /** Gives the part whose turn it is, and those after it that are at hand. A promise only if the scanner paused. */
  #giveFrom(file: number, first: Uint8Array | undefined): Promise<void> | undefined {
    for (let bytes = first; bytes; bytes = this.#atHand(file)) {
      const isLast = (this.next[file] as number) + 1 >= (this.files[file] as readonly Part[]).length;
      const wantsMore = this.#scanner.take(file, bytes, isLast);
      if (wantsMore instanceof Promise) {
        return wantsMore.then((more) => {
          this.#advance(file, more && !isLast);
          return this.#giveFrom(file, this.#atHand(file));
        });
      }
      this.#advance(file, wantsMore && !isLast);
    }
    return undefined;
  }

  #advance(file: number, goesOn: boolean): void {
    this.next[file] = goesOn ? (this.next[file] as number) + 1 : Infinity;
    if (goesOn || this.#heldBytes === 0) return;
    for (const bytes of this.#held.get(file)?.values() ?? []) this.#heldBytes -= bytes.length;
    this.#held.delete(file);
  }

  #hold(file: number, index: number, bytes: Uint8Array): void {
    if (this.#heldBytes + bytes.length > MAX_HELD_BYTES) return;
    this.#heldBytes += bytes.length;
    // A view would keep its whole block alive.
    const own = bytes.length < bytes.buffer.byteLength / 2 ? new Uint8Array(bytes) : bytes;
    this.#held.set(file, (this.#held.get(file) ?? new Map()).set(index, own));
  }

  /** The bytes of the part whose turn it is, if they were held, or have no block yet. */
  #atHand(file: number): Uint8Array | undefined {
    const index = this.next[file] as number;
    const part = index === Infinity ? undefined : this.files[file]?.[index];
    if (!part?.block) return part && cut(part, part.bytes);
    const bytes = this.#held.get(file)?.get(index);
    this.#held.get(file)?.delete(index);
    this.#heldBytes -= bytes?.length ?? 0;
    return bytes;
  }
}

/** Sorts `wanted` as it lies in the block, and has one sieve look over the stretch that holds it. */
function sifter(
  wanted: Visit["wanted"],
  bytes: Uint8Array,
  sieve: NonNullable<Scanner["sieve"]>,
): ((part: Part) => boolean) | undefined {
  if (wanted.length === 1) return undefined;
  wanted.sort((a, b) => a.part.skip - b.part.skip);
  const end = wanted.reduce((most, { part }) => Math.max(most, part.skip + part.length), 0);
  // A block that lacks a chunk is damaged, which `cut` reports.
  if (end > bytes.length) return undefined;
  const admits = sieve(bytes.subarray(0, end));
  return ({ skip, length }) => admits(skip, skip + length);
}
