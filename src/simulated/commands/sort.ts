import type { CommandLine } from "../../command-line.ts";
import { MiB } from "../../limits.ts";
import { bytesToText, textToBytes } from "../workarounds/raw-bytes.ts";
import { ByteWriter } from "./byte-writer.ts";
import type { Call, Tool } from "./call.ts";
import { KeyField, NO_SEPARATOR } from "./sort-fields.ts";
import { encoderOf } from "./sort-order.ts";
import { copyRows, RadixSort, type Rows } from "./sort-radix.ts";
import { compare, inTurns, type Key, readTable, type Table } from "./sort-table.ts";

const ORDERS: Record<string, string> = {
  "general-numeric": "g",
  "human-numeric": "h",
  month: "M",
  numeric: "n",
  random: "R",
  version: "V",
};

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
    // A stretch at a time, since a list of all runs of ties could outgrow the lines.
    await inTurns(call, count, (from, to) => {
      for (let low = from; low < to; low++) {
        if (ties[low] === 1) continue;
        let high = low + 1;
        while (high < count && ties[high] === 1) high++;
        sorter.add(low, high);
      }
      return finish(lines);
    });
  }
  sorter.release();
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

async function print(call: Call, lines: Rows, order: Uint32Array): Promise<void> {
  const file = call.options.value("o");
  const output = new ByteWriter(file === undefined ? undefined : lines.starts[order.length]);
  await inTurns(call, order.length, async (from, to) => {
    copyRows(lines, order.subarray(from, to), output);
    if (file !== undefined || (output.length < MiB && to < order.length)) return;
    call.write(output.take());
    if (to < order.length) await call.drain();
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

/** Gives no keys back, so that their memory is free while the lines are printed. */
async function readInOrder(call: Call, keys: Key[]): Promise<[lines: Rows, order: Uint32Array] | undefined> {
  const table = await readTable(call, keys);
  return table && [table.lines, await (call.options.has("m") ? merged : sorted)(call, table)];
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
    if (checks) {
      const table = await readTable(call, keys);
      if (table) check(call, table, options.has("C") || /^[qs]/.test(options.value("check") ?? ""));
      return;
    }
    const result = await readInOrder(call, keys);
    if (result) await print(call, ...result);
  },
};
