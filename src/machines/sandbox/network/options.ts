import type { ProviderOptions } from "../types.ts";
import { Allowlist } from "./allowlist.ts";
import { describeSecrets, secretHosts } from "./secret-options.ts";

/** Where the supervisor listens on a loopback that is the guest's alone: above the ports that Linux hands out. */
export const PROXY_PORT = 61_080;

/** Where the server connects for a guest: to `network.allow`, and to the secrets' hosts. */
export function allowlistOf({ network, secrets }: ProviderOptions): Allowlist | undefined {
  const hosts = secretHosts(secrets);
  if (typeof network === "object") return new Allowlist(network.allow, hosts);
  return hosts.length > 0 ? new Allowlist([], hosts) : undefined;
}

/** A loopback name means the sandbox itself, unless the list has it: then it means the host. */
export function proxyVariables(allowlist: Allowlist, port: number): Record<string, string> {
  const url = `http://127.0.0.1:${port}`;
  const own = ["localhost", "127.0.0.1", "::1", "0.0.0.0", "sandbox"].filter((host) => !allowlist.names(host));
  const variables = Object.entries({ http_proxy: url, https_proxy: url, no_proxy: own.join(",") });
  const inCapitals = variables.map(([name, value]) => [name.toUpperCase(), value]);
  return { ...Object.fromEntries([...variables, ...inCapitals]), NODE_USE_ENV_PROXY: "1" };
}

/** For a model. A provider whose machine keeps its own network passes `network: "host"`. */
export function describeNetwork(options: ProviderOptions): string {
  return describeReach(options) + describeSecrets(options);
}

function describeReach({ network, secrets = {} }: ProviderOptions): string {
  if (network === "host") return "The network is reachable.";
  const allowed = typeof network === "object" ? network.allow : [];
  const hosts = new Set([...allowed, ...Object.values(secrets).flatMap((secret) => secret.hosts)]);
  if (hosts.size === 0) return "There is no network, apart from the sandbox's own localhost.";
  return `Only these hosts are reachable, through the HTTP proxy in $https_proxy: ${[...hosts].join(", ")}.`;
}
