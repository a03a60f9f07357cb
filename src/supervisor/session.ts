import type { Duplex } from "node:stream";
import { logCaught } from "../debug.ts";
import { compressed } from "../host/compressed-stream.ts";
import { greet, type Hello, type Welcome } from "../host/greeting.ts";
import { Link } from "./protocol/link.ts";
import type { Handlers } from "./protocol/peer.ts";

/** One server's connection, which outlasts a broken stream for as long as that server has asked. */
export class Session {
  readonly link: Link;
  readonly tenure: number | undefined;
  #attempt = -1;
  #expiry: ReturnType<typeof setTimeout> | undefined;

  constructor({ graceMs = 0, silenceMs, tenure }: Hello, handlers: Handlers) {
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
    if (silenceMs) this.#breakIfSilent(silenceMs);
  }

  /** False while it waits for its server to come back. */
  get isConnected(): boolean {
    return this.link.connection.isOpen && this.#expiry === undefined;
  }

  carryOn(stream: Duplex, { attempt = 0, received = 0, compresses }: Hello): void {
    if (!this.link.connection.isOpen || attempt <= this.#attempt) {
      refuse(stream, "session");
      return;
    }
    this.#attempt = attempt;
    clearTimeout(this.#expiry);
    this.#expiry = undefined;
    this.link.detach();
    greet(stream, { received: this.link.received });
    this.link.attach(compresses ? compressed(stream) : stream, received);
  }

  /** A server's host may vanish and leave its stream open. */
  #breakIfSilent(ms: number): void {
    let heard = -1;
    const timer = setInterval(() => {
      if (this.link.received === heard) this.link.break();
      heard = this.link.received;
    }, ms).unref();
    void this.link.connection.ended.then(() => clearInterval(timer));
  }
}

export function refuse(stream: Duplex, refused: Extract<Welcome, { refused: string }>["refused"]): void {
  greet(stream, { refused });
  stream.on("error", logCaught).end().resume();
}
