import { FsError } from "../errors.ts";
import type { OutputChunk } from "./processes.ts";

/** How many ended processes are remembered, besides those whose writes are still to be committed. */
export const ENDED_KEPT = 50;

/** Stands in a log for what its cap has removed. */
export const DROPPED: OutputChunk = { stream: "stderr", text: "[Earlier output was dropped]\n" };

/** Whatever the workspace's reason, a process whose writes it has refused is `ESTALE`: they will never be saved. */
export function refusal(error: FsError): FsError {
  if (!["EDQUOT", "EFBIG", "EROFS"].includes(error.code)) return error;
  const reason = `the process's writes were refused: ${error.code}: ${error.reason}`;
  return new FsError("ESTALE", reason, { cure: error.cure, path: error.path, cause: error });
}

/** Settles as `promise` does, or rejects at once at an abort. */
export function unlessAborted<T>(promise: Promise<T>, signal: AbortSignal | undefined): Promise<T> {
  if (!signal) return promise;
  return new Promise((resolve, reject) => {
    const abort = (): void => reject(signal.reason);
    if (signal.aborted) abort();
    signal.addEventListener("abort", abort);
    promise.then(resolve, reject).finally(() => signal.removeEventListener("abort", abort));
  });
}
