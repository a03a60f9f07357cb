import { FsError } from "../../errors.ts";

export function noPipeError(): FsError {
  return new FsError("EINVAL", "the process has no pipe for its input", { cure: 'spawn it with `stdin: "pipe"`' });
}

export function noTerminalError(): FsError {
  return new FsError("EINVAL", "the process has no terminal", { cure: "spawn it with `tty`" });
}
