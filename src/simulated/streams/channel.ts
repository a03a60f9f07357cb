import { randomBytes } from "node:crypto";
import { pathError } from "../../errors.ts";
import { KiB, MiB } from "../../limits.ts";
import { Refusal } from "../workarounds/notices.ts";

export const NOTHING: Buffer = Buffer.alloc(0);

/** Where an endless source gives up, so that a reader which waits for its end fails soon. */
export const ENDLESS_BYTES: number = 256 * MiB;

export function endlessOutput(): Refusal {
  return new Refusal("endless output", "follow it with `head -n COUNT` or `head -c COUNT`, for at most 256 MiB");
}

/** A write that nobody will read. It stands for SIGPIPE. */
export class BrokenPipe extends Error {
  constructor() {
    super("Broken pipe");
  }
}

/** A descriptor that is closed, or was opened for the other direction. */
export class BadDescriptor extends Error {
  constructor() {
    super("Bad file descriptor");
  }
}

/** Who waits on a channel, and can be stopped while it does. */
export interface Waiter {
  block<T>(event: Promise<T>): Promise<T>;
  /** How often it, or a shell that it descends from, has slept. */
  readonly sleeps: number;
}

/** What a descriptor stands for. All its copies, in any shell, share one position. */
export abstract class Channel {
  abstract readonly kind: "file" | "pipe" | "device";
  readonly isReadable: boolean = false;
  /** Read, and then given back. */
  protected ahead: Buffer = NOTHING;
  #holders = 0;

  /** Some bytes, and none at the end. */
  read(waiter: Waiter): Buffer | Promise<Buffer> {
    const { ahead } = this;
    this.ahead = NOTHING;
    return ahead.length > 0 ? ahead : this.fetch(waiter);
  }

  unread(data: Buffer): void {
    const { ahead } = this;
    const adjoins = data.buffer === ahead.buffer && data.byteOffset + data.length === ahead.byteOffset;
    if (adjoins) this.ahead = Buffer.from(data.buffer, data.byteOffset, data.length + ahead.length);
    else if (data.length > 0) this.ahead = ahead.length > 0 ? Buffer.concat([data, ahead]) : data;
  }

  /** All that is left. Undefined if that is more than `limit` bytes, which are then given back. */
  async readAll(waiter: Waiter, limit: number): Promise<Buffer | undefined> {
    const parts: Buffer[] = [];
    let length = 0;
    for (let part = await this.read(waiter); part.length > 0; part = await this.read(waiter)) {
      parts.push(part);
      length += part.length;
      if (length > limit) break;
    }
    const whole = parts.length === 1 ? (parts[0] as Buffer) : Buffer.concat(parts);
    if (length <= limit) return whole;
    this.unread(whole);
    return undefined;
  }

  /** `data` is kept, not copied. */
  write(_data: Buffer, _waiter: Waiter): void | Promise<void> {
    throw new BadDescriptor();
  }

  hold(): this {
    this.#holders++;
    return this;
  }

  release(): void | Promise<void> {
    if (--this.#holders === 0) return this.close();
  }

  get isHeld(): boolean {
    return this.#holders > 0;
  }

  protected fetch(_waiter: Waiter): Buffer | Promise<Buffer> {
    throw new BadDescriptor();
  }

  protected close(): void | Promise<void> {}
}

/** A here-document, or the input of a script. */
export class FixedInput extends Channel {
  readonly kind = "pipe";
  override readonly isReadable = true;

  constructor(data: Buffer) {
    super();
    this.ahead = data;
  }

  protected override fetch(): Buffer {
    return NOTHING;
  }
}

/** A folder can be opened. Reading it fails. */
export class OpenFolder extends Channel {
  readonly kind = "file";
  override readonly isReadable = true;
  readonly #path: string;

  constructor(path: string) {
    super();
    this.#path = path;
  }

  protected override fetch(): Buffer {
    throw pathError("EISDIR", "read", this.#path);
  }
}

/** Gathers the output of a script, or of a command substitution. */
export class Capture extends Channel {
  readonly kind = "pipe";
  readonly #parts: Buffer[] = [];
  readonly #check: (total: number) => void;
  #length = 0;

  /** `check` may refuse a write by throwing. */
  constructor(check: (total: number) => void) {
    super();
    this.#check = check;
  }

  get length(): number {
    return this.#length;
  }

  get data(): Buffer {
    return Buffer.concat(this.#parts);
  }

  override write(data: Buffer): void {
    this.#check(this.#length + data.length);
    this.#length += data.length;
    this.#parts.push(data);
  }
}

const SOURCES = new Map<string, () => Buffer>([
  ["/dev/null", () => NOTHING],
  ["/dev/zero", () => Buffer.alloc(256 * KiB)],
  ["/dev/random", () => randomBytes(64 * KiB)],
  ["/dev/urandom", () => randomBytes(64 * KiB)],
]);

/** `/dev/null` and the endless ones. Each discards what is written. */
export class Device extends Channel {
  readonly kind = "device";
  override readonly isReadable = true;
  readonly isEndless: boolean;
  readonly #source: () => Buffer;
  #given = 0;

  constructor(path = "/dev/null") {
    super();
    this.isEndless = path !== "/dev/null";
    this.#source = SOURCES.get(path) ?? (() => NOTHING);
  }

  static at(path: string): Device | undefined {
    return SOURCES.has(path) ? new Device(path) : undefined;
  }

  override async readAll(): Promise<Buffer | undefined> {
    return this.isEndless ? undefined : NOTHING;
  }

  override write(): void {}

  protected override fetch(): Buffer {
    if (this.#given > ENDLESS_BYTES) throw endlessOutput();
    const data = this.#source();
    this.#given += data.length;
    return data;
  }
}
