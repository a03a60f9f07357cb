import { setImmediate as nextTurn, setTimeout as sleep } from "node:timers/promises";
import { MiB } from "../../limits.ts";
import type { Reader } from "./pipe-ends.ts";

/** More than a pipe holds, with what has been read ahead. Any further output came after the exit. */
const BACKLOG_BYTES = 2 * MiB;
const SOCKET_MS = 5;
const NOTHING = Symbol("nothing yet");

/**
 * Passes on one stream of a job up to the exit of its shell. The end of the stream would not do: a child may hold it
 * open long after. Such a child would die of SIGPIPE if nobody read, so the rest is read and dropped.
 */
export async function passOutput(
  reader: Reader,
  exited: Promise<unknown>,
  deliver: (bytes: Uint8Array) => void | Promise<void>,
): Promise<void> {
  let hasExited = false;
  let interrupt: (() => void) | undefined;
  void exited.then(() => {
    hasExited = true;
    interrupt?.();
  });
  // A race with `exited` would leave something on it for each chunk.
  const untilExit = <T>(work: T | Promise<T>): Promise<T | typeof NOTHING> =>
    new Promise((resolve) => {
      interrupt = () => resolve(NOTHING);
      if (hasExited) interrupt();
      void Promise.resolve(work).then(resolve);
    });

  let next = reader.read();
  while (!hasExited) {
    const bytes = await untilExit(next);
    if (bytes === NOTHING) break;
    if (!bytes) return;
    await untilExit(deliver(bytes));
    next = reader.read();
  }

  // From here on nobody is waited for, or a child that goes on writing could keep the pipe from ever being empty.
  for (let left = BACKLOG_BYTES; left > 0; ) {
    const arrived = await Promise.race([next, afterPoll()]);
    if (!arrived) return;
    const bytes = arrived === NOTHING ? reader.readNow?.() : arrived;
    if (!bytes) break;
    void deliver(bytes);
    left -= bytes.length;
    if (arrived !== NOTHING) next = reader.read();
  }
  void dropRest(reader, next);
}

/** The event loop has asked the system for input at least once. */
async function afterPoll(): Promise<typeof NOTHING> {
  if (process.platform !== "linux") await sleep(SOCKET_MS);
  await nextTurn();
  return nextTurn(NOTHING);
}

async function dropRest(reader: Reader, next: Promise<unknown>): Promise<void> {
  for (let bytes = await next; bytes; bytes = await reader.read()) await nextTurn();
}
