// What a server and a supervisor see of each other: requests, each on a channel of its own.

/** Bytes, or a value that JSON can hold. What comes from a machine is unchecked. */
export type Message = Uint8Array | object | string | number | boolean | null;

/** No message may be longer, as bytes or as JSON. */
export const MESSAGE_BYTES: number = 4 * 1024 * 1024;

/** One request: messages in both directions, in order, and with flow control, so that it holds up no other. */
export interface Channel extends AsyncIterable<unknown> {
  /** Aborts, with the error if there is one, once either side has closed it or the connection is lost for good. */
  readonly closed: AbortSignal;
  /** Takes a copy at once. Resolves when there is room for more, and rejects if the channel is closed. */
  send(message: Message): Promise<void>;
  /** Undefined after the other side's end. Rejects with that side's error, once all that came before has been taken. */
  receive(): Promise<unknown>;
  /** This side sends no more. */
  end(): void;
  /** Neither side sends any more. The other gets `error`, with its code, reason, cure and path. Safe to repeat. */
  close(error?: unknown): void;
}

/** What it returns is sent as a last message, unless that is undefined. Then, or if it throws, the channel is closed. */
export type Handler = (args: never, channel: Channel) => unknown;
export type Handlers = Record<string, Handler>;

export interface Peer {
  /** An open channel keeps this process from exiting, unless it is in the `background`. Its opener must close it. */
  open(request: string, args?: Message, options?: { background?: boolean }): Channel;
  /** For a request that has one answer, or none. */
  call(request: string, args?: Message, options?: { background?: boolean }): Promise<unknown>;
}
