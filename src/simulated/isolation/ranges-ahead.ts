import { logCaught } from "../../debug.ts";
import { MiB } from "../../limits.ts";

const MOST_AHEAD_BYTES = 8 * MiB;

export interface RangeSource {
  readRange(path: string, start: number, end: number): Promise<Uint8Array>;
  /** The same for as long as the file's bytes are. Undefined if that cannot be told. */
  versionOf(path: string): Promise<string | undefined>;
}

/** Fetches the next parts of a file that is being read in order, while the interpreter works on the last. */
export class RangesAhead {
  readonly #source: RangeSource;
  /** By their start. */
  readonly #parts = new Map<number, Promise<Uint8Array | undefined>>();
  #run = { path: "", first: 0, next: 0, length: 0, version: undefined as string | undefined };

  constructor(source: RangeSource) {
    this.#source = source;
  }

  async read(path: string, start: number, end: number): Promise<Uint8Array> {
    const [length, version, run] = [end - start, await this.#source.versionOf(path), this.#run];
    const goesOn = run.path === path && run.next === start && run.length === length && run.version === version;
    if (!goesOn || version === undefined) this.#parts.clear();
    this.#run = { path, first: goesOn ? run.first : start, next: end, length, version };
    const part = (await this.#parts.get(start)) ?? (await this.#source.readRange(path, start, end));
    this.#parts.delete(start);
    // No more than has been read so far, so that a reader that stops early wastes little.
    const ahead =
      version !== undefined && part.length === length ? Math.min(start - this.#run.first, MOST_AHEAD_BYTES) : 0;
    for (let at = end; length > 0 && at + length <= end + ahead; at += length) {
      // The read that follows meets any failure again.
      if (!this.#parts.has(at)) this.#parts.set(at, this.#source.readRange(path, at, at + length).catch(logCaught));
    }
    return part;
  }
}
