import type { Duplex } from "node:stream";
import { logCaught } from "../debug.ts";
import { greet, type Hello, type Welcome } from "../host/greeting.ts";
import { Link } from "./protocol/link.ts";
import type { Handlers } from "./protocol/peer.ts";

/** One server's connection, which outlasts a broken stream for as long as that server has asked. */
export class Session {
  readonly link: Link;
  readonly tenure: number | undefined;
  #attempt = -1;
  #expiry: ReturnType<typeof setTimeout> | undefined;

  constructor({ graceMs = 0, tenure }: Hello, handlers: Handlers) {
    const expire = (): void => this.link.connection.end(undefined);
    this.tenure = tenure;
    this.link = new Link(
      "machine",
      () => handlers,
      () => {
        if (graceMs > 0) this.#expiry = setTimeout(expire, graceMs);
        else expire();
      },
    );
  }

  /** False while it waits for its server to come back. */
  get isConnected(): boolean {
    return this.link.connection.isOpen && this.#expiry === undefined;
  }

  carryOn(stream: Duplex, { attempt = 0, received = 0 }: Hello): void {
    if (!this.link.connection.isOpen || attempt <= this.#attempt) {
      refuse(stream, "session");
      return;
    }
    this.#attempt = attempt;
    clearTimeout(this.#expiry);
    this.#expiry = undefined;
    this.link.detach();
    greet(stream, { received: this.link.received });
    this.link.attach(stream, received);
  }
}

export function refuse(stream: Duplex, refused: Extract<Welcome, { refused: string }>["refused"]): void {
  greet(stream, { refused });
  stream.on("error", logCaught).end().resume();
}
