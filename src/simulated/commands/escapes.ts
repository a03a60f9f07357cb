import { type Bytes, textToBytes } from "../workarounds/raw-bytes.ts";

export const CONTROLS: Record<string, string> = {
  a: "\x07",
  b: "\b",
  e: "\x1b",
  E: "\x1b",
  f: "\f",
  n: "\n",
  r: "\r",
  t: "\t",
  v: "\v",
  "\\": "\\",
};

/** The dialects of escapes, which differ in how an octal escape begins. */
const ESCAPES = {
  format: /\\(?:([0-7]{1,3})|x([\da-fA-F]{1,2})|(u[\da-fA-F]{1,4}|U[\da-fA-F]{1,8})|([abeEfnrtv\\"'?]))/g,
  quote: /\\(?:([0-7]{1,3})|x([\da-fA-F]{1,2})|(u[\da-fA-F]{1,4}|U[\da-fA-F]{1,8})|([abeEfnrtv\\"'?]|c.))/g,
  echo: /\\(?:(0[0-7]{0,3})|x([\da-fA-F]{1,2})|(u[\da-fA-F]{1,4}|U[\da-fA-F]{1,8})|([abeEfnrtv\\]))/g,
  argument: /\\(?:(0?[0-7]{1,3})|x([\da-fA-F]{1,2})|(u[\da-fA-F]{1,4}|U[\da-fA-F]{1,8})|([abeEfnrtv\\]))/g,
};

/** Expands backslash escapes. `\xe9` is one byte. */
export function unescaped(bytes: Bytes, style: keyof typeof ESCAPES = "format"): Bytes {
  if (!bytes.includes("\\")) return bytes;
  return bytes.replace(ESCAPES[style], (_, octal?: string, hex?: string, wide?: string, letter = "") => {
    if (wide) return textToBytes(String.fromCodePoint(Math.min(Number.parseInt(wide.slice(1), 16), 0x10ffff)));
    if (octal ?? hex)
      return String.fromCharCode((octal ? Number.parseInt(octal, 8) : Number.parseInt(hex ?? "", 16)) & 255);
    return letter.length > 1 ? String.fromCharCode(letter.charCodeAt(1) & 31) : (CONTROLS[letter] ?? letter);
  });
}

/** The part before `\c`, which ends all output, if there is one. */
export function beforeStop(bytes: Bytes): Bytes | undefined {
  const stop = Array.from(bytes.matchAll(/\\./gs)).find(([found]) => found === "\\c");
  return stop && bytes.slice(0, stop.index);
}
