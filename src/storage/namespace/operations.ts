/** A run of a file's bytes. A chunk never changes, and keeps its number wherever it is stored. */
export type Extent = [chunk: number, length: number];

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
  | { op: "attributes"; path: string; mode?: number; mtime?: number };

export function sizeOf(extents: readonly Extent[]): number {
  return extents.reduce((size, [, length]) => size + length, 0);
}
