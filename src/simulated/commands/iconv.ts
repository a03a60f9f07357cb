import type { Bytes } from "../workarounds/raw-bytes.ts";
import type { Tool } from "./call.ts";
import { Charsets } from "./charsets.ts";

/** What `//TRANSLIT` puts for the characters that are more than a letter with accents. */
const TRANSLITERATIONS: Record<string, string> = {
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
  "\ufeff": "",
};

type Encode = (text: string) => Bytes | undefined;

function transliterated(char: string, encode: Encode): Bytes | undefined {
  if (!char.isWellFormed()) return undefined;
  return encode(TRANSLITERATIONS[char] ?? char.normalize("NFKD").replace(/\p{M}/gu, "")) ?? encode("?");
}

/** Encodes up to the first character for which `substitute` has nothing either. */
function convert(
  text: string,
  encode: Encode,
  substitute: Encode,
): { bytes: Bytes; isComplete: boolean; done: number } {
  const whole = encode(text);
  if (whole !== undefined) return { bytes: whole, isComplete: true, done: text.length };
  const known = new Map<string, Bytes>();
  let bytes: Bytes = "";
  let done = 0;
  for (const char of text) {
    const encoded = known.get(char) ?? encode(char) ?? substitute(char);
    if (encoded === undefined) return { bytes, isComplete: false, done };
    known.set(char, encoded);
    bytes += encoded;
    done += char.length;
  }
  return { bytes, isComplete: true, done };
}

export const iconv: Tool = {
  name: "iconv",
  options: "f|from-code= t|to-code= o|output= c s|silent",
  loadsLibrary: true,
  async run(call) {
    const { options } = call;
    const [from = ""] = (options.value("f") ?? "utf-8").toLowerCase().split("//");
    const [to = "", ...modes] = (options.value("t") ?? "utf-8").toLowerCase().split(/\/\/|,/);
    const charsets = new Charsets((await import("iconv-lite")).default);
    const decode = charsets.decoder(from);
    const { mark, encode } = charsets.encoder(to);
    let hasSkipped = false;
    const substitute: Encode = (char) => {
      const similar = modes.includes("translit") ? transliterated(char, encode) : undefined;
      if (similar !== undefined || !(options.has("c") || modes.includes("ignore"))) return similar;
      hasSkipped = true;
      return "";
    };
    let output: Bytes = "";
    let problem: string | undefined;
    for await (const [, input] of call.readInputs()) {
      const { text, isTruncated } = decode(input);
      const { bytes, isComplete, done } = convert(text, encode, substitute);
      if (bytes) output += mark + bytes;
      if (isComplete && !isTruncated) continue;
      const position = /^utf-?8$/.test(from)
        ? Buffer.byteLength(text.slice(0, done))
        : input.length === text.length
          ? done
          : undefined;
      problem = isComplete
        ? "incomplete character or shift sequence at end of buffer"
        : `illegal input sequence${position === undefined ? "" : ` at position ${position}`}`;
      break;
    }
    const file = options.value("o");
    if (file === undefined) call.write(output);
    else if (call.exitCode === 0 && !problem) await call.save(file, output);
    if (problem) call.fail(problem);
    // GNU's converts all the rest under //IGNORE, and then fails. Only -c makes it succeed.
    if (hasSkipped && !options.has("c")) call.fail("illegal input sequence");
  },
};
