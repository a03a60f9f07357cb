import type { ByteWriter } from "./byte-writer.ts";

/** Up to so many are sorted by insertion. */
const FEW = 24;
const WORD_BYTES = 4;
const MAX_DIGIT_BITS = 11;
const ROWS_A_FETCH = 128;
const WORK_A_TURN = 1 << 17;
/** In the place of a depth: the rows have ended, and can differ only in how many zero bytes they end with. */
const BY_LENGTH = -1;

/** Strings of bytes in one buffer. Row n lies between `starts[n]` and `starts[n + 1]`, less one byte that ends it. */
export interface Rows {
  bytes: Buffer;
  starts: Uint32Array;
}

export function compareRows({ bytes, starts }: Rows, first: number, second: number): number {
  let one = starts[first] as number;
  let other = starts[second] as number;
  const oneEnd = (starts[first + 1] as number) - 1;
  const otherEnd = (starts[second + 1] as number) - 1;
  for (; one < oneEnd && other < otherEnd; one++, other++)
    if (bytes[one] !== bytes[other]) return (bytes[one] as number) - (bytes[other] as number);
  return oneEnd - one - (otherEnd - other);
}

/** Copies rows with their ends. It first touches a batch of them, so that the processor fetches them all at once. */
export function copyRows({ bytes, starts }: Rows, rows: Uint32Array, output: ByteWriter): void {
  const edges = new Uint32Array(2 * ROWS_A_FETCH + 1);
  for (let first = 0; first < rows.length; first += ROWS_A_FETCH) {
    const count = 2 * Math.min(ROWS_A_FETCH, rows.length - first);
    for (let edge = 0; edge < count; edge += 2) {
      const row = rows[first + (edge >> 1)] as number;
      edges[edge] = starts[row] as number;
      edges[edge + 1] = starts[row + 1] as number;
    }
    let touched = 0;
    for (let edge = 0; edge < count; edge++) touched += bytes[(edges[edge] as number) - (edge & 1)] as number;
    // Kept, or the compiler would drop the loop.
    edges[count] = touched;
    for (let edge = 0; edge < count; edge += 2) output.copy(bytes, edges[edge], edges[edge + 1]);
  }
}

/**
 * A stable sort of row numbers by the rows' bytes, four at a time. It copies those four next to the number, so that
 * the work stays in the processor's cache.
 */
export class RadixSort {
  /** By place in the order: 1 if the row equals the one before it. */
  readonly ties: Uint8Array;
  readonly #order: Uint32Array;
  readonly #words: Int32Array;
  readonly #spareOrder: Uint32Array;
  readonly #spareWords: Int32Array;
  /** Fours: a range of places, how many bytes its rows share, and 1 if their next words have been copied. */
  readonly #pending: number[] = [];
  readonly #counts = new Uint32Array((1 << MAX_DIGIT_BITS) + 1);

  constructor(order: Uint32Array) {
    this.#order = order;
    this.ties = new Uint8Array(order.length);
    this.#words = new Int32Array(order.length);
    this.#spareOrder = new Uint32Array(order.length);
    this.#spareWords = new Int32Array(order.length);
  }

  /** Gives back the memory that only the work needs, without waiting for a collection. */
  release(): void {
    for (const { buffer } of [this.#words, this.#spareOrder, this.#spareWords]) (buffer as ArrayBuffer).transfer(0);
  }

  /** Asks for the places from `low` up to `high` to be sorted. */
  add(low: number, high: number): void {
    if (high - low > 1) this.#pending.push(low, high, 0, 0);
  }

  /** Does some of the work, and tells whether any is left. */
  advance(rows: Rows, descending: boolean): boolean {
    const pending = this.#pending;
    for (let work = 0; work < WORK_A_TURN && pending.length > 0; ) {
      const isLoaded = pending.pop() === 1;
      let depth = pending.pop() as number;
      const high = pending.pop() as number;
      const low = pending.pop() as number;
      work += high - low;
      if (!isLoaded && !this.#load(rows, low, high, depth, descending ? -1 : 0)) depth = BY_LENGTH;
      if (high - low > FEW) this.#distribute(low, high, depth);
      else this.#insert(low, high, depth);
    }
    return pending.length > 0;
  }

  /** Copies each row's word at `depth`. If all have ended, it copies their lengths and gives false. */
  #load({ bytes, starts }: Rows, low: number, high: number, depth: number, mask: number): boolean {
    const order = this.#order;
    const words = this.#words;
    // Loops this short let the processor fetch many rows at once.
    if (depth > 0 && high - low > FEW) {
      for (let place = low; place < high; place++) words[place] = starts[order[place] as number] as number;
      for (let place = low; place < high; place++) words[place] = bytes[(words[place] as number) + depth] ?? 0;
    }
    let goesOn = false;
    for (let place = low; place < high; place++) {
      const row = order[place] as number;
      const at = (starts[row] as number) + depth;
      const left = (starts[row + 1] as number) - 1 - at;
      let word = 0;
      if (left >= WORD_BYTES) {
        word = ((bytes[at] as number) << 24) | ((bytes[at + 1] as number) << 16);
        word |= ((bytes[at + 2] as number) << 8) | (bytes[at + 3] as number);
      } else for (let index = 0; index < left; index++) word |= (bytes[at + index] as number) << (24 - 8 * index);
      words[place] = word ^ mask;
      if (left > 0) goesOn = true;
    }
    if (goesOn) return true;
    for (let place = low; place < high; place++) {
      const row = order[place] as number;
      words[place] = ((starts[row + 1] as number) - (starts[row] as number)) ^ mask;
    }
    return false;
  }

  /** Splits a range by the highest bits in which its words differ. */
  #distribute(low: number, high: number, depth: number): void {
    const order = this.#order;
    const words = this.#words;
    const counts = this.#counts;
    const spareOrder = this.#spareOrder;
    const spareWords = this.#spareWords;
    const first = words[low] as number;
    let differing = 0;
    for (let place = low + 1; place < high; place++) differing |= (words[place] as number) ^ first;
    if (differing === 0) {
      this.#goDeeper(low, high, depth);
      return;
    }
    const bits = Math.min(MAX_DIGIT_BITS, 33 - Math.clz32(high - low));
    const shift = Math.max(0, 32 - Math.clz32(differing) - bits);
    const mask = (1 << bits) - 1;
    counts.fill(0, 0, mask + 2);
    for (let place = low; place < high; place++)
      (counts[(((words[place] as number) >>> shift) & mask) + 1] as number)++;
    counts[0] = low;
    for (let digit = 0; digit <= mask; digit++) {
      const start = counts[digit] as number;
      const count = counts[digit + 1] as number;
      counts[digit + 1] = start + count;
      if (count > 1) this.#pending.push(start, start + count, depth, 1);
    }
    for (let place = low; place < high; place++) {
      const word = words[place] as number;
      const target = (counts[(word >>> shift) & mask] as number)++;
      spareWords[target] = word;
      spareOrder[target] = order[place] as number;
    }
    for (let place = low; place < high; place++) {
      words[place] = spareWords[place] as number;
      order[place] = spareOrder[place] as number;
    }
  }

  #insert(low: number, high: number, depth: number): void {
    const order = this.#order;
    const words = this.#words;
    for (let next = low + 1; next < high; next++) {
      const word = words[next] as number;
      const row = order[next] as number;
      let place = next;
      for (; place > low && (words[place - 1] as number) >>> 0 > word >>> 0; place--) {
        words[place] = words[place - 1] as number;
        order[place] = order[place - 1] as number;
      }
      words[place] = word;
      order[place] = row;
    }
    for (let start = low, end = low + 1; start < high; start = end++) {
      while (end < high && words[end] === words[start]) end++;
      if (end - start > 1) this.#goDeeper(start, end, depth);
    }
  }

  /** For a range whose words are all the same. */
  #goDeeper(low: number, high: number, depth: number): void {
    if (depth !== BY_LENGTH) this.#pending.push(low, high, depth + WORD_BYTES, 0);
    else for (let place = low + 1; place < high; place++) this.ties[place] = 1;
  }
}
