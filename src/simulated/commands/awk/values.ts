import { type Bytes, bytesToText } from "../../workarounds/raw-bytes.ts";

/** Input that looks like a number. It compares as one, and prints as it was written. */
export class Strnum {
  declare readonly text: Bytes;
  declare readonly number: number;

  constructor(text: Bytes, number: number) {
    this.text = text;
    this.number = number;
  }
}

/** The value of `@/pattern/`. */
export class TypedRegex {
  readonly text: Bytes;

  constructor(text: Bytes) {
    this.text = text;
  }
}

/** `null` is the value that was never assigned: both "" and 0. */
export type Scalar = number | Bytes | Strnum | TypedRegex | null;

export function fatal(message: Bytes): never {
  throw new Error(`fatal: ${bytesToText(message)}`);
}

const LEADING_NUMBER = /^[ \t-\r]*[+-]?(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?/i;
const NOT_FINITE = /^[ \t-\r]*([+-])(?:(inf)|nan)[ \t-\r]*$/i;
const BLANK = /^[ \t-\r]*$/;
/** Up to so many digits, both the digits and the power of ten are exact, and so their quotient is rounded right. */
const EXACT_DIGITS = 15;
const POWERS_OF_TEN = Array.from({ length: EXACT_DIGITS + 1 }, (_, exponent) => Number(`1e${exponent}`));

/** The value of a short number such as `-12.5` that fills the range. NaN for anything else. */
export function plainNumber(text: Bytes, start: number, end: number): number {
  const isNegative = start < end && text.charCodeAt(start) === 45;
  const first = isNegative ? start + 1 : start;
  if (first === end || end - first > EXACT_DIGITS) return Number.NaN;
  let digits = 0;
  let point = -1;
  for (let at = first; at < end; at++) {
    const digit = text.charCodeAt(at) - 48;
    if (digit >= 0 && digit <= 9) digits = digits * 10 + digit;
    else if (digit === -2 && point < 0 && end - first > 1) point = at;
    else return Number.NaN;
  }
  const size = point < 0 ? digits : digits / (POWERS_OF_TEN[end - point - 1] as number);
  return isNegative ? -size : size;
}

function cannotBeNumber(text: Bytes): boolean {
  return text === "" || text.charCodeAt(0) > 57;
}

function notFinite(text: Bytes): number | undefined {
  const found = NOT_FINITE.exec(text);
  return found ? (found[2] ? Number(`${found[1]}Infinity`) : Number.NaN) : undefined;
}

/** The number that `text` begins with, or 0. */
export function numberIn(text: Bytes): number {
  if (cannotBeNumber(text)) return 0;
  const plain = plainNumber(text, 0, text.length);
  if (!Number.isNaN(plain)) return plain;
  const leading = LEADING_NUMBER.exec(text);
  return leading ? Number(leading[0]) : (notFinite(text) ?? 0);
}

/** As `numberIn`, but with the octal and hexadecimal forms that a program's text may have. */
export function constantValue(text: Bytes): number {
  if (/^0x[\da-f]/i.test(text)) return Number.parseInt(text, 16);
  return /^0[0-7]+(?![\d.e])/i.test(text) ? Number.parseInt(text, 8) : numberIn(text);
}

/** The value of a field, or of other text that comes from outside the program. */
export function fromInput(text: Bytes): Bytes | Strnum {
  if (cannotBeNumber(text)) return text;
  const plain = plainNumber(text, 0, text.length);
  if (!Number.isNaN(plain)) return new Strnum(text, plain);
  const leading = LEADING_NUMBER.exec(text)?.[0];
  const number = leading && BLANK.test(text.slice(leading.length)) ? Number(leading) : notFinite(text);
  return number === undefined ? text : new Strnum(text, number);
}

export function toNumber(value: Scalar): number {
  if (typeof value === "number") return value;
  if (typeof value === "string") return numberIn(value);
  return value instanceof Strnum ? value.number : 0;
}

export function isNumeric(value: Scalar): value is number | Strnum | null {
  return typeof value === "number" || value === null || value instanceof Strnum;
}

export function isTrue(value: Scalar): boolean {
  if (typeof value === "number") return value !== 0;
  if (typeof value === "string") return value !== "";
  return value instanceof Strnum ? value.number !== 0 : value !== null && value.text !== "";
}

/** Negative, zero or positive. NaN if either is NaN. */
export function order<T extends number | Bytes>(a: T, b: T): number {
  return a === b ? 0 : a < b ? -1 : a > b ? 1 : Number.NaN;
}
