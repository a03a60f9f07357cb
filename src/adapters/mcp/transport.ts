import type { Readable, Writable } from "node:stream";
import {
  deserializeMessage,
  type JSONRPCMessage,
  serializeMessage,
  type Transport,
} from "@modelcontextprotocol/server";
import { logCaught, logging } from "../../debug.ts";
import { FsError } from "../../errors.ts";
import { MiB } from "../../limits.ts";

const MESSAGE_BYTES = 16 * MiB;

/**
 * One message a line. The SDK's own transport closes at the end of the input, which drops the answers of running calls,
 * and it skips a line that is no JSON in silence.
 */
export class LineTransport implements Transport {
  onmessage?: Transport["onmessage"];
  onerror?: Transport["onerror"];
  onclose?: Transport["onclose"];
  /** Why it stopped reading, if the client sent too much. */
  overflow: FsError | undefined;
  readonly #input: Readable;
  readonly #output: Writable;
  readonly #ended = Promise.withResolvers<void>();
  readonly #broken = new AbortController();
  #line: Buffer[] = [];
  #lineBytes = 0;

  constructor(input: Readable, output: Writable) {
    this.#input = input;
    this.#output = output;
  }

  /** Resolves when the client has sent its last message. Answers can still be sent. */
  get ended(): Promise<void> {
    return this.#ended.promise;
  }

  /** Aborts when the connection can be used no longer. */
  get broken(): AbortSignal {
    return this.#broken.signal;
  }

  async start(): Promise<void> {
    const giveUp = (): void => this.#broken.abort();
    this.#output.on("error", logging(giveUp));
    this.#input.on("error", logging(giveUp));
    this.#input.on("data", this.#receive).once("end", this.#finish).once("close", this.#ended.resolve);
  }

  /** A failed write is the output's `error`, and so aborts `broken`. */
  send(message: JSONRPCMessage): Promise<void> {
    return new Promise((resolve) => this.#output.write(serializeMessage(message), () => resolve()));
  }

  async close(): Promise<void> {
    this.#input.off("data", this.#receive).pause();
    this.onclose?.();
  }

  readonly #receive = (chunk: Buffer): void => {
    for (let start = 0; start < chunk.length && !this.overflow; ) {
      const end = chunk.indexOf("\n", start) + 1 || chunk.length;
      this.#append(chunk.subarray(start, end));
      start = end;
    }
  };

  /** The last message may lack its newline. */
  readonly #finish = (): void => {
    if (this.#lineBytes > 0 && !this.overflow) this.#append(Buffer.from("\n"));
    this.#ended.resolve();
  };

  #append(piece: Buffer): void {
    this.#line.push(piece);
    this.#lineBytes += piece.length;
    if (this.#lineBytes > MESSAGE_BYTES) {
      this.overflow = new FsError("EFBIG", `the connection was ended at a message of over ${MESSAGE_BYTES / MiB} MiB`);
      this.#broken.abort();
    } else if (piece.includes("\n")) {
      const line = Buffer.concat(this.#line).toString();
      [this.#line, this.#lineBytes] = [[], 0];
      this.#deliver(line);
    }
  }

  #deliver(line: string): void {
    try {
      this.onmessage?.(deserializeMessage(line));
    } catch (error) {
      logCaught(error);
      this.onerror?.(error as Error);
    }
  }
}
