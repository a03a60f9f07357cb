import { type Bytes, fromBuffer, textToBytes, toBuffer } from "../workarounds/raw-bytes.ts";
import type { Tool } from "./call.ts";
import { CONTROLS } from "./escapes.ts";
import { CLASSES } from "./posix-regex.ts";

const ALL = Array.from({ length: 256 }, (_, code) => code);
const CHAR = String.raw`\\[0-7]{1,3}|\\?[^]`;
const ITEM = new RegExp(String.raw`\[:(\w+):\]|\[(${CHAR})\*(\d*)\]|(${CHAR})(?:-(${CHAR}))?`, "g");

function codeOf(char: Bytes): number {
  if (/^\\[0-7]/.test(char)) return Number.parseInt(char.slice(1), 8) & 255;
  const last = char.at(-1) ?? "";
  return (char.length > 1 && !/[eE]/.test(last) ? (CONTROLS[last] ?? last) : last).charCodeAt(0);
}

function expand(set: string): number[] {
  return Array.from(textToBytes(set).matchAll(ITEM)).flatMap(([item, name, repeated, times, from = "", to = from]) => {
    if (repeated) return Array<number>(Math.min(Number(times) || 1, 256)).fill(codeOf(repeated));
    if (name && !Object.hasOwn(CLASSES, name)) throw new Error(`invalid character class '${name}'`);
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
    const [given, second, extra] = call.operands.map(expand);
    const deletes = options.has("d");
    if (!given || (!second && deletes === options.has("s"))) throw new Error("missing operand");
    if (extra || (second && deletes && !options.has("s"))) throw new Error(`extra operand '${call.operands.at(-1)}'`);
    if (second?.length === 0 && !deletes && !options.has("t"))
      throw new Error("when not truncating set1, string2 must be non-empty");
    const first = options.has("c") ? ALL.filter((code) => !given.includes(code)) : given;
    const into = [...ALL];
    for (const [at, code] of first.entries()) {
      into[code] = deletes ? -1 : (second?.[at] ?? (options.has("t") ? code : (second?.at(-1) ?? code)));
    }
    const squeezed = new Set(options.has("s") ? (second ?? first) : []);
    const data = toBuffer(await call.read("-"));
    let length = 0;
    for (const byte of data) {
      const code = into[byte] as number;
      if (code >= 0 && !(data[length - 1] === code && squeezed.has(code))) data[length++] = code;
    }
    call.write(fromBuffer(data.subarray(0, length)));
  },
};
