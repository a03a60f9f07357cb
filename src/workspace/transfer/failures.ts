import { FsError, type FsErrorCode } from "../../errors.ts";

const NAMED_AT_MOST = 20;

/** One error for all that is wrong, so that the user need not find out one run at a time. */
export function refuseAll(summary: string, faults: string[]): void {
  if (faults.length === 0) return;
  const named = faults.slice(0, NAMED_AT_MOST).join("; ");
  const rest = faults.length > NAMED_AT_MOST ? `; and ${faults.length - NAMED_AT_MOST} more` : "";
  throw new FsError("EINVAL", `${summary}: ${named}${rest}`);
}

export function changedMeanwhile(name: string): FsError {
  return new FsError("ESTALE", `'${name}' changed while it was read, so nothing was imported`, {
    cure: "try again, or exclude it",
    path: name,
  });
}

const SHARED_CODES: FsErrorCode[] = [
  "ENOENT",
  "EEXIST",
  "ENOTDIR",
  "EISDIR",
  "ELOOP",
  "EPERM",
  "EACCES",
  "EROFS",
  "EDQUOT",
  "EFBIG",
  "ENAMETOOLONG",
];

/** Gives a failure of the host's filesystem the class that every other has, and says that the path is the host's. */
export function hostError(error: unknown): unknown {
  if (!(error instanceof Error) || !("syscall" in error)) return error;
  const { code, path, message } = error as NodeJS.ErrnoException;
  const shared = SHARED_CODES.find((candidate) => candidate === code);
  const text = shared ? message.replace(`${shared}: `, "") : message;
  return new FsError(shared ?? "EIO", `${text} (on this machine)`, { path, cause: error });
}

/** For a source that has a workspace's objects and no plain file, which would import nothing. */
export function onlyWorkspaces(source: string): FsError {
  return new FsError("EINVAL", `'${source}' is a workspace, or holds some, and has no plain files to import`, {
    cure: "use copy, or export it and import the result",
    path: source,
  });
}
