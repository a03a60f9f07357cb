import { importPeer } from "../src/import-peer.ts";

/** Typed as the newest version has it. Check before using what an earlier one lacks. */
export type FlueRuntime = typeof import("@flue/runtime");

let loaded: FlueRuntime | undefined;

export async function loadFlue(): Promise<FlueRuntime> {
  loaded ??= await importPeer("@flue/runtime", () => import("@flue/runtime"));
  return loaded;
}

/** For Flue's synchronous calls, which come after it has asked for a sandbox. */
export function loadedFlue(): FlueRuntime | undefined {
  return loaded;
}

/** Before 2.0, Flue keeps its tools to itself. */
export function exportsTools(flue: FlueRuntime): boolean {
  return "createBashTool" in flue;
}
