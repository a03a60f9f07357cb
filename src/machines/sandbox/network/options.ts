import type { ProviderOptions } from "../types.ts";
import { Allowlist } from "./allowlist.ts";

/** Where the supervisor listens on the guest's loopback: above the ports that Linux hands out. */
export const PROXY_PORT = 61_080;

export function allowlistOf({ network }: ProviderOptions): Allowlist | undefined {
  return typeof network === "object" ? new Allowlist(network.allow) : undefined;
}

/** A loopback name means the sandbox itself, unless the list has it: then it means the host. */
export function proxyVariables(allowlist: Allowlist): Record<string, string> {
  const url = `http://127.0.0.1:${PROXY_PORT}`;
  const own = ["localhost", "127.0.0.1", "::1", "0.0.0.0", "sandbox"].filter((host) => !allowlist.names(host));
  const variables = Object.entries({ http_proxy: url, https_proxy: url, no_proxy: own.join(",") });
  const inCapitals = variables.map(([name, value]) => [name.toUpperCase(), value]);
  return { ...Object.fromEntries([...variables, ...inCapitals]), NODE_USE_ENV_PROXY: "1" };
}

/** For a model. */
export function describeNetwork({ network }: ProviderOptions): string {
  if (network === "host") return "The network is reachable.";
  if (typeof network !== "object" || network.allow.length === 0) {
    return "There is no network, apart from the sandbox's own localhost.";
  }
  return `Only these hosts are reachable, through the HTTP proxy in $https_proxy: ${network.allow.join(", ")}.`;
}
