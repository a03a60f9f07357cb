import { once } from "node:events";
import { isIP } from "node:net";
import type { Duplex } from "node:stream";
import { connect } from "node:tls";
import { logCaught } from "../debug.ts";
import { directHop, openTunnel } from "../host/proxy/hops.ts";
import { proxyHop } from "../host/proxy/proxy-variables.ts";
import { parseAuthority } from "../host/proxy/targets.ts";

export interface Origin {
  host: string;
  protocol: string;
}

/** A connection for fetch, through the proxy that the variables name. */
export async function reach({ host, protocol }: Origin): Promise<Duplex> {
  const isSecure = protocol === "https:";
  const target = parseAuthority(host, isSecure ? 443 : 80);
  if (!target) throw new TypeError(`${host} is not a host`);
  const hop = proxyHop(process.env, target, isSecure) ?? directHop(target);
  const socket = await openTunnel(hop, target, () => {});
  if (!isSecure) return socket;
  // Unlike the proxy's own TLS, this heeds the program's settings.
  const secured = connect({ socket, host: target.host, ...(!isIP(target.host) && { servername: target.host }) });
  await once(secured.on("error", logCaught), "secureConnect");
  return secured;
}
