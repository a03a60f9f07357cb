export { registerSandboxProvider } from "./native/sandbox/registry.ts";
export type {
  Enforcer,
  Enforcers,
  ProviderOptions,
  SandboxBind,
  SandboxPlan,
  SandboxProvider,
  SandboxSpec,
} from "./native/sandbox/types.ts";
export type { ExecOptions, ExecResult, OutputChunk, Provider, ShellOptions, WorkspaceExecOptions } from "./options.ts";
export type { LogChunk, LogOptions, ProcessResult, ProcessStatus, WorkspaceProcess } from "./processes/types.ts";
export { type WorkspaceExecResult, WorkspaceShell, type WorkspaceShellOptions } from "./shell.ts";
