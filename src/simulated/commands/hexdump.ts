import { Refusal } from "../workarounds/notices.ts";
import { type Bytes, textToBytes } from "../workarounds/raw-bytes.ts";
import { conversionOf, formatInteger, formatText } from "./c-format.ts";
import type { Tool } from "./call.ts";
import { asCharacter, digits, offsetOf, piecesOf, printable, printRows, unsigned } from "./dump-rows.ts";
import { unescaped } from "./escapes.ts";

interface Format {
  /** How many bytes a row shows. */
  width: number;
  row(bytes: Bytes, offset: number): Bytes;
}

function columns(size: number, cell: number, show: (piece: Bytes) => string): Format {
  function row(bytes: Bytes, offset: number): Bytes {
    const cells = piecesOf(bytes, size).map((piece) => show(piece).padStart(cell));
    return `${digits(offset, 16, 7)}${cells.join("").padEnd((16 / size) * cell)}\n`;
  }
  return { width: 16, row };
}

const number = (radix: number, width: number) => (piece: Bytes) => digits(unsigned(piece), radix, width);

const FORMATS: Record<string, Format> = {
  b: columns(1, 4, number(8, 3)),
  c: columns(1, 4, asCharacter),
  d: columns(2, 8, number(10, 5)),
  o: columns(2, 8, number(8, 6)),
  x: columns(2, 8, number(16, 4)),
  C: {
    width: 16,
    row(bytes, offset) {
      const hex = Array.from(bytes, (byte, at) => `${at === 8 ? " " : ""}${digits(byte.charCodeAt(0), 16, 2)} `);
      return `${digits(offset, 16, 8)}  ${hex.join("").padEnd(50)}|${printable(bytes)}|\n`;
    },
  },
};

/** A format of `-e` whose units, such as `16/1 "%02x "`, each have at most one conversion of an integer. */
function customFormat(text: string): Format {
  const refusal = new Refusal(`the format ${text}`, "use od or xxd");
  const UNIT = /\s*(\d*)\s*(?:\/\s*([1248]))?\s*"([^%"]*)(?:%([-0#]*)(\d*)(?:\.(\d+))?([diouxX])([^%"]*))?"\s*/gy;
  if (text.replace(UNIT, "") !== "") throw refusal;
  const units = Array.from(textToBytes(text).matchAll(UNIT), ([, count, size, before = "", ...rest]) => ({
    count: Number(count || 1),
    size: rest[3] ? Number(size ?? 4) : 0,
    before: unescaped(before),
    conversion: conversionOf(rest, Number),
    after: unescaped(rest[4] ?? ""),
  }));
  const width = units.reduce((sum, { count, size }) => sum + count * size, 0);
  if (width === 0) throw refusal;
  function row(bytes: Bytes): Bytes {
    let [line, at] = ["", 0];
    for (const { count, size, before, conversion, after } of units) {
      for (let turn = 1; turn <= count; turn++, at += size) {
        const piece = bytes.slice(at, at + size);
        const value =
          piece && (/[di]/.test(conversion.letter) ? BigInt.asIntN(8 * size, unsigned(piece)) : unsigned(piece));
        const shown = size === 0 ? "" : value === "" ? formatText("", conversion) : formatInteger(value, conversion);
        line += before + shown + (count > 1 && turn === count ? after.replace(/\s$/, "") : after);
      }
    }
    return line;
  }
  return { width, row };
}

export const hexdump: Tool = {
  name: "hexdump",
  options: "C|canonical b c d o x e|format= n|length= s|skip= v|no-squeezing",
  async run(call) {
    const { options } = call;
    const asked = options.all("e", ...Object.keys(FORMATS));
    if (options.has("e") && asked.length > 1) throw new Refusal("-e together with another format");
    const formats = asked.map(({ name, value }) => FORMATS[name] ?? customFormat(value));
    const [first = columns(2, 5, number(16, 4)), ...others] = formats;
    const end = await printRows(call, {
      names: call.inputs,
      skip: offsetOf(options.value("s") ?? "0"),
      limit: options.values("n").map(offsetOf).at(-1) ?? Infinity,
      width: first.width,
      squeezes: !options.has("v"),
      row: (bytes, offset) => [first, ...others].map(({ row }) => row(bytes, offset)).join(""),
    });
    if (end > 0 && !options.has("e")) call.write(`${digits(end, 16, asked.at(-1)?.name === "C" ? 8 : 7)}\n`);
  },
};
