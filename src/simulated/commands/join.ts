import { type Bytes, bytesToText, textToBytes } from "../workarounds/raw-bytes.ts";
import { type Call, linesOf, type Tool } from "./call.ts";
import { sizeOf } from "./size.ts";
import { curly, misuse } from "./wording.ts";

/** The lines of a file that should be sorted, which notices as they are taken whether it is. */
class SortedInput<Line> {
  readonly #lines: Line[];
  readonly #onStep: (before: Line, after: Line, number: number) => void;
  #at = 0;

  constructor(lines: Line[], onStep: (before: Line, after: Line, number: number) => void) {
    this.#lines = lines;
    this.#onStep = onStep;
  }

  get line(): Line | undefined {
    return this.#lines[this.#at];
  }

  take(): Line {
    const line = this.#lines[this.#at++] as Line;
    if (this.line !== undefined) this.#onStep(line, this.line, this.#at + 1);
    return line;
  }
}

/** As in GNU's tools, a wrong order is an error only once a line has found no partner, unless `--check-order` is given. */
class OrderCheck {
  hasUnpaired = false;
  readonly #call: Call;
  readonly #disordered = new Set<number>();

  constructor(call: Call) {
    this.#call = call;
  }

  input<Line>(
    side: number,
    lines: Line[],
    keyOf: (line: Line) => Bytes,
    textOf: (line: Line) => Bytes = keyOf,
  ): SortedInput<Line> {
    const mode = this.#call.options.last("check-order", "nocheck-order");
    return new SortedInput(lines, (before, after, number) => {
      if (!(mode ? mode === "check-order" : this.hasUnpaired) || this.#disordered.has(side)) return;
      if (keyOf(before) <= keyOf(after)) return;
      const { name, operands } = this.#call;
      const message =
        name === "comm"
          ? `file ${side + 1} is not in sorted order`
          : `${operands[side]}:${number}: is not sorted: ${bytesToText(textOf(after))}`;
      if (mode) throw new Error(message);
      this.#disordered.add(side);
      this.#call.fail(message);
    });
  }

  finish(): void {
    if (this.#disordered.size > 0) this.#call.fail("input is not in sorted order");
  }
}

async function readPair(call: Call, end: string): Promise<[Bytes[], Bytes[]] | undefined> {
  const [first, second, extra] = call.operands;
  if (first === undefined) throw misuse(call.name, "missing operand");
  if (second === undefined) throw misuse(call.name, `missing operand after ${curly(first)}`);
  if (extra !== undefined) throw misuse(call.name, `extra operand ${curly(extra)}`);
  const left = await call.tryRead(first);
  const right = left === undefined ? undefined : await call.tryRead(second);
  return left === undefined || right === undefined ? undefined : [linesOf(left, end), linesOf(right, end)];
}

/** just-bash's `comm` orders lines by the host's locale, and says nothing of input that is not sorted. */
export const comm: Tool = {
  name: "comm",
  options: "1 2 3 check-order nocheck-order output-delimiter= total z|zero-terminated",
  async run(call) {
    const { options } = call;
    const end = options.has("z") ? "\0" : "\n";
    const delimiter = textToBytes(options.value("output-delimiter") ?? "\t") || "\0";
    const pair = await readPair(call, end);
    if (!pair) return;
    const order = new OrderCheck(call);
    const [left, right] = [order.input(0, pair[0], String), order.input(1, pair[1], String)];
    const isShown = ["1", "2", "3"].map((name) => !options.has(name));
    const indents = isShown.map((_, column) => delimiter.repeat(isShown.slice(0, column).filter(Boolean).length));
    const totals: [number, number, number] = [0, 0, 0];
    while (left.line !== undefined || right.line !== undefined) {
      const [a, b] = [left.line, right.line];
      const column = a === b ? 2 : b === undefined || (a !== undefined && a < b) ? 0 : 1;
      order.hasUnpaired ||= column !== 2;
      totals[column]++;
      if (isShown[column]) call.write(indents[column] + ((column === 0 ? a : b) as Bytes) + end);
      if (column !== 1) left.take();
      if (column !== 0) right.take();
    }
    if (options.has("total")) call.write([...totals, "total"].join(delimiter) + end);
    order.finish();
  },
};

type Row = Bytes[];

function fieldNumber(text: string): number {
  if (sizeOf(text) === 0) throw new Error(`invalid field number: ${curly(text)}`);
  return sizeOf(text) - 1;
}

/** The fields that `-o` lists, each as its file and place. The key is undefined. */
function outputFields(lists: string[]): ([side: number, field: number] | undefined)[] {
  return lists
    .flatMap((list) => list.split(/[, \t]/))
    .map((item) => {
      if (!/^(?:0|[12]\..*)$/.test(item)) throw new Error(`invalid field specifier: ${curly(item)}`);
      return item === "0" ? undefined : [Number(item[0]) - 1, fieldNumber(item.slice(2))];
    });
}

function rowPrinter(call: Call, keys: number[], firstRows: (Row | undefined)[], separator: Bytes, end: string) {
  const { options } = call;
  const isAuto = options.value("o") === "auto";
  const listed = isAuto ? [] : outputFields(options.values("o"));
  const filler = textToBytes(options.value("e") ?? "");
  return (...rows: [Row | undefined, Row | undefined]): void => {
    const key = rows[0] ? rows[0][keys[0] as number] : rows[1]?.[keys[1] as number];
    const others = (row: Row | undefined, side: number): (Bytes | undefined)[] =>
      Array.from((isAuto ? firstRows[side] : row) ?? [], (_, at) => row?.[at]).filter((_, at) => at !== keys[side]);
    const cells =
      listed.length > 0
        ? listed.map((item) => (item ? rows[item[0]]?.[item[1]] : key))
        : [key, ...rows.flatMap(others)];
    call.write(cells.map((cell) => cell || filler).join(separator) + end);
  };
}

/** just-bash's `join` lacks the field `0`, and pairs lines that GNU's does not. */
export const join: Tool = {
  name: "join",
  options: "1= 2= j= t= a= v= e= o= i|ignore-case header check-order nocheck-order z|zero-terminated",
  async run(call) {
    const { options } = call;
    const end = options.has("z") ? "\0" : "\n";
    const given = options.value("t");
    const separator = given === undefined ? undefined : given === "\\0" ? "\0" : textToBytes(given) || "\n";
    if (separator && separator.length > 1) throw new Error(`multi-character tab '${given}'`);
    const unpaired = [...options.values("a"), ...options.values("v")];
    const odd = unpaired.find((side) => side !== "1" && side !== "2");
    if (odd !== undefined) throw new Error(`invalid field number: ${curly(odd)}`);
    const keys = ["1", "2"].map((name) => fieldNumber(options.value(name) ?? options.value("j") ?? "1"));
    const split = (line: Bytes): Row => {
      const text = separator ? line : line.replace(/^[ \t]+/, "");
      return text === "" ? [] : text.split(separator ?? /[ \t]+/);
    };
    const [first, second] = (await readPair(call, end))?.map((lines) => lines.map(split)) ?? [];
    if (!first || !second) return;
    const print = rowPrinter(call, keys, [first[0], second[0]], separator ?? " ", end);
    if (options.has("header") && first.length + second.length > 0) print(first.shift(), second.shift());

    const folds = options.has("i");
    const keyOf = (side: number, row: Row): Bytes => {
      const key = row[keys[side] as number] ?? "";
      return folds ? key.replace(/[a-z]+/g, (run) => run.toUpperCase()) : key;
    };
    const order = new OrderCheck(call);
    const textOf = (row: Row): Bytes => row.join(separator ?? " ");
    const left = order.input(0, first, (row) => keyOf(0, row), textOf);
    const right = order.input(1, second, (row) => keyOf(1, row), textOf);
    function takeAll(input: SortedInput<Row>, side: number, key: Bytes): Row[] {
      const rows: Row[] = [];
      while (input.line && keyOf(side, input.line) === key) rows.push(input.take());
      return rows;
    }
    while (left.line || right.line) {
      const [a, b] = [left.line && keyOf(0, left.line), right.line && keyOf(1, right.line)];
      if (a !== undefined && a === b) {
        const [lefts, rights] = [takeAll(left, 0, a), takeAll(right, 1, a)];
        for (const row of options.has("v") ? [] : lefts) {
          for (const other of rights) print(row, other);
          if (rights.length > 100 && call.pauseIsDue) await call.drain();
        }
        continue;
      }
      const isLeft = b === undefined || (a !== undefined && a < b);
      if (unpaired.includes(isLeft ? "1" : "2")) print(isLeft ? left.line : undefined, isLeft ? undefined : right.line);
      (isLeft ? left : right).take();
      order.hasUnpaired ||= a !== undefined && b !== undefined;
    }
    order.finish();
  },
};
