import { once } from "node:events";
import { type AddressInfo, createServer, type Server, type Socket } from "node:net";
import type { Duplex } from "node:stream";
import { logCaught, quietly } from "../../../debug.ts";
import { isOwnUser } from "../../../host/peer-user.ts";
import { SPLICED_SOCKET, splice } from "../../../host/splice.ts";

/** It closes if nothing listens on that port. Undefined if the sandbox has ended. */
export type Dial = (port: number) => Duplex | undefined;

/** Listeners on the host's loopback, each for one port of a sandbox, and for the server's user alone. They pass bytes, so any protocol works. */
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
    const inner = (await isOwnUser(socket)) && !socket.destroyed ? quietly(() => this.#dial(port)) : undefined;
    if (inner) splice(socket, inner);
    else socket.destroy();
  }
}
