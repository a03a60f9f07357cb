import { probeProvider } from "../machines/sandbox/probe.ts";
import { keepsPaths } from "../machines/sandbox/registry.ts";
import type { Provider } from "./options.ts";
import { loadProvider, providers } from "./providers.ts";

/** Starts a provider with no workspace. Rejects with the reason and the cure if it does not work here. */
export async function tryProvider(provider: Provider): Promise<{ confines: boolean }> {
  const type = typeof provider === "string" ? provider : provider.type;
  if (providers.has(type)) {
    await loadProvider({ provider });
    return { confines: true };
  }
  await probeProvider(provider);
  return { confines: keepsPaths(typeof provider === "string" ? { type } : provider) };
}
