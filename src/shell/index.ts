export { registerSandboxProvider } from "../machines/sandbox/registry.ts";
export type {
  Enforcer,
  Enforcers,
  Machine,
  ProviderOptions,
  SandboxBind,
  SandboxPlan,
  SandboxProvider,
  SandboxSpec,
  Secret,
} from "../machines/sandbox/types.ts";
export type {
  LogChunk,
  LogOptions,
  OutputChunk,
  ProcessResult,
  ProcessStatus,
  TerminalSize,
  WorkspaceProcess,
} from "../provider/processes.ts";
export type { ShellOptions } from "../provider/shell-options.ts";
export type { ExecOptions, ExecResult, Provider, WorkspaceExecOptions } from "./options.ts";
export type { SpawnOptions } from "./processes/spawn-options.ts";
export { type WorkspaceExecResult, WorkspaceShell, type WorkspaceShellOptions } from "./shell.ts";
