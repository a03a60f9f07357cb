import { logCaught } from "../../debug.ts";
import { FsError } from "../../errors.ts";
import { breach, decode, encode, FRAME, type Frame, frameOf, HEADER_BYTES } from "./frames.ts";
import type { Channel, Message } from "./peer.ts";
import { Queue } from "./queue.ts";
import { errorFromWire, errorToWire } from "./wire-error.ts";

/** What a message costs beyond its bytes, so that empty ones use up a window too. */
const MESSAGE_COST = 128;

export interface ChannelTerms {
  id: number;
  isOpener: boolean;
  /** A side may begin a message while less than this of what it has sent is unread. */
  window: number;
  /** The longest message that this side may send. */
  messageBytes: number;
  /** Longer bytes are sent in pieces, and not refused. */
  splits: boolean;
  write(frame: Buffer): void;
  /** Undefined if the connection can take more at once. */
  room(): Promise<void> | undefined;
  fail(error: unknown): void;
  /** This side's user has no more to wait for. */
  onClosed(): void;
  /** Both sides have sent their close, so the id is out of use. */
  onFinished(): void;
}

type Waiter<T> = PromiseWithResolvers<T>;

/** One side of a channel. Each side sends exactly one close, and nothing after it. */
export class ChannelEnd implements Channel {
  readonly #terms: ChannelTerms;
  readonly #inbox = new Queue<Frame>();
  readonly #readers = new Queue<Waiter<unknown>>();
  /** Frames that wait for credit, or behind one that does. */
  readonly #outbox = new Queue<Buffer>();
  #writers: Waiter<void> | undefined;
  #controller: AbortController | undefined;
  /** Sent, and not credited yet. */
  #owed = 0;
  /** Received, and not credited yet; and how much of that has been read. */
  #held = 0;
  #read = 0;
  #hasEnded = false;
  #otherHasEnded = false;
  #hasSentClose = false;
  #otherHasClosed = false;
  #closure: { error: unknown } | undefined;
  /** What `receive` rejects with once the inbox is empty. */
  #failure: (() => unknown) | undefined;

  constructor(terms: ChannelTerms) {
    this.#terms = terms;
  }

  get closed(): AbortSignal {
    this.#controller ??= new AbortController();
    if (this.#closure) this.#controller.abort(this.#closure.error);
    return this.#controller.signal;
  }

  send(message: Message): Promise<void> {
    const sent = this.#send(message);
    // A sender that does not wait learns of the close from `closed` or `receive`.
    sent.catch(logCaught);
    return sent;
  }

  async #send(message: Message): Promise<void> {
    if (this.#closure || this.#hasEnded) throw this.#closedError();
    const { id, messageBytes, splits } = this.#terms;
    try {
      const [type, body] = encode(message);
      if (Buffer.byteLength(body) <= messageBytes) this.#outbox.push(frameOf(type, id, body));
      else if (!splits || typeof body === "string") throw tooLong(messageBytes);
      else {
        for (let at = 0; at < body.length; at += messageBytes) {
          this.#outbox.push(frameOf(type, id, body.subarray(at, at + messageBytes)));
        }
      }
    } catch (error) {
      // What follows must not arrive as if nothing were missing.
      this.close(error);
      throw error;
    }
    this.#flush();
    if (this.#outbox.length > 0) {
      this.#writers ??= Promise.withResolvers();
      await this.#writers.promise;
    }
    const room = this.#terms.room();
    if (room) await room;
  }

  receive(): Promise<unknown> {
    const reader = Promise.withResolvers<unknown>();
    this.#readers.push(reader);
    this.#deliver();
    return reader.promise;
  }

  async *[Symbol.asyncIterator](): AsyncIterator<unknown> {
    for (let message = await this.receive(); message !== undefined; message = await this.receive()) yield message;
  }

  end(): void {
    if (this.#closure || this.#hasEnded) return;
    this.#hasEnded = true;
    this.#outbox.push(frameOf(FRAME.end, this.#terms.id));
    this.#flush();
  }

  close(error?: unknown): void {
    if (this.#closure) return;
    this.#failure = () => this.#closedError();
    if (this.#otherHasEnded && this.#inbox.length === 0 && error === undefined) this.#failure = undefined;
    // An answer is delivered whole. An opener's close is a cancellation, and waits for nothing.
    if (this.#terms.isOpener) this.#outbox.clear();
    const told = error === undefined ? "" : JSON.stringify(errorToWire(error));
    for (let frame = this.#inbox.shift(); frame; frame = this.#inbox.shift()) this.#credit(frame);
    this.#outbox.push(frameOf(FRAME.close, this.#terms.id, told));
    this.#settle(error);
    this.#flush();
  }

  /** The connection is gone. What has arrived can still be read. */
  lose(error: unknown): void {
    this.#hasSentClose = true;
    this.#outbox.clear();
    if (this.#closure) return;
    if (!this.#otherHasEnded) this.#failure = () => error;
    this.#settle(error);
  }

  /** Throws if the frame is a breach. */
  take(frame: Frame): void {
    if (this.#otherHasClosed) throw breach("a frame after a close");
    if (frame.type === FRAME.close) this.#takeClose(frame.body);
    else if (frame.type === FRAME.credit) {
      if (frame.body.length !== 4 || frame.body.readUInt32BE() > this.#owed) throw breach("credit that was not due");
      this.#owed -= frame.body.readUInt32BE();
      this.#flush();
    } else if (this.#otherHasEnded) throw breach("a message after the last");
    else if (frame.type === FRAME.end) this.#otherHasEnded = true;
    else {
      if (this.#held >= this.#terms.window) throw breach("more than it had credit for");
      this.#held += frame.body.length + MESSAGE_COST;
      if (this.#closure) this.#credit(frame);
      else this.#inbox.push(frame);
    }
    this.#deliver();
  }

  #takeClose(body: Buffer): void {
    const error = body.length > 0 ? errorFromWire(decode(FRAME.json, body)) : undefined;
    this.#otherHasClosed = true;
    this.#outbox.clear();
    if (this.#hasSentClose) this.#terms.onFinished();
    else {
      this.#outbox.push(frameOf(FRAME.close, this.#terms.id));
      this.#writers?.reject(error ?? this.#closedError());
      this.#writers = undefined;
      this.#flush();
    }
    if (this.#closure) return;
    // A request that was cancelled half way must not pass for a whole one.
    if (error || !(this.#terms.isOpener || this.#otherHasEnded)) this.#failure = () => this.#closedError();
    this.#settle(error);
  }

  #settle(error: unknown): void {
    this.#closure = { error };
    this.#writers?.reject(this.#closedError());
    this.#writers = undefined;
    this.#terms.onClosed();
    this.#deliver();
    this.#controller?.abort(error);
  }

  #closedError(): unknown {
    return this.#closure?.error ?? new FsError("EIO", "the channel to the sandbox is closed");
  }

  #flush(): void {
    for (let frame = this.#outbox.first; frame; frame = this.#outbox.first) {
      if (frame[0] === FRAME.json || frame[0] === FRAME.bytes) {
        if (this.#owed >= this.#terms.window) return;
        this.#owed += frame.length - HEADER_BYTES + MESSAGE_COST;
      }
      this.#outbox.shift();
      this.#terms.write(frame);
      if (frame[0] !== FRAME.close) continue;
      this.#hasSentClose = true;
      if (this.#otherHasClosed) this.#terms.onFinished();
    }
    this.#writers?.resolve();
    this.#writers = undefined;
  }

  #deliver(): void {
    while (this.#inbox.length > 0 || this.#otherHasEnded || this.#closure) {
      const reader = this.#readers.shift();
      if (!reader) return;
      const frame = this.#inbox.shift();
      if (frame) this.#hand(frame, reader);
      else if (this.#failure) reader.reject(this.#failure());
      else reader.resolve(undefined);
    }
  }

  #hand(frame: Frame, reader: Waiter<unknown>): void {
    try {
      reader.resolve(decode(frame.type, frame.body));
      this.#credit(frame);
    } catch (error) {
      logCaught(error);
      reader.reject(error);
      this.#inbox.clear();
      this.#failure = () => error;
      this.#terms.fail(error);
    }
  }

  #credit(frame: Frame): void {
    this.#read += frame.body.length + MESSAGE_COST;
    if (this.#read < this.#terms.window / 4 || this.#hasSentClose) return;
    const amount = Buffer.allocUnsafe(4);
    amount.writeUInt32BE(this.#read);
    this.#terms.write(frameOf(FRAME.credit, this.#terms.id, amount));
    this.#held -= this.#read;
    this.#read = 0;
  }
}

export function tooLong(bytes: number): FsError {
  return new FsError("EINVAL", `a message to or from a sandbox is longer than ${bytes} bytes`);
}
