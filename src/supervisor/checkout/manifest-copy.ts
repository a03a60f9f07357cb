// A supervisor on a remote machine leaves its copy of the manifest to the next, so that no server need send it again.

import { readFileSync, writeFileSync } from "node:fs";
import { quietly } from "../../debug.ts";
import { Manifest, walk } from "../protocol/checkout/manifest.ts";
import { applyEdit, fromRow, toRow } from "../protocol/checkout/rows.ts";

export function writeCopy(path: string, manifest: Manifest): void {
  const rows = Array.from(walk("/", manifest.get("/")), (edit) => JSON.stringify(toRow(edit)));
  quietly(() => writeFileSync(path, rows.join("\n")));
}

/** As much as can be read of it. Its digest tells whether that is of any use. */
export function readCopy(path: string): Manifest {
  const manifest = new Manifest();
  quietly(() => {
    for (const line of readFileSync(path, "utf8").split("\n")) applyEdit(manifest, fromRow(JSON.parse(line)));
  });
  manifest.takeEdits();
  return manifest;
}
