import { hashOf } from "../../chunker.ts";
import type { PathChange } from "../../storage/namespace/change-set.ts";
import type { Receipt } from "../../storage/namespace/import-receipts.ts";
import type { Stage, WalkedEntry } from "./access.ts";
import type { SourceFile } from "./source.ts";

/** Whether `entry` is, unchanged, what an earlier import made of this version of the file. */
export function hasReceipt({ version }: SourceFile, entry: WalkedEntry, stage: Stage): boolean {
  return version !== undefined && stage.receiptOf(entry) === receiptOf(version, entry);
}

/** For those of `files` that are `present` as they were `staged`. Another call may have written the others since. */
export function receiptsFor(
  files: SourceFile[],
  staged: Map<string, PathChange>,
  present: Map<string, WalkedEntry>,
): Receipt[] {
  return files.flatMap(({ path, version }): Receipt[] => {
    const [change, entry] = [staged.get(path), present.get(path)];
    if (version === undefined || !change || !entry || !isAsStaged(entry, change)) return [];
    return [[entry.ino, entry.mtime.getTime(), receiptOf(version, entry)]];
  });
}

function isAsStaged(entry: WalkedEntry, change: PathChange): boolean {
  if (entry.type !== change.type || entry.mtime.getTime() !== change.mtime?.getTime()) return false;
  if (change.type === "symlink") return entry.target === change.target;
  const hasMode = entry.mode === (change.mode ?? entry.mode);
  return change.type === "file" && hasMode && String(entry.content.extents) === String(change.content.extents);
}

function receiptOf(version: string, { type, mode, mtime, target, content }: WalkedEntry): string {
  return hashOf(Buffer.from(JSON.stringify([version, type, mode, mtime, target, content.extents])));
}
