import { readSync, writeSync } from "node:fs";
import { bodyLength, decode, encode, FROM_SERVER, HEADER_BYTES, type Reports, TO_SERVER } from "../protocol.ts";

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
      if ((error as NodeJS.ErrnoException).code !== "EINTR") exit(0);
    }
  }
}
