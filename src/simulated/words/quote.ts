import { quoted } from "../../provider/script-text.ts";
import { textToBytes } from "../workarounds/raw-bytes.ts";

const UNPRINTABLE = /[\p{Cc}\u{10e700}-\u{10e7ff}]/u;
const LETTERS = new Map(Array.from("\x07\b\x1b\f\n\r\t\v\\'", (char, index) => [char, "abEfnrtv\\'"[index] as string]));

/** `$'...'`, if `text` has a character that cannot be shown. */
function withEscapes(text: string): string | undefined {
  if (!UNPRINTABLE.test(text)) return undefined;
  const octal = (byte: string): string => `\\${byte.charCodeAt(0).toString(8).padStart(3, "0")}`;
  const spell = (char: string): string =>
    LETTERS.has(char)
      ? `\\${LETTERS.get(char)}`
      : UNPRINTABLE.test(char)
        ? Array.from(textToBytes(char), octal).join("")
        : char;
  return `$'${Array.from(text, spell).join("")}'`;
}

/** As `${x@Q}` does. */
export function singleQuoted(text: string): string {
  return withEscapes(text) ?? (text === "'" ? "\\'" : quoted(text));
}

/** As `declare -p` does. */
export function doubleQuoted(text: string): string {
  return withEscapes(text) ?? `"${text.replace(/[\\$`"]/g, "\\$&")}"`;
}

/** As `printf %q` does. */
export function backslashed(text: string): string {
  return withEscapes(text) ?? (text.replace(/[ !"$&'()*,;<>?[\\\]^`{|}]|^#|(?<=^|[:=])~/g, "\\$&") || "''");
}

export function needsQuotes(text: string): boolean {
  return /^$|[\s!"$&'()*;<>?[\\\]^`{|}]|^[#~]/.test(text) || UNPRINTABLE.test(text);
}

/** As `set -x` does. */
export function tracedWord(text: string): string {
  return !needsQuotes(text) ? text : /[\t\n ]/.test(text) ? quoted(text) : singleQuoted(text);
}
