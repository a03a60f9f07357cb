import type { S3CachedFs, Workspace } from "../workspace/index.ts";

export type FileType = "file" | "directory" | "symlink";

/** What resolving a path needs to know of each name on the way. */
export interface FileKind {
  type: FileType;
  mode: number;
}

export interface FileStatus extends FileKind {
  /** How many names it has. A folder counts its `.`, and the `..` of each folder in it. */
  nlink: number;
  size: number;
  mtime: Date;
  /** The same text for all names of one file. */
  identity: string;
}

export interface FolderEntry {
  name: string;
  type: FileType;
}

/** Where a workspace holds a path, for streams and searches, which are quicker there. */
export interface StoredPath {
  filesystem: S3CachedFs;
  workspace: Workspace;
  path: string;
}

/**
 * A tree of files, as commands, searches and tools see it. Paths are absolute and tidy, and every failure is an
 * `FsError`. `writeFile`, `appendFile`, `cp`, `rename`, `symlink` and `link` create missing parents. `OwnerFiles`
 * alone has Linux's rules instead.
 */
export interface Vfs {
  exists(path: string): Promise<boolean>;
  stat(path: string): Promise<FileStatus>;
  lstat(path: string): Promise<FileStatus>;
  /** A cheaper `lstat`, without the cost of an error where the path is absent. */
  lookup(path: string): Promise<FileKind | undefined>;
  realpath(path: string): Promise<string>;
  readlink(path: string): Promise<string>;
  /** Sorted by name. */
  readdir(path: string): Promise<FolderEntry[]>;
  /** Where reading costs, a file above `maxBytes` is refused unread. */
  readFile(path: string, maxBytes?: number): Promise<Uint8Array>;
  /** `end` is exclusive. */
  readRange(path: string, start: number, end: number): Promise<Uint8Array>;
  /** From memory, in no order. */
  allPaths(): string[];
  /** Undefined unless a workspace alone says what `path` is and what it holds. */
  stored(path: string): Promise<StoredPath | undefined>;

  writeFile(path: string, data: Uint8Array): Promise<void>;
  appendFile(path: string, data: Uint8Array): Promise<void>;
  /** An empty file, where nothing is. */
  createFile(path: string, mode: number): Promise<void>;
  mkdir(path: string, options?: { recursive?: boolean; mode?: number }): Promise<void>;
  /** Without `recursive`, it takes an empty folder too. */
  rm(path: string, options?: { recursive?: boolean; force?: boolean }): Promise<void>;
  cp(from: string, to: string, options?: { recursive?: boolean }): Promise<void>;
  rename(from: string, to: string): Promise<void>;
  symlink(target: string, path: string): Promise<void>;
  link(existing: string, path: string): Promise<void>;
  chmod(path: string, mode: number): Promise<void>;
  utimes(path: string, atime: Date, mtime: Date): Promise<void>;
}

export type Method = Exclude<keyof Vfs, "allPaths">;

/** For each call: whether it changes the tree, whether it follows a symlink at its path's end, and its name in errors. */
export const METHODS: Record<Method, { writes: boolean; follows: boolean; syscall: string }> = {
  exists: { writes: false, follows: true, syscall: "access" },
  stat: { writes: false, follows: true, syscall: "stat" },
  lstat: { writes: false, follows: false, syscall: "lstat" },
  lookup: { writes: false, follows: false, syscall: "lstat" },
  realpath: { writes: false, follows: true, syscall: "realpath" },
  readlink: { writes: false, follows: false, syscall: "readlink" },
  readdir: { writes: false, follows: true, syscall: "scandir" },
  readFile: { writes: false, follows: true, syscall: "open" },
  readRange: { writes: false, follows: true, syscall: "open" },
  stored: { writes: false, follows: true, syscall: "open" },
  writeFile: { writes: true, follows: true, syscall: "open" },
  appendFile: { writes: true, follows: true, syscall: "open" },
  createFile: { writes: true, follows: false, syscall: "open" },
  mkdir: { writes: true, follows: false, syscall: "mkdir" },
  rm: { writes: true, follows: false, syscall: "rm" },
  cp: { writes: true, follows: true, syscall: "cp" },
  rename: { writes: true, follows: false, syscall: "rename" },
  symlink: { writes: true, follows: false, syscall: "symlink" },
  link: { writes: true, follows: false, syscall: "link" },
  chmod: { writes: true, follows: true, syscall: "chmod" },
  utimes: { writes: true, follows: true, syscall: "utime" },
};

export function byName(a: FolderEntry, b: FolderEntry): number {
  return a.name < b.name ? -1 : 1;
}

/** The status of something that is shown but not stored. */
export function virtualStatus(path: string, type: FileType, mode: number, size = 0): FileStatus {
  return { type, mode, nlink: type === "directory" ? 2 : 1, size, mtime: new Date(0), identity: path };
}
