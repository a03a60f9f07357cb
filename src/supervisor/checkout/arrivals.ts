import { permissions } from "../../host/folder.ts";
import { baseName, parentPath } from "../../paths.ts";
import { newEntry } from "../protocol/checkout/manifest.ts";
import type { StepRecord } from "../protocol/checkout/messages.ts";
import { mtimeOf, stampOf } from "../protocol/checkout/stamp.ts";
import { hasContentOf, isDirt } from "./dirt.ts";
import type { Pass } from "./scan.ts";

/** Takes dirt into the manifest if it is just what `step` would put there. The disk is left as it is. */
export async function noteIfArrived(pass: Pass, { path, stored, isLocal }: StepRecord): Promise<void> {
  const { cursor, manifest } = pass;
  const before = manifest.get(path);
  if (isLocal || !manifest.get(parentPath(path))?.children) return;
  const found = cursor.folderIfAny(parentPath(path))?.lstat(baseName(path));
  if (!found || !stored) {
    if (found || stored || before?.role !== "tracked") return;
    manifest.delete(path);
    return pass.note("stale", path);
  }
  const stamp = stampOf(found);
  if (stored.linked || (found.isDirectory() ? before?.children : found.nlink > 1n)) return;
  if (stored.type === "file" && permissions(found) !== stored.mode) return;
  if (!(await isDirt(pass, { path, before, stamp, linked: false }))) return;
  const mode = found.isDirectory() ? permissions(found) : stored.mode;
  const hashes = stored.hashes.map((hash) => hash ?? "");
  const entry = newEntry(stored.type, stamp, { ...stored, mode, mtime: mtimeOf(stamp), hashes, unsettled: true });
  if (!(await hasContentOf(pass, path, stamp, entry))) return;
  manifest.set(path, entry);
  pass.note("stale", path);
}
