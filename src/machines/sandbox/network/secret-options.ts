import * as v from "valibot";
import { FsError } from "../../../errors.ts";
import { HOP_BY_HOP } from "../../../host/proxy/headers.ts";
import type { HostPattern } from "../../../host/proxy/targets.ts";
import { anObject, anything, check, optionsOf, type Schema } from "../../../options.ts";
import { BUNDLE_VARIABLES } from "../../../supervisor/protocol/walls.ts";
import type { ProviderOptions, Secret } from "../types.ts";
import { parsePattern } from "./allowlist.ts";

export const DEFAULT_HEADER = "Authorization";

const NAME = /^(?!__proto__$)[A-Za-z_]\w*$/;
/** Commands need these for themselves, or for the proxy. */
const RESERVED_NAME =
  /^(?:PATH|HOME|PWD|NODE_(?:OPTIONS|EXTRA_CA_CERTS|USE_ENV_PROXY)|(?:https?|no)_proxy|(?:HTTPS?|NO)_PROXY)$/;
const HEADER_NAME = /^[\w!#$%&'*+.^`|~-]+$/;
/** These say where a request goes, or how it and its reply are framed. */
const FRAMING_HEADER =
  /^(?:host|content-length|(?:accept|content)-encoding|expect|range|sec-websocket-(?!protocol).*)$/i;

/** Only the outline. `checkSecrets` does the rest, in words that quote nothing which could be a value. */
export const SECRETS: Schema = anObject;
const SECRET: Schema = optionsOf({ value: anything, hosts: anything, header: anything });

/** Throws `EINVAL`. `checkProvider` calls it for every provider that takes `secrets`. */
export function checkSecrets({ secrets = {}, passEnv = [] }: ProviderOptions): void {
  check(optionsOf({ secrets: SECRETS }), { secrets }, "the provider");
  if (secrets instanceof Map) throw new FsError("EINVAL", "secrets must be a plain object, not a Map");
  for (const [name, secret] of Object.entries(secrets)) {
    if (!NAME.test(name)) {
      throw new FsError(
        "EINVAL",
        "each key of secrets must be the name of a variable: letters, digits and underscores",
      );
    }
    check(v.object({ secrets: v.object({ [name]: SECRET }) }), { secrets: { [name]: secret } }, "the provider");
    const fault = passEnv.includes(name)
      ? " is also in passEnv, which would hand commands its value"
      : faultOf(name, secret);
    if (fault) throw new FsError("EINVAL", `secrets.${name}${fault}`);
  }
}

function faultOf(name: string, { value, hosts, header = DEFAULT_HEADER }: Secret): string | undefined {
  if (RESERVED_NAME.test(name) || BUNDLE_VARIABLES.includes(name))
    return " has the name of a variable that the sandbox sets";
  if (typeof value !== "function" && usableValue(value) === undefined) {
    return ".value must be a function, or one line of ASCII text that is not empty";
  }
  if (!Array.isArray(hosts) || hosts.length === 0) return ".hosts must be an array with at least one host";
  const malformed = hosts.findIndex((host) => typeof host !== "string" || !parsePattern(host));
  if (malformed >= 0)
    return `.hosts.${malformed} must be like "example.com", "*.example.com", "example.com:443" or an address`;
  if (typeof header !== "string" || !HEADER_NAME.test(header)) return ".header must be the name of a header";
  if (HOP_BY_HOP.test(header) || FRAMING_HEADER.test(header))
    return `.header cannot be ${header}, which steers the request`;
  return undefined;
}

/** Without the newline that a file ends in. Undefined if it is empty, or no header can hold it. */
export function usableValue(value: unknown): string | undefined {
  const text = typeof value === "string" ? value.replace(/[\r\n]+$/, "") : "";
  return text.trim() !== "" && /^[\t -~]+$/.test(text) ? text : undefined;
}

export function hostsOf({ hosts }: Secret): HostPattern[] {
  return hosts.flatMap((host) => parsePattern(host) ?? []);
}

export function secretHosts(secrets: ProviderOptions["secrets"] = {}): HostPattern[] {
  return Object.values(secrets).flatMap(hostsOf);
}

/** For a model. It begins with a space, or is empty. */
export function describeSecrets({ secrets = {} }: ProviderOptions): string {
  const each = Object.entries(secrets).map(
    ([name, { hosts, header = DEFAULT_HEADER }]) => `$${name} (in the ${header} header, for ${hosts.join(", ")})`,
  );
  if (each.length === 0) return "";
  return (
    ` These variables hold placeholders for credentials: ${each.join("; ")}. ` +
    "Use each as if it were the credential, also as the password in a URL. The proxy in $https_proxy puts in the real value."
  );
}
