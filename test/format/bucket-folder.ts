import { hash } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import type { ObjectStore } from "../../src/index.ts";
import { DirectoryStore } from "../../src/storage/store/directory-store.ts";

/** A bucket that was saved in a folder. Its plain objects have the ETags that they had there, which references name. */
export function bucketFolder(directory: string, onPut?: (...put: Parameters<ObjectStore["put"]>) => void): ObjectStore {
  const inner = new DirectoryStore(directory);
  return {
    async get(key, options) {
      const found = await inner.get(key, options);
      if (!found || key.includes(".s3cfs/")) return found;
      return { ...found, etag: `"${hash("md5", readFileSync(join(directory, key)))}"` };
    },
    put(key, body, options) {
      onPut?.(key, body, options);
      return inner.put(key, body, options);
    },
    list: inner.list.bind(inner),
    delete: inner.delete.bind(inner),
  };
}
