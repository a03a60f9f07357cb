import { delimiter, dirname } from "node:path";
import { findProgram } from "./minio-server.ts";

const FOUND_VARIABLE = "S3CFS_TEST_BWRAP";
const NOTICE =
  "bubblewrap was not found. Put `bwrap` on PATH, or `micromamba`, with which the tests install it into .tools/ " +
  "(micromamba create -p .tools/bwrap -c conda-forge bubblewrap).";

/** For `describe.skipIf(!hasBubblewrap)`. */
export const hasBubblewrap = Boolean(process.env[FOUND_VARIABLE]);

/** Puts `bwrap` on the PATH of this process and its children. False if there is none to be had. */
export function provideBubblewrap(): boolean {
  const program = process.platform === "linux" ? findProgram("bwrap", "bubblewrap") : undefined;
  if (!program && process.env.S3CFS_REQUIRE_BUBBLEWRAP) throw new Error(NOTICE);
  if (program) process.env.PATH += delimiter + dirname(program);
  else console.warn(`\nThe bubblewrap tests are skipped. ${NOTICE}\n`);
  process.env[FOUND_VARIABLE] = program ?? "";
  return program !== undefined;
}
