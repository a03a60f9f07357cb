import { isUtf8 } from "node:buffer";

/** What stands for a byte that is not UTF-8. Nothing matches it. */
export const INVALID = -1;

/** A byte from 0x80 on that stands for itself is the lone surrogate `RAW_BYTE` + byte, which no valid text holds. */
export const RAW_BYTE = 0xdc00;

export type CharacterTest = (codePoint: number) => boolean;

const ALNUM = "\\p{Alphabetic}\\p{Nd}";
const GRAPH = "\\p{L}\\p{M}\\p{N}\\p{P}\\p{S}\\p{Cf}\\p{Co}";

/** POSIX's classes and Perl's two, as the members of a `RegExp` class. */
export const NAMED_CLASSES: ReadonlyMap<string, string> = new Map([
  ["alpha", "\\p{Alphabetic}"],
  ["digit", "0-9"],
  ["alnum", ALNUM],
  ["upper", "\\p{Uppercase}"],
  ["lower", "\\p{Lowercase}"],
  ["xdigit", "0-9A-Fa-f"],
  ["space", " \\t-\\r\\u1680\\u2000-\\u2006\\u2008-\\u200a\\u2028\\u2029\\u205f\\u3000"],
  ["blank", "\\t\\p{Zs}"],
  ["punct", "\\p{P}\\p{S}"],
  ["graph", GRAPH],
  ["print", `${GRAPH}\\p{Zs}`],
  ["cntrl", "\\p{Cc}"],
  ["word", `${ALNUM}_`],
  ["ascii", "\\p{ASCII}"],
]);

export function escapeCharacter(character: string): string {
  return `\\u{${character.codePointAt(0)?.toString(16)}}`;
}

/** `source` is one character or class, for `RegExp` with the `v` flag. */
export function characterTest(source: string, ignoreCase: boolean): CharacterTest {
  const expression = new RegExp(source, ignoreCase ? "iv" : "v");
  return remembering((codePoint) => expression.test(String.fromCodePoint(codePoint)));
}

export function remembering(test: CharacterTest): CharacterTest {
  const known: (boolean | undefined)[] = new Array(128);
  return (codePoint) => {
    if (codePoint >= known.length) return test(codePoint);
    if (codePoint === INVALID) return false;
    known[codePoint] ??= test(codePoint);
    return known[codePoint];
  };
}

export function isRawByte(codePoint: number): boolean {
  return codePoint >> 8 === RAW_BYTE >> 8;
}

export function widthOf(codePoint: number): number {
  return codePoint < 0x80 || isRawByte(codePoint) ? 1 : codePoint < 0x800 ? 2 : codePoint < 0x10000 ? 3 : 4;
}

export function codePointAt(bytes: Uint8Array, at: number): number {
  const lead = bytes[at] as number;
  if (lead < 0x80) return lead;
  const width = Math.clz32(~lead << 24);
  let codePoint = lead & (0x7f >> width);
  for (let index = 1; index < width; index++) {
    const byte = bytes[at + index] ?? 0;
    if (byte >> 6 !== 2) return INVALID;
    codePoint = (codePoint << 6) | (byte & 0x3f);
  }
  return isEncodedIn(codePoint, width) ? codePoint : INVALID;
}

function codePointBefore(bytes: Uint8Array, at: number): number {
  let start = at - 1;
  while (start > 0 && at - start < 4 && (bytes[start] as number) >> 6 === 2) start--;
  const codePoint = codePointAt(bytes, start);
  return start + widthOf(codePoint) === at ? codePoint : INVALID;
}

/** The text of `bytes`, with a raw byte for each that is no part of a character. */
export function decodeKeepingBytes(bytes: Uint8Array): string {
  if (isUtf8(bytes)) return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length).toString();
  let text = "";
  for (let at = 0; at < bytes.length; ) {
    const codePoint = codePointAt(bytes, at);
    text += String.fromCodePoint(codePoint === INVALID ? RAW_BYTE + (bytes[at] as number) : codePoint);
    at += widthOf(codePoint);
  }
  return text;
}

/** How bytes are read as characters. */
export interface Encoding {
  at(bytes: Uint8Array, at: number): number;
  before(bytes: Uint8Array, at: number): number;
}

export const UTF8: Encoding = { at: codePointAt, before: codePointBefore };

/** That of the C locale. */
export const SINGLE_BYTES: Encoding = {
  at: (bytes, at) => (bytes[at] as number) + ((bytes[at] as number) < 0x80 ? 0 : RAW_BYTE),
  before: (bytes, at) => SINGLE_BYTES.at(bytes, at - 1),
};

/** As `codePointAt`, in a string that holds one byte a character. */
export function characterIn(bytes: string, at: number): number {
  const lead = bytes.charCodeAt(at);
  if (lead < 0x80) return lead;
  const width = Math.clz32(~lead << 24);
  if (at + width > bytes.length) return INVALID;
  let codePoint = lead & (0x7f >> width);
  for (let index = 1; index < width; index++) {
    const byte = bytes.charCodeAt(at + index);
    if (byte >> 6 !== 2) return INVALID;
    codePoint = (codePoint << 6) | (byte & 0x3f);
  }
  return isEncodedIn(codePoint, width) ? codePoint : INVALID;
}

/** Where the character starts that the byte at `at` is a part of. A byte that is part of none stands alone. */
export function characterStart(bytes: string, at: number): number {
  let start = at;
  while (start > 0 && at - start < 3 && bytes.charCodeAt(start) >> 6 === 2) start--;
  return start < at && start + widthOf(characterIn(bytes, start)) > at ? start : at;
}

function isEncodedIn(codePoint: number, width: number): boolean {
  return width > 1 && widthOf(codePoint) === width && codePoint <= 0x10ffff && codePoint >> 11 !== 0x1b;
}
