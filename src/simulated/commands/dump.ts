import { Refusal } from "../workarounds/notices.ts";
import { type Bytes, toBuffer } from "../workarounds/raw-bytes.ts";
import type { Call, Tool } from "./call.ts";
import { sizeOf } from "./size.ts";

const NAMED: Record<string, string> = {
  "\0": "\\0",
  "\x07": "\\a",
  "\b": "\\b",
  "\t": "\\t",
  "\n": "\\n",
  "\v": "\\v",
  "\f": "\\f",
  "\r": "\\r",
};
const digits = (byte: Bytes, radix: number, width: number): string =>
  byte.charCodeAt(0).toString(radix).padStart(width, "0");
const CELLS: Record<string, (byte: Bytes) => string> = {
  x1: (byte) => digits(byte, 16, 2),
  o1: (byte) => digits(byte, 8, 3),
  u1: (byte) => digits(byte, 10, 1).padStart(3),
  c: (byte) => (NAMED[byte] ?? (/[ -~]/.test(byte) ? byte : digits(byte, 8, 3))).padStart(3),
};

async function readPart(
  call: Call,
  start: string | undefined,
  count: string | undefined,
): Promise<{ bytes: Bytes; offset: number }> {
  const all = (await Array.fromAsync(call.readInputs())).map(([, bytes]) => bytes).join("");
  const offset = sizeOf(start ?? "0");
  return { bytes: all.slice(offset, count === undefined ? undefined : offset + sizeOf(count)), offset };
}

/** just-bash's `od` ignores most options, and prints octal whatever was asked. */
export const od: Tool = {
  name: "od",
  options: "A|address-radix= t|format= c b v|output-duplicates N|read-bytes= j|skip-bytes= w|width=",
  async run(call) {
    const { options } = call;
    const types = options.given.flatMap(({ name, value }) =>
      name === "t" ? (value.match(/c|.\d*/g) ?? []) : name === "c" ? "c" : name === "b" ? "o1" : [],
    );
    if (types.length === 0 || !types.every((type) => CELLS[type]))
      throw new Refusal("this type of dump", "use -c, -tx1, -to1 or -tu1");
    const { bytes, offset } = await readPart(call, options.value("j"), options.value("N"));
    const radix = options.value("A") ?? "o";
    const address = (at: number): string =>
      radix === "n" ? "" : (offset + at).toString({ x: 16, d: 10 }[radix] ?? 8).padStart(radix === "x" ? 6 : 7, "0");
    const width = sizeOf(options.value("w") ?? "16") || 16;
    const cell = types.every((type) => type === "x1") ? 3 : 4;
    for (let at = 0, repeats = 0; at < bytes.length; at += width) {
      const row = bytes.slice(at, at + width);
      repeats = at > 0 && row === bytes.slice(at - width, at) && !options.has("v") ? repeats + 1 : 0;
      if (repeats === 1) call.write("*\n");
      for (const [line, type] of repeats > 0 ? [] : types.entries()) {
        call.write(
          `${line > 0 ? " ".repeat(address(at).length) : address(at)}${Array.from(row, (byte) => CELLS[type]?.(byte).padStart(cell)).join("")}\n`,
        );
      }
    }
    if (radix !== "n") call.write(`${address(bytes.length)}\n`);
  },
};

export const hexdump: Tool = {
  name: "hexdump",
  options: "C|canonical n|length= s|skip= v|no-squeezing",
  async run(call) {
    const { options } = call;
    if (!options.has("C")) throw new Refusal("this format", "use -C");
    const { bytes, offset } = await readPart(call, options.value("s"), options.value("n"));
    const address = (at: number): string => (offset + at).toString(16).padStart(8, "0");
    for (let at = 0, repeats = 0; at < bytes.length; at += 16) {
      const row = bytes.slice(at, at + 16);
      repeats = at > 0 && row === bytes.slice(at - 16, at) && !options.has("v") ? repeats + 1 : 0;
      const hex = Array.from(row, (byte, column) => `${column === 8 ? " " : ""}${digits(byte, 16, 2)} `).join("");
      if (repeats < 2)
        call.write(repeats === 1 ? "*\n" : `${address(at)}  ${hex.padEnd(50)}|${row.replace(/[^ -~]/g, ".")}|\n`);
    }
    if (bytes) call.write(`${address(bytes.length)}\n`);
  },
};

export const xxd: Tool = {
  name: "xxd",
  options: "p r l= s= c= g=",
  async run(call) {
    const { options } = call;
    if (call.operands.length > 1 || (options.has("r") && !options.has("p")))
      throw new Refusal("an output file, or -r without -p", "use > and -r -p");
    const { bytes, offset } = await readPart(call, options.value("s"), options.value("l"));
    if (options.has("r")) return call.write(Buffer.from(bytes.replace(/[^\da-f]/gi, ""), "hex").toString("latin1"));
    const width = sizeOf(options.value("c") ?? (options.has("p") ? "30" : "16")) || bytes.length;
    const group = sizeOf(options.value("g") ?? "2") || width;
    for (let at = 0; at < bytes.length; at += width) {
      const row = bytes.slice(at, at + width);
      const hex = toBuffer(row).toString("hex");
      const groups = hex
        .replace(new RegExp(`.{1,${group * 2}}`, "g"), "$& ")
        .padEnd(width * 2 + Math.ceil(width / group));
      call.write(
        options.has("p")
          ? `${hex}\n`
          : `${(offset + at).toString(16).padStart(8, "0")}: ${groups} ${row.replace(/[^ -~]/g, ".")}\n`,
      );
    }
  },
};
