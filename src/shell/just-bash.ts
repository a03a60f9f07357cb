export type { ShellOptions } from "../provider/shell-options.ts";
export { AcceleratedJustBashFs, type JustBashFsOptions } from "../simulated/just-bash-fs.ts";
export { AcceleratedJustBashShell } from "./just-bash-shell.ts";
export type { ExecOptions, ExecResult } from "./options.ts";
