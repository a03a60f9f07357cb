import { isUtf8 } from "node:buffer";
import { Refusal } from "../../workarounds/notices.ts";
import { type Bytes, isAscii, toBuffer } from "../../workarounds/raw-bytes.ts";

const WIDE_CHARACTER =
  /(?:[\xc2-\xdf]|\xe0[\xa0-\xbf]|\xed[\x80-\x9f]|(?:[\xe1-\xec\xee\xef]|\xf0[\x90-\xbf]|[\xf1-\xf3][\x80-\xbf]|\xf4[\x80-\x8f])[\x80-\xbf])[\x80-\xbf]/y;
const LETTER = new RegExp(`[A-Za-z]+|${WIDE_CHARACTER.source}`, "g");

/** A code point in UTF-8. Undefined if there is no such character. */
export function characterOf(code: number): Bytes | undefined {
  const isValid = code >= 0 && code <= 0x10ffff && (code < 0xd800 || code > 0xdfff);
  return isValid ? Buffer.from(String.fromCodePoint(code)).toString("latin1") : undefined;
}

/** Counts and cuts bytes by characters. A byte that is no part of a character counts as one. */
export class Characters {
  /** In the C locale, each byte is a character. */
  readonly areBytes: boolean;
  readonly #warn: (message: string) => void;
  /** A loop over a string's characters asks about the same string each time, so the last answer is kept. */
  #last: Bytes = "";
  #lastStarts: number[] | undefined;

  constructor(areBytes: boolean, warn: (message: string) => void) {
    this.#warn = warn;
    this.areBytes = areBytes;
  }

  /** Where the character at byte `at` ends. */
  endOf(text: Bytes, at: number): number {
    if (this.areBytes || at >= text.length || text.charCodeAt(at) < 0xc2) return at + 1;
    WIDE_CHARACTER.lastIndex = at;
    return WIDE_CHARACTER.test(text) ? WIDE_CHARACTER.lastIndex : at + 1;
  }

  count(text: Bytes): number {
    return (this.#starts(text)?.length ?? text.length + 1) - 1;
  }

  /** How many characters come before byte `at`. */
  before(text: Bytes, at: number): number {
    return this.#starts(text)?.findIndex((start) => start >= at) ?? at;
  }

  slice(text: Bytes, from: number, to: number): Bytes {
    const starts = this.#starts(text);
    return starts ? text.slice(starts[from] ?? text.length, starts[to] ?? text.length) : text.slice(from, to);
  }

  lower(text: Bytes): Bytes {
    return isAscii(text) ? text.toLowerCase() : this.#mapped(text, (letter) => letter.toLowerCase());
  }

  upper(text: Bytes): Bytes {
    return isAscii(text) ? text.toUpperCase() : this.#mapped(text, (letter) => letter.toUpperCase());
  }

  /** C maps one character to one, so that ß stays. */
  #mapped(text: Bytes, map: (letters: string) => string): Bytes {
    this.#noteStrayBytes(text);
    return text.replace(LETTER, (found) => {
      if (found < "\x80") return map(found);
      if (this.areBytes) return found;
      const [first = "", ...more] = map(toBuffer(found).toString());
      return more.length > 0 && first !== "i" ? found : Buffer.from(first).toString("latin1");
    });
  }

  #noteStrayBytes(text: Bytes): void {
    if (this.areBytes || isUtf8(toBuffer(text))) return;
    this.#warn(new Refusal("replacing bytes that are no UTF-8 by U+FFFD", "they are kept as they are").message);
  }

  /** The offset of each character, and then of the end. Undefined if each byte is one. */
  #starts(text: Bytes): number[] | undefined {
    if (text === this.#last) return this.#lastStarts;
    let starts: number[] | undefined;
    if (!this.areBytes && !isAscii(text)) {
      starts = [];
      for (let at = 0; at <= text.length; at = this.endOf(text, at)) starts.push(at);
      if (starts.length <= text.length) this.#noteStrayBytes(text);
    }
    this.#last = text;
    this.#lastStarts = starts;
    return starts;
  }
}
