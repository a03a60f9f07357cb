import { logCaught } from "../debug.ts";
import { FsError, type FsErrorCode, hasCode, PermissionDenied } from "../errors.ts";

export const PATH_CODES = [
  ...["ENOENT", "EEXIST", "ENOTDIR", "EISDIR", "ENOTEMPTY"],
  ...["ELOOP", "EPERM", "EINVAL", "ENAMETOOLONG"],
] as const satisfies FsErrorCode[];

/** Whether `error` is a true answer about a path, which a script may handle as it likes, and no failure of the workspace. */
export function isPathError(error: unknown): error is FsError {
  return hasCode(error, ...PATH_CODES) || error instanceof PermissionDenied;
}

/** The result of `call`, or undefined where its path is at fault. */
export async function unlessPathError<T>(call: Promise<T>): Promise<T | undefined> {
  try {
    return await call;
  } catch (error) {
    if (!isPathError(error)) throw error;
    return logCaught(error);
  }
}

export function tooLargeForText(path: string): FsError {
  const cure = "head, tail, wc, grep and rg take a file of any size";
  return new FsError("EFBIG", `'${path}' is too large for the shell, which holds a file as one string`, { cure, path });
}
