import { debuglog } from "node:util";
import { FsError } from "./errors.ts";

/** Prints a line on stderr under `NODE_DEBUG=s3cfs`. */
export const debug: ReturnType<typeof debuglog> = debuglog("s3cfs");

/** Gives an error that is caught, and not thrown on, its line in the debug log. Fits `promise.catch`. */
export function logCaught(error: unknown): undefined {
  // Described only if the line is printed. Bun has no `debug.enabled`.
  debug("caught %s", { toString: () => JSON.stringify(describe(error)) });
}

/** `handler`, for an error that has first had its line. */
export function logging<E, T>(handler: (error: E) => T): (error: E) => T {
  return (error) => {
    logCaught(error);
    return handler(error);
  };
}

/** `Promise.allSettled`, with a line for each rejection. */
export async function allSettled<T>(work: Iterable<T>): Promise<PromiseSettledResult<Awaited<T>>[]> {
  const results = await Promise.allSettled(work);
  for (const result of results) if (result.status === "rejected") logCaught(result.reason);
  return results;
}

/** For work whose failure may cost time and never a result. */
export function quietly<T>(work: () => T): T | undefined {
  try {
    return work();
  } catch (error) {
    return logCaught(error);
  }
}

/** Only our own and the system's messages are shown. Any other may quote a credential or a variable's value. */
function describe(error: unknown): string {
  if (!(error instanceof Error)) return `a thrown ${typeof error}`;
  const { name, message, code, syscall, stack = "" } = error as NodeJS.ErrnoException;
  const what = error instanceof FsError || syscall ? message : [name, code].filter(Boolean).join(" ");
  const origin = /^\s+(at .*)/m.exec(stack.replace(message, ""))?.[1];
  return origin ? `${what} ${origin}` : what;
}
