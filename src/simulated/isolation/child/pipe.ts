import { read as readLater, readSync, writeSync } from "node:fs";
import { logCaught } from "../../../debug.ts";
import { KiB } from "../../../limits.ts";
import {
  bodyLength,
  decode,
  encode,
  FROM_FUNCTIONS,
  FROM_SERVER,
  HEADER_BYTES,
  messageReader,
  type RemoteMessage,
  type Reports,
  TO_SERVER,
} from "../protocol.ts";

// Both ways block. So what was sent outlives a kill, and even a command that never yields can ask whether to stop.

// just-bash takes this from `process` while a script runs.
const exit = process.exit.bind(process);

export function send(message: unknown[]): void {
  for (const part of encode(message)) transfer(part, (at) => writeSync(TO_SERVER, part, at));
}

export function report<Name extends keyof Reports>(name: Name, ...args: Parameters<Reports[Name]>): void {
  send(["report", name, ...args]);
}

export function receive(): unknown[] {
  const header = read(HEADER_BYTES);
  return decode(header, read(bodyLength(header)));
}

const arrived: RemoteMessage[] = [];
const take = messageReader((message) => arrived.push(message as RemoteMessage));
const chunk = Buffer.allocUnsafe(256 * KiB);

/** The one read that does not block, since the script goes on while a function of the server runs. One at a time. */
export function nextRemoteMessages(): Promise<RemoteMessage[]> {
  return new Promise((resolve) =>
    readLater(FROM_FUNCTIONS, chunk, 0, chunk.length, null, (error, length) => {
      if (error ? error.code !== "EINTR" : length === 0) exit(0);
      if (!error) take(chunk.subarray(0, length));
      resolve(arrived.splice(0));
    }),
  );
}

function read(length: number): Buffer {
  const bytes = Buffer.allocUnsafe(length);
  transfer(bytes, (at) => readSync(FROM_SERVER, bytes, at, length - at, null));
  return bytes;
}

/** Ends the process if the server has gone. */
function transfer(bytes: Uint8Array, some: (at: number) => number): void {
  for (let at = 0; at < bytes.length; ) {
    try {
      at += some(at) || exit(0);
    } catch (error) {
      logCaught(error);
      if ((error as NodeJS.ErrnoException).code !== "EINTR") exit(0);
    }
  }
}
