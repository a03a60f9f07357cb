import type { ObjectStore } from "./object-store.ts";

export function withCounts(store: ObjectStore, counts: Record<"get" | "put" | "list" | "delete", number>): ObjectStore {
  return {
    get(key, options) {
      counts.get++;
      return store.get(key, options);
    },
    put(key, body, options) {
      counts.put++;
      return store.put(key, body, options);
    },
    list(prefix, options) {
      counts.list++;
      return store.list(prefix, options);
    },
    delete(keys, options) {
      counts.delete++;
      return store.delete(keys, options);
    },
  };
}
