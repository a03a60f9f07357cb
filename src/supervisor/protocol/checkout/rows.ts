import { createHash } from "node:crypto";
import { Pacer } from "../../../pacer.ts";
import { type Entry, type Extent, type Manifest, type ManifestEdit, newEntry, walk } from "./manifest.ts";
import { type InodeType, typeOf } from "./stamp.ts";

/** One edit of a manifest as JSON, in a message and in the manifest's file. A path alone is a removal. */
export type Row =
  | [path: string]
  | [
      path: string,
      flags: number,
      mode: number,
      mtime: number,
      ino: string,
      ctimeNs: string,
      mtimeNs: string,
      size: number,
      diskMode: number,
      content: string | readonly Extent[],
      hashes: readonly string[],
    ];

const ROLES = ["tracked", "local", "implied"] as const;
const LINKED = 4;
const UNSETTLED = 8;

export function toRow([path, entry]: ManifestEdit): Row {
  if (!entry) return [path];
  const { mode, mtime, stamp, hashes } = entry;
  const flags = ROLES.indexOf(entry.role) | (entry.linked ? LINKED : 0) | (entry.unsettled ? UNSETTLED : 0);
  const content = entry.type === "file" ? entry.extents : entry.target;
  const { ino, ctimeNs, mtimeNs, size } = stamp;
  return [path, flags, mode, mtime, `${ino}`, `${ctimeNs}`, `${mtimeNs}`, size, stamp.mode, content, hashes];
}

export function fromRow(row: Row): ManifestEdit {
  if (row.length === 1) return [row[0], undefined];
  const [path, flags, mode, mtime, ino, ctimeNs, mtimeNs, size, diskMode, content, hashes] = row;
  const stamp = { ino: BigInt(ino), ctimeNs: BigInt(ctimeNs), mtimeNs: BigInt(mtimeNs), size, mode: diskMode };
  const isFile = typeof content !== "string";
  const entry: Entry = newEntry(typeOf(diskMode) as InodeType, stamp, {
    mode,
    mtime,
    target: isFile ? "" : content,
    extents: isFile ? content : undefined,
    hashes: isFile ? hashes : undefined,
    linked: (flags & LINKED) !== 0,
    unsettled: (flags & UNSETTLED) !== 0,
    role: ROLES[flags % LINKED],
  });
  return [path, entry];
}

/** The same for two manifests that have the same rows, in whatever order. */
export async function digestOf(manifest: Manifest): Promise<string> {
  const pacer = new Pacer();
  let sum = 0n;
  for (const edit of walk("/", manifest.get("/"))) {
    sum += BigInt(
      `0x${createHash("sha256")
        .update(JSON.stringify(toRow(edit)))
        .digest("hex")}`,
    );
    if (pacer.isDue) await pacer.pause();
  }
  return sum.toString(36);
}

export function applyEdit(manifest: Manifest, [path, entry]: ManifestEdit): void {
  if (entry) manifest.set(path, entry);
  else manifest.delete(path);
}
