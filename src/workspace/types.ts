import type { FsError } from "../errors.ts";
import type { Tags } from "../storage/log/format/record.ts";
import type { StoreConfig } from "../storage/store/store-config.ts";

export interface ManagerConfig {
  /** Default: `s3cfs` in the user's cache folder. Created with mode 0700. */
  cacheRoot?: string;
  /** What all mounts together may keep on disk. Default: 1 GiB. */
  cacheBytes?: number;
  /** Holds the checkouts on which real programs run. Default: `s3cfs/checkouts` in the user's data folder. */
  checkoutRoot?: string;
  /** What all idle checkouts together may keep on disk. Default: 10 GiB. */
  checkoutBytes?: number;
  /** A failure that no call can report: collection, a checkpoint, an idle close. Default: a process warning. */
  onError?(error: FsError, context: { workspace: string; task: string }): void;
}

/** A commit's number or a snapshot's name. */
export type Revision = number | string;

/** From that revision on, or what the commits with these tags changed. */
export type Range = Revision | { tags: Tags };

/** Which paths count. */
export interface Scope {
  /** Only this, and what lies under it. */
  path?: string;
  /** Globs as those of `importFrom`, matched from /workspace. */
  exclude?: string[];
}

export interface PatchOptions extends Scope {
  /** Also the files that git ignores. */
  ignored?: boolean;
}

export interface WatchOptions extends Scope {
  /** Default: the present. */
  after?: number;
  signal?: AbortSignal;
}

export interface MountConfig extends StoreConfig {
  /** A label for errors, status and the lease; never a path. */
  name?: string;
  /** Default: `readwrite`, which creates the workspace on first use. */
  mode?: "readwrite" | "readonly";
  /** `a/b`, `/a/b/` and `a//b` are one workspace. */
  prefix?: string;
  /** This mount's share of the manager's cache. */
  cacheBytes?: number;
  /** How long a store that makes no progress is retried. Default: 30,000. */
  storeTimeoutMs?: number;
  /** Default: 15,000. */
  leaseMs?: number;
  /** How long to wait for another writer. Default: 0, and twice `leaseMs` under Flue. */
  leaseWaitMs?: number;
  /** `lazy`: the lease is taken by the first write, so a mount that only reads puts nothing. Default: `eager`. */
  lease?: "eager" | "lazy";
  /** An unused mount is closed after this, and reopened by the next call. Default: never. */
  idleMs?: number;
  /**
   * A write past either gets `EDQUOT`. Deleting always works.
   * The workspace remembers this, `history`, `kmsKeyId` and `protect`. A field that is left out stays, and null clears it.
   */
  quota?: { bytes?: number | null; files?: number | null } | null;
  /** How long revisions are kept (default: 7 days), and whether a command's text is (default: true). */
  history?: { keepMs?: number | null; commands?: boolean | null } | null;
  /** `s3cfs prune` never takes it. */
  protect?: boolean | null;
  /** Opens the past, read-only. */
  at?: Revision;
  /** A new or destroyed `prefix` starts as a fork of this snapshot, in the same store. */
  from?: { prefix: string; snapshot: string };
}

export interface Stat {
  type: "file" | "directory" | "symlink";
  size: number;
  /** Permission bits. */
  mode: number;
  mtime: Date;
  ino: number;
  nlink: number;
}

/** One a command or batch. Parallel ones may share a revision. */
export interface Commit {
  revision: number;
  time: Date;
  label?: string;
  exitCode?: number;
  /** Absent when it has none. */
  tags?: Tags;
  /** The id of the spawned process that made it. */
  process?: string;
  /** The work of processes that no call was waiting for. */
  background?: true;
}

export interface MergeOptions {
  /** Says what would happen, and changes nothing. */
  dryRun?: boolean;
  /** `ours` is the workspace that receives. `markers` is for text, and any other conflict still stops. Default: `stop`. */
  onConflict?: "stop" | "ours" | "theirs" | "markers";
}

export interface MergeResult {
  /** False after a dry run, and when a conflict stopped it. Then nothing has changed. */
  applied: boolean;
  /** None if a conflict stopped it. */
  changes: Change[];
  /** The paths that both sides changed, also where `onConflict` has settled that. */
  conflicts: string[];
  /** Of a revert: what it would have changed, and left as the background's. Absent when there is none. */
  skipped?: string[];
}

export interface Change {
  path: string;
  type: Stat["type"];
  kind: "added" | "modified" | "deleted";
}

export interface Snapshot {
  name: string;
  revision: number;
  time: Date;
}

export interface Stats {
  /** Files and symlinks. Hard links to one file count once. */
  files: number;
  bytes: number;
  requests: Record<"get" | "put" | "list" | "delete", number>;
  cache: { bytes: number; hits: number; misses: number };
}
