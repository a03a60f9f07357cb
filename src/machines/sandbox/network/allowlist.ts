import { BlockList, isIP } from "node:net";
import { inspect } from "node:util";
import { FsError } from "../../../errors.ts";
import { canonicalHost, type HostPattern, matches } from "../../../host/proxy/targets.ts";

export type Resolver = (name: string) => Promise<string[]>;
/** The only addresses that may be dialled, or why there is none. */
export type Verdict = { addresses: string[] } | { refusal: string };

const ENTRY = /^(?:(https?):\/\/)?(\*\.)?(\[[\da-f:.]+\]|[^\s:/@?#\\*%,]+)(?::(\d{1,5}))?\/?$/i;
const SCHEME_PORTS: Record<string, number> = { http: 80, https: 443 };

/** This network, private, shared, loopback, link-local, protocols' own, benchmarking, multicast and up, and Azure's host. */
const INTERNAL_IPV4 = [
  ...["0.0.0.0/8", "10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "127.0.0.0/8"],
  ...["169.254.0.0/16", "192.0.0.0/24", "198.18.0.0/15", "224.0.0.0/3", "168.63.129.16/32"],
];
/** Teredo and 6to4 hold an IPv4 address, which may be any. */
const TUNNELS = ["2001::/32", "2002::/16"];
const NAT64 = "64:ff9b::";

const internal = subnets([...INTERNAL_IPV4, ...TUNNELS, ...INTERNAL_IPV4.map(behindNat64)]);
const globalIpv6 = subnets(["2000::/3", `${NAT64}/96`]);

/** Decides where one sandbox may connect. It does no I/O but through the resolver that it is given. */
export class Allowlist {
  readonly #entries: HostPattern[];
  readonly #secretHosts: HostPattern[];

  /** Throws `EINVAL` for a malformed entry. */
  constructor(allow: string[], secretHosts: HostPattern[] = []) {
    this.#entries = [...allow.map(parseEntry), ...secretHosts];
    this.#secretHosts = secretHosts;
  }

  /** Whether an entry is for just this host, on any port. */
  names(host: string): boolean {
    return this.#entries.some((entry) => !entry.subdomains && entry.host === host);
  }

  /** `host` is canonical. A name that is not listed is never looked up, since a query would carry data out. */
  async judge(host: string, port: number, resolve: Resolver): Promise<Verdict> {
    if (!this.#has(host, port)) return { refusal: "it is not in network.allow" };
    if (isIP(host)) return { addresses: [host] };
    if (host === "localhost" && matches(this.#secretHosts, { host, port })) return { addresses: ["127.0.0.1", "::1"] };
    const found = (await resolve(host)).map((address) => canonicalHost(address) ?? address);
    const addresses = found.filter((address) => isIP(address) && (isPublic(address) || this.#has(address, port)));
    if (addresses.length > 0) return { addresses };
    // The address itself would tell a guest about the network behind the wall.
    return { refusal: "it resolves to a loopback, private or link-local address that is not in network.allow" };
  }

  #has(host: string, port: number): boolean {
    return matches(this.#entries, { host, port });
  }
}

/** Undefined if it is malformed. */
export function parsePattern(given: string): HostPattern | undefined {
  const text = given.trim();
  const [, scheme = "", star, name = "", digits] = ENTRY.exec(isIP(text) === 6 ? `[${text}]` : text) ?? [];
  const host = canonicalHost(name);
  const port = digits ? Number(digits) : SCHEME_PORTS[scheme.toLowerCase()];
  if (!host || (star && isIP(host)) || (port !== undefined && (port < 1 || port > 65_535))) return undefined;
  return { host, subdomains: star !== undefined, port };
}

function parseEntry(given: string, index: number): HostPattern {
  const pattern = parsePattern(given);
  if (pattern) return pattern;
  const shown = given.includes("@") ? "an entry with a user's name" : inspect(given, { maxStringLength: 100 });
  throw new FsError("EINVAL", `network.allow.${index} must name one host or its subdomains, not ${shown}`, {
    cure: 'write "example.com", "*.example.com", "example.com:443" or an address; network: "host" allows everything',
  });
}

function isPublic(address: string): boolean {
  if (isIP(address) === 4) return !internal.check(address, "ipv4");
  return globalIpv6.check(address, "ipv6") && !internal.check(address, "ipv6");
}

function behindNat64(range: string): string {
  const [address, bits] = range.split("/");
  return `${NAT64}${address}/${96 + Number(bits)}`;
}

function subnets(ranges: string[]): BlockList {
  const list = new BlockList();
  for (const [address = "", bits] of ranges.map((range) => range.split("/"))) {
    list.addSubnet(address, Number(bits), isIP(address) === 6 ? "ipv6" : "ipv4");
  }
  return list;
}
