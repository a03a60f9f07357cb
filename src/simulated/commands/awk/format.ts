import { Refusal } from "../../workarounds/notices.ts";
import type { Bytes } from "../../workarounds/raw-bytes.ts";
import { type Conversion, conversionOf, formatFloat, formatInteger } from "../c-format.ts";
import { type Characters, characterOf } from "./characters.ts";
import { fatal, isNumeric, type Scalar, toNumber } from "./values.ts";

const DIRECTIVE = /%(?:(\d+)\$)?([-+ #0']*)(\*|\d*)([-+ #]*)(?:\.(\*|\d*))?[hlLjzt]?(.?)/gs;
const MOST_CACHED = 500;
const MOST_DECIMALS = 90;
export const USUAL_FORMAT = "%.6g";

interface Directive {
  /** The number in `%2$s`, or 0. */
  position: number;
  /** The arguments for `conversionOf`, if the width or the precision is a `*`. */
  starred: (string | undefined)[] | undefined;
  conversion: Conversion;
}

function piecesOf(template: Bytes): (Bytes | Directive)[] {
  const pieces: (Bytes | Directive)[] = [];
  let at = 0;
  for (const found of template.matchAll(DIRECTIVE)) {
    const [whole, position = 0, flags = "", width, lateFlags = "", precision, letter = ""] = found;
    const groups = [(flags + lateFlags).replaceAll("'", ""), width, precision, letter];
    const starred = whole.includes("*") ? groups : undefined;
    if (starred && (position || /\d/.test(letter))) throw new Refusal("a numbered argument with * in a format");
    pieces.push(template.slice(at, found.index));
    if (!/[cdiouxXaAeEfFgGs]/.test(letter)) pieces.push(letter === "%" ? letter : whole);
    else pieces.push({ position: Number(position), starred, conversion: conversionOf(groups, () => 0) });
    at = found.index + whole.length;
  }
  const numbered = pieces.flatMap((piece) => (typeof piece === "string" ? [] : [piece.position > 0]));
  if (new Set(numbered).size > 1) fatal("must use `count$' on all formats or none");
  return [...pieces, template.slice(at)].filter((piece) => piece !== "");
}

/** Whether rounding to `places` decimals might meet an exact half, which JavaScript and C round differently. */
function mayTie(value: number, places: number): boolean {
  const halves = value * 2 ** places;
  return !Number.isInteger(halves) && Number.isInteger(halves * 2);
}

function padded(text: Bytes, length: number, { flags, width }: Conversion): Bytes {
  if (length >= width) return text;
  return flags.includes("-") ? text + " ".repeat(width - length) : " ".repeat(width - length) + text;
}

function hasPlainFlags({ flags }: Conversion): boolean {
  return flags === "" || flags === "-";
}

function float(value: number, conversion: Conversion): Bytes {
  const { letter, precision = 6 } = conversion;
  if (letter === "a" || letter === "A") throw new Refusal(`the format %${letter}`);
  if (precision > MOST_DECIMALS) throw new Refusal(`a precision over ${MOST_DECIMALS}`);
  const isPlain = letter === "f" && hasPlainFlags(conversion) && precision < 20;
  if (!isPlain || Math.abs(value) >= 1e21 || Object.is(value, -0) || mayTie(value, precision))
    return formatFloat(value, conversion);
  const text = value.toFixed(precision);
  return padded(text, text.length, conversion);
}

function integer(value: number, conversion: Conversion): Bytes {
  const { letter, precision } = conversion;
  const isSigned = letter === "d" || letter === "i";
  if (isSigned && precision === undefined && hasPlainFlags(conversion) && Number.isSafeInteger(value)) {
    const text = String(value);
    return padded(text, text.length, conversion);
  }
  if (!isSigned && (value >= 2 ** 64 || value < -(2 ** 63))) return formatFloat(value, { ...conversion, letter: "g" });
  if (value === 0 && precision === 0) return padded("", 0, conversion);
  return formatInteger(
    BigInt(value),
    isSigned ? conversion : { ...conversion, flags: conversion.flags.replace(/[+ ]/g, "") },
  );
}

/** `%.6g` of a number that is not whole, where that needs no exponent and meets no tie. */
function usualText(value: number): Bytes | undefined {
  const size = Math.abs(value);
  if (size < 1e-4 || size >= 999_999) return undefined;
  const text = value.toPrecision(6);
  const point = text.indexOf(".");
  if (mayTie(value, point < 0 ? 0 : text.length - point - 1)) return undefined;
  let end = text.length;
  while (point >= 0 && text.charCodeAt(end - 1) === 48) end--;
  return text.slice(0, end === point + 1 ? point : end);
}

/** Turns values into text. */
export class Formatter {
  /** CONVFMT */
  conversionFormat: Bytes = USUAL_FORMAT;
  readonly #characters: Characters;
  readonly #warn: (message: string) => void;
  readonly #templates = new Map<Bytes, (Bytes | Directive)[]>();

  constructor(characters: Characters, warn: (message: string) => void) {
    this.#characters = characters;
    this.#warn = warn;
  }

  text(value: Scalar): Bytes {
    if (typeof value === "string") return value;
    if (typeof value === "number") return this.number(value, this.conversionFormat);
    return value === null ? "" : value.text;
  }

  number(value: number, format: Bytes): Bytes {
    if (Number.isInteger(value)) return String(Number.isSafeInteger(value) ? value : BigInt(value));
    if (!Number.isFinite(value)) return this.#notFinite(value);
    if (format === USUAL_FORMAT) return usualText(value) ?? this.sprintf([format, value]);
    return this.sprintf([/%[^a-z%]*s/i.test(format) ? USUAL_FORMAT : format, value]);
  }

  /** The first argument is the format. */
  sprintf(args: Scalar[]): Bytes {
    let result = "";
    let used = 0;
    const argument = (position: number): Scalar => {
      const value = args[position || ++used];
      return value === undefined ? fatal("not enough arguments to satisfy format string") : value;
    };
    for (const piece of this.#pieces(this.text(args[0] ?? ""))) {
      if (typeof piece === "string") result += piece;
      else {
        const { starred, position } = piece;
        const conversion = starred ? conversionOf(starred, () => Math.trunc(toNumber(argument(0)))) : piece.conversion;
        result += this.#convert(argument(position), conversion);
      }
    }
    return result;
  }

  #pieces(template: Bytes): (Bytes | Directive)[] {
    let pieces = this.#templates.get(template);
    if (!pieces) {
      if (this.#templates.size >= MOST_CACHED) this.#templates.clear();
      pieces = piecesOf(template);
      this.#templates.set(template, pieces);
    }
    return pieces;
  }

  #convert(value: Scalar, conversion: Conversion): Bytes {
    const { letter, width, precision } = conversion;
    if (letter === "c") {
      const character = this.#character(value);
      return padded(character, isNumeric(value) ? character.length : 1, conversion);
    }
    if (letter === "s") {
      const text = precision === undefined ? this.text(value) : this.#characters.slice(this.text(value), 0, precision);
      return width === 0 ? text : padded(text, this.#characters.count(text), conversion);
    }
    const number = toNumber(value);
    if (!Number.isFinite(number)) {
      const text = this.#notFinite(number);
      return padded(letter < "a" ? text.toUpperCase() : text, text.length, conversion);
    }
    return "diouxX".includes(letter) ? integer(Math.trunc(number), conversion) : float(number, conversion);
  }

  #character(value: Scalar): Bytes {
    if (!isNumeric(value)) return this.#characters.slice(this.text(value), 0, 1) || "\0";
    const code = Math.trunc(toNumber(value));
    return (code > 127 && !this.#characters.areBytes && characterOf(code)) || String.fromCharCode(code & 255);
  }

  #notFinite(value: number): Bytes {
    if (!Number.isNaN(value)) return value > 0 ? "+inf" : "-inf";
    this.#warn(new Refusal("the sign of a NaN", "it is printed as -nan").message);
    return "-nan";
  }
}
