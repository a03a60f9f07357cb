import { logCaught } from "../debug.ts";

/** Lets a server send a command, the requests that prepare its checkout, and its scan, all without waiting for an answer. */
export class Gate {
  /** A request has found the checkout other than the server thought, so those behind it are refused. */
  isSpoiled = false;
  /** True if the command may start, and false if it never will. */
  readonly opened: PromiseWithResolvers<boolean> = Promise.withResolvers();
  /** The command has ended. */
  readonly passed: PromiseWithResolvers<void> = Promise.withResolvers();
}

/** Older ones are long done with, since a server prepares for one command at a time. */
const KEPT = 16;

const gates = new Map<string, Gate>();

/** Whichever request names it first makes it. */
export function gateOf(id: string): Gate {
  const gate = gates.get(id) ?? new Gate();
  gates.set(id, gate);
  for (const old of [...gates.keys()].slice(0, -KEPT)) gates.delete(old);
  return gate;
}

/** Rejects once `signal` has aborted. */
export function unlessClosed<T>(promise: Promise<T>, signal: AbortSignal): Promise<T> {
  const closed = new Promise<never>((_, reject) => {
    if (signal.aborted) reject(signal.reason);
    signal.addEventListener("abort", () => reject(signal.reason), { once: true });
  });
  closed.catch(logCaught);
  return Promise.race([promise, closed]);
}
