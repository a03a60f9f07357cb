import { LRUCache } from "lru-cache";
import { objectId } from "./object-id.ts";
import type { StoreConfig } from "./store-config.ts";

/** What a store has shown of itself. */
export interface StoreTraits {
  /** It has given the proof of rule 8. */
  honoursConditions?: true;
  /** It gives ETags in quotes, and matches them only without. */
  wantsBareEtags?: true;
  /** It refuses a put without a digest, as a bucket with Object Lock does. */
  wantsMd5?: true;
  /** It has answered a put with 429. */
  limitsPuts?: true;
  /** When each key was last put, if it `limitsPuts`. */
  lastPuts?: LRUCache<string, number>;
}

/** A manager keeps the traits of its stores, so that its later mounts need not find them out again. */
export class KnownStores {
  readonly #traits = new LRUCache<string, StoreTraits>({ max: 10_000, memoMethod: () => ({}) });

  /** A user's `client` may take another way to the same store, so it shows its traits itself. */
  traitsOf(identity: string, { client }: StoreConfig): StoreTraits {
    return this.#traits.memo(client ? `${identity} ${objectId(client)}` : identity);
  }
}
