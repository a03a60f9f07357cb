import { logCaught } from "../../debug.ts";
import { FsError } from "../../errors.ts";
import { ChannelEnd, tooLong } from "./channel.ts";
import { breach, decode, encode, FRAME, type Frame, FrameReader, frameOf, HEADER_BYTES } from "./frames.ts";
import { type Channel, type Handlers, MESSAGE_BYTES, type Message, type Peer } from "./peer.ts";
import { ERROR_BYTES, safeText } from "./wire-error.ts";

/** How many channels a machine may have open. One more is closed at once, with `EBUSY`. */
export const MACHINE_CHANNELS = 256;
/** The longest message that a machine sends on a channel of its own. Longer bytes arrive in pieces. */
export const MACHINE_MESSAGE_BYTES: number = 64 * 1024;
/** A channel of the server's lasts until the machine closes it, and guests can bring the server to open some. */
export const SERVER_CHANNELS = 16_384;
const MACHINE_WINDOW = 256 * 1024;
const SERVER_WINDOW = 2 * 1024 * 1024;
const LAST_ID = 2 ** 32 - 1;

/** Carries bytes to the other side, in order and once each. */
export interface Wire {
  /** How many bytes it has been given, and how many of those have left. */
  readonly queued: number;
  readonly written: number;
  write(frame: Buffer): void;
  /** Undefined if it can take more at once. Also resolves when it ends. */
  room(): Promise<void> | undefined;
  end(): void;
}

/** Channels over a wire. Those that the server opens have odd ids. Machine rule 1: any breach ends it. */
export class Connection implements Peer {
  readonly #isServer: boolean;
  readonly #wire: Wire;
  readonly #handlers: () => Handlers;
  readonly #channels = new Map<number, ChannelEnd>();
  readonly #reader = new FrameReader(this.#check.bind(this), this.#take.bind(this));
  readonly #ended = Promise.withResolvers<FsError>();
  /** Where on the wire our closes of a machine's channels end. Until one has left, its channel still counts. */
  #closes: number[] = [];
  #machineChannels = 0;
  #nextId: number;
  /** The requests of the open channels that are not in the background, by id. */
  readonly #awaited = new Map<number, string>();
  #keepAlive: ReturnType<typeof setInterval> | undefined;
  #failure: FsError | undefined;

  constructor(side: "server" | "machine", wire: Wire, handlers: () => Handlers) {
    this.#isServer = side === "server";
    this.#nextId = this.#isServer ? 1 : 2;
    this.#wire = wire;
    this.#handlers = handlers;
  }

  /** Resolves with the reason. */
  get ended(): Promise<FsError> {
    return this.#ended.promise;
  }

  get isOpen(): boolean {
    return !this.#failure;
  }

  isAwaiting(request: string): boolean {
    return [...this.#awaited.values()].includes(request);
  }

  open(request: string, args?: Message, options: { background?: boolean } = {}): Channel {
    while (this.#channels.has(this.#nextId)) this.#advanceId();
    const id = this.#nextId;
    this.#advanceId();
    const [type, body] = args === undefined ? [0, ""] : encode(args);
    const frame = frameOf(FRAME.open, id, Uint8Array.of(Buffer.byteLength(request), type), request, body);
    const limit = this.#isServer ? MESSAGE_BYTES : MACHINE_MESSAGE_BYTES;
    let refusal = this.#failure;
    if (frame.length - HEADER_BYTES > limit) refusal ??= tooLong(limit);
    if (!this.#isServer && this.#machineChannels >= MACHINE_CHANNELS) {
      refusal ??= new FsError("EBUSY", `a sandbox may have ${MACHINE_CHANNELS} connections open`);
    }
    if (this.#isServer && this.#channels.size - this.#machineChannels >= SERVER_CHANNELS) {
      refusal ??= new FsError("EBUSY", `a sandbox has left ${SERVER_CHANNELS} requests open`);
    }
    const channel = this.#channel(id, true);
    if (refusal) channel.lose(refusal);
    else {
      this.#add(id, channel);
      if (this.#isServer && !options.background) this.#awaited.set(id, request);
      this.#hold();
      this.#wire.write(frame);
    }
    return channel;
  }

  async call(request: string, args?: Message, options?: { background?: boolean }): Promise<unknown> {
    const channel = this.open(request, args, options);
    try {
      return await channel.receive();
    } finally {
      channel.close();
    }
  }

  /** Takes what the wire has brought. */
  push(chunk: Buffer): void {
    try {
      if (!this.#failure) this.#reader.push(chunk);
    } catch (error) {
      logCaught(error);
      this.end(error);
    }
  }

  /** For good. Every channel fails with `EIO`. */
  end(reason: unknown): void {
    if (this.#failure) return;
    const isTold = reason instanceof FsError && reason.code === "EIO";
    const failure = isTold ? reason : new FsError("EIO", "the connection to the sandbox is lost", { cause: reason });
    this.#failure = failure;
    this.#ended.resolve(failure);
    this.#wire.end();
    for (const channel of this.#channels.values()) channel.lose(failure);
    this.#channels.clear();
  }

  #advanceId(): void {
    this.#nextId = this.#nextId + 2 > LAST_ID ? 2 - (this.#nextId % 2) : this.#nextId + 2;
  }

  #add(id: number, channel: ChannelEnd): void {
    this.#channels.set(id, channel);
    if (isMachines(id)) this.#machineChannels++;
  }

  #channel(id: number, isOpener: boolean): ChannelEnd {
    const isSmall = isMachines(id) && !this.#isServer;
    let lastByte = 0;
    return new ChannelEnd({
      id,
      isOpener,
      window: isMachines(id) ? MACHINE_WINDOW : SERVER_WINDOW,
      messageBytes: isSmall ? MACHINE_MESSAGE_BYTES : MESSAGE_BYTES,
      splits: isSmall,
      write: (frame) => {
        this.#wire.write(frame);
        lastByte = this.#wire.queued;
      },
      room: () => this.#wire.room(),
      fail: (error) => this.end(error),
      onClosed: () => this.#awaited.delete(id) && this.#hold(),
      onFinished: () => {
        this.#channels.delete(id);
        if (!isMachines(id)) return;
        this.#machineChannels--;
        if (this.#isServer) this.#closes.push(lastByte);
      },
    });
  }

  /** The stream itself keeps no process alive, so a timer does while an answer is awaited. */
  #hold(): void {
    if (this.#awaited.size > 0) this.#keepAlive ??= setInterval(() => {}, 2 ** 30);
    else {
      clearInterval(this.#keepAlive);
      this.#keepAlive = undefined;
    }
  }

  #check(type: number, id: number, length: number): void {
    if (this.#failure) throw this.#failure;
    if (type < FRAME.open || type > FRAME.credit) throw breach("a frame of an unknown type");
    if (type !== FRAME.open && !this.#channels.has(id)) throw breach("a frame for a channel that is not open");
    let limit = this.#isServer && isMachines(id) ? MACHINE_MESSAGE_BYTES : MESSAGE_BYTES;
    if (type === FRAME.close) limit = ERROR_BYTES;
    if (type === FRAME.end || type === FRAME.credit) limit = type === FRAME.end ? 0 : 4;
    if (length > limit) throw breach("a frame that is too long");
  }

  #take(frame: Frame): void {
    if (frame.type === FRAME.open) this.#accept(frame);
    else this.#channels.get(frame.id)?.take(frame);
  }

  #accept({ id, body }: Frame): void {
    if (isMachines(id) !== this.#isServer || this.#channels.has(id)) throw breach("a channel with a wrong id");
    this.#closes = this.#closes.filter((end) => end > this.#wire.written);
    if (this.#isServer && this.#machineChannels + this.#closes.length >= MACHINE_CHANNELS) {
      throw breach("too many channels");
    }
    const start = 2 + (body[0] ?? 0);
    if (body.length < start) throw breach("a request with no name");
    const args = body[1] === 0 ? undefined : decode(body[1], body.subarray(start));
    const channel = this.#channel(id, false);
    this.#add(id, channel);
    void this.#answer(body.toString("utf8", 2, start), args, channel);
  }

  async #answer(request: string, args: unknown, channel: Channel): Promise<void> {
    try {
      const handlers = this.#handlers();
      const handler = Object.hasOwn(handlers, request) ? handlers[request] : undefined;
      if (!handler) throw new FsError("ENOTSUP", `the request '${safeText(request)}' is not known`);
      const answer = await handler(args as never, channel);
      if (answer !== undefined) void channel.send(answer as Message);
      channel.close();
    } catch (error) {
      logCaught(error);
      channel.close(error ?? new FsError("EIO", "a request failed"));
    }
  }
}

function isMachines(id: number): boolean {
  return id % 2 === 0;
}
