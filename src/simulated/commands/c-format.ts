import type { Digits } from "./long-double.ts";

/** One conversion of C's `printf`: flags, width, precision and letter. Length modifiers mean nothing here. */
export const CONVERSION = /%([-+ #0']*)(\*|\d*)(?:\.(\*|\d*))?(?:hh|ll|[hlLjz])?(\([^)]*\)T|.?)/gs;

export interface Conversion {
  flags: string;
  width: number;
  precision: number | undefined;
  letter: string;
}

const WIDEST = 2 ** 26;

/** From the groups of `CONVERSION`. `star` takes the argument that a `*` stands for. */
export function conversionOf(
  [flags = "", width, precision, letter = ""]: (string | undefined)[],
  star: () => number,
): Conversion {
  const wide = width === "*" ? star() : Number(width);
  const precise = precision === "*" ? star() : precision === undefined ? -1 : Number(precision);
  if (Math.max(Math.abs(wide), precise) > WIDEST) throw new RangeError("format width limit exceeded");
  return {
    flags: wide < 0 ? `${flags}-` : flags,
    width: Math.abs(wide),
    precision: precise < 0 ? undefined : precise,
    letter,
  };
}

export function formatText(text: string, { flags, width, precision }: Conversion): string {
  const shown = text.slice(0, precision);
  return flags.includes("-") ? shown.padEnd(width) : shown.padStart(width);
}

function signed(
  isNegative: boolean,
  prefix: string,
  digits: string,
  { flags, width }: Conversion,
  mayZeroPad: boolean,
): string {
  const lead = (isNegative ? "-" : flags.includes("+") ? "+" : flags.includes(" ") ? " " : "") + prefix;
  if (flags.includes("-")) return (lead + digits).padEnd(width);
  return flags.includes("0") && mayZeroPad
    ? lead + digits.padStart(width - lead.length, "0")
    : (lead + digits).padStart(width);
}

export function formatInteger(value: bigint, conversion: Conversion): string {
  const { letter, flags, precision } = conversion;
  const shown = "di".includes(letter) ? value : BigInt.asUintN(64, value);
  const digits = (shown < 0n ? -shown : shown).toString(letter === "o" ? 8 : "xX".includes(letter) ? 16 : 10);
  const padded = (letter === "X" ? digits.toUpperCase() : digits).padStart(precision ?? 0, "0");
  const prefixes: Record<string, string> = { o: padded.startsWith("0") ? "" : "0", x: "0x", X: "0X" };
  const prefix = flags.includes("#") && value !== 0n ? (prefixes[letter] ?? "") : "";
  return signed(shown < 0n, prefix, padded, conversion, precision === undefined);
}

/** JavaScript rounds an exact half up, and C to the even digit. `exact` is the same number with more digits. */
function toEven(rounded: string, exact: string, kept: number): string {
  const [mantissa = "", exponent] = exact.split("e");
  const cut = mantissa.indexOf(".") + 1 + kept;
  const down = mantissa.slice(0, cut).replace(/\.$/, "");
  const isEvenTie = /^50*$/.test(mantissa.slice(cut)) && /[02468]$/.test(down);
  return isEvenTie ? down + (exponent ? `e${exponent}` : "") : rounded;
}

function fixed(size: number, places: number): string {
  if (size >= 1e21) return `${BigInt(size)}${places > 0 ? `.${"0".repeat(places)}` : ""}`;
  return toEven(size.toFixed(places), size.toFixed(100), places);
}

function exponential(size: number, places: number): string {
  return toEven(size.toExponential(places), size.toExponential(100), places).replace(/e([+-])(\d)$/, "e$10$2");
}

function digitsOf(size: number): Digits {
  return { fixed: (places) => fixed(size, places), exponential: (places) => exponential(size, places) };
}

function general(size: Digits, precision: number, keepsZeros: boolean): string {
  const exponent = Number(size.exponential(precision - 1).split("e")[1]);
  const text =
    exponent < -4 || exponent >= precision ? size.exponential(precision - 1) : size.fixed(precision - 1 - exponent);
  return keepsZeros || !text.includes(".") ? text : text.replace(/\.?0*(?=e|$)/, "");
}

/** `size` may hold `value` more exactly. */
export function formatFloat(value: number, conversion: Conversion, size: Digits = digitsOf(Math.abs(value))): string {
  const { letter, flags, precision = 6 } = conversion;
  const style = letter.toLowerCase();
  let digits = Number.isNaN(value) ? "nan" : "inf";
  if (Number.isFinite(value)) {
    if (style === "g") digits = general(size, precision || 1, flags.includes("#"));
    else digits = style === "f" ? size.fixed(precision) : size.exponential(precision);
    if (flags.includes("#") && !digits.includes(".")) digits = digits.replace(/e|$/, ".$&");
  }
  const shown = style === letter ? digits : digits.toUpperCase();
  return signed(value < 0 || Object.is(value, -0), "", shown, conversion, Number.isFinite(value));
}
