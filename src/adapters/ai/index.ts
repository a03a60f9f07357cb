export type { SandboxOptions as WorkspaceSandboxOptions } from "../options.ts";
export { type WorkspaceSandbox, workspaceSandbox } from "./sandbox.ts";
