/**
 * What a workspace needs of its backend. Reads and listings must see every write that has been answered.
 *
 * Throw an `FsError` for a failure that asking again cannot cure (`EACCES`, `ENODEV`, `ENOTSUP`, `EINVAL`).
 * `EIO` and any other error count as passing, and the call is repeated.
 */
export interface ObjectStore {
  /** Resolves with `undefined` only if the key is absent. A range is cut to the object's size, to nothing if need be. */
  get(key: string, options?: GetOptions): Promise<StoredObject | undefined>;
  /** Atomic, condition included. An object is durable when this resolves with `stored: true`. */
  put(key: string, body: Uint8Array, options?: PutOptions): Promise<PutResult>;
  /** One page of the keys that start with `prefix`, in ascending order. A page may be short. */
  list(prefix: string, options?: ListOptions): Promise<ListPage>;
  /** At most 1,000 keys. An absent key is no error; a key that could not be deleted is. */
  delete(keys: string[], options?: CallOptions): Promise<void>;
}

export interface CallOptions {
  signal?: AbortSignal;
  /** Call this whenever bytes move, so that a slow transfer is not taken for a stalled one. */
  onProgress?: () => void;
}

export interface GetOptions extends CallOptions {
  /** `end` is inclusive. */
  range?: { start: number; end: number };
  /** If the object has another ETag, its body is not wanted and may be left empty. A store may ignore this. */
  ifMatch?: string;
}

export interface PutOptions extends CallOptions {
  /** Store only if the key is absent. */
  ifAbsent?: boolean;
  /** Store only if the object has this ETag. */
  ifMatch?: string;
  /** The KMS key to encrypt it under. Only a bucket's workspace has one. */
  kmsKeyId?: string;
}

export interface ListOptions extends CallOptions {
  /** Only keys that sort after this one. */
  after?: string;
}

export interface StoredObject {
  body: Uint8Array;
  etag: string;
  modified: Date;
  /** The store's own time, on the same clock as `modified`. */
  now: Date;
}

export type PutResult =
  | { stored: true; etag: string }
  /** The condition failed. `resent` says that an earlier try went unanswered, so the object may be this very one. */
  | { stored: false; resent?: boolean };

export interface ListedObject {
  key: string;
  size: number;
  etag: string;
  modified: Date;
}

export interface ListPage {
  objects: ListedObject[];
  /** Whether keys follow. A page with `more` has at least one object. */
  more: boolean;
  /** The store's own time, on the same clock as `modified`. */
  now: Date;
}
