import { createHash } from "node:crypto";
import { type Maybe, streamOf } from "../version.ts";

export const SYMLINK_MODE = "120000";

/** A file or symlink as git sees it. */
export interface Blob {
  mode: "100644" | "100755" | typeof SYMLINK_MODE;
  size: number;
  read(): AsyncIterable<Uint8Array> | Iterable<Uint8Array>;
}

/** Undefined for a folder, of which git knows nothing. */
export function blobOf(version: Maybe): Blob | undefined {
  if (!version || version.type === "directory") return undefined;
  const { type, mode, size } = version;
  if (type === "file") return { mode: mode & 0o100 ? "100755" : "100644", size, read: () => streamOf(version) };
  const target = Buffer.from(version.target);
  return { mode: SYMLINK_MODE, size: target.length, read: () => [target] };
}

/** Git applies a binary patch only to the very file that this names. */
export async function idOf(blob: Blob | undefined): Promise<string> {
  if (!blob) return "0".repeat(40);
  const hash = createHash("sha1").update(`blob ${blob.size}\0`);
  for await (const chunk of blob.read()) hash.update(chunk);
  return hash.digest("hex");
}
