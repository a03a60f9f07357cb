import { TextDecoder } from "node:util";
import type Iconv from "iconv-lite";
import { logCaught } from "../../debug.ts";
import { Refusal } from "../workarounds/notices.ts";
import { type Bytes, fromBuffer, toBuffer } from "../workarounds/raw-bytes.ts";

interface Decoded {
  /** Each bad sequence is a lone surrogate, which no character set can encode. */
  text: string;
  /** The input ends inside a character. */
  isTruncated: boolean;
}

const REPLACEMENT = "\ufffd";

/** Where iconv-lite's tables agree with glibc's. Its Shift_JIS, EUC, GBK, Big5 and Mac tables are other variants. */
const SAME_AS_GLIBC = [
  /^utf(?:8|(?:16|32)(?:[lb]e)?)$/,
  /^(?:(?:us)?ascii|ansix341968|l(?:atin)?\d+|iso8859\d+|koi8[rtu]|tis620)$/,
  /^(?:cp|windows)(?:874|125\d)$/,
  /^(?:cp|ibm)(?:437|775|819|85[02578]|86[0-69])$/,
  /^cp(?:737|932|936|949)$/,
];

/** Strict conversions. iconv-lite itself never fails: it puts `?` or U+FFFD for what it cannot convert. */
export class Charsets {
  readonly #iconv: typeof Iconv;

  constructor(iconv: typeof Iconv) {
    this.#iconv = iconv;
  }

  decoder(label: string): (bytes: Bytes) => Decoded {
    const name = this.#nameOf(label);
    if (name === undefined) return platformDecoder(label);
    const unitBytes = Number(/^utf(\d+)/.exec(name)?.[1] ?? 8) / 8;
    return (bytes) => {
      const [ordered, body] = hasMark(name) ? this.#byMark(name, bytes) : [name, bytes];
      const decoder = this.#iconv.getDecoder(ordered, { stripBOM: false });
      const text = decoder.write(toBuffer(body));
      const isTruncated = Boolean(decoder.end()) || body.length % unitBytes > 0;
      if (!text.includes(REPLACEMENT)) return { text, isTruncated };
      // Input in Unicode may hold a U+FFFD of its own, which is no error.
      if (isUnicode(name) && body.startsWith(this.#encode(text, ordered))) return { text, isTruncated };
      if (name !== "utf8") return { text: markInvalid(text), isTruncated };
      const parts = body.split(this.#encode(REPLACEMENT, name)).map((part) => markInvalid(this.#decode(part, name)));
      return { text: parts.join(REPLACEMENT), isTruncated };
    };
  }

  /** `encode` gives undefined for text with a character that the set lacks. `mark` goes before the first bytes. */
  encoder(label: string): { mark: Bytes; encode(text: string): Bytes | undefined } {
    const name = this.#nameOf(label);
    if (name === undefined) throw new Refusal(`converting to ${label}`);
    const ordered = hasMark(name) ? `${name}le` : name;
    return {
      mark: hasMark(name) ? this.#encode("\ufeff", ordered) : "",
      encode: (text) => {
        if (!text.isWellFormed() || (!isUnicode(name) && text.includes(REPLACEMENT))) return undefined;
        const bytes = this.#encode(text, ordered);
        return isUnicode(name) || this.#decode(bytes, ordered) === text ? bytes : undefined;
      },
    };
  }

  #nameOf(label: string): string | undefined {
    const name = label.toLowerCase().replace(/:\d{4}$|[-_.]/g, "");
    return SAME_AS_GLIBC.some((names) => names.test(name)) && this.#iconv.encodingExists(name) ? name : undefined;
  }

  /** The byte order, and the bytes after the mark. Without a mark glibc reads little-endian, where iconv-lite guesses. */
  #byMark(name: string, bytes: Bytes): [string, Bytes] {
    for (const ordered of [`${name}le`, `${name}be`]) {
      const mark = this.#encode("\ufeff", ordered);
      if (bytes.startsWith(mark)) return [ordered, bytes.slice(mark.length)];
    }
    return [`${name}le`, bytes];
  }

  #decode(bytes: Bytes, name: string): string {
    return this.#iconv.decode(toBuffer(bytes), name, { stripBOM: false });
  }

  #encode(text: string, name: string): Bytes {
    return fromBuffer(this.#iconv.encode(text, name));
  }
}

function markInvalid(text: string): string {
  return text.replaceAll(REPLACEMENT, "\ud800");
}

function isUnicode(name: string): boolean {
  return name.startsWith("utf");
}

function hasMark(name: string): boolean {
  return name === "utf16" || name === "utf32";
}

/** For the sets that can only be read, such as Shift_JIS and ISO-2022-JP. */
function platformDecoder(label: string): (bytes: Bytes) => Decoded {
  try {
    const decoder = new TextDecoder(label, { ignoreBOM: true });
    return (bytes) => ({
      text: markInvalid(decoder.decode(toBuffer(bytes), { stream: true })),
      isTruncated: decoder.decode() !== "",
    });
  } catch (error) {
    logCaught(error);
    throw new Refusal(`the encoding ${label}`);
  }
}
