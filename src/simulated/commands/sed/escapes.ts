import type { Bytes } from "../../workarounds/raw-bytes.ts";

const CONTROLS: Record<string, string> = { a: "\x07", f: "\f", n: "\n", r: "\r", t: "\t", v: "\v" };
const BASES: Record<string, number> = { d: 10, o: 8, x: 16 };
const LISTED = new Map([
  ["\\", "\\\\"],
  ["\b", "\\b"],
  ...Object.entries(CONTROLS).map(([letter, byte]): [string, string] => [byte, `\\${letter}`]),
]);

/** A backslash with all that it escapes. */
export const ESCAPE: RegExp = /\\(?:d\d{1,3}|o[0-7]{1,3}|x[\da-fA-F]{1,2}|c\\\\|c.|.)/gs;

/** The byte that an escape such as `\t`, `\x41` or `\cA` spells, if it spells one. */
export function byteOf(sequence: Bytes): Bytes | undefined {
  const letter = sequence.charAt(1);
  const rest = sequence.slice(2);
  const base = BASES[letter];
  if (base) return rest ? String.fromCharCode(Number.parseInt(rest, base) & 255) : letter;
  return letter === "c" && rest ? String.fromCharCode((rest.toUpperCase().charCodeAt(0) ^ 64) & 255) : CONTROLS[letter];
}

/** Leaves the escapes that spell no byte to the pattern's parser. */
export function unescapePattern(source: Bytes): Bytes {
  return source.replace(ESCAPE, (sequence) => byteOf(sequence) ?? sequence);
}

export function unescapeText(source: Bytes): Bytes {
  return source.replace(ESCAPE, (sequence) => byteOf(sequence) ?? sequence.slice(1));
}

/** `text` as the command `l` shows it, in lines of at most `width` bytes, or in one if that is 0. */
export function listing(text: Bytes, width: number, end: Bytes): Bytes {
  let shown = "";
  let column = 0;
  for (const byte of text) {
    const isPlain = byte >= " " && byte <= "~";
    const piece = LISTED.get(byte) ?? (isPlain ? byte : `\\${byte.charCodeAt(0).toString(8).padStart(3, "0")}`);
    if (width > 0 && column + piece.length >= width) {
      shown += `\\${end}`;
      column = 0;
    }
    shown += piece;
    column += piece.length;
  }
  return `${shown}$`;
}
