import { allSettled } from "../../debug.ts";
import { KiB, MiB } from "../../limits.ts";
import { type Bytes, fromBuffer } from "../workarounds/raw-bytes.ts";
import { type Call, READ_AT_ONCE } from "./call.ts";
import { quoteIfOdd } from "./wording.ts";

/** A larger file is read only where it is needed. */
const WHOLE_BYTES = MiB;
const FIRST_STEP = 16 * KiB;
const LARGEST_STEP = 8 * MiB;

/** A file of which a command may need only a part, or one part at a time. */
export class RangedInput {
  readonly size: number;
  readonly #read: (start: number, end: number) => Bytes | Promise<Bytes>;

  constructor(size: number, read: (start: number, end: number) => Bytes | Promise<Bytes>) {
    this.size = size;
    this.#read = read;
  }

  /** The parts start small and grow, so that a reader that stops early has cost little. */
  async *forwards(start = 0, end: number = this.size): AsyncGenerator<Bytes> {
    for (let at = start, step = this.#firstStep; at < end; at += step, step = Math.min(4 * step, LARGEST_STEP)) {
      yield await this.#read(at, Math.min(at + step, end));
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

export function heldInput(bytes: Bytes): RangedInput {
  return new RangedInput(bytes.length, (start, end) => bytes.slice(start, end));
}

export function rangedFile(call: Call, name: string, size: number): RangedInput {
  return new RangedInput(size, async (start, end) =>
    fromBuffer(await call.tree.readRange(call.path(name), start, end)),
  );
}

export interface Input {
  name: string;
  /** Absent for a pipe or a device, which can be read only once, and for a folder, which fails when it is read. */
  file?: RangedInput;
  parts: AsyncIterable<Bytes>;
}

export async function* partsOf(call: Call, name: string): AsyncGenerator<Bytes> {
  for await (const chunk of call.chunks(name)) yield fromBuffer(chunk);
}

async function open(call: Call, name: string): Promise<Input> {
  const status = call.channelOf(name) ? undefined : await call.fs.stat(call.path(name));
  if (status?.isDirectory) await call.tree.readable(call.path(name));
  if (!status?.isFile) return { name, parts: partsOf(call, name) };
  const size = status.size - (await call.ownOutputIn(name));
  const file = size > WHOLE_BYTES ? rangedFile(call, name, size) : heldInput(await call.read(name));
  return { name, file, parts: file.forwards() };
}

/** Each input that can be opened. Small files are fetched several at once, since a cold one costs a request. */
export async function* openInputs(
  call: Call,
  subjectOf: (name: string) => string = call.name === "rev" ? (name) => `cannot open ${name}` : quoteIfOdd,
  inputs: string[] = call.inputs,
): AsyncGenerator<Input> {
  for (let start = 0; start < inputs.length; start += READ_AT_ONCE) {
    const names = inputs.slice(start, start + READ_AT_ONCE);
    const opened = names.map((name) => open(call, name));
    await allSettled(opened);
    for (const [index, name] of names.entries()) {
      const input = await call.attempt(subjectOf(name), () => opened[index] as Promise<Input>);
      if (input) yield input;
    }
  }
}

/** The same bytes, in parts that end where a line does. Only the last may lack `end`. */
export async function* wholeLines(call: Call, parts: AsyncIterable<Bytes>, end = "\n"): AsyncGenerator<Bytes> {
  let open = "";
  for await (const part of parts) {
    const cut = part.lastIndexOf(end) + 1;
    if (cut > 0) yield open + part.slice(0, cut);
    open = cut > 0 ? part.slice(cut) : open + part;
    checkHeld(call, open.length);
  }
  if (open) yield open;
}

/** Throws if a command holds more of its input than one string may. */
export function checkHeld({ context }: Call, length: number): void {
  const { maxStringLength } = context.limits;
  if (length > maxStringLength) throw new RangeError(`input size limit exceeded (${maxStringLength} bytes)`);
}

/** Prints each line of the inputs as `change` gives it. It gets the line without its end, and that end or "". */
export async function mapLines(
  call: Call,
  change: (line: Bytes, end: string) => Bytes,
  inputs?: string[],
): Promise<void> {
  for await (const { name, parts } of openInputs(call, undefined, inputs)) {
    await call.attempt(quoteIfOdd(name), async () => {
      for await (const part of wholeLines(call, parts)) {
        const lines = part.split("\n");
        const last = lines.pop();
        call.write(lines.map((line) => change(line, "\n")).join("") + (last ? change(last, "") : ""));
        await call.drain();
      }
    });
  }
}
