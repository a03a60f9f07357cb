import { Duplex } from "node:stream";
import { logCaught, logging } from "../../debug.ts";
import { FsError } from "../../errors.ts";
import type { Channel } from "./peer.ts";

const PIECE_BYTES = 64 * 1024;

/** A channel of bytes as a TCP connection has them: with half closes, and with an abort that differs from an end. */
export class ChannelStream extends Duplex {
  /** Resolves once it is destroyed. A handler must wait for that, since its return closes the channel. */
  readonly gone: Promise<void> = new Promise((resolve) => this.once("close", resolve));
  readonly #channel: Channel;

  constructor(channel: Channel) {
    super();
    this.#channel = channel;
    const { closed } = channel;
    const onClosed = (): void => {
      if (closed.reason instanceof FsError || this.readableEnded) this.destroy();
      // What came before an orderly end is still delivered.
      else this.once("end", () => this.destroy());
    };
    if (closed.aborted) onClosed();
    else closed.addEventListener("abort", onClosed, { once: true });
  }

  override _read(): void {
    const take = (message: unknown): void => {
      if (message === undefined) this.push(null);
      else if (message instanceof Uint8Array && message.length > 0) this.push(message);
      else this.destroy();
    };
    this.#channel.receive().then(
      take,
      logging(() => this.destroy()),
    );
  }

  override async _write(bytes: Buffer, _: string, done: () => void): Promise<void> {
    try {
      for (let at = 0; at < bytes.length; at += PIECE_BYTES) {
        await this.#channel.send(bytes.subarray(at, at + PIECE_BYTES));
      }
    } catch (error) {
      // The channel has closed, which ends this stream once its last bytes are read.
      logCaught(error);
    }
    done();
  }

  override _final(done: () => void): void {
    this.#channel.end();
    done();
  }

  override _destroy(error: Error | null, done: (error: Error | null) => void): void {
    this.#channel.close(this.writableFinished ? undefined : new FsError("EIO", "the connection was reset"));
    done(error);
  }
}
