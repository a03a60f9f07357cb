import { Refusal } from "../workarounds/notices.ts";
import type { Bytes } from "../workarounds/raw-bytes.ts";
import type { Tool } from "./call.ts";
import { asCharacter, digits, offsetOf, piecesOf, printable, printRows, unsigned } from "./dump-rows.ts";

const SHORTHANDS: Record<string, string> = {
  a: "a",
  b: "o1",
  c: "c",
  d: "u2",
  i: "d4",
  l: "d8",
  o: "o2",
  s: "d2",
  x: "x2",
};
const SIZES: Record<string, number> = { C: 1, S: 2, I: 4, L: 8, "": 4, 1: 1, 2: 2, 4: 4, 8: 8 };
const NAMES =
  "nul soh stx etx eot enq ack bel bs ht nl vt ff cr so si dle dc1 dc2 dc3 dc4 nak syn etb can em sub esc fs gs rs us sp".split(
    " ",
  );

interface CellType {
  size: number;
  width: number;
  showsText: boolean;
  show(bytes: Bytes): string;
}

function named(byte: Bytes): string {
  const code = byte.charCodeAt(0) & 127;
  return NAMES[code] ?? (code === 127 ? "del" : String.fromCharCode(code));
}

function cellType(text: string): CellType {
  const [, letter, count = "", z] = /^([acdoux])([1248CSIL]?)(z?)$/.exec(text) ?? [];
  if (!letter) throw new Refusal(`the type ${text}`, "it has a, c, d, o, u and x");
  const showsText = z === "z";
  if ("ac".includes(letter)) return { size: 1, width: 3, showsText, show: letter === "a" ? named : asCharacter };
  const size = SIZES[count] as number;
  const radix = { o: 8, x: 16 }[letter] ?? 10;
  const width = (letter === "d" ? -(1n << BigInt(8 * size - 1)) : (1n << BigInt(8 * size)) - 1n).toString(radix).length;
  const show = (bytes: Bytes): string =>
    digits(
      letter === "d" ? BigInt.asIntN(8 * size, unsigned(bytes)) : unsigned(bytes),
      radix,
      radix === 10 ? 0 : width,
    );
  return { size, width, showsText, show };
}

/** just-bash's `od` ignores most options, and prints octal whatever was asked. */
export const od: Tool = {
  name: "od",
  options: `A|address-radix= t|format= v|output-duplicates N|read-bytes= j|skip-bytes= w|width? ${Object.keys(SHORTHANDS).join(" ")}`,
  async run(call) {
    const { options } = call;
    const asked = options.given.flatMap(({ name, value }) =>
      name === "t" ? (value.match(/.[\dCSIL]*z?/g) ?? []) : (SHORTHANDS[name] ?? []),
    );
    const types = (asked.length > 0 ? asked : ["o2"]).map(cellType);
    const radix = options.value("A") ?? "o";
    if (!/^[doxn]/.test(radix)) throw new Error(`invalid output address radix '${radix}'`);
    const address = (at: number): string =>
      radix[0] === "n" ? "" : digits(at, { x: 16, d: 10 }[radix.charAt(0)] ?? 8, radix[0] === "x" ? 6 : 7);
    const largest = Math.max(...types.map(({ size }) => size));
    const wanted = offsetOf((options.value("w") ?? "16") || "32");
    const width = wanted > 0 && wanted % largest === 0 ? wanted : largest;
    const lineWidth = Math.max(...types.map((type) => ((type.width + 1) * width) / type.size));
    // A type with narrower cells spreads the room that is left among them.
    function cells(bytes: Bytes, { size, show, showsText }: CellType): string {
      const count = width / size;
      const edge = (at: number): number => lineWidth - Math.floor((lineWidth * (count - at)) / count);
      const line = piecesOf(bytes, size).map((piece, at) => show(piece).padStart(edge(at + 1) - edge(at)));
      return showsText ? `${line.join("").padEnd(lineWidth)}  >${printable(bytes)}<` : line.join("");
    }
    const row = (bytes: Bytes, offset: number): Bytes =>
      types
        .map(
          (type, line) => `${line > 0 ? " ".repeat(address(offset).length) : address(offset)}${cells(bytes, type)}\n`,
        )
        .join("");
    const skip = offsetOf(options.value("j") ?? "0");
    const limit = options.values("N").map(offsetOf).at(-1) ?? Infinity;
    const end = await printRows(call, { names: call.inputs, skip, limit, width, squeezes: !options.has("v"), row });
    if (end < skip) throw new Error("cannot skip past end of combined input");
    if (radix[0] !== "n" && (end > 0 || call.exitCode === 0)) call.write(`${address(end)}\n`);
  },
};
