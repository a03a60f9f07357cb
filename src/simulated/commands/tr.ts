import { type Bytes, textToBytes } from "../workarounds/raw-bytes.ts";
import type { Tool } from "./call.ts";
import { CONTROLS } from "./escapes.ts";
import { curly, misuse } from "./wording.ts";

const CLASSES: Record<string, string> = {
  alnum: "a-zA-Z0-9",
  alpha: "a-zA-Z",
  blank: " \\t",
  cntrl: "\\x00-\\x1f\\x7f",
  digit: "0-9",
  graph: "\\x21-\\x7e",
  lower: "a-z",
  print: "\\x20-\\x7e",
  punct: "\\x21-\\x2f\\x3a-\\x40\\x5b-\\x60\\x7b-\\x7e",
  space: "\\x09-\\x0d ",
  upper: "A-Z",
  xdigit: "0-9A-Fa-f",
};

const ALL = Array.from({ length: 256 }, (_, code) => code);
const MOST_REPEATS = 65_536;
const CHAR = String.raw`\\[0-7]{1,3}|\\?[^]`;
const ITEM = new RegExp(String.raw`\[:(\w+):\]|\[=(${CHAR})=\]|\[(${CHAR})\*(\d*)\]|(${CHAR})(?:-(${CHAR}))?`, "g");

function codeOf(char: Bytes): number {
  if (/^\\[0-7]/.test(char)) return Number.parseInt(char.slice(1), 8) & 255;
  const last = char.at(-1) ?? "";
  return (char.length > 1 && !/[eE]/.test(last) ? (CONTROLS[last] ?? last) : last).charCodeAt(0);
}

/** `fill` is how many times `[c*]` stands for its character. */
function expand(set: string, fill = 0): number[] {
  const items = Array.from(textToBytes(set).matchAll(ITEM));
  return items.flatMap(([item, name, alike, repeated, times = "", from = alike ?? "", to = from]) => {
    const count = Number.parseInt(times, times.startsWith("0") ? 8 : 10) || fill;
    if (repeated) return Array<number>(Math.min(count, MOST_REPEATS)).fill(codeOf(repeated));
    if (name && !Object.hasOwn(CLASSES, name)) throw new Error(`invalid character class ${curly(name)}`);
    if (name) return ALL.filter((code) => new RegExp(`[${CLASSES[name]}]`).test(String.fromCharCode(code)));
    if (codeOf(to) < codeOf(from))
      throw new Error(`range-endpoints of '${item}' are in reverse collating sequence order`);
    return ALL.slice(codeOf(from), codeOf(to) + 1);
  });
}

/** Byte by byte, as GNU's. just-bash's `tr` knows no octal escapes, and damages binary input. */
export const tr: Tool = {
  name: "tr",
  options: "c|C|complement d|delete s|squeeze-repeats t|truncate-set1",
  ordered: true,
  async run(call) {
    const { options } = call;
    const [from, to, extra] = call.operands;
    if (from === undefined) throw misuse(call.name, "missing operand");
    const given = expand(from);
    const first = options.has("c") ? ALL.filter((code) => !given.includes(code)) : given;
    const second = to === undefined ? undefined : expand(to, Math.max(0, first.length - expand(to).length));
    const deletes = options.has("d");
    if (!second && deletes === options.has("s")) {
      const when = deletes ? "both deleting and squeezing repeats" : "translating";
      throw misuse("tr", `missing operand after ${curly(from)}\nTwo strings must be given when ${when}.`);
    }
    if (extra !== undefined || (second && deletes && !options.has("s"))) {
      const onlyOne = deletes && !options.has("s");
      const hint = extra === undefined ? "\nOnly one string may be given when deleting without squeezing repeats." : "";
      throw misuse("tr", `extra operand ${curly((onlyOne ? to : extra) ?? "")}${hint}`);
    }
    if (second?.length === 0 && first.length > 0 && !deletes && !options.has("t"))
      throw new Error("when not truncating set1, string2 must be non-empty");
    if (!deletes && /\[:(?!upper|lower)\w+:\]/.test(to ?? ""))
      throw new Error(
        "when translating, the only character classes that may appear in string2 are 'upper' and 'lower'",
      );
    const into = [...ALL];
    for (const [at, code] of first.entries()) {
      into[code] = deletes ? -1 : (second?.[at] ?? (options.has("t") ? code : (second?.at(-1) ?? code)));
    }
    const squeezed = new Set(options.has("s") ? (second ?? first) : []);
    const table = Int16Array.from(into);
    const isSqueezed = Uint8Array.from(ALL, (code) => Number(squeezed.has(code)));
    let last = -1;
    for await (const data of call.chunks("-")) {
      const output = Buffer.allocUnsafe(data.length);
      let length = 0;
      for (let at = 0; at < data.length; at++) {
        const code = table[data[at] as number] as number;
        if (code < 0 || (code === last && isSqueezed[code])) continue;
        output[length++] = code;
        last = code;
      }
      call.write(output.subarray(0, length));
      await call.drain();
    }
  },
};
