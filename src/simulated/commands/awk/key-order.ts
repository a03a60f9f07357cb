import type { Bytes } from "../../workarounds/raw-bytes.ts";

/*
 * The order of `for (key in array)` shows in a program's output, and in gawk it follows from how the keys are stored.
 * These tables hold only keys, and list them in that order. An array's first key decides which kind it gets.
 */

/** A subscript that spells a 32-bit integer is a number, and any other is text. */
export type Key = number | Bytes;

export interface KeyTable {
  readonly size: number;
  /** How many keys are stored as text, though they may spell integers. These are listed first. */
  readonly textCount: number;
  /** The key must be new. */
  add(key: Key): void;
  /** False if the key is not there. */
  remove(key: Key): boolean;
  list(): Key[];
}

const BUCKET_COUNTS = [13, 127, 1021, 8191, 16_381, 32_749, 65_497, 131_101, 262_147, 524_309, 1_048_583, 2_097_169];
const KEYS_PER_BUCKET = 11;

/** A hash table whose buckets hold their keys oldest first. */
abstract class Buckets implements KeyTable {
  size = 0;
  #buckets: (Key[] | undefined)[] = new Array(BUCKET_COUNTS[0]);

  abstract readonly textCount: number;
  protected abstract hash(key: Key): number;
  protected abstract inOrder(bucket: Key[]): Key[];
  protected abstract removeAt(bucket: Key[], index: number): void;

  add(key: Key): void {
    const { length } = this.#buckets;
    const larger = ++this.size >= length * KEYS_PER_BUCKET && BUCKET_COUNTS.find((count) => count > length);
    if (larger) {
      const keys = this.list();
      this.#buckets = new Array(larger);
      for (const old of keys) this.#place(old);
    }
    this.#place(key);
  }

  remove(key: Key): boolean {
    const bucket = this.#buckets[this.hash(key) % this.#buckets.length] ?? [];
    const index = bucket.indexOf(key);
    if (index < 0) return false;
    this.removeAt(bucket, index);
    this.size--;
    return true;
  }

  list(): Key[] {
    const keys: Key[] = [];
    for (const bucket of this.#buckets) if (bucket) for (const key of this.inOrder(bucket)) keys.push(key);
    return keys;
  }

  #place(key: Key): void {
    const index = this.hash(key) % this.#buckets.length;
    const bucket = this.#buckets[index];
    if (bucket) bucket.push(key);
    else this.#buckets[index] = [key];
  }
}

/** The sdbm hash. A bucket lists its newest key first. */
class TextBuckets extends Buckets {
  get textCount(): number {
    return this.size;
  }

  protected hash(key: Key): number {
    const text = String(key);
    let hash = 0;
    // The bytes count as signed.
    for (let at = 0; at < text.length; at++) hash = (Math.imul(hash, 65_599) + ((text.charCodeAt(at) << 24) >> 24)) | 0;
    return hash >>> 0;
  }

  protected inOrder(bucket: Key[]): Key[] {
    return bucket.length === 1 ? bucket : bucket.toReversed();
  }

  protected removeAt(bucket: Key[], index: number): void {
    bucket.splice(index, 1);
  }
}

/** The final mix of SuperFastHash. A bucket holds pairs, and lists its newest pair first. */
class IntegerBuckets extends Buckets {
  readonly textCount = 0;

  protected hash(key: Key): number {
    let hash = key as number;
    hash ^= hash << 3;
    hash += hash >>> 5;
    hash ^= hash << 4;
    hash += hash >>> 17;
    hash ^= hash << 25;
    return (hash + (hash >>> 6)) >>> 0;
  }

  protected inOrder(bucket: Key[]): Key[] {
    if (bucket.length <= 2) return bucket;
    const keys: Key[] = [];
    for (let pair = (bucket.length - 1) & ~1; pair >= 0; pair -= 2) keys.push(...bucket.slice(pair, pair + 2));
    return keys;
  }

  /** The other key of the pair moves up, and the newest key fills the gap. */
  protected removeAt(bucket: Key[], index: number): void {
    const gap = Math.min(index | 1, bucket.length - 1);
    bucket[index] = bucket[gap] as Key;
    bucket[gap] = bucket.at(-1) as Key;
    bucket.pop();
  }
}

const SMALL_BITS = 10;
const MOST_UNUSED_SLOTS = 2048;

/** Integers from 0 up, in order. They take slots in blocks, which are larger for larger integers. */
class Ascending implements KeyTable {
  readonly textCount = 0;
  readonly #keys = new Set<number>();
  /** How many keys each block holds, by its first slot. */
  readonly #blocks = new Map<number, number>();
  #slots = 0;

  static #blockSize(key: number, mostBits: number): number {
    let bits = Math.max(31 - Math.clz32(key), SMALL_BITS);
    do bits = (bits + 1) >> 1;
    while (bits > mostBits);
    return 1 << bits;
  }

  get size(): number {
    return this.#keys.size;
  }

  /** Keys that lie far apart leave too many slots unused. gawk underestimates the largest blocks here. */
  takes(key: Key): boolean {
    return (
      typeof key === "number" &&
      key >= 0 &&
      this.#slots + Ascending.#blockSize(key, SMALL_BITS - 1) - this.size <= MOST_UNUSED_SLOTS
    );
  }

  add(key: Key): void {
    this.#keys.add(key as number);
    this.#count(key as number, 1);
  }

  remove(key: Key): boolean {
    if (!this.#keys.delete(key as number)) return false;
    this.#count(key as number, -1);
    return true;
  }

  list(): Key[] {
    return Array.from(Int32Array.from(this.#keys).sort());
  }

  #count(key: number, change: number): void {
    const size = Ascending.#blockSize(key, SMALL_BITS);
    const block = key & -size;
    const before = this.#blocks.get(block) ?? 0;
    if (before + change === 0) this.#blocks.delete(block);
    else this.#blocks.set(block, before + change);
    if (before === 0 || before + change === 0) this.#slots += change * size;
  }
}

/** A table for integers. The keys that it does not take go to a second table, and are listed first. */
class WithOverflow implements KeyTable {
  #main: KeyTable;
  #takes: (key: Key) => boolean;
  #overflow: KeyTable | undefined;

  constructor(main: KeyTable, takes: (key: Key) => boolean) {
    this.#main = main;
    this.#takes = takes;
  }

  get size(): number {
    return this.#main.size + (this.#overflow?.size ?? 0);
  }

  get textCount(): number {
    return this.#main.textCount + (this.#overflow?.textCount ?? 0);
  }

  add(key: Key): void {
    if (this.#takes(key)) this.#main.add(key);
    else {
      this.#overflow ??= hashTableFor(key);
      this.#overflow.add(key);
    }
  }

  remove(key: Key): boolean {
    if (!this.#main.remove(key) && !this.#overflow?.remove(key)) return false;
    if (this.#overflow?.size === 0) this.#overflow = undefined;
    if (this.#overflow && this.#main.size === 0) {
      this.#main = this.#overflow;
      this.#takes = () => true;
      this.#overflow = undefined;
    }
    return true;
  }

  list(): Key[] {
    return this.#overflow ? this.#overflow.list().concat(this.#main.list()) : this.#main.list();
  }
}

function hashTableFor(first: Key): KeyTable {
  if (typeof first === "string") return new TextBuckets();
  return new WithOverflow(new IntegerBuckets(), (key) => typeof key === "number");
}

/** The table of an array that got these keys, in this order. */
export function tableOf(keys: Key[]): KeyTable {
  const [first = ""] = keys;
  const ascending = new Ascending();
  const table = ascending.takes(first)
    ? new WithOverflow(ascending, (key) => ascending.takes(key))
    : hashTableFor(first);
  for (const key of keys) table.add(key);
  return table;
}
