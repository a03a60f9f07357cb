import { FsError } from "../errors.ts";

export function asFailure(error: unknown): FsError {
  if (error instanceof FsError) return error;
  return new FsError("EIO", error instanceof Error ? error.message : String(error), { cause: error });
}
