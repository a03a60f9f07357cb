import { createHash, randomUUID } from "node:crypto";
import { LRUCache } from "lru-cache";
import type { Tuning } from "../../limits.ts";
import type { Runtime } from "../../runtime.ts";
import type { KeySpace } from "../blocks/block.ts";
import { BlockReader } from "../blocks/block-reader.ts";
import { Cache, createMemoryCache, NO_DISK } from "../blocks/cache.ts";
import type { ObjectStore } from "../store/object-store.ts";
import type { StoreTraits } from "../store/store-traits.ts";
import { BackgroundFailures, type OnOutcome } from "./background-failures.ts";
import { FOLDER, recordName } from "./format/names.ts";

export interface Backend {
  /** Already retrying. */
  objects: ObjectStore;
  /** The same text for the same store, in any process. */
  identity: string;
  traits: StoreTraits;
  description: string;
  cache: Cache;
  runtime: Runtime;
  tuning: Tuning;
  /** A thread has none: its failures go to the work that started it. */
  onOutcome?: OnOutcome;
}

/** What tells another thread of a workspace's store, but for the means of reaching it. */
export type Address = Pick<Backend, "identity" | "description" | "tuning"> & { prefix: string };

const KNOWN_RECORDS = 20_000;
/** Stands for the id of a record that has not been read, so that nothing that others have cached is taken for it. */
const THIS_PROCESS = randomUUID();

/** One prefix of one store, and the means of reaching it. */
export class WorkspaceStore {
  readonly objects: ObjectStore;
  readonly traits: StoreTraits;
  readonly cache: Cache;
  readonly runtime: Runtime;
  readonly tuning: Tuning;
  readonly reader: BlockReader;
  readonly background: BackgroundFailures;
  readonly prefix: string;
  /** What every key of the workspace starts with. */
  readonly root: string;
  /** What the cache scope of every workspace that has lived here starts with. */
  readonly scopePrefix: string;
  /** What `objects` puts under, unless a put names a key itself. Whoever writes sets it from the workspace's policy. */
  kmsKeyId: string | undefined;
  readonly #backend: Backend;
  readonly #recordIds = new LRUCache<string, string>({ maxSize: KNOWN_RECORDS, sizeCalculation: () => 1 });
  /** After a backup of the store is put back, the names of records repeat. Those of packs do not. */
  readonly #versionOf = (name: string): string =>
    name.startsWith("log/") ? `#${this.#recordIds.get(name) ?? THIS_PROCESS}` : "";

  constructor(backend: Backend, prefix: string) {
    this.#backend = backend;
    const { objects } = backend;
    this.objects = {
      ...objects,
      put: (key, body, options) => objects.put(key, body, { kmsKeyId: this.kmsKeyId, ...options }),
    };
    this.traits = backend.traits;
    this.cache = backend.cache;
    this.runtime = backend.runtime;
    this.tuning = backend.tuning;
    this.reader = new BlockReader(backend.objects, backend.cache, backend.runtime);
    this.prefix = prefix;
    this.background = new BackgroundFailures(this.description, backend.runtime, backend.onOutcome);
    this.root = prefix === "" ? `${FOLDER}/` : `${prefix}/${FOLDER}/`;
    const place = createHash("sha256").update(JSON.stringify([backend.identity, prefix]));
    this.scopePrefix = `${place.digest("hex").slice(0, 32)}-`;
  }

  get address(): Address {
    const { identity, description, tuning } = this.#backend;
    return { identity, description, tuning, prefix: this.prefix };
  }

  get description(): string {
    return this.prefix === "" ? this.#backend.description : `${this.#backend.description}/${this.prefix}`;
  }

  keySpace(workspace: string): KeySpace {
    return { root: this.root, scope: this.scopePrefix + workspace, versionOf: this.#versionOf };
  }

  /** Lets the cache know a record's inline data by its id. */
  noteRecord({ seq, id }: { seq: number; id: string }): void {
    this.#recordIds.set(recordName(seq), id);
  }

  /** Another prefix of the same store. */
  at(prefix: string): WorkspaceStore {
    return new WorkspaceStore(this.#backend, prefix);
  }

  uncached(): WorkspaceStore {
    return new WorkspaceStore(
      { ...this.#backend, cache: new Cache(NO_DISK, createMemoryCache(1), () => 0) },
      this.prefix,
    );
  }
}
