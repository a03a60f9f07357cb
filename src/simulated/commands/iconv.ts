import { TextDecoder } from "node:util";
import { Refusal } from "../workarounds/notices.ts";
import { type Bytes, fromBuffer, toBuffer } from "../workarounds/raw-bytes.ts";
import type { Tool } from "./call.ts";

const LATIN_1 = /^(?:latin-?1|l1|iso-?8859-?1)$/;
const ASCII = /^(?:us-)?ascii$/;
/** What 80 to 9F are in Windows-1252, which some versions of Node decode as Latin-1. */
const WINDOWS = "€\ufffd‚ƒ„…†‡ˆ‰Š‹Œ\ufffdŽ\ufffd\ufffd‘’“”•–—˜™š›œ\ufffdžŸ";
const LIKE: Record<string, string> = {
  ß: "ss",
  æ: "ae",
  Æ: "AE",
  œ: "oe",
  Œ: "OE",
  ø: "o",
  Ø: "O",
  "€": "EUR",
  "‘": "'",
  "’": "'",
  "“": '"',
  "”": '"',
  "–": "-",
  "—": "--",
};

/** U+FFFD stands for what cannot be decoded. */
function decode(bytes: Bytes, encoding: string): string {
  if (LATIN_1.test(encoding)) return bytes;
  if (ASCII.test(encoding)) return bytes.replace(/[\x80-\xff]/g, "\ufffd");
  if (/^(?:cp|windows-?)1252$/.test(encoding))
    return bytes.replace(/[\x80-\x9f]/g, (byte) => WINDOWS[byte.charCodeAt(0) - 0x80] ?? "");
  const isMarked = /^utf-?16$/.test(encoding);
  const label = isMarked
    ? bytes.startsWith("\xfe\xff")
      ? "utf-16be"
      : "utf-16le"
    : encoding.replace(/^utf(?=\d)/, "utf-");
  try {
    return new TextDecoder(label, { ignoreBOM: !isMarked }).decode(toBuffer(bytes));
  } catch {
    throw new Refusal(`the encoding ${encoding}`);
  }
}

/** Gives undefined for a character that the encoding lacks. */
function encoder(encoding: string): (text: string) => Bytes | undefined {
  if (/^utf-?8$/.test(encoding)) return (text) => fromBuffer(Buffer.from(text));
  if (/^utf-?16(?:le)?$/.test(encoding)) return (text) => fromBuffer(Buffer.from(text, "utf16le"));
  if (/^utf-?16be$/.test(encoding)) return (text) => fromBuffer(Buffer.from(text, "utf16le").swap16());
  if (!LATIN_1.test(encoding) && !ASCII.test(encoding) && !/^(?:cp|windows-?)125\d$|^iso-?8859-|^koi8/.test(encoding))
    throw new Refusal(`converting to ${encoding}`);
  const bytes = new Map(
    Array.from({ length: 256 }, (_, code) => [decode(String.fromCharCode(code), encoding), String.fromCharCode(code)]),
  );
  return (text) =>
    Array.from(text).every((char) => bytes.has(char))
      ? Array.from(text, (char) => bytes.get(char)).join("")
      : undefined;
}

export const iconv: Tool = {
  name: "iconv",
  options: "f|from-code= t|to-code= o|output= c s|silent",
  async run(call) {
    const { options } = call;
    const [from = ""] = (options.value("f") ?? "utf-8").toLowerCase().split("//");
    const [to = "", ...modes] = (options.value("t") ?? "utf-8").toLowerCase().split("//");
    const encode = encoder(to);
    const skips = options.has("c") || modes.includes("ignore");
    const alike = (char: string): Bytes | undefined =>
      encode(LIKE[char] ?? char.normalize("NFKD").replace(/\p{M}/gu, "")) ?? encode("?");
    let output: Bytes = /^utf-?16$/.test(to) ? "\xff\xfe" : "";
    for await (const [, bytes] of call.readInputs()) {
      const text = decode(bytes, from);
      const isDamaged = text.includes("\ufffd") && !(/^utf-?8$/.test(from) && fromBuffer(Buffer.from(text)) === bytes);
      for (const [piece] of text.matchAll(/[\0-\x7f]+|./gsu)) {
        const encoded =
          isDamaged && piece === "\ufffd"
            ? undefined
            : (encode(piece) ?? (modes.includes("translit") ? alike(piece) : undefined));
        if (encoded === undefined && !skips) {
          call.fail("illegal input sequence");
          break;
        }
        output += encoded ?? "";
      }
    }
    const file = options.value("o");
    if (file === undefined) call.write(output);
    else if (call.exitCode === 0) await call.save(file, output);
  },
};
