import type { FsStat, IFileSystem } from "just-bash";

/** One part of what the shell sees: the workspace, the system files or scratch space. Paths are absolute and tidy. */
export interface Layer
  extends Required<
    Omit<
      IFileSystem,
      "readFile" | "readFileBuffer" | "readFileBytes" | "writeFile" | "appendFile" | "readdir" | "resolvePath"
    >
  > {
  writeFile(path: string, data: Uint8Array): Promise<void>;
  appendFile(path: string, data: Uint8Array): Promise<void>;
  /** A layer for which reading costs refuses a file above `maxBytes` unread. */
  readFileBuffer(path: string, maxBytes?: number): Promise<Uint8Array>;
  readRange?(path: string, start: number, end: number): Promise<Uint8Array>;
}

export interface WorkspaceLayer extends Layer {
  /** Shows a folder even where it is not stored. */
  imply(path: string): void;
  isSymlink(path: string): Promise<boolean>;
  readRange(path: string, start: number, end: number): Promise<Uint8Array>;
  /** Where other folders are laid over the workspace: whether none has a part in `path` or in what it holds. */
  isStoredAlone?(path: string): Promise<boolean>;
}

export type Dirent = Awaited<ReturnType<Layer["readdirWithFileTypes"]>>[number];

export function dirent(name: string, type: "file" | "directory" | "symlink"): Dirent {
  return { name, isFile: type === "file", isDirectory: type === "directory", isSymbolicLink: type === "symlink" };
}

export function byName(a: Dirent, b: Dirent): number {
  return a.name < b.name ? -1 : 1;
}

/** The status of something that is shown but not stored. */
export function virtualStat(path: string, type: "file" | "directory", mode: number, size = 0): FsStat {
  const isFile = type === "file";
  return { isFile, isDirectory: !isFile, isSymbolicLink: false, mode, size, mtime: new Date(0), identity: path };
}

// Told by the message, since just-bash's own errors carry no code.
const PATH_ERROR = /^(?:ENOENT|EEXIST|ENOTDIR|EISDIR|ENOTEMPTY|ELOOP|EPERM|EINVAL|ENAMETOOLONG):/;

/** Whether `error` is a true answer about a path, which a script may handle as it likes. */
export function isPathError(error: unknown): boolean {
  return error instanceof Error && PATH_ERROR.test(error.message);
}

export function isMissing(error: unknown): boolean {
  return error instanceof Error && error.message.startsWith("ENOENT:");
}

/** The result of `call`, or undefined where its path is at fault. */
export async function unlessPathError<T>(call: Promise<T>): Promise<T | undefined> {
  try {
    return await call;
  } catch (error) {
    if (isPathError(error)) return undefined;
    throw error;
  }
}
