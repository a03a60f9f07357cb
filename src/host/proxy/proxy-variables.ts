import { BlockList, isIP } from "node:net";
import { unescape as decode } from "node:querystring";
import { directHop, type Hop, secure } from "./hops.ts";
import { failure } from "./refusal.ts";
import { canonicalHost, parseAuthority, type Target } from "./targets.ts";

export type Variables = Record<string, string | undefined>;

/** The proxy that these variables name for the target, if any. Throws a `Refusal` for one that cannot be used. */
export function proxyHop(variables: Variables, target: Target, isTunnel: boolean): Hop | undefined {
  const read = (name: string): string => (variables[name] || variables[name.toUpperCase()] || "").trim();
  // Node's fetch asks for a tunnel even for plain HTTP.
  const name = isTunnel && target.port !== 80 ? "https_proxy" : "http_proxy";
  const given = read(name);
  const exceptions = read("no_proxy").split(/[\s,]+/);
  if (!given || exceptions.some((entry) => covers(entry, target))) return undefined;

  const text = given.includes("://") ? given : `http://${given}`;
  const url = /^https?:/i.test(text) && URL.canParse(text) ? new URL(text) : undefined;
  const isSecure = url?.protocol === "https:";
  const proxy = url && parseAuthority(url.host, isSecure ? 443 : 80);
  if (!proxy) throw failure(target, `the ${name} on the way to it is not an http: or https: URL`);
  const credentials = Buffer.from(`${decode(url.username)}:${decode(url.password)}`).toString("base64");
  return {
    proxy: url.username || url.password ? { authorization: `Basic ${credentials}` } : {},
    async connect(own) {
      const socket = await directHop(proxy).connect(own);
      return isSecure ? secure(socket, proxy.host) : socket;
    },
  };
}

/** An entry of no_proxy is `*`, a range of addresses, or a host with its subdomains and an optional port. */
function covers(entry: string, { host, port }: Target): boolean {
  if (entry === "*") return true;
  const [, network = "", bits] = /^(.+)\/(\d+)$/.exec(entry) ?? [];
  if (bits) return isInRange(host, network, Number(bits));
  if (isIP(entry)) return canonicalHost(entry) === host;
  const listed = parseAuthority(entry.replace(/^\*?\./, ""), port);
  return listed?.port === port && (host === listed.host || host.endsWith(`.${listed.host}`));
}

function isInRange(host: string, network: string, bits: number): boolean {
  const version = isIP(host);
  if (!version || version !== isIP(network) || bits > (version === 4 ? 32 : 128)) return false;
  const [range, family] = [new BlockList(), version === 4 ? "ipv4" : "ipv6"] as const;
  range.addSubnet(network, bits, family);
  return range.check(host, family);
}
