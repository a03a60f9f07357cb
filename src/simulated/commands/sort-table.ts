import { bytesToText } from "../workarounds/raw-bytes.ts";
import { ByteWriter, viewOf } from "./byte-writer.ts";
import type { Call } from "./call.ts";
import type { KeyField } from "./sort-fields.ts";
import type { Encoder } from "./sort-order.ts";
import { compareRows, type Rows } from "./sort-radix.ts";
import { eachWholeLines, lineEnd } from "./whole-lines.ts";

const ROWS_A_TURN = 1 << 13;

export interface Key {
  field: KeyField;
  encode: Encoder;
}

/** All that was read, and how it is ordered. */
export interface Table {
  lines: Rows;
  count: number;
  /** The number of each input's first line, and then `count`. */
  firsts: number[];
  /** The keys of each line as bytes that compare. Undefined if whole lines are compared as they are. */
  keys: Rows | undefined;
  /** Lines whose keys are equal are compared whole. */
  breaksTies: boolean;
  /** Of whole lines. */
  isReversed: boolean;
  isUnique: boolean;
}

/** Gives `work` the numbers below `count` in stretches, with pauses between them. */
export async function inTurns(call: Call, count: number, work: (from: number, to: number) => unknown): Promise<void> {
  for (let from = 0; from < count; from += ROWS_A_TURN) {
    await work(from, Math.min(count, from + ROWS_A_TURN));
    if (call.pauseIsDue) await call.drain();
  }
}

/** Undefined if an input cannot be read. */
async function readAll(call: Call, names: string[]): Promise<Pick<Table, "lines" | "count" | "firsts"> | undefined> {
  const { maxStringLength, maxArrayElements } = call.context.limits;
  const end = call.options.has("z") ? 0 : 10;
  const text = new ByteWriter();
  const firsts = [0];
  let count = 0;
  const reserve = (bytes: number): void => {
    if (text.length + bytes > maxStringLength)
      throw new RangeError(`input size limit exceeded (${maxStringLength} bytes)`);
    text.reserve(bytes);
  };
  const take = (lines: Buffer): void => {
    reserve(lines.length);
    text.copy(lines);
    count += countLines(lines, end);
    if (count > maxArrayElements) throw new RangeError(`array element limit exceeded (${maxArrayElements} lines)`);
  };
  for (const name of names) {
    await call.attempt(`cannot read: ${name}`, async () => {
      if (name !== "-") reserve((await call.stat(name))?.size ?? 0);
      await eachWholeLines(call, name, end, take);
    });
    if (call.exitCode !== 0) return undefined;
    firsts.push(count);
  }
  const view = viewOf(text.bytes);
  const starts = new Uint32Array(count + 1);
  await inTurns(call, count, (first, last) => {
    for (let row = first; row < last; row++) starts[row + 1] = lineEnd(view, starts[row] as number, end) + 1;
  });
  return { lines: { bytes: text.bytes, starts }, count, firsts };
}

function countLines(lines: Buffer, end: number): number {
  const view = viewOf(lines);
  let count = 0;
  for (let at = 0; at < lines.length; at = lineEnd(view, at, end) + 1) count++;
  return count;
}

async function encodeKeys(call: Call, { bytes, starts }: Rows, count: number, keys: Key[]): Promise<Rows> {
  const output = new ByteWriter(8 * count);
  const keyStarts = new Uint32Array(count + 1);
  await inTurns(call, count, (first, last) => {
    for (let row = first; row < last; row++) {
      const start = starts[row] as number;
      const stop = (starts[row + 1] as number) - 1;
      for (const { field, encode } of keys) {
        const from = field.from(bytes, start, stop);
        encode(bytes, from, Math.max(from, field.to(bytes, start, stop)), output);
      }
      output.push(0);
      keyStarts[row + 1] = output.length;
    }
  });
  return { bytes: output.bytes, starts: keyStarts };
}

export function compare({ lines, keys, breaksTies, isReversed }: Table, first: number, second: number): number {
  const outcome = keys ? compareRows(keys, first, second) : 0;
  if (outcome !== 0 || (keys && !breaksTies)) return outcome;
  return isReversed ? compareRows(lines, second, first) : compareRows(lines, first, second);
}

async function inputsOf(call: Call): Promise<string[]> {
  const list = call.options.value("files0-from");
  if (list === undefined) return call.inputs;
  if (call.operands.length > 0) throw new Error("file operands cannot be combined with --files0-from");
  const names = bytesToText(await call.read(list)).replace(/\0$/, "");
  if (names === "") throw new Error(`no input from '${list}'`);
  return names.split("\0");
}

export async function readTable(call: Call, keys: Key[]): Promise<Table | undefined> {
  const { options } = call;
  const read = await readAll(call, await inputsOf(call));
  if (!read) return undefined;
  return {
    ...read,
    keys: keys.length > 0 ? await encodeKeys(call, read.lines, read.count, keys) : undefined,
    breaksTies: !options.has("s", "u"),
    isReversed: options.has("r"),
    isUnique: options.has("u"),
  };
}
