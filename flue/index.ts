export { AcceleratedFlueSandboxApi } from "./driver.ts";
export { type AcceleratedFsSandbox, acceleratedFsSandbox } from "./factory.ts";
export type { AcceleratedFsSandboxOptions } from "./options.ts";
export { closeAllSandboxes } from "./registry.ts";
