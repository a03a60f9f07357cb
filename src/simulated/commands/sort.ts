import type { CommandLine } from "../../command-line.ts";
import { MiB } from "../../limits.ts";
import { bytesToText, textToBytes } from "../workarounds/raw-bytes.ts";
import { ByteWriter } from "./byte-writer.ts";
import type { Call, Tool } from "./call.ts";
import { KeyField, NO_SEPARATOR } from "./sort-fields.ts";
import { type Encoder, encoderOf } from "./sort-order.ts";
import { compareRows, RadixSort, type Rows } from "./sort-radix.ts";
import { eachWholeLines } from "./whole-lines.ts";

const ROWS_A_TURN = 1 << 13;
const ORDERS: Record<string, string> = {
  "general-numeric": "g",
  "human-numeric": "h",
  month: "M",
  numeric: "n",
  random: "R",
  version: "V",
};

interface Key {
  field: KeyField;
  encode: Encoder;
}

/** All that was read, and how it is ordered. */
interface Table {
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

function keysOf(options: CommandLine): Key[] {
  const tabs = new Set(options.values("t").map((tab) => (tab === "\\0" ? "\0" : textToBytes(tab))));
  const [tab] = tabs;
  if (tab === "") throw new Error("empty tab");
  if (tab && tab.length > 1) throw new Error(`multi-character tab '${options.value("t")}'`);
  if (tabs.size > 1) throw new Error("incompatible tabs");
  const named = options.values("sort").map((word) => {
    const [letter] = Object.entries(ORDERS).flatMap(([name, one]) => (name.startsWith(word) ? one : []));
    if (!letter) throw new Error(`invalid argument '${word}' for '--sort'`);
    return letter;
  });
  const common = [..."bdfghiMnrRV"].filter((letter) => options.has(letter) || named.includes(letter)).join("");
  const specs = options.has("k") ? options.values("k") : /[^r]/.test(common) ? ["1"] : [];
  return specs.map((spec) => {
    const field = new KeyField(spec, common, tab?.charCodeAt(0) ?? NO_SEPARATOR);
    return { field, encode: encoderOf(field.letters) };
  });
}

/** Gives `work` the numbers below `count` in stretches, with pauses between them. */
async function inTurns(call: Call, count: number, work: (from: number, to: number) => void): Promise<void> {
  for (let from = 0; from < count; from += ROWS_A_TURN) {
    work(from, Math.min(count, from + ROWS_A_TURN));
    if (call.pauseIsDue) await call.drain();
  }
}

/** Undefined if an input cannot be read. */
async function readAll(call: Call, names: string[]): Promise<Pick<Table, "lines" | "count" | "firsts"> | undefined> {
  const { maxStringLength, maxArrayElements } = call.context.limits;
  const end = call.options.has("z") ? 0 : 10;
  const text = new ByteWriter();
  const firsts = [0];
  let starts = new Uint32Array(1024);
  let count = 0;
  const reserve = (bytes: number): void => {
    if (text.length + bytes > maxStringLength)
      throw new RangeError(`input size limit exceeded (${maxStringLength} bytes)`);
    text.reserve(bytes);
  };
  const take = (lines: Buffer): void => {
    const offset = text.length + 1;
    reserve(lines.length);
    text.copy(lines);
    if (count + lines.length >= starts.length) {
      const grown = new Uint32Array(2 * count + lines.length + 1);
      grown.set(starts.subarray(0, count + 1));
      starts = grown;
    }
    count = markLines(lines, end, offset, starts, count);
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
  return { lines: { bytes: text.bytes, starts }, count, firsts };
}

/** Adds where the line after each of `lines` starts, and returns the new count. */
function markLines(lines: Buffer, end: number, offset: number, starts: Uint32Array, before: number): number {
  let count = before;
  for (let at = 0; at < lines.length; at++) if (lines[at] === end) starts[++count] = offset + at;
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

function compare({ lines, keys, breaksTies, isReversed }: Table, first: number, second: number): number {
  const outcome = keys ? compareRows(keys, first, second) : 0;
  if (outcome !== 0 || (keys && !breaksTies)) return outcome;
  return isReversed ? compareRows(lines, second, first) : compareRows(lines, first, second);
}

async function sorted(
  call: Call,
  { lines, count, keys, breaksTies, isReversed, isUnique }: Table,
): Promise<Uint32Array> {
  const order = new Uint32Array(count);
  for (let row = 0; row < count; row++) order[row] = row;
  const sorter = new RadixSort(order);
  const { ties } = sorter;
  const finish = async (rows: Rows): Promise<void> => {
    while (sorter.advance(rows, rows === lines && isReversed)) if (call.pauseIsDue) await call.drain();
  };
  sorter.add(0, count);
  await finish(keys ?? lines);
  if (keys && breaksTies) {
    for (let low = 0, high = 1; low < count; low = high++) {
      while (high < count && ties[high] === 1) high++;
      sorter.add(low, high);
    }
    await finish(lines);
  }
  if (!isUnique) return order;
  let kept = 0;
  for (let place = 0; place < count; place++) if (ties[place] === 0) order[kept++] = order[place] as number;
  return order.subarray(0, kept);
}

/** Takes the least of the inputs' next lines each time, whether or not they are sorted. */
async function merged(call: Call, table: Table): Promise<Uint32Array> {
  const order = new Uint32Array(table.count);
  const ends = table.firsts.slice(1);
  const heads = table.firsts.slice(0, -1);
  let kept = 0;
  await inTurns(call, table.count, (from, to) => {
    for (let place = from; place < to; place++) {
      let least = -1;
      for (let input = 0; input < heads.length; input++) {
        const head = heads[input] as number;
        if (head !== ends[input] && (least < 0 || compare(table, head, heads[least] as number) < 0)) least = input;
      }
      const row = (heads[least] as number)++;
      if (!table.isUnique || kept === 0 || compare(table, order[kept - 1] as number, row) !== 0) order[kept++] = row;
    }
  });
  return order.subarray(0, kept);
}

function check(call: Call, table: Table, isQuiet: boolean): void {
  const { bytes, starts } = table.lines;
  let row = 1;
  while (row < table.count && compare(table, row - 1, row) < (table.isUnique ? 0 : 1)) row++;
  if (row >= table.count) return;
  const line = bytesToText(bytes.toString("latin1", starts[row], (starts[row + 1] as number) - 1));
  if (!isQuiet) call.fail(`${call.inputs[0]}:${row + 1}: disorder: ${line}`);
  call.exitCode = 1;
}

async function print(call: Call, { bytes, starts }: Rows, order: Uint32Array): Promise<void> {
  const file = call.options.value("o");
  const output = new ByteWriter(file === undefined ? undefined : starts[order.length]);
  await inTurns(call, order.length, (from, to) => {
    for (let place = from; place < to; place++) {
      const row = order[place] as number;
      output.copy(bytes, starts[row], starts[row + 1]);
    }
    if (file === undefined && (output.length >= MiB || to === order.length)) call.write(output.take());
  });
  if (file === undefined) return;
  const whole = output.bytes.subarray(0, output.length);
  await call.attempt(`open failed: ${file}`, () => call.fs.writeFile(call.path(file), whole));
}

/** `+1 -2`, which counts from 0, is `-k2,2`. */
function withOldKeys(args: string[]): string[] {
  const position = (arg: string | undefined, sign: string): RegExpExecArray | null =>
    arg?.startsWith(sign) ? /^.(\d+)(?:\.(\d+))?([bdfghiMnrRV]*)$/.exec(arg) : null;
  return args.flatMap((arg, at) => {
    if (position(arg, "-") && position(args[at - 1], "+")) return [];
    const [, field, byte = 0, letters] = position(arg, "+") ?? [];
    if (!field || args.slice(0, at).includes("--")) return [arg];
    const [, lastField, lastByte = 0, lastLetters] = position(args[at + 1], "-") ?? [];
    const last = Number(lastByte) > 0 ? `${Number(lastField) + 1}.${lastByte}` : lastField;
    return [`-k${Number(field) + 1}.${Number(byte) + 1}${letters}${last ? `,${last}${lastLetters}` : ""}`];
  });
}

async function inputsOf(call: Call): Promise<string[]> {
  const list = call.options.value("files0-from");
  if (list === undefined) return call.inputs;
  if (call.operands.length > 0) throw new Error("file operands cannot be combined with --files0-from");
  const names = bytesToText(await call.read(list)).replace(/\0$/, "");
  if (names === "") throw new Error(`no input from '${list}'`);
  return names.split("\0");
}

/** In byte order, as in the locales C and C.UTF-8, and as `comm` and `join` expect. */
export const sort: Tool = {
  name: "sort",
  failure: 2,
  prepare: withOldKeys,
  options: `b|ignore-leading-blanks d|dictionary-order f|ignore-case g|general-numeric-sort h|human-numeric-sort
    i|ignore-nonprinting M|month-sort n|numeric-sort r|reverse V|version-sort R|random-sort sort= c check? C k|key= m|merge
    o|output= s|stable t|field-separator= u|unique z|zero-terminated files0-from= S|buffer-size= T|temporary-directory=
    parallel= batch-size= compress-program=`,
  async run(call) {
    const { options } = call;
    const keys = keysOf(options);
    const checks = options.has("c", "C", "check");
    if (checks && call.operands.length > 1) throw new Error(`extra operand '${call.operands[1]}' not allowed with -c`);
    if (checks && options.has("o")) throw new Error("options '-co' are incompatible");
    const read = await readAll(call, await inputsOf(call));
    if (!read) return;
    const table: Table = {
      ...read,
      keys: keys.length > 0 ? await encodeKeys(call, read.lines, read.count, keys) : undefined,
      breaksTies: !options.has("s", "u"),
      isReversed: options.has("r"),
      isUnique: options.has("u"),
    };
    if (checks) check(call, table, options.has("C") || /^[qs]/.test(options.value("check") ?? ""));
    else await print(call, table.lines, await (options.has("m") ? merged : sorted)(call, table));
  },
};
