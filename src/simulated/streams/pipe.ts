import { KiB } from "../../limits.ts";
import { BrokenPipe, Channel, NOTHING, type Waiter } from "./channel.ts";

/** Linux's. */
const CAPACITY = 64 * KiB;

class Pipe {
  #parts: Buffer[] = [];
  #length = 0;
  #hasWriter = true;
  /** The writer's count of sleeps at its last write before the reader went. */
  #sleeps = 0;
  #hasReader = true;
  /** The reader is waiting for more. */
  #isWanted = false;
  #change: PromiseWithResolvers<void> | undefined;

  async take(waiter: Waiter): Promise<Buffer> {
    this.#isWanted = true;
    this.#wake();
    while (this.#length === 0 && this.#hasWriter) await this.#wait(waiter);
    this.#isWanted = false;
    const data = this.#parts.length === 1 ? (this.#parts[0] ?? NOTHING) : Buffer.concat(this.#parts);
    this.#parts = [];
    this.#length = 0;
    this.#wake();
    return data;
  }

  /**
   * Under real bash, whether a short output meets SIGPIPE is a race, which the writer nearly always wins. Here it wins
   * unless it has filled the pipe or slept.
   */
  put(data: Buffer, waiter: Waiter): void | Promise<void> {
    if (this.#hasReader) this.#sleeps = waiter.sleeps;
    else if (waiter.sleeps !== this.#sleeps) throw new BrokenPipe();
    this.#parts.push(data);
    this.#length += data.length;
    this.#wake();
    if (this.#length > CAPACITY) return this.#untilRead(waiter, data.length > 2 * CAPACITY);
  }

  closeReader(): void {
    this.#hasReader = false;
    this.#wake();
  }

  closeWriter(): void {
    this.#hasWriter = false;
    this.#wake();
  }

  /** A reader takes a long write at once here. Really most of it would still be unwritten when that reader left early. */
  async #untilRead(waiter: Waiter, isLong: boolean): Promise<void> {
    while (this.#length > CAPACITY && this.#hasReader) await this.#wait(waiter);
    while (isLong && this.#hasReader && !this.#isWanted) await this.#wait(waiter);
    if (!this.#hasReader) throw new BrokenPipe();
  }

  #wait(waiter: Waiter): Promise<void> {
    this.#change ??= Promise.withResolvers();
    return waiter.block(this.#change.promise);
  }

  #wake(): void {
    this.#change?.resolve();
    this.#change = undefined;
  }
}

class ReadEnd extends Channel {
  readonly kind = "pipe";
  override readonly isReadable = true;
  readonly #pipe: Pipe;

  constructor(pipe: Pipe) {
    super();
    this.#pipe = pipe;
  }

  protected override fetch(waiter: Waiter): Promise<Buffer> {
    return this.#pipe.take(waiter);
  }

  protected override close(): void {
    this.#pipe.closeReader();
  }
}

class WriteEnd extends Channel {
  readonly kind = "pipe";
  readonly #pipe: Pipe;

  constructor(pipe: Pipe) {
    super();
    this.#pipe = pipe;
  }

  override write(data: Buffer, waiter: Waiter): void | Promise<void> {
    return this.#pipe.put(data, waiter);
  }

  protected override close(): void {
    this.#pipe.closeWriter();
  }
}

export function newPipe(): { reader: Channel; writer: Channel } {
  const pipe = new Pipe();
  return { reader: new ReadEnd(pipe), writer: new WriteEnd(pipe) };
}
