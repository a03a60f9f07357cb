import { once } from "node:events";
import { connect, createServer, type Server, type Socket } from "node:net";
import { logCaught, logging } from "../../debug.ts";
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
  #listening: Promise<Server> | undefined;

  async listen(port: number): Promise<void> {
    this.#listening ??= (async () => {
      const listener = createServer(SPLICED_SOCKET, (socket) => this.#accept(socket)).listen(port, "127.0.0.1");
      await once(listener, "listening");
      return listener.on("error", logCaught).unref();
    })();
    await this.#listening;
  }

  #accept(socket: Socket): void {
    socket.on("error", logCaught);
    if (!this.server) return void socket.destroy();
    // A channel beyond those that a machine may have is closed at once.
    splice(socket, new ChannelStream(this.server.open("walls.proxy", null, { background: true })));
  }
}
