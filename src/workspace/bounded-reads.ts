import { backendKey, call, type Handle } from "./backend.ts";
import { openFile, readFile } from "./reading.ts";

// The reads of a simulated shell that must not fetch a whole large file.

/** `end` is exclusive. */
export function readRange(fs: Handle, path: string, start: number, end: number): Promise<Uint8Array> {
  return call(fs[backendKey](), (context) => context.read((view) => openFile(context, view, path, start, end).all()));
}

/** Refuses a larger file before it fetches any of it. */
export function readUpTo(fs: Handle, path: string, maxBytes: number, refusal: () => Error): Promise<Uint8Array> {
  return call(fs[backendKey](), (context) => readFile(context, path, maxBytes, refusal));
}
