import { FsError, type FsErrorCode } from "../../errors.ts";

const REASONS: Partial<Record<FsErrorCode, string>> = {
  ENOENT: "No such file or directory",
  EEXIST: "File exists",
  ENOTDIR: "Not a directory",
  EISDIR: "Is a directory",
  ENOTEMPTY: "Directory not empty",
  ELOOP: "Too many levels of symbolic links",
  EACCES: "Permission denied",
  EPERM: "Operation not permitted",
  EINVAL: "Invalid argument",
  ENAMETOOLONG: "File name too long",
  EROFS: "Read-only file system",
  EDQUOT: "Disk quota exceeded",
};

/** GNU's words for an error about a path. */
export function reasonOf(error: unknown): string | undefined {
  return error instanceof FsError ? REASONS[error.code] : undefined;
}
