import { Duplex } from "node:stream";
import type { TLSSocket } from "node:tls";
import { logCaught } from "../../debug.ts";

/**
 * A TLS connection whose writes wait for the stream under it. Unless that is a plain socket, Bun reports each write as
 * done at once, so it would gather a whole download in memory, and drop what is unsent when it closes.
 */
export class PacedTls extends Duplex {
  readonly #tls: TLSSocket;
  readonly #under: Duplex;

  constructor(tls: TLSSocket, under: Duplex) {
    super();
    this.#tls = tls;
    this.#under = under;
    tls.on("data", (bytes) => this.push(bytes) || tls.pause()).once("end", () => this.push(null));
    tls.on("error", logCaught).once("close", () => {
      if (tls.readableEnded && !this.readableEnded) this.once("end", () => this.destroy());
      else this.destroy();
    });
    under.once("close", () => under.readableEnded || this.destroy());
  }

  override _read(): void {
    this.#tls.resume();
  }

  override _write(bytes: Buffer, _: string, done: () => void): void {
    this.#tls.write(bytes, () => (this.#under.writableNeedDrain ? this.#under.once("drain", done) : done()));
  }

  override _final(done: () => void): void {
    // The callback of an empty write comes once all that is before it has been sent.
    const isSending = this.#under.writable && this.#under.writableLength > 0;
    if (isSending) this.#under.write(Buffer.alloc(0), () => this.#tls.end(done));
    else this.#tls.end(done);
  }

  override _destroy(error: Error | null, done: (error: Error | null) => void): void {
    this.#tls.destroy();
    this.#under.destroy();
    done(error);
  }
}
