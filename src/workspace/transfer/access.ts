import type { Reference } from "../../storage/blocks/block.ts";
import type { Content, PathChange } from "../../storage/namespace/change-set.ts";
import type { Receipt } from "../../storage/namespace/import-receipts.ts";
import type { Inode } from "../../storage/namespace/tree.ts";
import type { ObjectStore } from "../../storage/store/object-store.ts";
import type { MountConfig } from "../types.ts";

/** What import and export need of a workspace. */
export interface TransferAccess {
  readonly readonly: boolean;
  /** What lies at and under `path` at one moment, each folder before its contents. Only `path` itself is followed. */
  walk(path: string): Promise<WalkedEntry[]>;
  /** Files of one walk as one long read, in the order in which they are stored. */
  readAll(files: WalkedEntry[]): AsyncIterable<[WalkedEntry, Pieces]>;
  /** Runs `work` under the lease. What it uploads and does not apply is removed again. */
  stage(label: string, work: (stage: Stage) => Promise<void>): Promise<void>;
  ownStore(): Promise<OwnStore>;
}

/** The store that holds the workspace. */
export interface OwnStore {
  config: MountConfig;
  identity: string;
  objects: ObjectStore;
  /** What the workspace's keys start with, and its id. */
  root: string;
  workspace: string;
  kmsKeyId: string | undefined;
  /** Of the present, of kept history and of snapshots. */
  referencedKeys(): Set<string>;
}

export interface WalkedEntry extends Omit<Inode, "mtime"> {
  /** Relative to the walked path, which is itself `""`. */
  path: string;
  mtime: Date;
  /** A file's bytes as they were at the walk. */
  content: Content;
  reference: Reference | undefined;
  read(): AsyncIterable<Uint8Array>;
}

/** One file's bytes, in pieces that do not cross the end of an extent. The consumer takes them all, and changes none. */
export interface Pieces {
  next(): Promise<Uint8Array>;
}

export interface Stage {
  /** Safe to call in parallel. It waits while too much is unconfirmed; small files share blocks in order of arrival. */
  upload(source: Uint8Array | AsyncIterable<Uint8Array>): Promise<Content>;
  refer(object: Omit<Reference, "chunk">): Content;
  /** All of the changes as one commit, or none of them. Content that is gone is `ESTALE`. It can succeed only once. */
  apply(changes: PathChange[]): Promise<void>;
  /** The same for changes that come in parts. If `parts` fails, so does this, with that error. */
  applyArriving(parts: AsyncIterable<PathChange[]>): Promise<void>;
  /** A file that is known to be damaged has none. */
  receiptOf(entry: WalkedEntry): string | undefined;
  /** Never rejects: without them, the next import only has more to fetch. */
  keepReceipts(receipts: Receipt[]): Promise<void>;
}
