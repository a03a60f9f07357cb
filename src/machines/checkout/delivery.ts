import { logCaught } from "../../debug.ts";
import { StaleReference } from "../../errors.ts";
import { Pacer } from "../../pacer.ts";
import { FEW_BYTES, isHole, type StepRecord, type Want } from "../../supervisor/protocol/checkout/messages.ts";
import { malformed } from "../../supervisor/protocol/checkout/records.ts";
import {
  type Located,
  Meter,
  type Mirror,
  type Pieces,
  type StoredEntry,
  type TransferOptions,
} from "../../workspace/index.ts";
import type { Differences, Step } from "./compare.ts";
import type { Exchange } from "./exchange.ts";
import type { UnreadableFiles } from "./unreadable-files.ts";

type File = Step & { index: number; stored: StoredEntry; located: Located };

interface DeliveryOptions extends Pick<TransferOptions, "signal" | "onProgress"> {
  mirror: Mirror;
  unreadable: UnreadableFiles;
}

/** An append that comes to nothing is followed by the whole file. */
const TIMES_SERVED = 2;
const FEW_STEPS = 200;

/** The server's side of one update: sends the differences, and then the bytes of those files that the supervisor asks for. */
export class Delivery {
  readonly #differences: Differences;
  readonly #options: DeliveryOptions;
  readonly #pacer: Pacer;
  readonly #served = new Map<number, number>();
  readonly #contents = new Map<string, string[]>();

  constructor(differences: Differences, options: DeliveryOptions) {
    this.#differences = differences;
    this.#options = options;
    this.#pacer = new Pacer(options.signal);
  }

  get isEmpty(): boolean {
    return this.#differences.steps.length + this.#differences.folders.length === 0;
  }

  /** Reads the files now, so that they go with their steps. False, with nothing read, unless all fits in one message. */
  async readIfSmall(): Promise<boolean> {
    const { steps, folders } = this.#differences;
    const files = steps.filter(({ located, keepsContent }) => located && !keepsContent) as File[];
    const bytes = files.reduce((sum, { stored }) => sum + stored.size, 0);
    // A reference may turn out to be unreadable.
    const isStored = files.every(({ hashes }) => hashes?.every((hash) => hash !== undefined));
    if (steps.length + folders.length > FEW_STEPS || bytes > FEW_BYTES || !isStored) return false;
    for await (const [file, pieces] of this.#options.mirror.read(files)) {
      const contents: string[] = [];
      for (const [, length] of file.stored.extents) {
        const parts: Buffer[] = [];
        for (let left = length; left > 0; left -= (parts.at(-1) as Buffer).length)
          parts.push(Buffer.from(await pieces.next()));
        contents.push(Buffer.concat(parts).toString("base64"));
      }
      this.#contents.set(file.path, contents);
    }
    return true;
  }

  async sendSteps({ writer }: Exchange): Promise<void> {
    const { steps, folders } = this.#differences;
    for (const list of [steps, folders]) {
      for (const step of list) {
        writer.value({ ...toRecord(step, list === folders), contents: this.#contents.get(step.path) });
        if (writer.isFull) await writer.flush();
        if (this.#pacer.isDue) await this.#pacer.pause();
      }
    }
    writer.value(null);
    await writer.flush();
  }

  async serve({ want, from }: Want, exchange: Exchange): Promise<void> {
    const { mirror, unreadable, onProgress } = this.#options;
    const files: File[] = [];
    for (const index of want) {
      files.push(this.#file(index));
      if (this.#pacer.isDue) await this.#pacer.pause();
    }
    const meter = new Meter(from === 0 ? files.map(({ stored }) => stored) : [], {
      onProgress: from === 0 ? onProgress : undefined,
    });
    exchange.isFetching = true;
    try {
      for await (const [file, pieces] of from === 0 ? mirror.read(files) : tails(files, from)) {
        exchange.writer.value(file.index);
        try {
          await this.#send(file, from, pieces, exchange, meter);
          unreadable.delete(file.path);
        } catch (error) {
          if (!(error instanceof StaleReference)) throw error;
          logCaught(error);
          exchange.writer.value(false);
          unreadable.add(file.path, file.stored, error);
        }
        meter.advance(1, 0);
        if (this.#pacer.isDue) await this.#pacer.pause();
      }
    } finally {
      exchange.isFetching = false;
    }
    await exchange.writer.flush();
  }

  /** Machine rule 1: only what this update has offered. */
  #file(index: number): File {
    const step = this.#differences.steps[index];
    const times = (this.#served.get(index) ?? 0) + 1;
    if (!step?.located || times > TIMES_SERVED) throw malformed("a request for a file that was not offered");
    this.#served.set(index, times);
    return Object.assign(step, { index }) as File;
  }

  async #send(file: File, from: number, pieces: Pieces, exchange: Exchange, meter: Meter): Promise<void> {
    for (const [index, [, length]] of file.stored.extents.entries()) {
      if (index < from) continue;
      const hole = isHole(length, file.hashes?.[index]) ? length : 0;
      if (hole) meter.advance(0, hole);
      for (let sent = hole; sent < length; ) {
        const bytes = await pieces.next();
        exchange.writer.bytes(bytes);
        sent += bytes.length;
        meter.advance(0, bytes.length);
        if (!exchange.writer.isFull) continue;
        exchange.isFetching = false;
        await exchange.writer.flush();
        exchange.isFetching = true;
        if (this.#pacer.isDue) await this.#pacer.pause();
      }
    }
  }
}

function* tails(files: File[], from: number): Generator<[File, Pieces]> {
  for (const file of files) {
    const stored = file.stored.extents.slice(0, from).filter(([, length], at) => !isHole(length, file.hashes?.[at]));
    const pieces = file.located.borrowed(stored.length);
    yield [file, { next: async () => (await pieces.next()).value }];
  }
}

export function toRecord(
  { path, stored, hashes, isLocal, keepsContent, linkTo }: Step,
  isFolderFinish = false,
): StepRecord {
  const wanted = stored && {
    type: stored.type,
    mode: stored.mode,
    mtime: stored.mtime,
    target: stored.target,
    extents: stored.extents,
    hashes: hashes?.map((hash) => hash ?? null) ?? [],
    linked: stored.nlink > 1,
  };
  return { path, stored: wanted, isLocal, keepsContent, linkTo, isFolderFinish: isFolderFinish || undefined };
}
