export type { ExecOptions, ExecResult, ShellOptions } from "../options.ts";
export { AcceleratedJustBashFs, type JustBashFsOptions } from "./just-bash-fs.ts";
export { AcceleratedJustBashShell } from "./just-bash-shell.ts";
