import { once } from "node:events";
import { type AddressInfo, connect, createServer, type Server, type Socket } from "node:net";
import type { Duplex } from "node:stream";
import { logCaught, logging } from "../../../debug.ts";
import { SPLICED_SOCKET, splice } from "./splice.ts";

/** Undefined if nothing listens on that port. */
export type Dial = (port: number) => Promise<Duplex | undefined>;

/** Listeners on the host's loopback, each for one port of a sandbox. They pass bytes, so any protocol works. */
export class Ports {
  readonly #dial: Dial;
  readonly #servers = new Map<number, Promise<Server>>();
  readonly #sockets = new Set<Socket>();

  constructor(dial: Dial) {
    this.#dial = dial;
  }

  async url(port: number): Promise<string> {
    const listening = this.#servers.get(port) ?? this.#listen(port);
    this.#servers.set(port, listening);
    try {
      return `http://127.0.0.1:${((await listening).address() as AddressInfo).port}`;
    } catch (error) {
      this.#servers.delete(port);
      throw error;
    }
  }

  async close(): Promise<void> {
    for (const listening of this.#servers.values()) (await listening.catch(logCaught))?.close();
    for (const socket of this.#sockets) socket.destroy();
  }

  async #listen(port: number): Promise<Server> {
    const server = createServer(SPLICED_SOCKET, (socket) => void this.#forward(socket, port)).listen(0, "127.0.0.1");
    await once(server, "listening");
    return server.on("error", logCaught).unref();
  }

  async #forward(socket: Socket, port: number): Promise<void> {
    this.#sockets.add(socket);
    socket.on("error", logCaught).once("close", () => this.#sockets.delete(socket));
    const inner = await this.#dial(port).catch(logCaught);
    if (inner) splice(socket, inner);
    else socket.destroy();
  }
}

/** For a provider whose guests share the host's loopback, and that has no inside for a relay. */
export function dialHost(port: number): Promise<Duplex | undefined> {
  const dial = async (host: string): Promise<Socket> => {
    const socket = connect({ host, port, ...SPLICED_SOCKET }).on("error", logCaught);
    await once(socket, "connect");
    return socket;
  };
  return dial("127.0.0.1").catch(logging(() => dial("::1")));
}
