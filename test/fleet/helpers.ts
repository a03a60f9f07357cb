import { readFileSync, utimesSync } from "node:fs";
import { FsError, type ObjectStore } from "../../src/index.ts";
import { DirectoryStore } from "../../src/storage/store/directory-store.ts";
import { filesUnder } from "../support/files.ts";
import { digest } from "../workspace/helpers.ts";

export const DAY = 86_400_000;

/** A folder's store. `before` is awaited ahead of each call, and may fail it. */
export function watched(directory: string, before: (call: string, key: string) => unknown): ObjectStore {
  const inner = new DirectoryStore(directory);
  const calls = ["get", "put", "list", "delete"].map((call) => [
    call,
    async (key, ...rest) => {
      await before(call, String(key));
      return inner[call](key, ...rest);
    },
  ]);
  return Object.fromEntries(calls);
}

/** Refuses every change after the first `allowed`, which leaves what a kill would. */
export function dyingAfter(directory: string, allowed: number) {
  let left = allowed;
  return watched(directory, (call) => {
    if ((call === "put" || call === "delete") && left-- <= 0) throw new FsError("EACCES", "killed");
  });
}

export function fingerprint(directory: string) {
  return Object.fromEntries(filesUnder(directory).map((file) => [file, digest(readFileSync(file))]));
}

export function age(directory: string, ms: number) {
  const then = new Date(Math.floor((Date.now() - ms) / 1000) * 1000);
  for (const file of filesUnder(directory)) utimesSync(file, then, then);
  return then;
}
