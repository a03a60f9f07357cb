import { posix } from "node:path";
import * as v from "valibot";
import { logCaught } from "../../debug.ts";
import { FsError } from "../../errors.ts";
import { aFunction, anObject, anything, check, flag, optionsOf, rule, type Schema } from "../../options.ts";
import { checkSecrets, SECRETS } from "./network/secret-options.ts";
import { type AnyProvider, isBuiltIn, sandboxProvider } from "./registry.ts";
import type { ProviderConfig } from "./types.ts";

export const VARIABLE_NAME: RegExp = /^[A-Za-z_][A-Za-z0-9_]*$/;

const isText = (value: unknown): value is string => typeof value === "string" && value !== "" && !value.includes("\0");
const text: Schema = rule("a string that is not empty", isText);
const listOf = (item: Schema): Schema => v.array(item, "an array");
const limit: Schema = rule<number>("a whole number above 0", (n) => n === Infinity || (Number.isInteger(n) && n > 0));
const cpus: Schema = rule<number>("a number of at least 0.01", (n) => typeof n === "number" && n >= 0.01);
const folder: Schema = rule(
  "the absolute path of a folder other than /",
  (path) => isText(path) && path.startsWith("/") && posix.resolve(path) !== "/",
);
const allowlist: Schema = v.pipe(
  optionsOf({ allow: listOf(text) }),
  v.check((network) => "allow" in network && network.allow !== undefined, "an object with `allow`"),
);

const PROVIDER_OPTIONS: Record<string, Schema> = {
  expose: listOf(folder),
  passEnv: listOf(text),
  localPaths: listOf(text),
  autosaveMs: rule<number>("a number above 0, or Infinity", (ms) => typeof ms === "number" && ms > 0),
  network: v.lazy((value) =>
    typeof value === "object" ? allowlist : v.picklist(["none", "host"], '"none", "host" or { allow }'),
  ),
  limits: optionsOf({ memoryBytes: limit, processes: limit, diskBytes: limit, cpus }),
  secrets: SECRETS,
  image: text,
  engine: v.picklist(["docker", "podman"], '"docker" or "podman"'),
  runtime: text,
  engineArgs: listOf(text),
};
/** A provider of a user's may have an option of its own under one of these names. */
const BUILT_IN_OPTIONS: Record<string, Schema> = {
  volume: flag,
  kernel: text,
  modules: text,
  rootfs: text,
  accel: v.picklist(["kvm", "hvf", "tcg"], '"kvm", "hvf" or "tcg"'),
  host: text,
  sshArgs: listOf(text),
  folder: text,
  namespace: text,
  context: text,
  pod: anObject,
  connect: aFunction,
};
const KEPT_BY_ALL = ["type", "passEnv", "localPaths", "autosaveMs"];

/** What `provider: { type, ... }` may hold besides `type`. `checkProvider` says which of them it cannot keep. */
export function optionSchemas(provider: AnyProvider): Record<string, Schema> {
  const own = provider.options.map((name) => [name, (isBuiltIn(provider) && BUILT_IN_OPTIONS[name]) || anything]);
  return { ...Object.fromEntries(own), ...PROVIDER_OPTIONS };
}

/** The result is a copy in one form, so two that mean the same have the same JSON. */
export function checkProvider(given: string | ProviderConfig): ProviderConfig {
  const config = typeof given === "string" ? { type: given } : given;
  const provider = sandboxProvider(config?.type);
  check(optionsOf({ type: text, ...optionSchemas(provider) }), config, "the provider");
  const misnamed = config.passEnv?.findIndex((name) => !VARIABLE_NAME.test(name)) ?? -1;
  if (misnamed >= 0) {
    throw new FsError("EINVAL", `passEnv.${misnamed} must be the name of a variable`, { cure: "values go in `env`" });
  }
  checkSecrets(config);
  const expose = config.expose && [...new Set(config.expose.map((path) => posix.resolve(path)))];
  const checked = sortKeys({ ...config, expose }) as ProviderConfig;
  for (const name of Object.keys(checked)) {
    if (KEPT_BY_ALL.includes(name) || provider.options.includes(name)) continue;
    throw unsupported(config.type, `\`${name}\``);
  }
  const verdict: unknown = provider.check?.(checked);
  if (verdict instanceof Promise) {
    verdict.catch(logCaught);
    throw new FsError(
      "EINVAL",
      `the check of the provider ${config.type} is async, so it could refuse nothing in time`,
    );
  }
  return checked;
}

/** What may be stored of it, or hashed into a name. */
export function withoutSecretValues(config: ProviderConfig): ProviderConfig {
  if (!config.secrets) return config;
  const secrets = Object.entries(config.secrets).map(([name, secret]) => [name, { ...secret, value: "" }]);
  return { ...config, secrets: Object.fromEntries(secrets) };
}

/** The same without the options that may hold a variable's value, and which nothing needs once the sandbox runs. */
export function storable(config: ProviderConfig): ProviderConfig {
  return { ...withoutSecretValues(config), engineArgs: undefined, pod: undefined, connect: undefined };
}

function unsupported(type: string, what: string): FsError {
  return new FsError("ENOTSUP", `the provider ${type} does not support ${what}`, {
    cure: "leave it out, or choose a provider that does",
  });
}

function sortKeys(value: unknown): unknown {
  if (Array.isArray(value)) return [...value];
  if (!value || Object.getPrototypeOf(value) !== Object.prototype) return value;
  const entries = Object.entries(value).filter(([, entry]) => entry !== undefined);
  return Object.fromEntries(entries.sort(([a], [b]) => (a < b ? -1 : 1)).map(([key, entry]) => [key, sortKeys(entry)]));
}
