import { LRUCache } from "lru-cache";
import { type Runtime, sleep } from "../../runtime.ts";
import type { ObjectStore } from "./object-store.ts";
import type { StoreTraits } from "./store-traits.ts";

/** R2 takes one write a second to a key, and answers 429 to another. */
export const SAME_KEY_PAUSE_MS = 1050;
const REMEMBERED_KEYS = 10_000;

/** Once a store has answered a put with 429, a key that has just been put waits for the rest of its second. */
export function withPacing(store: ObjectStore, traits: StoreTraits, runtime: Runtime): ObjectStore {
  return {
    ...store,
    async put(key, body, options) {
      const waitMs = (traits.lastPuts?.get(key) ?? -Infinity) + SAME_KEY_PAUSE_MS - runtime.now();
      if (waitMs > 0) await sleep(runtime, Math.min(waitMs, SAME_KEY_PAUSE_MS));
      const result = await store.put(key, body, options);
      if (traits.limitsPuts) traits.lastPuts ??= new LRUCache({ max: REMEMBERED_KEYS });
      traits.lastPuts?.set(key, runtime.now());
      return result;
    },
  };
}
