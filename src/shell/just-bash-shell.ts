import { anything, check, checkSurplus, optionsOf } from "../options.ts";
import type { ShellOptions } from "../provider/shell-options.ts";
import type { S3CachedFs } from "../workspace/index.ts";
import { checkExec, EXEC_OPTIONS, type ExecOptions, type ExecResult, SHELL_OPTIONS } from "./options.ts";
import { WorkspaceShell } from "./shell.ts";

const OPTIONS = optionsOf({ ...SHELL_OPTIONS, filesystem: anything });

/** A `WorkspaceShell` that is always on just-bash. */
export class AcceleratedJustBashShell {
  readonly #shell: WorkspaceShell;

  constructor(options: ShellOptions & { filesystem: S3CachedFs }, ...surplus: undefined[]) {
    checkSurplus(surplus, "new AcceleratedJustBashShell(options)");
    check(OPTIONS, options ?? {}, "the options of the shell");
    this.#shell = new WorkspaceShell({ ...options, provider: "just-bash" });
  }

  /**
   * Resolves once the command's writes are durable, or with an exit code that says otherwise: 74 for a failure of the
   * workspace, 124 for a timeout, 130 for an abort. Rejects only for a malformed option or a missing just-bash.
   */
  async exec(command: string, options: ExecOptions = {}, ...surplus: undefined[]): Promise<ExecResult> {
    checkSurplus(surplus, "exec(command, options)");
    checkExec(command, options, EXEC_OPTIONS);
    const { stdout, stderr, exitCode } = await this.#shell.exec(command, options);
    return { stdout, stderr, exitCode };
  }
}
