import { crc32 } from "node:zlib";
import { parentPath } from "../../../paths.ts";
import { isOnBase } from "../../namespace/operations.ts";
import type { CommitBody, Tags } from "../format/record.ts";

// A Bloom filter of the paths that a commit changed and of its tags, so that a search of history need not read every record.
// It is stored in checkpoints, as docs/design/format.md describes.

const BITS_PER_KEY = 16;
const PROBES = 6;
/** A larger commit gets no filter, and is always read. */
const MOST_KEYS = 2048;
export const UNDONE_KEY = "@";

export function commitFilter({ operations, labels }: CommitBody): Uint8Array | undefined {
  const keys = new Set(
    labels.flatMap(({ tags = {}, merged = {} }) => [...tagKeys(tags), ...Object.keys(merged).map(mergedKey)]),
  );
  for (const operation of operations) {
    if (operation.op === "undone") keys.add(UNDONE_KEY);
    if (isOnBase(operation)) continue;
    const { op, path } = operation;
    for (const changed of op === "rename" ? [path, operation.from] : [path]) {
      if (op === "remove" || op === "rename" || op === "copy") keys.add(`${changed}/*`);
      for (let at = changed; !keys.has(at); at = parentPath(at)) keys.add(at);
    }
    if (keys.size > MOST_KEYS) return undefined;
  }
  const filter = new Uint8Array(Math.max(8, (keys.size * BITS_PER_KEY) / 8));
  for (const key of keys) {
    for (const bit of bitsOf(crc32(key), filter)) filter[bit >>> 3] = (filter[bit >>> 3] as number) | (1 << (bit & 7));
  }
  return filter;
}

/** A test that is false only for a commit that changed nothing at or under `paths`, and moved no folder above one. */
export function mayTouch(paths: string[]): (filter: Uint8Array) => boolean {
  const hashes = paths.map((path) => crc32(path));
  for (const path of paths) {
    for (let at = parentPath(path); at !== "/"; at = parentPath(at)) hashes.push(crc32(`${at}/*`));
  }
  return (filter) => hashes.some((hash) => holds(filter, hash));
}

/** A test that is false only for a commit that lacks one of `keys`. */
export function mayHave(keys: string[]): (filter: Uint8Array) => boolean {
  const hashes = keys.map((key) => crc32(key));
  return (filter) => hashes.every((hash) => holds(filter, hash));
}

export function tagKeys(tags: Tags): string[] {
  return Object.entries(tags).map(([name, value]) => `#${name}=${value}`);
}

export function mergedKey(workspace: string): string {
  return `@${workspace}`;
}

function holds(filter: Uint8Array, hash: number): boolean {
  return bitsOf(hash, filter).every((bit) => (filter[bit >>> 3] as number) & (1 << (bit & 7)));
}

function bitsOf(hash: number, filter: Uint8Array): number[] {
  let state = hash;
  return Array.from({ length: PROBES }, () => {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    return Math.floor((state / 2 ** 32) * filter.length * 8);
  });
}
