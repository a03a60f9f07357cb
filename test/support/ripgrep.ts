import { findProgram } from "./minio-server.ts";

/** The real program, for comparisons. Undefined if it is neither on PATH nor to be had from conda-forge. */
export const ripgrep = findProgram("rg", "ripgrep");
