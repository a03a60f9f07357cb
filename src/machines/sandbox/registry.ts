import { inspect } from "node:util";
import * as v from "valibot";
import { FsError } from "../../errors.ts";
import { aFunction, aString, check, checkSurplus, flag, optionsOf, rule } from "../../options.ts";
import { bubblewrap } from "../providers/bubblewrap.ts";
import { container } from "../providers/container.ts";
import { kubernetes } from "../providers/kubernetes.ts";
import { local } from "../providers/local.ts";
import { microvm } from "../providers/microvm.ts";
import { remote } from "../providers/remote.ts";
import { ssh } from "../providers/ssh.ts";
import type { RemoteProvider } from "../remote/types.ts";
import type { ProviderConfig, SandboxProvider } from "./types.ts";

export type AnyProvider = SandboxProvider | RemoteProvider;

const BUILT_IN: Record<string, AnyProvider> = { bubblewrap, local, container, microvm, ssh, kubernetes, remote };
const providers = new Map(Object.entries(BUILT_IN));

const PROVIDER_FIELDS = {
  confines: flag,
  options: v.array(aString, "an array of names"),
  reservedPaths: aFunction,
  describe: aFunction,
  plan: aFunction,
  check: v.optional(aFunction),
};
const providerShape = v.object(PROVIDER_FIELDS, "given, as a SandboxProvider has it");

/** Makes `type` a value for the `provider` option and for `S3CFS_PROVIDER`. A second call replaces the first. */
export function registerSandboxProvider(type: string, provider: SandboxProvider, ...surplus: undefined[]): void {
  checkSurplus(surplus, "registerSandboxProvider(type, provider)");
  const isName = (name: unknown): boolean => typeof name === "string" && /^\w[\w.-]*$/.test(name);
  check(rule("a name of letters, digits and dashes", isName), type, "the provider's type");
  // An instance of a class has fields of its own besides.
  if (provider?.constructor === Object) check<unknown>(optionsOf(PROVIDER_FIELDS), provider, "the provider");
  check(providerShape, provider, "the provider");
  if (type === "just-bash" || Object.hasOwn(BUILT_IN, type)) {
    throw new FsError("EEXIST", `the provider ${type} is built in`, { cure: "register yours under another name" });
  }
  providers.set(type, provider);
}

export function sandboxProviderTypes(): string[] {
  return [...providers.keys()];
}

export function sandboxProvider(type: string): AnyProvider {
  const provider = providers.get(type);
  if (provider) return provider;
  throw new FsError("EINVAL", `there is no sandbox provider ${inspect(type)}`, {
    cure: `use ${sandboxProviderTypes().join(" or ")}, or call registerSandboxProvider first`,
  });
}

export function isBuiltIn(provider: AnyProvider): boolean {
  return Object.values(BUILT_IN).includes(provider);
}

function isRemote(provider: AnyProvider): provider is RemoteProvider {
  return !("plan" in provider);
}

export function hostProvider(type: string): SandboxProvider {
  return sandboxProvider(type) as SandboxProvider;
}

/** Undefined if the checkout lies on this host. */
export function remoteProvider(config: ProviderConfig): RemoteProvider | undefined {
  const provider = sandboxProvider(config.type);
  if (provider === container) return container.remote(config);
  return isRemote(provider) ? provider : undefined;
}

/** Whether commands know the workspace's files by the same paths as file calls do. */
export function keepsPaths(config: ProviderConfig): boolean {
  const remote = remoteProvider(config);
  return remote ? remote.folder(config) === undefined : hostProvider(config.type).confines;
}

export function reservedPaths(config: ProviderConfig): string[] {
  const provider = sandboxProvider(config.type);
  const paths = provider.reservedPaths(config);
  // The supervisor's own files lie there.
  return keepsPaths(config) && !paths.includes("/run") ? [...paths, "/run"] : paths;
}

export function describeSandbox(config: ProviderConfig): string {
  const sentences = [
    sandboxProvider(config.type).describe(config),
    "Each call starts a new shell, so `cd` and variables do not carry over. " +
      "A process started with `&` keeps running, and later calls can reach it; redirect its output to a file to read it.",
  ];
  if (config.localPaths?.length) {
    sentences.push(`Not saved, unseen by the file tools, and liable to vanish: ${config.localPaths.join(", ")}.`);
  }
  return sentences.join(" ");
}
