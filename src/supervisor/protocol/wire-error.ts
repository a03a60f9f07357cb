// How an error crosses the connection.

import { FsError, type FsErrorCode } from "../../errors.ts";

const TEXT_LENGTH = 4096;
/** Three texts, of which JSON may spell each character in six bytes. */
export const ERROR_BYTES: number = 20 * TEXT_LENGTH;

const KNOWN: Record<FsErrorCode, true> = {
  ENOENT: true,
  EEXIST: true,
  ENOTDIR: true,
  EISDIR: true,
  ENOTEMPTY: true,
  ELOOP: true,
  EPERM: true,
  EINVAL: true,
  ENAMETOOLONG: true,
  EROFS: true,
  EBUSY: true,
  ESTALE: true,
  EIO: true,
  EACCES: true,
  ENODEV: true,
  ENOTSUP: true,
  EBADMSG: true,
  EDQUOT: true,
  EFBIG: true,
  EBADF: true,
};

/** A machine's text, fit for an error or a terminal: bounded, and with control characters spelled out. */
export function safeText(text: string, length: number = TEXT_LENGTH): string {
  const spell = (character: string): string => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return text.slice(0, length).replace(/[\p{Cc}\u2028-\u202e\u2066-\u2069]/gu, spell);
}

export function errorToWire(error: unknown): object {
  const cut = (text: unknown, length = TEXT_LENGTH): string | undefined =>
    typeof text === "string" ? text.slice(0, length) : undefined;
  if (error instanceof FsError) {
    return { isOurs: true, code: error.code, reason: cut(error.reason), cure: cut(error.cure), path: cut(error.path) };
  }
  if (!(error instanceof Error)) return { reason: cut(String(error)) };
  const { code, message, syscall, path } = error as NodeJS.ErrnoException;
  return { code: cut(code, 64), reason: cut(message), syscall: cut(syscall, 64), path: cut(path) };
}

/** Takes anything. What is neither ours nor the system's becomes `EIO`. */
export function errorFromWire(sent: unknown): Error {
  const fields: Record<string, unknown> = Object(sent);
  const [code = "", reason = "an unknown failure", cure, path, syscall] = ["code", "reason", "cure", "path", "syscall"]
    .map((name) => fields[name])
    .map((value) => (typeof value === "string" ? safeText(value) : undefined));
  if (fields.isOurs === true) {
    return new FsError(Object.hasOwn(KNOWN, code) ? (code as FsErrorCode) : "EIO", reason, { cure, path });
  }
  if (!/^E[A-Z0-9_]{1,63}$/.test(code)) return new FsError("EIO", reason);
  return Object.assign(new Error(reason), { code }, syscall && { syscall }, path && { path });
}
