import { baseName, parentPath } from "../../paths.ts";
import type { Entry } from "../protocol/checkout/manifest.ts";
import { matches, stampOf, typeOf } from "../protocol/checkout/stamp.ts";
import { hasContentOf, isDirt } from "./dirt.ts";
import { type Pass, scan } from "./scan.ts";

/** Checkout rule 5: notes what a program has done at or under a path that is about to become `entry`, unless it did the same. */
export async function noteConflicts(
  pass: Pass,
  { path, before }: { path: string; before: Entry | undefined },
  entry: Entry | undefined,
): Promise<void> {
  const found = pass.cursor.folder(parentPath(path)).lstat(baseName(path));
  if (!found) {
    if (before && before.role !== "implied") pass.note("conflict", path);
    return;
  }
  if (before?.children && found.isDirectory()) {
    // What both have removed is no conflict.
    for (const finding of (await scan(pass, { top: path, depth: "known" })).findings) {
      if (finding.stamp && (await isDirt(pass, finding))) pass.note("conflict", finding.path);
    }
    return;
  }
  const stamp = stampOf(found);
  if (!typeOf(stamp.mode) || (before && !before.unsettled && matches(before.stamp, found))) return;
  if (!(await isDirt(pass, { path, before, stamp, linked: found.nlink > 1n }))) return;
  if (entry?.stamp.mode !== stamp.mode || !(await hasContentOf(pass, path, stamp, entry))) pass.note("conflict", path);
}
