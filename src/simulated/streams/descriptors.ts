import { BadDescriptor, type Channel, Device } from "./channel.ts";

const NAMED = new Map([
  ["/dev/stdin", 0],
  ["/dev/stdout", 1],
  ["/dev/stderr", 2],
]);

/** The descriptor that a path such as `/dev/stdin` or `/dev/fd/63` names. */
export function descriptorAt(path: string): number | undefined {
  const [, digits] = /^\/(?:dev|proc\/self)\/fd\/(\d+)$/.exec(path) ?? [];
  return digits ? Number(digits) : NAMED.get(path);
}

/** The open descriptors of one shell. */
export class Descriptors {
  readonly #channels = new Map<number, Channel>();

  constructor(channels: Iterable<[number, Channel]>) {
    for (const [fd, channel] of channels) this.#channels.set(fd, channel.hold());
  }

  /** For a child shell, in which `replaced` stand in for their namesakes. */
  copy(replaced: Record<number, Channel | undefined> = {}): Descriptors {
    const channels = new Map(this.#channels);
    for (const [fd, channel] of Object.entries(replaced)) if (channel) channels.set(Number(fd), channel);
    return new Descriptors(channels);
  }

  [Symbol.iterator](): Iterator<[number, Channel]> {
    return this.#channels.entries();
  }

  find(fd: number): Channel | undefined {
    return this.#channels.get(fd);
  }

  get(fd: number): Channel {
    const channel = this.#channels.get(fd);
    if (!channel) throw new BadDescriptor();
    return channel;
  }

  /** The channel that `path` names, if it is a device or an open descriptor. */
  at(path: string): Channel | undefined {
    if (!path.startsWith("/dev/") && !path.startsWith("/proc/")) return undefined;
    return Device.at(path) ?? this.#channels.get(descriptorAt(path) ?? -1);
  }

  has(channel: Channel): boolean {
    return [...this.#channels.values()].includes(channel);
  }

  firstFree(from: number, step: 1 | -1): number {
    let fd = from;
    while (this.#channels.has(fd)) fd += step;
    return fd;
  }

  /** Returns what `fd` stood for, which is still held: the caller releases it. */
  swap(fd: number, channel: Channel | undefined): Channel | undefined {
    const before = this.#channels.get(fd);
    if (channel) this.#channels.set(fd, channel.hold());
    else this.#channels.delete(fd);
    return before;
  }

  /** Puts back what `swap` has returned. */
  async restore(fd: number, channel: Channel | undefined): Promise<void> {
    const replaced = this.swap(fd, channel);
    await channel?.release();
    await replaced?.release();
  }

  /** A file that cannot be stored does not keep the others open. */
  async closeAll(): Promise<void> {
    const closing = [...this.#channels.values()].flatMap((channel) => channel.release() ?? []);
    this.#channels.clear();
    if (closing.length > 0) await Promise.all(closing);
  }
}
