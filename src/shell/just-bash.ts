export type { ShellOptions } from "../provider/shell-options.ts";
export { AcceleratedJustBashFs, type JustBashFsOptions } from "../simulated/plain-bash-fs.ts";
export { AcceleratedJustBashShell } from "./just-bash-shell.ts";
export type { ExecOptions, ExecResult } from "./options.ts";
