/** Plain files or plain objects. A bucket is reached with the mount's own endpoint and credentials. */
export type Place = { directory: string } | { bucket: string; prefix?: string };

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
}

export interface ExportOptions extends TransferOptions {
  /** The workspace's folder, or one file. Default: `/workspace`. */
  from?: string;
}
