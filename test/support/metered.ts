import { DirectoryStore } from "../../src/storage/store/directory-store.ts";
import { tempDir } from "./temp.ts";

/**
 * A store in a folder, and a count of the blocks, which come by range, that have been asked of it since `meter.reset()`.
 * A request counts when it is sent, since nobody waits for one that only reads ahead.
 */
export function meteredStore() {
  const inner = new DirectoryStore(tempDir());
  const meter = { gets: 0, bytes: 0, reset: () => Object.assign(meter, { gets: 0, bytes: 0 }) };
  const store = {
    get(key, options) {
      if (options?.range) {
        meter.gets++;
        meter.bytes += options.range.end - options.range.start + 1;
      }
      return inner.get(key, options);
    },
    put: inner.put.bind(inner),
    list: inner.list.bind(inner),
    delete: inner.delete.bind(inner),
  };
  return { store, meter };
}

/** A folder's store that adds to `moved` its bytes each way, and the objects that it puts or deletes. */
export function countingStore(directory: string, moved: { down: number; up: number; changes: number }) {
  const inner = new DirectoryStore(directory);
  return {
    list: inner.list.bind(inner),
    async get(key, options) {
      const object = await inner.get(key, options);
      moved.down += object?.body.length ?? 0;
      return object;
    },
    put(key, body, options) {
      moved.up += body.length;
      moved.changes++;
      return inner.put(key, body, options);
    },
    delete(keys) {
      moved.changes += keys.length;
      return inner.delete(keys);
    },
  };
}
