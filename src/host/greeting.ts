// A stream to a supervisor starts with one line of JSON in each direction. Its form is the same in every version.

import type { Duplex } from "node:stream";
import { logCaught, quietly } from "../debug.ts";

/** What comes before it, such as a login's banner, is skipped. */
const MARK = "s3cfs-greeting ";
const MOST_BYTES = 64 * 1024;

export interface Hello {
  /** One that says `stop` has every guest stopped, and is answered when they are gone. */
  role: "drive" | "observe" | "stop";
  version?: string;
  /** Names the connection, on each stream that carries it. */
  session?: string;
  /** Counts those streams, so that a late one does not take the place of its successor. */
  attempt?: number;
  /** How many bytes have arrived. Left out until the session has had an answer. */
  received?: number;
  /** How long the connection may be without a stream. */
  graceMs?: number;
  /** A stream that brings nothing for this long counts as broken. */
  silenceMs?: number;
  /** All that follows the greetings is compressed. */
  compresses?: boolean;
  tenure?: number;
  /** It displaces no driver that is connected. */
  yields?: boolean;
}

export type Welcome = { received: number } | { refused: "version" | "tenure" | "session" };

export function greet(stream: Duplex, greeting: Hello | Welcome): void {
  stream.write(`${MARK}${JSON.stringify(greeting)}\n`);
}

/** Unchecked. It leaves the stream paused; or, if no greeting comes in time, destroys it and gives undefined. */
export function readGreeting(stream: Duplex, ms: number): Promise<Record<string, unknown> | undefined> {
  return new Promise((resolve) => {
    let seen: Buffer = Buffer.alloc(0);
    const finish = (greeting?: Record<string, unknown>): void => {
      clearTimeout(timer);
      stream.off("data", take).off("end", fail).off("close", fail);
      if (!greeting) stream.destroy();
      resolve(greeting);
    };
    const fail = (): void => finish();
    const take = (chunk: Buffer): void => {
      seen = Buffer.concat([seen, chunk]);
      const start = seen.indexOf(MARK);
      const end = start < 0 ? -1 : seen.indexOf("\n", start);
      if (end < 0 && seen.length > MOST_BYTES) fail();
      if (end < 0) return;
      stream.pause();
      finish(quietly(() => Object(JSON.parse(seen.toString("utf8", start + MARK.length, end)))));
      if (end + 1 < seen.length && !stream.destroyed) stream.unshift(seen.subarray(end + 1));
    };
    const timer = setTimeout(fail, ms);
    stream.on("error", logCaught).on("end", fail).on("close", fail).on("data", take);
  });
}
