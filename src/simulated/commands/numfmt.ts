import { logCaught } from "../../debug.ts";
import { Refusal } from "../workarounds/notices.ts";
import { textToBytes } from "../workarounds/raw-bytes.ts";
import type { Call, Tool } from "./call.ts";
import { integerOf, sizeOf } from "./size.ts";
import { curly } from "./wording.ts";

const UNITS = "KMGTPEZY";

/** `above / below`, where `below` is positive. */
type Ratio = [above: bigint, below: bigint];

class InvalidNumber extends Error {}

/** In multiples of `10 ** -places`. */
function rounded([above, below]: Ratio, places: number, method: string): bigint {
  const size = (above < 0n ? -above : above) * 10n ** BigInt(places);
  const growsAlways = method === "from-zero" || method === (above < 0n ? "down" : "up");
  const grown = (size + (method === "nearest" ? below / 2n : growsAlways ? below - 1n : 0n)) / below;
  return above < 0n ? -grown : grown;
}

function decimal(digits: bigint, places: number): string {
  const text = String(digits < 0n ? -digits : digits).padStart(places + 1, "0");
  return (digits < 0n ? "-" : "") + (places > 0 ? `${text.slice(0, -places)}.${text.slice(-places)}` : text);
}

function parsed({ options }: Call, text: string): { value: Ratio; places: number } {
  const from = options.choice("from", "none", "auto", "si", "iec", "iec-i") ?? "none";
  const [, integer, fraction = "", unit = "", i] =
    /^(-?(?=\.?\d)\d*)(?:\.(\d+))?(?:([KMGTPEZY])(i?))?$/.exec(text) ?? [];
  const isUnitRight = from === "auto" || (from === "iec-i" ? i === "i" : !unit || (from !== "none" && !i));
  if (integer === undefined || !isUnitRight) throw new InvalidNumber(`invalid number: ${curly(text)}`);
  const factor = (i || from === "iec" ? 1024n : 1000n) ** BigInt(unit ? UNITS.indexOf(unit) + 1 : 0);
  const [fromUnit, toUnit] = ["from-unit", "to-unit"].map((name) => {
    const size = options.value(name) ?? "1";
    return BigInt(sizeOf(/[A-Z]i?$/.test(size) ? `${/^\d/.test(size) ? "" : 1}${size}B` : size));
  }) as [bigint, bigint];
  return {
    value: [BigInt(integer + fraction) * factor * fromUnit, 10n ** BigInt(fraction.length) * toUnit],
    places: unit ? 0 : fraction.length,
  };
}

function scaled({ options }: Call, text: string, value: Ratio, places: number, precision: number | undefined): string {
  const to = options.choice("to", "none", "si", "iec", "iec-i") ?? "none";
  const method = options.choice("round", "up", "down", "from-zero", "towards-zero", "nearest") ?? "from-zero";
  if (to === "none") return decimal(rounded(value, precision ?? places, method), precision ?? places);
  const base = to === "si" ? 1000n : 1024n;
  const reaches = ([above, below]: Ratio, bound: bigint): boolean => (above < 0n ? -above : above) >= bound * below;
  let [ratio, power] = [value, 0];
  for (; reaches(ratio, base); power++) ratio = [ratio[0], ratio[1] * base];
  const kept = precision === undefined ? Number(!reaches(ratio, 10n)) : Math.min(3 * power, precision);
  ratio = [rounded(ratio, kept, method), 10n ** BigInt(kept)];
  if (reaches(ratio, base)) [ratio, power] = [[ratio[0], ratio[1] * base], power + 1];
  if (power > UNITS.length) throw new InvalidNumber(`value too large to be printed: '${text}'`);
  const shown = precision ?? Number(power > 0 && !reaches(ratio, 10n));
  const unit = power > 0 ? UNITS.charAt(power - 1) + (to === "iec-i" ? "i" : "") : "";
  // What is left to round is rounded as by printf, a half to the even digit.
  const nearest = rounded(ratio, shown, "nearest");
  const isOddTie = nearest % 2n !== 0n && (2n * ratio[0] * 10n ** BigInt(shown)) % ratio[1] === 0n;
  return decimal(isOddTie ? rounded(ratio, shown, "towards-zero") : nearest, shown) + unit;
}

/** `room` is the width that the field had in its line, which it keeps if it had blanks before it. */
function converted(call: Call, field: string, room: number): string {
  const { options } = call;
  const format = /^([^%]*)%'?([-0]*)(\d*)(?:\.(\d+))?f([^%]*)$/.exec(
    options.value("format")?.replaceAll("%%", "\0") ?? "%f",
  );
  if (!format) throw new Refusal(`the format '${options.value("format")}'`, "it has %[0][-][N][.N]f");
  const [, before = "", flags = "", width, precision, after = ""] = format;
  const suffix = textToBytes(options.value("suffix") ?? "");
  const text = suffix && field.endsWith(suffix) ? field.slice(0, -suffix.length) : field;
  const { value, places } = parsed(call, text);
  let shown = scaled(call, text, value, places, precision ? Number(precision) : undefined);
  if (flags === "0") shown = shown.replace(/[\d.]+/, (digits, sign) => digits.padStart(Number(width) - sign, "0"));
  const padding = width && flags !== "0" ? Number(flags + width) : integerOf(options.value("padding") ?? `${room}`);
  shown = padding < 0 ? (shown + suffix).padEnd(-padding) : (shown + suffix).padStart(padding);
  return (textToBytes(before) + shown + textToBytes(after)).replaceAll("\0", "%");
}

export const numfmt: Tool = {
  name: "numfmt",
  options:
    "to= from= to-unit= from-unit= suffix= format= padding= round= field= header? d|delimiter= grouping invalid=",
  failure: 2,
  async run(call) {
    const { options, operands } = call;
    const ranges = (options.value("field") ?? "1").split(",").map((range) => range.split("-"));
    const isChosen = (field: number): boolean =>
      ranges.some(([low, high = low]) => field >= sizeOf(low || "1") && (!high || field <= sizeOf(high)));
    const onInvalid = options.choice("invalid", "abort", "fail", "warn", "ignore") ?? "abort";
    const delimiter = options.value("d");
    const lines = operands.length > 0 ? operands.map(textToBytes) : await call.readLines();
    const headers = operands.length > 0 ? 0 : sizeOf((options.value("header") ?? "0") || "1");
    for (const header of lines.splice(0, headers)) call.write(`${header}\n`);
    for (const line of lines) {
      const fields = delimiter ? line.split(delimiter) : line.split(/(?<=[^ \t])[ \t]/);
      for (const [at, field] of fields.entries()) {
        const text = field.trimStart();
        let shown = field;
        try {
          if (isChosen(at + 1))
            shown = converted(call, text, !delimiter && (at > 0 || text !== field) ? field.length : 0);
        } catch (error) {
          logCaught(error);
          if (!(error instanceof InvalidNumber) || onInvalid === "abort") throw error;
          if (onInvalid !== "ignore") call.fail(error.message, onInvalid === "fail" ? 2 : 0);
        }
        call.write(shown + (at + 1 < fields.length ? (delimiter ?? " ") : "\n"));
      }
    }
  },
};
