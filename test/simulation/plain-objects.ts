import assert from "node:assert/strict";
import type { Bucket } from "./bucket.ts";
import type { Random } from "./random.ts";

export const PLAIN = "plain/";
const KEYS = ["o1", "o2", "o3"].map((name) => PLAIN + name);

/** The key of the plain object of which `text` is a version, if it is one. */
export function plainKeyOf(text: string) {
  return /^\{(\S+) \d+\.*\}$/.exec(text)?.[1];
}

/** Objects that another program keeps in the bucket. No version comes twice, and most have the size of the one before. */
export class PlainObjects {
  /** How often one has been written or deleted. */
  changes = 0;
  readonly #bucket: Bucket;
  readonly #byEtag = new Map<string, string>();

  constructor(bucket: Bucket) {
    this.#bucket = bucket;
  }

  change(random: Random) {
    const key = random.pick(KEYS);
    this.changes++;
    if (random.chance(0.2) && this.#bucket.keys(PLAIN).length > 1) this.#bucket.objects.delete(key);
    else this.put(key, random.pick([90, 90, 90, 30]));
  }

  put(key: string, size = 90) {
    const text = `${`{${key} ${this.#byEtag.size}`.padEnd(size - 1, ".")}}`;
    const result = this.#bucket.put(key, Buffer.from(text));
    assert(result.stored);
    this.#byEtag.set(result.etag, text);
  }

  current(key: string) {
    const object = this.#bucket.objects.get(key);
    return object && this.#byEtag.get(object.etag);
  }

  version(etag: string) {
    return this.#byEtag.get(etag);
  }

  isStale(text: string) {
    const key = plainKeyOf(text);
    return key !== undefined && this.current(key) !== text;
  }
}
