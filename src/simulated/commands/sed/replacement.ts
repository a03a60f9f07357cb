import { characterIn, widthOf } from "../../../regex/characters.ts";
import { type Bytes, bytesToText, isAscii, textToBytes } from "../../workarounds/raw-bytes.ts";
import { byteOf, ESCAPE } from "./escapes.ts";

const TOKEN = new RegExp(`${ESCAPE.source}|[^\\\\&]+|.`, "gs");

/** Plain text, or else a group, or else one of the letters of `\U`, `\L`, `\E`, `\u` and `\l`. */
interface Part {
  text: Bytes;
  group: number;
  conversion: string;
}

function partOf(token: Bytes): Part {
  if (token === "&" || /^\\\d$/.test(token)) return { text: "", group: Number(token[1] ?? 0), conversion: "" };
  if (/^\\[ULEul]$/.test(token)) return { text: "", group: -1, conversion: token.charAt(1) };
  return { text: /^\\./s.test(token) ? (byteOf(token) ?? token.slice(1)) : token, group: -1, conversion: "" };
}

/** The second half of an `s` command. */
export class Replacement {
  readonly highestGroup: number;
  readonly #parts: Part[];
  readonly #changesCase: boolean;
  readonly #singleBytes: boolean;

  constructor(source: Bytes, singleBytes: boolean) {
    this.#parts = Array.from(source.matchAll(TOKEN), ([token]) => partOf(token));
    this.highestGroup = this.#parts.reduce((highest, { group }) => Math.max(highest, group), 0);
    this.#changesCase = this.#parts.some(({ conversion }) => conversion);
    this.#singleBytes = singleBytes;
  }

  /** What takes the place of the match `found` in `line`. */
  expand(line: Bytes, found: Int32Array): Bytes {
    if (this.#changesCase) return this.#expandWithCase(line, found);
    let result = "";
    for (const part of this.#parts) result += textOf(part, line, found);
    return result;
  }

  #expandWithCase(line: Bytes, found: Int32Array): Bytes {
    let result = "";
    let lasting = "E";
    let once = "";
    for (const part of this.#parts) {
      const { conversion } = part;
      const text = textOf(part, line, found);
      if (conversion === "u" || conversion === "l") once = conversion.toUpperCase();
      else if (conversion) [lasting, once] = [conversion, ""];
      if (text === "") continue;
      const first = once ? widthOf(characterIn(text, 0)) : 0;
      result += this.#inCase(text.slice(0, first), once) + this.#inCase(text.slice(first), lasting);
      once = "";
    }
    return result;
  }

  #inCase(text: Bytes, conversion: string): Bytes {
    if (conversion === "E" || text === "") return text;
    const convert = (some: string): string => (conversion === "U" ? some.toUpperCase() : some.toLowerCase());
    if (isAscii(text)) return convert(text);
    if (this.#singleBytes) return text.replace(/[A-Za-z]+/g, convert);
    // A character becomes one character, so ß stays as it is.
    const one = (char: string): string => (convert(char).length === char.length ? convert(char) : char);
    return textToBytes(Array.from(bytesToText(text), one).join(""));
  }
}

function textOf({ text, group }: Part, line: Bytes, found: Int32Array): Bytes {
  if (group < 0) return text;
  return 2 * group < found.length ? line.slice(found[2 * group], found[2 * group + 1]) : "";
}

/** The work of a `y` command. */
export function translator(from: Bytes[], to: Bytes[], singleBytes: boolean): (text: Bytes) => Bytes {
  const pairs = from.map((char, index): [Bytes, Bytes] => [char, to[index] as Bytes]);
  // Of two pairs for one character, GNU takes the last in the C locale, and otherwise the first.
  const table = new Map(singleBytes ? pairs : pairs.toReversed());
  const ascii = Array.from({ length: 128 }, (_, byte) => table.get(String.fromCharCode(byte)));
  return (text) => {
    let result = "";
    let copied = 0;
    for (let at = 0, width = 1; at < text.length; at += width) {
      const byte = text.charCodeAt(at);
      width = byte < 128 || singleBytes ? 1 : widthOf(characterIn(text, at));
      const other = byte < 128 ? ascii[byte] : table.get(text.slice(at, at + width));
      if (other === undefined) continue;
      result += text.slice(copied, at) + other;
      copied = at + width;
    }
    return result + text.slice(copied);
  };
}
