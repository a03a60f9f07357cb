import { hash } from "node:crypto";
import type { GetOptions, ListPage, PutOptions, PutResult, StoredObject } from "../../src/index.ts";
import type { Origin } from "./sender.ts";

/** S3 in memory, where each request takes effect at one instant. */
export class Bucket {
  readonly objects = new Map<string, { body: Uint8Array; etag: string; modified: Date }>();
  onPut: (key: string, body: Uint8Array, origin: Origin) => void = () => {};
  /** The condition that it takes no notice of. */
  ignores: "ifAbsent" | "ifMatch" | undefined;
  readonly #now: () => Date;

  constructor(now: () => number) {
    // S3 tells the time in whole seconds.
    this.#now = () => new Date(now() - (now() % 1000));
  }

  get(key: string, { range }: GetOptions = {}): StoredObject | undefined {
    const object = this.objects.get(key);
    const body = object?.body.slice(range?.start, range && range.end + 1);
    return object && body && { ...object, body, now: this.#now() };
  }

  put(key: string, body: Uint8Array, options: PutOptions & Origin = {}): PutResult {
    const { ifAbsent, ifMatch } = this.ignores ? { ...options, [this.ignores]: undefined } : options;
    const current = this.objects.get(key);
    const refused = (ifAbsent && current) || (ifMatch !== undefined && current?.etag !== ifMatch);
    if (refused) return { stored: false };
    const etag = hash("md5", body);
    this.objects.set(key, { body: new Uint8Array(body), etag, modified: this.#now() });
    this.onPut(key, body, options);
    return { stored: true, etag };
  }

  list(prefix: string, after = "", pageSize = 1000): ListPage {
    const keys = this.keys(prefix).filter((key) => key > after);
    const objects = keys.slice(0, pageSize).map((key) => {
      const { body, etag, modified } = this.objects.get(key) as StoredObject;
      return { key, size: body.length, etag, modified };
    });
    return { objects, more: keys.length > pageSize, now: this.#now() };
  }

  delete(keys: string[]) {
    for (const key of keys) this.objects.delete(key);
  }

  keys(prefix: string) {
    return [...this.objects.keys()].filter((key) => key.startsWith(prefix)).sort();
  }
}
