const PATH_WORDING = {
  ENOENT: "no such file or directory",
  EEXIST: "file already exists",
  ENOTDIR: "not a directory",
  EISDIR: "illegal operation on a directory",
  ENOTEMPTY: "directory not empty",
  ELOOP: "too many symbolic links encountered",
  EPERM: "operation not permitted",
  EINVAL: "invalid argument",
  ENAMETOOLONG: "name too long",
  EROFS: "read-only file system",
} as const;

export type FsErrorCode =
  | keyof typeof PATH_WORDING
  | "EBUSY"
  | "ESTALE"
  | "EIO"
  | "EACCES"
  | "ENODEV"
  | "ENOTSUP"
  | "EBADMSG"
  | "EDQUOT"
  | "EFBIG"
  | "EBADF";

const BRAND = Symbol.for("s3-bun-cached-fs.FsError");

/** Every failure of a workspace. `code` says what the caller should do; docs/reference/api.md has the table. */
export class FsError extends Error {
  override readonly name: string = "FsError";
  readonly code: FsErrorCode;
  /** What went wrong. The message is the code, this, and the cure. */
  readonly reason: string;
  /** What to do about it, where that is known. */
  readonly cure?: string;
  readonly path?: string;

  constructor(code: FsErrorCode, reason: string, details: { cure?: string; path?: string; cause?: unknown } = {}) {
    const { cure, path, cause } = details;
    super(`${code}: ${reason}${cure ? `; ${cure}` : ""}`, cause === undefined ? undefined : { cause });
    this.code = code;
    this.reason = reason;
    if (cure !== undefined) this.cure = cure;
    if (path !== undefined) this.path = path;
  }

  static {
    Object.defineProperty(FsError.prototype, BRAND, { value: true });
  }

  /** Mounts outlive a development server's reload of this module, and so do the errors that they throw. */
  static override [Symbol.hasInstance](value: unknown): boolean {
    // biome-ignore lint/complexity/noThisInStatic: a subclass keeps the ordinary test
    if (this !== FsError) return Function.prototype[Symbol.hasInstance].call(this, value);
    return value instanceof Object && BRAND in value;
  }
}

/** An error in Node's own words, which just-bash matches on. */
export function pathError(
  code: keyof typeof PATH_WORDING,
  syscall: string,
  path: string,
  destination?: string,
): FsError {
  const arrow = destination === undefined ? "" : ` -> '${destination}'`;
  return new FsError(code, `${PATH_WORDING[code]}, ${syscall} '${path}'${arrow}`, { path });
}

/** A file's mode forbids the call. Any other `EACCES` is the store's, and a failure of the workspace. */
export class PermissionDenied extends FsError {
  constructor(syscall: string, path: string) {
    super("EACCES", `permission denied, ${syscall} '${path}'`, { path });
  }
}

export function damaged(key: string, fault: string, cause?: unknown): FsError {
  return new FsError("EBADMSG", `the object '${key}' ${fault}`, { cure: "run check to see what this affects", cause });
}

/** `what` follows the key, as in "is in format 3". */
export function newerFormat(key: string, what: string): FsError {
  return new FsError("ENOTSUP", `'${key}' ${what}, which this release cannot read`, {
    cure: "upgrade s3-bun-cached-fs",
  });
}

/** A referenced object has changed or gone. That is a failure of one file, and not of the workspace. */
export class StaleReference extends FsError {
  readonly key: string;

  constructor(key: string, path?: string) {
    const context = path === undefined ? "" : `cannot read '${path}': `;
    const reason = `${context}the object '${key}' has changed or gone since it was imported by reference`;
    super("ESTALE", reason, { cure: "import it again", path });
    this.key = key;
  }
}

/** The workspace that a mount had opened has been destroyed. */
export class WorkspaceGone extends FsError {
  constructor(description: string) {
    super("ENODEV", `the workspace at ${description} has been destroyed`, { cure: "mount it again for a new one" });
  }
}

/** The same failure, told from further up: `context` goes before its reason. */
export function inContext(context: string, error: FsError, path: string | undefined = error.path): FsError {
  return new FsError(error.code, `${context}: ${error.reason}`, { cure: error.cure, path, cause: error.cause });
}

export function hasCode(error: unknown, ...codes: FsErrorCode[]): error is FsError {
  return error instanceof FsError && codes.includes(error.code);
}

export function asFailure(error: unknown): FsError {
  if (error instanceof FsError) return error;
  return new FsError("EIO", error instanceof Error ? error.message : String(error), { cause: error });
}
