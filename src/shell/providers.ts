import { inspect } from "node:util";
import { FsError } from "../errors.ts";
import { nativeProvider } from "../machines/provider.ts";
import { sandboxProviderTypes } from "../machines/sandbox/registry.ts";
import { anything, check, optionsOf } from "../options.ts";
import type { CommandProvider } from "../provider/contract.ts";
import type { ShellOptions } from "../provider/shell-options.ts";
import { justBash } from "../simulated/provider.ts";
import type { Provider } from "./options.ts";

/** For an interactive shell on just-bash. */
export { endsTooSoon } from "../simulated/workarounds/parse-errors.ts";

/** By `type`: the providers that are no sandbox on a checkout. */
export const providers: Map<string, CommandProvider> = new Map([["just-bash", justBash]]);

const JUST_BASH_OPTIONS = ["bashOptions", "Bash", "justBashModule", "isolation", "commandModules"] as const;

type Options = ShellOptions & { provider?: Provider };

export function providerTypes(): string[] {
  return [...providers.keys(), ...sandboxProviderTypes()];
}

/** The provider that `options` or the environment names, and its checked options. */
export function chooseProvider(options: Options): { provider: CommandProvider; config: { type: string } } {
  const forJustBash = JUST_BASH_OPTIONS.find((name) => options[name] !== undefined);
  const named = options.provider ?? ((!forJustBash && process.env.S3CFS_PROVIDER?.trim()) || "just-bash");
  const given = typeof named === "string" ? { type: named } : named;
  const types = providerTypes();
  const type = types.includes(given.type) ? given.type : given.type.toLowerCase();
  if (!types.includes(type)) {
    const source = options.provider === undefined ? ", which S3CFS_PROVIDER names" : "";
    const cure = `use ${types.join(" or ")}`;
    throw new FsError("EINVAL", `there is no provider ${inspect(given.type)}${source}`, { cure });
  }
  const provider = providers.get(type) ?? nativeProvider(type);
  if (forJustBash && provider !== justBash) {
    throw new FsError("EINVAL", `${forJustBash} is an option of just-bash, and the provider is ${type}`);
  }
  const entries = optionsOf({ type: anything, ...provider.options });
  check(optionsOf({ provider: entries }), { provider: given }, "the options");
  const config = { ...given, type };
  provider.check?.(config, options);
  return { provider, config };
}

/** Rejects as the first command would if the provider is not installed, but needs no workspace. */
export async function loadProvider(options: Options): Promise<void> {
  await chooseProvider(options).provider.load?.(options);
}
