import { LRUCache } from "lru-cache";
import { scopeOf } from "./cache-folder.ts";

interface IndexEntry {
  size: number;
  owner: string;
}

type Order = LRUCache<string, IndexEntry>;

/** Never evicts by itself: a file has to be gone before its room is used again. */
function newOrder(): Order {
  return new LRUCache({ maxSize: Number.MAX_SAFE_INTEGER, sizeCalculation: (entry) => Math.max(entry.size, 1) });
}

/** What the disk cache holds, in order of use: in all, and for each owner. */
export class CacheIndex {
  readonly #all = newOrder();
  readonly #owned = new Map<string, Order>();
  readonly #scopeCounts = new Map<string, number>();

  get count(): number {
    return this.#all.size;
  }

  ids(): string[] {
    return [...this.#all.keys()];
  }

  peek(id: string): IndexEntry | undefined {
    return this.#all.peek(id);
  }

  hasScope(scope: string): boolean {
    return this.#scopeCounts.has(scope);
  }

  bytes(owner?: string): number {
    return this.#order(owner)?.calculatedSize ?? 0;
  }

  oldest(owner?: string): string | undefined {
    return this.#order(owner)?.rkeys().next().value ?? undefined;
  }

  touch(id: string): void {
    const entry = this.#all.get(id);
    if (entry) this.#owned.get(entry.owner)?.get(id);
  }

  add(id: string, entry: IndexEntry): void {
    this.delete(id);
    this.#all.set(id, entry);
    this.#owned.set(entry.owner, (this.#owned.get(entry.owner) ?? newOrder()).set(id, entry));
    this.#countScope(id, 1);
  }

  delete(id: string): void {
    const entry = this.#all.peek(id);
    if (!entry) return;
    this.#all.delete(id);
    const owned = this.#owned.get(entry.owner);
    owned?.delete(id);
    if (owned?.size === 0) this.#owned.delete(entry.owner);
    this.#countScope(id, -1);
  }

  #order(owner: string | undefined): Order | undefined {
    return owner === undefined ? this.#all : this.#owned.get(owner);
  }

  #countScope(id: string, change: number): void {
    const scope = scopeOf(id);
    const count = (this.#scopeCounts.get(scope) ?? 0) + change;
    if (count > 0) this.#scopeCounts.set(scope, count);
    else this.#scopeCounts.delete(scope);
  }
}
