import { call, type HandleBackend } from "../mount/backend.ts";
import { openFile, readFile } from "./reading.ts";

// The reads of a simulated shell that must not fetch a whole large file.

export function readRange(backend: HandleBackend, path: string, start: number, end: number): Promise<Uint8Array> {
  return call(backend, (context) => context.read((view) => openFile(context, view, path, start, end).all()));
}

export function readUpTo(
  backend: HandleBackend,
  path: string,
  maxBytes: number,
  refusal: () => Error,
): Promise<Uint8Array> {
  return call(backend, (context) => readFile(context, path, maxBytes, refusal));
}
