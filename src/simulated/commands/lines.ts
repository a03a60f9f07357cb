import { randomInt } from "node:crypto";
import { FileHandle } from "../streams/open-files.ts";
import { Refusal } from "../workarounds/notices.ts";
import { type Bytes, bytesToText, textToBytes } from "../workarounds/raw-bytes.ts";
import { type Call, joinLines, linesOf, type Tool } from "./call.ts";
import { unescaped } from "./escapes.ts";
import { ByteRegex } from "./posix-regex.ts";
import { mapLines, openInputs, partsOf, wholeLines } from "./ranged-input.ts";
import { integerOf, sizeOf } from "./size.ts";
import { curly, misuse, quote, quoteIfOdd } from "./wording.ts";

const LINES_AT_ONCE = 4096;

/** just-bash's `tac` reads one file only. */
export const tac: Tool = {
  name: "tac",
  options: "s|separator= b|before",
  async run(call) {
    const separator = textToBytes(call.options.value("s") ?? "\n") || "\0";
    // GNU's reads a file from its end back to its start, wherever the last command stopped.
    const stdin = call.inputs.includes("-") && call.channelOf("-");
    if (stdin instanceof FileHandle) stdin.rewind();
    for await (const { name, parts } of openInputs(call, (name) => `failed to open ${quote(name)} for reading`)) {
      const bytes =
        (await call.attempt(`${quoteIfOdd(name)}: read error`, () => Array.fromAsync(parts)))?.join("") ?? "";
      const pieces = bytes.split(separator);
      const record = (piece: Bytes, at: number): Bytes =>
        call.options.has("b") ? (at > 0 ? separator : "") + piece : piece + (at < pieces.length - 1 ? separator : "");
      call.write(pieces.map(record).reverse().join(""));
    }
  },
};

/** just-bash's `rev` damages bytes that are not UTF-8. */
export const rev: Tool = {
  name: "rev",
  options: "",
  run: (call) => mapLines(call, (line, end) => textToBytes([...bytesToText(line)].reverse().join("")) + end),
};

/** An input that is read a line at a time. */
class LineReader {
  readonly #parts: AsyncIterator<Bytes>;
  readonly #end: string;
  #lines: Bytes[] = [];

  constructor(call: Call, name: string, end: string) {
    this.#parts = wholeLines(call, partsOf(call, name), end);
    this.#end = end;
  }

  /** The next line, if it has been read already. */
  take(): Bytes | undefined {
    return this.#lines.pop();
  }

  async read(): Promise<Bytes | undefined> {
    const { value = "" } = await this.#parts.next();
    this.#lines = linesOf(value, this.#end).reverse();
    return this.take();
  }

  async close(): Promise<void> {
    await this.#parts.return?.();
  }
}

async function pasteInParallel(call: Call, row: (cells: Bytes[]) => Bytes, end: string): Promise<void> {
  for (const name of call.operands)
    if (name !== "-") await call.attempt(quoteIfOdd(name), () => call.fs.stat(call.path(name)));
  if (call.exitCode !== 0) return;
  const stdin = new LineReader(call, "-", end);
  const readers = call.inputs.map((name) => (name === "-" ? stdin : new LineReader(call, name, end)));
  try {
    await printRows(call, readers, row);
  } finally {
    for (const reader of readers) await reader.close();
  }
}

async function printRows(call: Call, readers: LineReader[], row: (cells: Bytes[]) => Bytes): Promise<void> {
  const ended = new Set<LineReader>();
  let rows = "";
  for (;;) {
    const cells: (Bytes | undefined)[] = [];
    for (const [at, reader] of readers.entries()) {
      let line = reader.take();
      if (line === undefined && !ended.has(reader)) {
        call.write(rows);
        rows = "";
        await call.drain();
        line = await call.attempt(quoteIfOdd(call.inputs[at] as string), () => reader.read());
        if (line === undefined) ended.add(reader);
      }
      cells.push(line);
    }
    if (cells.every((cell) => cell === undefined)) return call.write(rows);
    rows += row(cells.map((cell) => cell ?? ""));
  }
}

/** just-bash's `paste` takes `\n` and `\t` in its delimiters literally, and needs an operand. */
export const paste: Tool = {
  name: "paste",
  options: "s|serial d|delimiters= z|zero-terminated",
  async run(call) {
    const end = call.options.has("z") ? "\0" : "\n";
    const list = textToBytes(call.options.value("d") ?? "\t").match(/\\?./gs) ?? [""];
    if (list.includes("\\")) throw new Error("delimiter list ends with an unescaped backslash");
    const delimiters = list.map((item) => (item === "\\0" ? "" : unescaped(item).slice(-1)));
    const row = (cells: Bytes[]): Bytes =>
      cells.map((cell, at) => (at > 0 ? delimiters[(at - 1) % delimiters.length] : "") + cell).join("") + end;
    if (!call.options.has("s")) return pasteInParallel(call, row, end);
    for (const name of call.inputs) {
      const bytes = await call.tryRead(name);
      if (bytes !== undefined || (await call.stat(name))?.isDirectory) call.write(row(linesOf(bytes ?? "", end)));
    }
  },
};

/** What `shuf` draws from. A range is not held, since it may be huge. */
async function population(call: Call, end: string): Promise<{ size: number; at(index: number): Bytes }> {
  const { options, operands } = call;
  const range = options.value("i");
  if (!options.has("e") && operands.length > (range === undefined ? 1 : 0))
    throw misuse(call.name, `extra operand ${curly(operands.at(-1) ?? "")}`);
  if (range === undefined) {
    const [name = "-"] = operands;
    const read = async (): Promise<Bytes[]> =>
      linesOf((await call.attempt(quoteIfOdd(name), () => call.read(name))) ?? "", end);
    const lines = options.has("e") ? operands.map(textToBytes) : await read();
    return { size: lines.length, at: (index) => lines[index] as Bytes };
  }
  const [low = 0, high = -2] = /^\d+-\d+$/.test(range) ? range.split("-").map(Number) : [];
  if (high < low - 1) throw new Error(`invalid input range: ${curly(range)}`);
  if (high >= 2 ** 48) throw new Refusal("a range past 2^48");
  return { size: high - low + 1, at: (index) => String(low + index) };
}

export const shuf: Tool = {
  name: "shuf",
  options: "n|head-count= e|echo i|input-range= r|repeat o|output= z|zero-terminated",
  async run(call) {
    const { options } = call;
    const end = options.has("z") ? "\0" : "\n";
    const { size, at } = await population(call, end);
    const repeats = options.has("r");
    const count = Math.min(repeats ? Infinity : size, ...options.values("n").map(sizeOf));
    if (size === 0 && count > 0) throw new Error("no lines to repeat");
    const { maxLoopIterations } = call.context.limits;
    // The places of a Fisher-Yates shuffle that no longer hold their own index.
    const moved = new Map<number, number>();
    function draw(turn: number): Bytes {
      if (turn >= maxLoopIterations) throw new RangeError(`line limit exceeded (${maxLoopIterations})`);
      const place = randomInt(repeats ? 0 : turn, size);
      const index = moved.get(place) ?? place;
      if (!repeats) moved.set(place, moved.get(turn) ?? turn);
      return at(index);
    }
    const output = options.value("o");
    let saved = "";
    for (let done = 0; done < count; done += LINES_AT_ONCE) {
      const lines = Array.from({ length: Math.min(LINES_AT_ONCE, count - done) }, (_, turn) => draw(done + turn));
      if (output === undefined) call.write(joinLines(lines, end));
      else saved += joinLines(lines, end);
      await call.drain();
    }
    if (output !== undefined && call.exitCode === 0) await call.attempt(output, () => call.save(output, saved));
  },
};

function numberingStyle(style: string): (line: Bytes) => boolean {
  if (/^[atn]$/.test(style)) return (line) => style === "a" || (style === "t" && line !== "");
  if (!style.startsWith("p")) throw new Error(`invalid numbering style: '${style}'`);
  const pattern = new ByteRegex(textToBytes(style.slice(1)), { syntax: "basic" });
  return (line) => pattern.test(line);
}

/** just-bash's `nl` puts the separator before a line that it does not number. */
export const nl: Tool = {
  name: "nl",
  options:
    "b|body-numbering= h|header-numbering= f|footer-numbering= p|no-renumber n|number-format= w|number-width= s|number-separator= v|starting-line-number= i|line-increment=",
  async run(call) {
    const { options } = call;
    const [format, separator] = [options.value("n") ?? "rn", textToBytes(options.value("s") ?? "\t")];
    if (!/^(?:ln|rn|rz)$/.test(format)) throw new Error(`invalid line numbering format: '${format}'`);
    const width = sizeOf(options.value("w") ?? "6");
    const [start, step] = [integerOf(options.value("v") ?? "1"), integerOf(options.value("i") ?? "1")];
    const body = numberingStyle(options.value("b") ?? "t");
    const sections = new Map([
      ["\\:\\:\\:", numberingStyle(options.value("h") ?? "n")],
      ["\\:\\:", body],
      ["\\:", numberingStyle(options.value("f") ?? "n")],
    ]);
    let [isNumbered, next] = [body, start];
    await mapLines(call, (line) => {
      const section = line.startsWith("\\") && sections.get(line);
      if (section) {
        [isNumbered, next] = [section, options.has("p") ? next : start];
        return "\n";
      }
      if (!isNumbered(line)) return `${" ".repeat(width + separator.length)}${line}\n`;
      const number = String(next);
      next += step;
      const shown = format === "ln" ? number.padEnd(width) : number.padStart(width, format === "rz" ? "0" : " ");
      return `${shown.replace(/^(0+)-/, "-$1")}${separator}${line}\n`;
    });
  },
};
