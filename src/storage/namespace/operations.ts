/** A run of a file's bytes. A chunk never changes, and keeps its number wherever it is stored. */
export type Extent = [chunk: number, length: number];

/** A copy numbers the chunks of a reference's bytes down from the reference's own number times this. */
export const CHUNKS_PER_REFERENCE: number = 2 ** 24;

/** The number that is taken for as long as `chunk` exists. */
export function numberTakenBy(chunk: number): number {
  return chunk < 0 ? Math.floor(-chunk / CHUNKS_PER_REFERENCE) : chunk;
}

/**
 * One change to the namespace, as the log stores it. Paths are canonical: no symlink, `.` or `..`.
 * `time` becomes the mtime of what is made or written, unless `mtime` is given, and of folders whose entries change.
 */
export type Operation =
  | { op: "mkdir"; path: string; time: number; mode: number }
  /** Creates a file with `mode`, or replaces the contents of one and leaves its mode. */
  | { op: "write"; path: string; time: number; mode: number; mtime?: number; extents: Extent[] }
  | { op: "append"; path: string; time: number; extents: Extent[] }
  | { op: "symlink"; path: string; time: number; mtime?: number; target: string }
  | { op: "link" | "rename" | "copy"; path: string; time: number; from: string }
  | { op: "remove"; path: string; time: number }
  | { op: "attributes"; path: string; mode?: number; mtime?: number }
  | BaseOperation;

/** A workspace that has been merged into this one. */
export interface MergeSource {
  prefix: string;
  /** The key of the fork's marker, without which the base is of no more use. */
  marker: string;
  /** The revision of it that the base is at every path, or 0 after a merge or an undo of only some. */
  revision: number;
}

/** What one path held in a merge's base. */
export interface BaseEntry {
  type: "file" | "directory" | "symlink" | "absent" | "unknown";
  mode?: number;
  mtime?: number;
  target?: string;
  extents?: Extent[];
  /** The source's revision whose merge set it. */
  at?: number;
  /** The `at` of the entry that the source itself had then, for merges the other way. 0 if it had none. */
  seen?: number;
  /** The receiver has kept its own in place of it, so the two never had it in common. */
  declined?: true | undefined;
}

/** A change to the base of the merges from the workspace `source`. No file changes. */
export type BaseOperation =
  /** Without `from`, it forgets that workspace. */
  | { op: "merged"; path: "/"; source: string; from?: MergeSource | undefined }
  /** Without `type`, the path is as in the snapshot that the two have in common. */
  | ({ op: "base"; path: string; source: string } & Partial<BaseEntry>)
  /**
   * For merges of format 1, which only their commits' labels tell of: the commits after revision `after` have been taken
   * back, up to `last` or else all.
   */
  | { op: "undone"; path: "/"; after: number; last?: number };

export function isOnBase(operation: Operation): operation is BaseOperation {
  return operation.op === "base" || operation.op === "merged" || operation.op === "undone";
}

export function extentsOf(operation: Operation): Extent[] {
  return ("extents" in operation && operation.extents) || [];
}

export function chunksIn(operations: Operation[]): number[] {
  return operations.flatMap((operation) => extentsOf(operation).map(([chunk]) => chunk));
}

export function sizeOf(extents: readonly Extent[]): number {
  return extents.reduce((size, [, length]) => size + length, 0);
}
