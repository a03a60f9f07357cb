import { isIP } from "node:net";

/** Where a guest wants to connect. `host` is from `canonicalHost`. */
export interface Target {
  host: string;
  port: number;
}

export interface HostPattern {
  /** From `canonicalHost`. */
  host: string;
  /** It stands for the names below `host`, and not for `host` itself. */
  subdomains: boolean;
  port?: number;
}

const AUTHORITY = /^(\[[\da-f:.]+\]|[\w.-]+)(?::(\d{1,5}))?$/i;
const ABSOLUTE_URL = /^(https?):\/\/(?:[^/?#@\\]*@)?([^/?#]*)(.*)$/i;

export function matches(patterns: HostPattern[], { host, port }: Target): boolean {
  return patterns.some(
    (each) => (each.port ?? port) === port && (each.subdomains ? host.endsWith(`.${each.host}`) : host === each.host),
  );
}

/** In lower case and punycode, with no final dot; an address in its shortest form, with no brackets. */
export function canonicalHost(host: string): string | undefined {
  const url = `http://${bracketed(host)}`;
  const bare = URL.canParse(url) ? new URL(url).hostname.replace(/^\[|\]$|\.$/g, "") : "";
  return isIP(bare) || (bare.length <= 253 && /^[\w-]+(?:\.[\w-]+)*$/.test(bare)) ? bare : undefined;
}

/** Reads `host` or `host:port`, as in a Host header or a CONNECT. */
export function parseAuthority(text: string, defaultPort = 0): Target | undefined {
  const [, name = "", digits] = AUTHORITY.exec(text) ?? [];
  const [host, port] = [canonicalHost(name), Number(digits ?? defaultPort)];
  return host && port > 0 && port < 65_536 ? { host, port } : undefined;
}

/** Reads the URL of a request line. `path` stays as it was written. */
export function parseAbsoluteUrl(url: string): { target: Target; isSecure: boolean; path: string } | undefined {
  const [, scheme = "", authority = "", rest = ""] = ABSOLUTE_URL.exec(url) ?? [];
  const isSecure = scheme.toLowerCase() === "https";
  const target = parseAuthority(authority, isSecure ? 443 : 80);
  return target && { target, isSecure, path: rest.startsWith("/") ? rest : `/${rest}` };
}

export function authorityOf({ host, port }: Target): string {
  return `${bracketed(host)}:${port}`;
}

/** For a canonical address. */
export function isLoopback(address: string): boolean {
  return address === "::1" || (isIP(address) === 4 && address.startsWith("127."));
}

function bracketed(host: string): string {
  return isIP(host) === 6 ? `[${host}]` : host;
}
