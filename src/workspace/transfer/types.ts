import type { StoreConfig } from "../../storage/store/store-config.ts";

/** How a bucket is reached, and what an export is encrypted under. */
export type BucketAccess = Omit<StoreConfig, "bucket" | "directory" | "store">;

/**
 * Plain files or plain objects. A bucket is reached as the mount's own is, but for what it names itself. One with
 * another `endpoint`, or with a `client`, gets none of the mount's options.
 */
export type Place = { directory: string } | ({ bucket: string; prefix?: string } & BucketAccess);

export interface TransferResult {
  /** Files and symlinks, those that were up to date included. */
  files: number;
  bytes: number;
  /** After an import with `delete`: the files and symlinks that it removed. */
  deleted?: number;
}

export interface TransferProgress extends Omit<TransferResult, "deleted"> {
  totalFiles: number;
  totalBytes: number;
}

export interface TransferOptions {
  /** Globs to leave out, with all that is under them. One with no slash but a last one matches at any depth. */
  exclude?: string[];
  onProgress?: (progress: TransferProgress) => void;
  signal?: AbortSignal;
}

export interface ImportOptions extends TransferOptions {
  /** The workspace's folder to fill. Default: `/workspace`. */
  to?: string;
  /** Also removes what the source lacks from that folder, but for what `exclude` matches. */
  delete?: boolean;
  /** The objects stay where they are, and are read from there. They must lie in the workspace's own bucket. */
  reference?: boolean;
}

export interface ExportOptions extends TransferOptions {
  /** The workspace's folder, or one file. Default: `/workspace`. */
  from?: string;
}
