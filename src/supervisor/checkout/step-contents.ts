import { FsError } from "../../errors.ts";
import type { Want } from "../protocol/checkout/messages.ts";
import type { RecordReader, RecordWriter } from "../protocol/checkout/records.ts";

/** A file's referenced object has changed or gone. */
export class Unreadable extends Error {}

/** The bytes of an update's files, as the server sends them when it is asked. */
export class StepContents {
  readonly #reader: RecordReader;
  readonly #writer: RecordWriter;
  /** The rest of a file that came with its step. */
  #atHand: string[] | undefined;

  constructor(reader: RecordReader, writer: RecordWriter) {
    this.#reader = reader;
    this.#writer = writer;
  }

  /** Each step in the server's order. The caller takes all its pieces, from extent `from` on, before the next. */
  async *of<Step extends { index: number; contents?: string[] }>(steps: Step[], from = 0): AsyncGenerator<Step> {
    for (const step of steps.filter(({ contents }) => contents)) {
      this.#atHand = step.contents?.slice(from);
      yield step;
      this.#atHand = undefined;
    }
    const byIndex = new Map(steps.filter(({ contents }) => !contents).map((step) => [step.index, step]));
    if (byIndex.size === 0) return;
    this.#writer.value({ want: [...byIndex.keys()], from } satisfies Want);
    await this.#writer.flush();
    for (const _ of byIndex) yield byIndex.get((await this.#next()) as number) as Step;
  }

  /** It does not cross the end of an extent. */
  async piece(): Promise<Uint8Array> {
    if (this.#atHand) return Buffer.from(this.#atHand.shift() as string, "base64");
    const piece = await this.#next();
    if (piece === false) throw new Unreadable();
    return piece as Uint8Array;
  }

  async #next(): Promise<unknown> {
    const next = await this.#reader.next();
    if (next === undefined) throw new FsError("EIO", "the update was cut short");
    return next;
  }
}
