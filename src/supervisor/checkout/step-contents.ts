import { FsError } from "../../errors.ts";
import type { Want } from "../protocol/checkout/messages.ts";
import type { RecordReader, RecordWriter } from "../protocol/checkout/records.ts";

/** A file's referenced object has changed or gone. */
export class Unreadable extends Error {}

/** The bytes of an update's files, as the server sends them when it is asked. */
export class StepContents {
  readonly #reader: RecordReader;
  readonly #writer: RecordWriter;

  constructor(reader: RecordReader, writer: RecordWriter) {
    this.#reader = reader;
    this.#writer = writer;
  }

  /** Each step in the server's order. The caller takes all its pieces, from extent `from` on, before the next. */
  async *of<Step extends { index: number }>(steps: Step[], from = 0): AsyncGenerator<Step> {
    if (steps.length === 0) return;
    const byIndex = new Map(steps.map((step) => [step.index, step]));
    this.#writer.value({ want: [...byIndex.keys()], from } satisfies Want);
    await this.#writer.flush();
    for (const _ of steps) yield byIndex.get((await this.#next()) as number) as Step;
  }

  /** It does not cross the end of an extent. */
  async piece(): Promise<Uint8Array> {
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
