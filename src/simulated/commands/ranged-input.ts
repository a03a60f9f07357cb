import { allSettled } from "../../debug.ts";
import { KiB, MiB } from "../../limits.ts";
import { type Bytes, fromBuffer } from "../workarounds/raw-bytes.ts";
import { type Call, READ_AT_ONCE } from "./call.ts";

/** A larger file is read only where it is needed. */
const WHOLE_BYTES = MiB;
const FIRST_STEP = 16 * KiB;
const LARGEST_STEP = 8 * MiB;

/** An input of a command that may need only a part of it, or one part at a time. */
export class RangedInput {
  readonly size: number;
  readonly #read: (start: number, end: number) => Bytes | Promise<Bytes>;

  constructor(size: number, read: (start: number, end: number) => Bytes | Promise<Bytes>) {
    this.size = size;
    this.#read = read;
  }

  /** Each part with its offset. They start small and grow, so that a reader that stops early has cost little. */
  async *forwards(start = 0, end: number = this.size): AsyncGenerator<[at: number, bytes: Bytes]> {
    for (let at = start, step = this.#firstStep; at < end; at += step, step = Math.min(4 * step, LARGEST_STEP)) {
      yield [at, await this.#read(at, Math.min(at + step, end))];
    }
  }

  /** Each part with its offset, from `end` back to the start. */
  async *backwards(end: number): AsyncGenerator<[at: number, bytes: Bytes]> {
    for (let to = end, step = this.#firstStep; to > 0; to -= step, step = Math.min(4 * step, LARGEST_STEP)) {
      const at = Math.max(0, to - step);
      yield [at, await this.#read(at, to)];
    }
  }

  get #firstStep(): number {
    return this.size > WHOLE_BYTES ? FIRST_STEP : WHOLE_BYTES;
  }
}

async function open(call: Call, name: string): Promise<RangedInput> {
  const size = name === "-" ? 0 : ((await call.stat(name))?.size ?? 0);
  if (size > WHOLE_BYTES) {
    return new RangedInput(size, async (start, end) =>
      fromBuffer(await call.tree.readRange(call.path(name), start, end)),
    );
  }
  const bytes = await call.read(name);
  return new RangedInput(bytes.length, (start, end) => bytes.slice(start, end));
}

/** Each input that can be read. Small files are fetched several at once, since a cold one costs a request. */
export async function* rangedInputs(call: Call): AsyncGenerator<[name: string, input: RangedInput]> {
  for (let start = 0; start < call.inputs.length; start += READ_AT_ONCE) {
    const names = call.inputs.slice(start, start + READ_AT_ONCE);
    const opened = names.map((name) => open(call, name));
    await allSettled(opened);
    for (const [index, name] of names.entries()) {
      const input = await call.attempt(name, () => opened[index] as Promise<RangedInput>);
      if (input) yield [name, input];
    }
  }
}
