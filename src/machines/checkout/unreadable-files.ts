import type { StaleReference } from "../../errors.ts";
import { isWithin } from "../../paths.ts";
import type { Mirror, StoredEntry } from "../../workspace/index.ts";

/**
 * The workspace's files that the checkout lacks, because the objects that they refer to have changed or gone. They are in
 * no manifest, so no scan takes them for removed.
 */
export class UnreadableFiles {
  readonly #mirror: Mirror;
  readonly #files = new Map<string, { chunk: number | undefined; key: string }>();

  constructor(mirror: Mirror) {
    this.#mirror = mirror;
  }

  add(path: string, { extents }: StoredEntry, { key }: StaleReference): void {
    this.#files.delete(path);
    this.#files.set(path, { chunk: extents[0]?.[0], key });
  }

  /** For one that the checkout has after all. */
  delete(path: string): void {
    this.#files.delete(path);
  }

  /** Whether the workspace still has that very file there. */
  has(path: string): boolean {
    const file = this.#files.get(path);
    return file !== undefined && this.#mirror.entry(path)?.extents[0]?.[0] === file.chunk;
  }

  holdsAny(folder: string): boolean {
    for (const path of this.#files.keys()) if (isWithin(path, folder)) return true;
    return false;
  }

  /** Each with the key of its object. The one that was asked for last comes last. */
  list(): { path: string; key: string }[] {
    for (const path of this.#files.keys()) if (!this.has(path)) this.#files.delete(path);
    return Array.from(this.#files, ([path, { key }]) => ({ path, key }));
  }
}
