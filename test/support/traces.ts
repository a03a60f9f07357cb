import { lstatSync, readFileSync } from "node:fs";
import { relative } from "node:path";
import { zstdDecompressSync } from "node:zlib";
import { filesUnder } from "./files.ts";

const ZSTD = Buffer.from([0x28, 0xb5, 0x2f, 0xfd]);

/** The files under `top` that hold one of the `traces`, plain or in any compressed frame. */
export function filesWith(top: string, traces: (string | Uint8Array)[]): string[] {
  return filesUnder(top).flatMap((path) => {
    if (lstatSync(path).isSocket()) return [];
    const bytes = readFileSync(path);
    const parts = [bytes];
    for (let at = bytes.indexOf(ZSTD); at !== -1; at = bytes.indexOf(ZSTD, at + 1))
      parts.push(zstdDecompressSync(bytes.subarray(at)));
    return parts.some((part) => traces.some((trace) => part.includes(trace))) ? relative(top, path) : [];
  });
}
