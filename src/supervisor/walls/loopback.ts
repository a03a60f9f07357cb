import { once } from "node:events";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";
import { logCaught, logging } from "../../debug.ts";
import { isOwnUser, showsOwners } from "../../host/peer-user.ts";
import type { HttpProxy } from "../../host/proxy/http-proxy.ts";
import type { Variables } from "../../host/proxy/proxy-variables.ts";
import type { HostPattern } from "../../host/proxy/targets.ts";
import { SPLICED_SOCKET, splice } from "../../host/splice.ts";
import { ChannelStream } from "../protocol/channel-stream.ts";
import type { Channel, Peer } from "../protocol/peer.ts";

/** Joins the channel to that port of this machine's loopback, until either ends. Rejects if nothing listens there. */
export async function dial(port: number, channel: Channel): Promise<void> {
  const reach = async (host: string): Promise<Socket> => {
    const socket = connect({ host, port, ...SPLICED_SOCKET }).on("error", logCaught);
    await once(socket, "connect");
    return socket;
  };
  const socket = await reach("127.0.0.1").catch(logging(() => reach("::1")));
  const stream = new ChannelStream(channel);
  splice(socket, stream);
  await stream.gone;
}

/** Where guests reach the server's proxy. It keeps the port while no server runs, so that no guest takes it. */
export class ProxyPort {
  server: Peer | undefined;
  #listening: Promise<number> | undefined;
  #ownProxy: HttpProxy | undefined;

  /** On a loopback that is the sandbox's alone. The server gets every connection. */
  listen(port: number): Promise<number> {
    this.#listening ??= listen(port, (socket) => {
      const server = this.#toServer();
      if (server) splice(socket, server);
      else socket.destroy();
    });
    return this.#listening;
  }

  /** On a free port of a loopback that others share, and for this user alone. The server gets only what is for `hosts`. */
  async listenShared(hosts: HostPattern[], variables: Variables): Promise<number> {
    const { ownNetworkProxy } = await import("./own-network.ts");
    this.#ownProxy = ownNetworkProxy(hosts, variables, () => this.#toServer());
    this.#listening ??= this.#listenForOwnUser();
    return this.#listening;
  }

  async #listenForOwnUser(): Promise<number> {
    let canTell = true;
    const port = await listen(0, async (socket) => {
      if ((!canTell || (await isOwnUser(socket))) && !socket.destroyed) this.#ownProxy?.accept(socket);
      else socket.destroy();
    });
    canTell = await showsOwners(port);
    return port;
  }

  #toServer(): ChannelStream | undefined {
    // A channel beyond those that a machine may have is closed at once.
    return this.server && new ChannelStream(this.server.open("walls.proxy", null, { background: true }));
  }
}

async function listen(port: number, accept: (socket: Socket) => unknown): Promise<number> {
  const listener = createServer(SPLICED_SOCKET, (socket) => accept(socket.on("error", logCaught)));
  await once(listener.listen(port, "127.0.0.1"), "listening");
  return (listener.on("error", logCaught).unref().address() as AddressInfo).port;
}
