import { DirectoryStore } from "../../src/store/directory-store.ts";
import { tempDir } from "./temp.ts";

/** A store in a folder, and a count of the blocks, which come by range, that have been downloaded from it since `meter.reset()`. */
export function meteredStore() {
  const inner = new DirectoryStore(tempDir());
  const meter = { gets: 0, bytes: 0, reset: () => Object.assign(meter, { gets: 0, bytes: 0 }) };
  const store = {
    async get(key, options) {
      const object = await inner.get(key, options);
      if (!options?.range) return object;
      meter.gets++;
      meter.bytes += object?.body.length ?? 0;
      return object;
    },
    put: inner.put.bind(inner),
    list: inner.list.bind(inner),
    delete: inner.delete.bind(inner),
  };
  return { store, meter };
}
