import type { Shell } from "./shell.ts";

const BLOCK_SIZE = ["BLOCK_SIZE", "BLOCKSIZE"];
const GZIP = ["GZIP"];

/** The environment variables that change what a real program does, and that its command here does not read. */
const UNHEEDED: ReadonlyMap<string, string[]> = new Map(
  Object.entries({
    bc: ["BC_ENV_ARGS"],
    du: ["DU_BLOCK_SIZE", ...BLOCK_SIZE],
    gunzip: GZIP,
    gzip: GZIP,
    ls: ["LS_BLOCK_SIZE", "QUOTING_STYLE", "TIME_STYLE", ...BLOCK_SIZE],
    patch: ["PATCH_VERSION_CONTROL", "SIMPLE_BACKUP_SUFFIX", "VERSION_CONTROL"],
    rg: ["RIPGREP_CONFIG_PATH"],
    stat: ["QUOTING_STYLE"],
    tar: ["TAPE", "TAR_OPTIONS", ...GZIP],
    unzip: ["UNZIP", "UNZIPOPT"],
    zip: ["ZIP", "ZIPOPT"],
  }),
);

export function noticeUnheededVariables(shell: Shell, program: string): void {
  for (const name of ["POSIXLY_CORRECT", ...(UNHEEDED.get(program) ?? [])]) {
    if (shell.variables.has("exportedVars", name) && shell.variables.get(name))
      shell.noticeLack(program, `the variable ${name}`, "it was ignored, so give options");
  }
}
