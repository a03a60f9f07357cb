import { isUtf8 } from "node:buffer";
import type { ExecResult } from "just-bash";
import { scriptText } from "../../provider/script-text.ts";
import { decodeKeepingBytes } from "../../regex/characters.ts";

/*
 * just-bash holds variables and arguments as text. So that any bytes survive there,
 * each one that is no part of a character travels as a private-use character, and is turned back wherever it leaves.
 * A byte order mark, which just-bash's decoder would drop, travels so too, and so do those characters themselves.
 */

/** One character a byte, as just-bash's pipes hold them. */
export type Bytes = string;

export const BYTE_ORDER_MARK: Bytes = "\xef\xbb\xbf";

const FIRST_STAND_IN = 0x10e700;
/** All of them, as a class of a regular expression. */
export const STAND_INS = "[\\u{10e780}-\\u{10e7ff}]";
const STAND_IN_START = "\xf4\x8e";
const ENCODED_STAND_IN = /\xf4\x8e[\x9e\x9f][\x80-\xbf]/g;
const FRAGILE = /\xef\xbb\xbf|\xf4\x8e[\x9e\x9f]/;
const CHARACTER_OR_BYTE =
  /(?:[\xc2-\xdf]|\xe0[\xa0-\xbf]|\xed[\x80-\x9f]|(?:[\xe1-\xec\xee\xef]|\xf0[\x90-\xbf]|[\xf1-\xf3][\x80-\xbf]|\xf4[\x80-\x8f])[\x80-\xbf])[\x80-\xbf]|[\x80-\xff]/g;

export function isAscii(text: string): boolean {
  return !/[\x80-\uffff]/.test(text);
}

export function toBuffer(bytes: Bytes): Buffer {
  return Buffer.from(bytes, "latin1");
}

export function fromBuffer(data: Uint8Array): Bytes {
  return Buffer.from(data.buffer, data.byteOffset, data.length).toString("latin1");
}

/** Whether just-bash's own decoding loses nothing of these bytes. */
export function isPlainText(bytes: Bytes): boolean {
  return isAscii(bytes) || (!FRAGILE.test(bytes) && isUtf8(toBuffer(bytes)));
}

function encodedStandIn(byte: string): Bytes {
  const code = byte.charCodeAt(0);
  return STAND_IN_START + String.fromCharCode(0x9c + (code >> 6), 0x80 + (code & 0x3f));
}

/** Valid UTF-8, with stand-ins. */
export function protect(bytes: Bytes): Bytes {
  if (isPlainText(bytes)) return bytes;
  return bytes.replace(CHARACTER_OR_BYTE, (found) => {
    if (found.length === 1) return encodedStandIn(found);
    return FRAGILE.test(found) ? Array.from(found, encodedStandIn).join("") : found;
  });
}

/** Whether `bytes` is encoded text that holds stand-ins. Binary data can hold the same sequences by chance. */
export function isProtected(bytes: Bytes): boolean {
  return bytes.includes(STAND_IN_START) && isUtf8(toBuffer(bytes));
}

export function unprotect(bytes: Bytes): Bytes {
  return bytes.replace(ENCODED_STAND_IN, (found) =>
    String.fromCharCode(((found.charCodeAt(2) - 0x9c) << 6) + (found.charCodeAt(3) & 0x3f)),
  );
}

export function bytesToText(bytes: Bytes): string {
  return isAscii(bytes) ? bytes : toBuffer(protect(bytes)).toString();
}

export function textToBytes(text: string): Bytes {
  return isAscii(text) ? text : unprotect(Buffer.from(text).toString("latin1"));
}

export function stdoutBytes({ stdout, stdoutKind, stdoutEncoding }: ExecResult): Bytes {
  return (stdoutKind ?? (stdoutEncoding && "bytes")) === "bytes" ? stdout : textToBytes(stdout);
}

/** For a parser, which would stumble over a byte order mark. */
export function unmarkedText(bytes: Bytes): string {
  return bytesToText(bytes.startsWith(BYTE_ORDER_MARK) ? bytes.slice(BYTE_ORDER_MARK.length) : bytes);
}

/** The script that a file or a pipe holds. */
export function scriptIn(bytes: Bytes): string {
  return scriptText(unmarkedText(bytes));
}

/** The byte `code` as text. */
export function byteAsText(code: number): string {
  return String.fromCodePoint(code < 0x80 ? code : FIRST_STAND_IN + code);
}

export function mayHaveStandIns(text: string): boolean {
  return text.includes("\udbf9");
}

/** For a reader: stand-ins that spell a character become it, and the others U+FFFD. */
export function readable(text: string): string {
  return mayHaveStandIns(text) ? toBuffer(textToBytes(text)).toString() : text;
}

/** For our regex engine, which has its own way to hold a byte that is no part of a character. */
export function withRawBytes(text: string): string {
  return mayHaveStandIns(text) ? decodeKeepingBytes(toBuffer(textToBytes(text))) : text;
}

/** After texts were joined: bytes that now spell a character become it. */
export function rejoined(text: string): string {
  return mayHaveStandIns(text) ? bytesToText(textToBytes(text)) : text;
}

/** As the C locale sees it: each byte is a character. `rejoined` undoes it. */
export function asSingleBytes(text: string): string {
  return isAscii(text) ? text : textToBytes(text).replace(/[\x80-\xff]/g, (byte) => byteAsText(byte.charCodeAt(0)));
}

/** What `${#text}` counts. With `singleBytes`, as in the C locale, those are its bytes. */
export function charactersIn(text: string, singleBytes: boolean): string | string[] {
  if (singleBytes) return [...asSingleBytes(text)];
  return /[\ud800-\udbff]/.test(text) ? (text.match(/\u{10e7ef}\u{10e7bb}\u{10e7bf}|./gsu) as string[]) : text;
}
