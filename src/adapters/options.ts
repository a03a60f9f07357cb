import { amount, type Schema } from "../options.ts";
import { WORKSPACE_SHELL_OPTIONS, type WorkspaceShellOptions } from "../shell/shell.ts";
import { someTags, type Tags } from "../workspace/index.ts";

export interface SandboxOptions extends WorkspaceShellOptions {
  /** For each of its commits, so that `revert` can take back a turn. */
  tags?: Tags;
  /** For a command that names none. Spawned processes have no default. */
  timeoutMs?: number;
}

export const SANDBOX_OPTIONS: Record<keyof SandboxOptions, Schema> = {
  ...WORKSPACE_SHELL_OPTIONS,
  tags: someTags,
  timeoutMs: amount,
};
