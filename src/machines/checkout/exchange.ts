import { FsError } from "../../errors.ts";
import { systemRuntime } from "../../runtime.ts";
import { RecordReader, RecordWriter } from "../../supervisor/protocol/checkout/records.ts";
import type { Channel, Message, Peer } from "../../supervisor/protocol/peer.ts";

/** What works on a checkout's files: a sandbox's supervisor, or the same code in this process. */
export interface Disk {
  readonly peer: Peer;
  /** Each trip counts, and its supervisor may have a copy of the manifest from before. */
  readonly isRemote?: boolean;
  /** Begins the names of its requests. Default: `checkout`. */
  readonly prefix?: string;
  /** Called before each request. */
  onRequest?(): void;
  /** Called when it has stopped answering. */
  onSilent?(): void;
}

/** A supervisor that works gives a sign of life ten times a second, unless one call to its disk takes longer. */
const SILENCE_MS = 120_000;
/** A command can make the supervisor send signs of life for ever. */
const NO_NEWS_MS = 3_600_000;
/** After this process has been held up, timers fire before the socket is read. */
const LAST_CHANCE_MS = 1000;

/** One request about a checkout, which fails if the supervisor falls silent (machine rule 1). `close` must follow. */
export class Exchange {
  readonly reader: RecordReader;
  readonly writer: RecordWriter;
  /** The supervisor is waiting for the store, and so has nothing to say. */
  isFetching = false;
  readonly #disk: Disk;
  readonly #channel: Channel;
  #lastNewsAt = systemRuntime.now();
  #onMessage: (() => void) | undefined;

  constructor(disk: Disk, name: string, args: Message = null, onMessage?: () => void) {
    this.#disk = disk;
    this.#onMessage = onMessage;
    disk.onRequest?.();
    this.#channel = disk.peer.open(`${disk.prefix ?? "checkout"}.${name}`, args);
    this.writer = new RecordWriter({ send: (message) => this.#patiently(this.#channel.send(message)) });
    this.reader = new RecordReader({ receive: () => this.#receive().finally(this.#onMessage) });
  }

  /** For one that was opened ahead of its need. */
  resume(onMessage?: () => void): this {
    this.#onMessage = onMessage;
    this.#lastNewsAt = systemRuntime.now();
    return this;
  }

  /** Nothing more is sent. */
  end(): void {
    this.#channel.end();
  }

  close(error?: unknown): void {
    this.#channel.close(error);
  }

  async #receive(): Promise<unknown> {
    const message = await this.#patiently(this.#channel.receive());
    const isSignOfLife = message instanceof Uint8Array && message.length === 0;
    if (!isSignOfLife || this.isFetching) this.#lastNewsAt = systemRuntime.now();
    if (systemRuntime.now() - this.#lastNewsAt > NO_NEWS_MS) throw this.#giveUp();
    return message;
  }

  #giveUp(): FsError {
    this.#disk.onSilent?.();
    return new FsError("EIO", "the sandbox's supervisor has stopped answering", { cure: "run the command again" });
  }

  #patiently<T>(step: Promise<T>): Promise<T> {
    const late = Promise.withResolvers<never>();
    const giveUp = (): void => late.reject(this.#giveUp());
    const onSilence = (): void => {
      cancel = this.isFetching
        ? systemRuntime.after(SILENCE_MS, onSilence)
        : systemRuntime.after(LAST_CHANCE_MS, giveUp);
    };
    let cancel = systemRuntime.after(SILENCE_MS, onSilence);
    return Promise.race([step, late.promise]).finally(() => cancel());
  }
}
