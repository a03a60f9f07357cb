import type { Content, PathChange } from "../../storage/namespace/change-set.ts";
import type { Inode } from "../../storage/namespace/tree.ts";
import type { Bucket, BucketPlace } from "../../storage/store/plain-bucket.ts";

/** What import and export need of a workspace. */
export interface TransferAccess {
  readonly readonly: boolean;
  /** What lies at and under `path` at one moment, each folder before its contents. Only `path` itself is followed. */
  walk(path: string): Promise<WalkedEntry[]>;
  /** Files of one walk as one long read, in the order in which they are stored. */
  readAll(files: WalkedEntry[]): AsyncIterable<[WalkedEntry, Pieces]>;
  /** Runs `work` under the lease. What it uploads and does not apply is removed again. */
  stage(label: string, work: (stage: Stage) => Promise<void>): Promise<void>;
  /** Reaches plain objects with the mount's own endpoint and credentials. */
  withBucket<T>(place: BucketPlace, work: (bucket: Bucket) => Promise<T>): Promise<T>;
}

export interface WalkedEntry extends Omit<Inode, "mtime"> {
  /** Relative to the walked path, which is itself `""`. */
  path: string;
  mtime: Date;
  /** A file's bytes as they were at the walk. */
  content: Content;
  read(): AsyncIterable<Uint8Array>;
}

/** One file's bytes, a piece for each of its extents. The consumer takes them all, and changes none. */
export interface Pieces {
  next(): Promise<Uint8Array>;
}

export interface Stage {
  /** Safe to call in parallel. It waits while too much is unconfirmed; small files share blocks in order of arrival. */
  upload(source: Uint8Array | AsyncIterable<Uint8Array>): Promise<Content>;
  /** Whether `apply` would take this content now. A walked file's is gone once no file has it. */
  holds(content: Content): boolean;
  /** All of the changes as one commit, or none of them. Content that is gone is `ESTALE`. It can succeed only once. */
  apply(changes: PathChange[]): Promise<void>;
}
