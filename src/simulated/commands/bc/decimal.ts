/** `digits / 10 ** scale` */
export interface Decimal {
  digits: bigint;
  scale: number;
}

/** Ends the line of the program that caused it, and no more. */
export class RuntimeError extends Error {}

const MOST_DIGITS = 1_000_000;
const TOO_LARGE = 1n << BigInt(4 * MOST_DIGITS);

export const whole = (value: number | bigint | boolean): Decimal => ({ digits: BigInt(value), scale: 0 });
export const ZERO: Decimal = whole(0);
export const ONE: Decimal = whole(1);
export const absolute = (value: bigint): bigint => (value < 0n ? -value : value);

function checkLength(digits: number): void {
  if (digits > MOST_DIGITS) throw new RangeError(`number length limit exceeded (${MOST_DIGITS} digits)`);
}

/** Cuts digits off, and never rounds. */
export function atScale({ digits, scale }: Decimal, wanted: number): Decimal {
  checkLength(wanted);
  const factor = 10n ** BigInt(Math.abs(wanted - scale));
  return { digits: wanted >= scale ? digits * factor : digits / factor, scale: wanted };
}

export const integerPart = (value: Decimal): number => Number(atScale(value, 0).digits);

function power(base: Decimal, exponent: number, scale: number): Decimal {
  const times = Math.abs(exponent);
  checkLength(times * Math.max(base.scale, Math.log10(Number(absolute(base.digits)) || 1)));
  const exact = { digits: base.digits ** BigInt(times), scale: base.scale * times };
  if (exponent < 0) return operate("/", ONE, exact, scale);
  return atScale(exact, Math.min(exact.scale, Math.max(scale, base.scale)));
}

/** `scale` is the program's variable of that name. */
export function operate(operator: string, a: Decimal, b: Decimal, scale: number): Decimal {
  const common = Math.max(a.scale, b.scale);
  if (operator === "^") return power(a, integerPart(b), scale);
  if (operator === "*") {
    const exact = { digits: a.digits * b.digits, scale: a.scale + b.scale };
    if (absolute(exact.digits) > TOO_LARGE) checkLength(Infinity);
    return atScale(exact, Math.min(exact.scale, Math.max(scale, common)));
  }
  const [x, y] = [atScale(a, common).digits, atScale(b, common).digits];
  if (operator === "+" || operator === "-") return { digits: operator === "+" ? x + y : x - y, scale: common };
  if (operator !== "/" && operator !== "%")
    return whole({ "<": x < y, "<=": x <= y, ">": x > y, ">=": x >= y, "==": x === y }[operator] ?? x !== y);
  if (y === 0n) throw new RuntimeError("Divide by zero");
  const quotient = { digits: atScale(whole(x), scale).digits / y, scale };
  return operator === "/" ? quotient : operate("-", a, operate("*", quotient, b, scale + b.scale), scale);
}

export function integerRoot(square: bigint): bigint {
  if (square === 0n) return 0n;
  let root = 1n << BigInt(2 * square.toString(16).length);
  for (let next = (root + square / root) / 2n; next < root; next = (root + square / root) / 2n) root = next;
  return root;
}

export function squareRoot(value: Decimal, scale: number): Decimal {
  if (value.digits < 0n) throw new RuntimeError("Square root of a negative number");
  if (value.digits === atScale(ONE, value.scale).digits) return ONE;
  const places = Math.max(scale, value.scale);
  return { digits: integerRoot(atScale(value, 2 * places).digits), scale: places };
}

/** A lone digit has its own value in any base. In a longer number, one that is too high counts as the highest. */
export function parseNumber(text: string, base: number): Decimal {
  const [integer = "", fraction = ""] = text.split(".");
  if (base === 10 && !/[A-Z]/.test(text)) return { digits: BigInt(integer + fraction), scale: fraction.length };
  const highest = text.length === 1 ? 35 : base - 1;
  let digits = 0n;
  for (const digit of integer + fraction)
    digits = digits * BigInt(base) + BigInt(Math.min(highest, Number.parseInt(digit, 36)));
  return operate("/", whole(digits), whole(BigInt(base) ** BigInt(fraction.length)), fraction.length);
}

export function formatNumber({ digits, scale }: Decimal, base: number): string {
  if (digits === 0n) return "0";
  const [unit, radix] = [10n ** BigInt(scale), BigInt(base)];
  function spelt(value: bigint, length: number): string {
    if (base <= 16) return (value === 0n ? "" : value.toString(base).toUpperCase()).padStart(length, "0");
    let text = "";
    for (let [rest, count] = [value, 0]; rest > 0n || count < length; rest /= radix, count++)
      text = ` ${String(rest % radix).padStart(String(base - 1).length, "0")}${text}`;
    return text;
  }
  const places = base === 10 ? scale : Math.ceil(scale / Math.log10(base));
  const fraction = spelt(((absolute(digits) % unit) * radix ** BigInt(places)) / unit, places).trimStart();
  return (digits < 0n ? "-" : "") + spelt(absolute(digits) / unit, 0) + (scale > 0 ? `.${fraction}` : "");
}
