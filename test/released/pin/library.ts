import type { Packed } from "../../support/packed.ts";
import { pinFiles } from "./files.ts";
import { pinFlue } from "./flue.ts";
import { pinManager } from "./manager.ts";
import { pinShell } from "./shell.ts";
import { pinTypes } from "./types.ts";

/**
 * What a program written against the released build may count on. Additions pass; removals and changes of meaning fail.
 * A failure here is a fault of the change, not of the test, which the full suite also runs on the released build itself.
 */
export function pinLibrary(build: Packed): void {
  for (const pin of [pinManager, pinFiles, pinShell, pinFlue, pinTypes]) pin(build);
}
