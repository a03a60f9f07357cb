import { hash, randomUUID } from "node:crypto";
import { type Bytes, fromBuffer, toBuffer } from "../workarounds/raw-bytes.ts";
import { ByteWriter } from "./byte-writer.ts";
import { pastBlanks, upperCase } from "./sort-fields.ts";

/*
 * Each of sort's orders turns a key into bytes that compare as the key should. None of those is the start of another,
 * so that the bytes of several keys can follow each other, and inverting them reverses the order.
 */

/** Writes the bytes for the key between `from` and `to`. */
export type Encoder = (bytes: Buffer, from: number, to: number, output: ByteWriter) => void;

const [MINUS, POINT, ZERO, TILDE] = [45, 46, 48, 126];
const MONTHS = "JAN FEB MAR APR MAY JUN JUL AUG SEP OCT NOV DEC".split(" ");
const UNITS = Buffer.from("KMGTPEZY");
const FLOAT =
  /^[\t-\r ]*([+-]?)(?:(inf)|(nan)|0x(?=\.?[\da-f])([\da-f]*)\.?([\da-f]*)(?:p([+-]?\d+))?|(\d+\.?\d*|\.\d+)(?:e([+-]?\d+))?)/i;
/** About where a long double becomes infinite, or zero. */
const MAX_EXPONENT = 4932;
const MIN_EXPONENT = -4951;

function isDigit(byte: number | undefined): boolean {
  return (byte as number) >= ZERO && (byte as number) <= ZERO + 9;
}

function isLetter(byte: number | undefined): boolean {
  return ((byte as number) | 32) >= 97 && ((byte as number) | 32) <= 122;
}

function pastDigits(bytes: Buffer, from: number, to: number): number {
  let at = from;
  while (at < to && isDigit(bytes[at])) at++;
  return at;
}

function invert({ bytes, length }: ByteWriter, from: number): void {
  for (let at = from; at < length; at++) bytes[at] = ~(bytes[at] as number);
}

/** One byte near zero, and otherwise five. */
function pushInteger(value: number, output: ByteWriter): void {
  if (Math.abs(value) < 127) output.push(128 + value);
  else {
    output.push(value < 0 ? 0 : 255);
    output.length = output.reserve(4).writeUInt32BE(2 ** 31 + value, output.length);
  }
}

const encodeText: Encoder = (bytes, from, to, output) => {
  const target = output.reserve(2 * (to - from) + 1);
  let { length } = output;
  for (let at = from; at < to; at++) {
    const byte = bytes[at] as number;
    if (byte <= 1) target[length++] = 1;
    target[length++] = byte <= 1 ? byte + 1 : byte;
  }
  target[length] = 0;
  output.length = length + 1;
};

/** A decimal of any length, times ten to the `power`: its sign, its magnitude, and its digits in pairs. */
function encodeNumber(bytes: Buffer, from: number, to: number, output: ByteWriter, power = 0): void {
  let first = pastBlanks(bytes, from, to);
  const isNegative = first < to && bytes[first] === MINUS;
  if (isNegative) first++;
  const point = pastDigits(bytes, first, to);
  let last = point < to && bytes[point] === POINT ? pastDigits(bytes, point + 1, to) : point;
  while (first < last && (bytes[first] === ZERO || first === point)) first++;
  while (last > first && (bytes[last - 1] === ZERO || last - 1 === point)) last--;
  output.push(first === last ? 2 : isNegative ? 1 : 3);
  if (first === last) return;
  const start = output.length;
  pushInteger(power + point - first + (first > point ? 1 : 0), output);
  const target = output.reserve(last - first + 1);
  let pair = 0;
  for (let at = first; at < last; at++) {
    if (at === point) continue;
    const digit = (bytes[at] as number) - ZERO + 1;
    if (pair !== 0) target[output.length++] = pair | digit;
    pair = pair === 0 ? digit << 4 : 0;
  }
  target[output.length++] = pair;
  if (isNegative) invert(output, start);
}

/** The unit decides first, so 2000K is less than 1M. */
const encodeHuman: Encoder = (bytes, from, to, output) => {
  let at = pastBlanks(bytes, from, to);
  const sign = at < to && bytes[at] === MINUS ? -1 : 1;
  const first = sign < 0 ? at + 1 : at;
  at = pastDigits(bytes, first, to);
  if (at < to && bytes[at] === POINT) at = pastDigits(bytes, at + 1, to);
  let isZero = true;
  for (let digit = first; digit < at; digit++) isZero &&= (bytes[digit] as number) <= ZERO;
  const unit = isZero || at === to ? 0 : bytes[at] === 107 ? 1 : UNITS.indexOf(bytes[at] as number) + 1;
  pushInteger(sign * unit, output);
  encodeNumber(bytes, from, to, output);
};

/** What is no number comes first, then NaN, then the numbers from minus infinity on. */
const encodeGeneral: Encoder = (bytes, from, to, output) => {
  const found = FLOAT.exec(bytes.toString("latin1", from, to));
  output.push(!found ? 0 : found[3] ? 1 : 2);
  if (!found || found[3]) return;
  let [, sign, infinite, , hex, fraction = "", shift = "0", digits = "0", power = "0"] = found;
  if (hex !== undefined) {
    const value = Number.parseInt(hex + fraction, 16) * 2 ** (Number(shift) - 4 * fraction.length);
    if (value === Infinity) infinite = "inf";
    else [digits = "0", power = "0"] = value.toExponential().split("e");
  }
  const number = Buffer.from((sign === "-" ? sign : "") + (Number(power) < MIN_EXPONENT ? "0" : digits));
  if (infinite || (Number(power) > MAX_EXPONENT && Number(digits) > 0)) output.push(sign === "-" ? 0 : 4);
  else encodeNumber(number, 0, number.length, output, Number(power));
};

const encodeMonth: Encoder = (bytes, from, to, output) => {
  const start = pastBlanks(bytes, from, to);
  output.push(MONTHS.indexOf(bytes.toString("latin1", start, Math.min(to, start + 3)).toUpperCase()) + 1);
};

/** `~` comes first, then the end, letters and the rest. Digits count as numbers. */
const encodeVersionParts: Encoder = (bytes, from, to, output) => {
  let at = from;
  do {
    for (; at < to && !isDigit(bytes[at]); at++) {
      if (bytes[at] !== TILDE && !isLetter(bytes[at])) output.push(255);
      output.push(bytes[at] === TILDE ? 1 : (bytes[at] as number));
    }
    output.push(2);
    while (at < to && bytes[at] === ZERO) at++;
    const end = pastDigits(bytes, at, to);
    pushInteger(end - at, output);
    output.copy(bytes, at, end);
    at = end;
  } while (at < to);
  output.push(2);
};

/** Where the endings such as `.tar.gz` start. */
function stemEnd(bytes: Buffer, from: number, to: number): number {
  let end = to;
  for (let at = to - 1; at >= from; at--) {
    const byte = bytes[at];
    if (byte === POINT && at + 1 < end && !isDigit(bytes[at + 1])) end = at;
    else if (!isLetter(byte) && !isDigit(byte) && byte !== TILDE) break;
  }
  return end;
}

/** Nothing comes first, then `.`, `..`, hidden names and the rest. Endings only break a tie. */
const encodeVersion: Encoder = (bytes, from, to, output) => {
  const isDots = to - from <= 2 && bytes[to - 1] === POINT;
  output.push(from === to ? 0 : bytes[from] !== POINT ? 4 : isDots ? to - from : 3);
  encodeVersionParts(bytes, from, stemEnd(bytes, from, to), output);
  encodeVersionParts(bytes, from, to, output);
};

function randomEncoder(): Encoder {
  const salt = randomUUID();
  return (bytes, from, to, output) =>
    output.copy(hash("sha1", salt + bytes.toString("latin1", from, to), "buffer"), 0, 12);
}

/** Leaves out what `-d` or `-i` ignore, and folds the case for `-f`. */
function filtering(encode: Encoder, letters: string): Encoder {
  const ignored = letters.includes("d") ? /[^A-Za-z\d \t\n]/ : letters.includes("i") ? /[^ -~]/ : undefined;
  const table = Int16Array.from({ length: 256 }, (_, byte) =>
    ignored?.test(String.fromCharCode(byte)) ? -1 : letters.includes("f") ? upperCase(byte) : byte,
  );
  const scratch = new ByteWriter();
  return (bytes, from, to, output) => {
    const kept = scratch.reserve(to - from);
    let length = 0;
    for (let at = from; at < to; at++) {
      const byte = table[bytes[at] as number] as number;
      if (byte >= 0) kept[length++] = byte;
    }
    encode(kept, 0, length, output);
  };
}

/** The order that the letters of options such as `-n` and `-r` ask for. */
export function encoderOf(letters: string): Encoder {
  if ([/n/, /g/, /h/, /M/, /[VRdi]/].filter((kind) => kind.test(letters)).length > 1)
    throw new Error(`options '-${letters.replace(/[br]/g, "")}' are incompatible`);
  const orders = { n: encodeNumber, g: encodeGeneral, h: encodeHuman, M: encodeMonth, V: encodeVersion };
  const order = letters.includes("R")
    ? randomEncoder()
    : (Object.entries(orders).find(([letter]) => letters.includes(letter))?.[1] ?? encodeText);
  const encode = /[dfi]/.test(letters) ? filtering(order, letters) : order;
  if (!letters.includes("r")) return encode;
  return (bytes, from, to, output) => {
    const start = output.length;
    encode(bytes, from, to, output);
    invert(output, start);
  };
}

export type Value = Bytes | number;

/** For a few keys: what `compare` takes in the place of each, under the ordering `letters`. */
export function valueUnder(letters: string): (key: Bytes) => Value {
  const encode = encoderOf(letters);
  const output = new ByteWriter();
  return (key) => {
    encode(toBuffer(key), 0, key.length, output);
    return fromBuffer(output.take());
  };
}

export function compare(a: Value, b: Value): number {
  return a < b ? -1 : a > b ? 1 : 0;
}
