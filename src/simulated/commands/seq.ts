import { Refusal } from "../workarounds/notices.ts";
import { CONVERSION, conversionOf, formatFloat } from "./c-format.ts";
import type { Tool } from "./call.ts";
import { curly, misuse } from "./wording.ts";

const LINES_AT_ONCE = 8192;
const MOST_PLACES = 400;

/** `digits / 10 ** places`, so that steps add up exactly. */
interface Decimal {
  digits: bigint;
  places: number;
}

function decimalOf(text: string): Decimal {
  if (/^0x[\da-f]+$/i.test(text)) return { digits: BigInt(text), places: 0 };
  const [, sign, whole, fraction = "", exponent = "0"] =
    /^\s*([+-]?)(?=\.?\d)(\d*)(?:\.(\d*))?(?:e([+-]?\d+))?$/i.exec(text) ?? [];
  if (whole === undefined) throw misuse("seq", `invalid floating point argument: ${curly(text)}`);
  const places = fraction.length - Number(exponent);
  if (Math.abs(places) > MOST_PLACES) throw new Refusal(`the number ${text}`);
  return { digits: BigInt(sign + whole + fraction) * 10n ** BigInt(Math.max(0, -places)), places: Math.max(0, places) };
}

function scaled({ digits, places }: Decimal, wanted: number): bigint {
  return (digits * 10n ** BigInt(wanted)) / 10n ** BigInt(places);
}

function plain(digits: bigint, places: number, width = 0): string {
  const sign = digits < 0n ? "-" : "";
  const text = String(sign ? -digits : digits).padStart(places + 1, "0");
  const number = places > 0 ? `${text.slice(0, -places)}.${text.slice(-places)}` : text;
  return sign + number.padStart(width - sign.length, "0");
}

function formatter(format: string): (value: number) => string {
  const conversions = Array.from(format.matchAll(CONVERSION)).filter(([whole]) => whole !== "%%");
  if (conversions.length !== 1 || !/[efg]$/i.test(conversions[0]?.[0] ?? ""))
    throw new Error(`format '${format}' needs exactly one %e, %f or %g directive`);
  const conversion = conversionOf(conversions[0]?.slice(1) ?? [], () => 0);
  return (value) => format.replace(CONVERSION, (whole) => (whole === "%%" ? "%" : formatFloat(value, conversion)));
}

/** just-bash's `seq` mistakes `-f` for a number, and prints nothing until it has all. */
export const seq: Tool = {
  name: "seq",
  options: "s|separator= w|equal-width f|format=",
  ordered: true,
  prepare(args) {
    const at = args.findIndex((arg, index) => /^-?[\d.]/.test(arg) && !/^-w?[sf]$/.test(args[index - 1] ?? ""));
    return at < 0 || args.includes("--") ? args : args.toSpliced(at, 0, "--");
  },
  async run(call) {
    const { options, operands } = call;
    if (operands.length === 0) throw misuse("seq", "missing operand");
    if (operands.length > 3) throw misuse("seq", `extra operand ${curly(operands[3] ?? "")}`);
    const format = options.value("f");
    if (format !== undefined && options.has("w"))
      throw new Error("format string may not be specified when printing equal width strings");
    const [firstText = "1", stepText = "1"] = operands.slice(0, -1);
    const lastText = operands.at(-1) as string;
    const isEndless = /^\+?inf(?:inity)?$/i.test(lastText);
    const [first, step, last] = [decimalOf(firstText), decimalOf(stepText), decimalOf(isEndless ? "0" : lastText)];
    if (step.digits === 0n) throw misuse("seq", `invalid Zero increment value: ${curly(stepText)}`);

    const places = Math.max(first.places, step.places);
    const finest = Math.max(places, last.places);
    const span = (scaled(last, finest) - scaled(first, finest)) * (step.digits < 0n ? -1n : 1n);
    const count = isEndless ? Infinity : span < 0n ? 0 : Math.abs(Number(span / scaled(step, finest))) + 1;
    const typedWidth = (text: string): number => (/^-?\d*/.exec(text)?.[0].length ?? 0) + (places && places + 1);
    const widths = [first, last].map((bound) => plain(scaled(bound, places), places).length);
    const width = options.has("w") ? Math.max(...widths, typedWidth(firstText), typedWidth(lastText)) : 0;
    const formatted = format === undefined ? undefined : formatter(format);
    const shown = (digits: bigint): string =>
      formatted?.(Number(plain(digits, places))) ?? (places || width ? plain(digits, places, width) : String(digits));

    const { maxLoopIterations } = call.context.limits;
    const separator = options.value("s") ?? "\n";
    const increment = scaled(step, places);
    let value = scaled(first, places);
    for (let done = 0; done < count; done += LINES_AT_ONCE) {
      const lines: string[] = [];
      for (; lines.length < Math.min(LINES_AT_ONCE, count - done); value += increment) lines.push(shown(value));
      if (done + lines.length > maxLoopIterations) throw new RangeError(`line limit exceeded (${maxLoopIterations})`);
      const isLast = done + lines.length === count;
      call.print(lines.join(separator) + (isLast ? "\n" : separator));
      if (!isLast) await call.drain();
    }
  },
};
