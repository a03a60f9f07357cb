// What the JSON API answers. The page imports these too, so this file imports nothing. Times are in ISO 8601.

export type Tags = Record<string, string>;
export type EntryType = "file" | "directory" | "symlink";
export type OnConflict = "stop" | "ours" | "theirs" | "markers";

export interface Failure {
  error: { code: string; message: string };
}

export interface Summary {
  revision: number;
  /** The oldest revision that history keeps. What led to it has been collected, unless it is 0. */
  oldest: number;
  files: number;
  bytes: number;
  write: boolean;
  shell: boolean;
  forks: boolean;
  /** Only from `s3cfs ui`: where the workspace lies, and the place that it was chosen from. */
  name?: string;
  place?: string | undefined;
}

export interface Commit {
  revision: number;
  time: string;
  label?: string;
  exitCode?: number;
  tags?: Tags;
  process?: string;
  background?: true;
}

export interface Commits {
  commits: Commit[];
  /** The `before` of the next page. Absent on the last. */
  next?: number | undefined;
}

export interface Size {
  revision: number;
  files: number;
  /** Those among them that git ignores, or that lie in `.git`. */
  folded?: number;
  /** Of the others, if they are few and small. */
  insertions?: number;
  deletions?: number;
  /** The commit is very large, and `files` counts the paths that it names. */
  approximate?: true;
}

export interface Sizes {
  sizes: Size[];
}

export interface FileInfo {
  type: EntryType;
  size: number;
  mode: number;
  target?: string | undefined;
}

/** One side of a change. */
export interface Version extends FileInfo {
  /** The parameters of `raw` that give its bytes. */
  raw?: { path: string; at: number; fork?: string | undefined } | undefined;
}

export interface FileChange {
  path: string;
  kind: "added" | "modified" | "deleted" | "renamed";
  from?: string | undefined;
  fold?: "ignored" | "git" | undefined;
  before?: Version | undefined;
  after?: Version | undefined;
  insertions?: number;
  deletions?: number;
  /** The hunks of a unified diff. */
  patch?: string;
  /** Why there is no `patch`. A `long` one comes when it is asked for as `file`. */
  omitted?: "binary" | "huge" | "long" | "stale";
}

export interface Changes {
  files: FileChange[];
  /** How many changes are not folded, and how many are. */
  total: number;
  folded: number;
  /** The `offset` of the next page. Absent on the last. */
  next?: number | undefined;
  /** Of one commit: the revision before it. */
  parent?: number | undefined;
}

/** The revisions that a preview was made from. */
export interface Seen {
  revision: number;
  /** That of the fork, or of the snapshot that would be restored. */
  source?: number | undefined;
}

export interface Preview extends Changes {
  /** The first 1,000 of each, and how many there are. */
  conflicts: string[];
  conflictCount: number;
  skipped: string[];
  skippedCount: number;
  /** A conflict would stop the call. */
  stopped: boolean;
  seen: Seen;
}

export interface Applied {
  /** The newest after the call. */
  revision: number;
  /** False if an undo or a merge found nothing to change. A restore is always a commit. */
  changed: boolean;
  conflicts: string[];
  skipped: string[];
}

export interface Entry extends FileInfo {
  name: string;
  mtime: string;
}

export interface Found extends FileInfo {
  path: string;
  revision: number;
  mtime: string;
  /** Of a folder: a page of them, folders first. */
  entries?: Entry[];
  total?: number;
  next?: number | undefined;
  /** Of a file that is text: all of it, or if it is `truncated` its first lines. */
  text?: string | undefined;
  truncated?: true | undefined;
}

export interface Snapshot {
  name: string;
  revision: number;
  time: string;
}

export interface Snapshots {
  snapshots: Snapshot[];
}

export interface Forks {
  forks: string[];
}

export interface Process {
  id: string;
  command: string;
  service?: string | undefined;
  startedAt: string;
  state: "running" | "exited" | "lost";
  exitCode?: number;
  signal?: string;
  timedOut?: boolean;
  /** It has ended, and its writes have yet to be committed. */
  unsaved: boolean;
  /** The code of the error that kept its writes from being committed. */
  failure?: string | undefined;
}

export interface Processes {
  processes: Process[];
}

export interface Logs {
  /** As it was before the chunks were read. */
  process: Process;
  chunks: { stream: "stdout" | "stderr"; text: string }[];
  /** For the next call. Absent while there has been no output. */
  cursor?: string | undefined;
  /** There was more than one answer holds: after the chunks, or with `tail` before them. */
  more: boolean;
}

export interface Place {
  place: string;
}

export interface Workspaces {
  workspaces: { prefix: string; lastWrite: string; lastRead?: string; storedBytes: number; forkOf?: string }[];
  next?: number | undefined;
}
