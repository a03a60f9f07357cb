import type { IncomingMessage } from "node:http";
import type { Duplex } from "node:stream";
import { logCaught } from "../../debug.ts";
import { splice } from "../splice.ts";
import { agentOf, forward, type Rewrite } from "./forward.ts";
import { endToEnd } from "./headers.ts";
import { type Hop, type Owner, openTunnel } from "./hops.ts";
import { Refusal } from "./refusal.ts";
import { type Exchange, serveRequests } from "./requests.ts";
import { authorityOf, parseAbsoluteUrl, parseAuthority, type Target } from "./targets.ts";

export interface Route {
  hop: Hop;
  /** For a plain request. Without it, the request and its reply pass as they are. */
  rewrite?(request: IncomingMessage): Promise<Rewrite>;
  /** Takes both ends of a tunnel. Without it, they are spliced. `redial` gives a further far end. */
  join?(guest: Duplex, far: Duplex, redial: () => Promise<Duplex>): Promise<void>;
}

/** Rejects with a `Refusal`. */
export type Router = (target: Target, isTunnel: boolean, guest: Duplex) => Promise<Route>;

/** An HTTP proxy for the connections that it is handed. It listens nowhere. */
export class HttpProxy {
  readonly #route: Router;
  readonly #notify: (notice: string) => void;
  readonly #connections = new Set<Duplex>();

  constructor(route: Router, notify: (notice: string) => void) {
    this.#route = route;
    this.#notify = notify;
  }

  accept(guest: Duplex): void {
    const own = this.#ownerFor(guest);
    serveRequests(guest, {
      request: (exchange) => this.#forward(exchange, guest, own),
      tunnel: (request) => this.#tunnel(request, guest, own),
      notify: this.#notify,
    });
  }

  close(): void {
    for (const connection of this.#connections) connection.destroy();
  }

  /** What is opened for a guest ends with the guest's connection. */
  #ownerFor(guest: Duplex): Owner {
    const owned = new Set<Duplex>();
    const abandon = (connection: Duplex): void => void connection.destroy(new Error("the guest has gone"));
    this.#connections.add(guest);
    guest.once("close", () => {
      this.#connections.delete(guest);
      // After an orderly end, a tunnel still has the last bytes to write.
      for (const connection of owned) if (!(guest.readableEnded && connection.writableEnded)) abandon(connection);
    });
    return (connection) => {
      for (const set of [owned, this.#connections]) {
        set.add(connection);
        connection.once("close", () => set.delete(connection));
      }
      connection.on("error", logCaught);
      if (guest.destroyed) abandon(connection);
    };
  }

  async #forward(exchange: Exchange, guest: Duplex, own: Owner): Promise<void> {
    const { request } = exchange;
    const url = parseAbsoluteUrl(request.url ?? "");
    if (!url || url.isSecure) throw new Refusal(400, "a proxy needs an http: URL, or CONNECT");
    const { target } = url;
    const { hop, rewrite } = await this.#route(target, false, guest);
    const { headers, filter }: Rewrite = (await rewrite?.(request)) ?? { headers: endToEnd(request.rawHeaders) };
    const authority = authorityOf(target).replace(/:80$/, "");
    if (request.headers.host === undefined) headers.unshift(["Host", authority]);
    if (hop.proxy?.authorization) headers.push(["Proxy-Authorization", hop.proxy.authorization]);
    const path = hop.proxy ? `http://${authority}${url.path}` : url.path;
    await forward(exchange, { target, path, headers, filter, agent: agentOf(() => hop.connect(own), false) });
  }

  async #tunnel(request: IncomingMessage, guest: Duplex, own: Owner): Promise<void> {
    const target = parseAuthority(request.url ?? "");
    if (!target) throw new Refusal(400, "CONNECT needs a host and a port");
    const { hop, join } = await this.#route(target, true, guest);
    if (guest.destroyed) return;
    const dial = (): Promise<Duplex> => openTunnel(hop, target, own);
    const far = await dial();
    guest.write("HTTP/1.1 200 Connection Established\r\n\r\n");
    if (!join) return splice(guest, far);
    await join(guest, far, dial).catch((error) => {
      logCaught(error);
      guest.destroy();
    });
  }
}
