import { Connection, type Wire } from "./connection.ts";
import type { Handlers, Peer } from "./peer.ts";

/** Taken now, so that an application's fake timers do not hold up its files. */
const nextTurn = setImmediate;

/** The same channels with no socket, for a machine's part that runs in the server. `answers` are the server's own handlers. */
export function connectInProcess(handlers: Handlers, answers: Handlers = {}): Peer {
  const server: Connection = new Connection(
    "server",
    wireTo(() => machine),
    () => answers,
  );
  const machine: Connection = new Connection(
    "machine",
    wireTo(() => server),
    () => handlers,
  );
  return server;
}

/** Delivers on a later turn, so that a long exchange lets the event loop run. */
function wireTo(other: () => Connection): Wire {
  const frames: Buffer[] = [];
  const deliver = (): void => {
    for (const frame of frames.splice(0)) other().push(frame);
  };
  return {
    queued: 0,
    written: 0,
    write: (frame) => frames.push(frame) === 1 && nextTurn(deliver),
    room: () => undefined,
    end: () => other().end(undefined),
  };
}
