import { Refusal } from "../workarounds/notices.ts";
import { type Bytes, textToBytes } from "../workarounds/raw-bytes.ts";
import { CONVERSION, conversionOf, formatInteger } from "./c-format.ts";
import type { Call, Tool } from "./call.ts";
import { splitLines } from "./diff/formats.ts";
import { ByteRegex } from "./posix-regex.ts";
import { digitsAs, sizeOf } from "./size.ts";
import { curly, misuse } from "./wording.ts";

function positive(text: string): number {
  if (sizeOf(text) === 0) throw new Error(`invalid number: '${text}'`);
  return sizeOf(text);
}

/** `endOf` says where the piece that starts at an offset ends. */
function* cut(bytes: Bytes, endOf: (start: number, index: number) => number, count?: number): Generator<Bytes> {
  for (let start = 0, index = 0; count === undefined ? start < bytes.length : index < count; index++) {
    const end = index + 1 === count ? bytes.length : Math.max(start, endOf(start, index));
    yield bytes.slice(start, end);
    start = end;
  }
}

function* piecesOf({ options }: Call, bytes: Bytes): Generator<Bytes> {
  const way = options.last("l", "b", "C", "n") ?? "l";
  const [, kind = "", amount = ""] = /^([lr]\/)?(.*)$/s.exec(options.value(way) ?? "1000") ?? [];
  const size = positive(amount);
  const lineEnd = (from: number): number => bytes.indexOf("\n", from) + 1 || bytes.length;
  const share = Math.max(1, Math.floor(bytes.length / size));
  function afterLines(start: number): number {
    let end = start;
    for (let count = 0; count < size && end < bytes.length; count++) end = lineEnd(end);
    return end;
  }
  function afterWholeLines(start: number): number {
    const end = start + size > bytes.length ? bytes.length : bytes.lastIndexOf("\n", start + size - 1) + 1;
    return end > start ? end : start + size;
  }
  if (way === "l") yield* cut(bytes, afterLines);
  else if (way === "b") yield* cut(bytes, (start) => start + size);
  else if (way === "C") yield* cut(bytes, afterWholeLines);
  else if (kind === "") yield* cut(bytes, (start) => start + share, size);
  else if (kind === "l/") yield* cut(bytes, (_, index) => lineEnd((index + 1) * share - 1), size);
  else {
    const lines = splitLines(bytes);
    for (let index = 0; index < size; index++) yield lines.filter((_, at) => at % size === index).join("");
  }
}

/** Unless their length is fixed, suffixes grow before they run out: `yz` is followed by `zaaa`. */
function suffixOf(index: number, alphabet: string, length: number, mayGrow: boolean): string {
  const radix = alphabet.length;
  const room = mayGrow ? (radix - 1) * radix ** (length - 1) : radix ** length;
  if (index >= room && !mayGrow) throw new Error("output file suffixes exhausted");
  if (index >= room) return alphabet.at(-1) + suffixOf(index - room, alphabet, length + 1, true);
  return Array.from(
    index.toString(radix).padStart(length, "0"),
    (digit) => alphabet[Number.parseInt(digit, radix)],
  ).join("");
}

/** just-bash's `split` cuts `-n` otherwise, and damages bytes that are not UTF-8. */
export const split: Tool = {
  name: "split",
  options:
    "l|lines= b|bytes= C|line-bytes= n|number= d numeric-suffixes? x a|suffix-length= additional-suffix= e|elide-empty-files verbose",
  prepare: digitsAs("l"),
  async run(call) {
    const { options } = call;
    const [name = "-", prefix = "x", extra] = call.operands;
    if (extra !== undefined) throw misuse(call.name, `extra operand ${curly(extra)}`);
    if (options.all("l", "b", "C", "n").length > 1) throw new Error("cannot split in more than one way");
    if (/\d\/\d/.test(options.value("n") ?? "")) throw new Refusal("printing one chunk", "split into files");
    const bytes = await call.attempt(`cannot open '${name}' for reading`, () => call.read(name));
    if (bytes === undefined) return;
    const digits = options.has("x") ? "0123456789abcdef" : options.has("d", "numeric-suffixes") ? "0123456789" : "";
    const alphabet = digits || "abcdefghijklmnopqrstuvwxyz";
    const start = options.value("numeric-suffixes");
    const chunks = sizeOf(options.value("n")?.replace(/^.\//, "") ?? "1");
    const length = sizeOf(options.value("a") ?? "0") || Math.max(2, (chunks - 1).toString(alphabet.length).length);
    const mayGrow = !options.has("a", "n") && !start;
    let index = sizeOf(start || "0");
    for (const piece of piecesOf(call, bytes)) {
      if (piece === "" && options.has("e")) continue;
      const file = prefix + suffixOf(index++, alphabet, length, mayGrow) + (options.value("additional-suffix") ?? "");
      if (options.has("verbose")) call.print(`creating file '${file}'\n`);
      await call.attempt(file, () => call.save(file, piece));
      if (call.exitCode !== 0) return;
    }
  },
};

/** A pattern of `csplit` that finds no place in the file. */
class NoPlace extends Error {}

/** The sections between the places that the patterns name. On `NoPlace`, the section that was begun comes first. */
function* sectionsOf(lines: Bytes[], patterns: string[]): Generator<Bytes> {
  let [start, searched] = [0, 0];
  const upTo = (end: number): Bytes => {
    const section = lines.slice(start, end).join("");
    start = end;
    return section;
  };
  for (let at = 0; at < patterns.length; at++) {
    const pattern = patterns[at] as string;
    const repeat = /^\{(\d+|\*)\}$/.exec(patterns[at + 1] ?? "")?.[1];
    if (repeat) at++;
    const [, mark, source = "", offset = 0] = /^([/%])(.*)\1([+-]?\d+)?$/s.exec(pattern) ?? [];
    if (!mark && !/^0*[1-9]\d*$/.test(pattern)) throw new Error(`'${pattern}': invalid pattern`);
    const regex = mark ? new ByteRegex(textToBytes(source), { syntax: "basic" }) : undefined;
    for (let turn = 0; repeat === "*" || turn <= Number(repeat ?? 0); turn++) {
      let found = regex ? Math.max(start, searched) : Number(pattern) * (turn + 1) - 1;
      while (regex && found < lines.length && !regex.test((lines[found] as Bytes).replace(/\n$/, ""))) found++;
      const end = found + Number(offset);
      if (found >= lines.length || end > lines.length || end < start) {
        if (mark !== "%") yield upTo(lines.length);
        if (regex && repeat === "*" && found >= lines.length) return;
        throw new NoPlace(
          `'${pattern}': ${regex && found >= lines.length ? "match not found" : "line number out of range"}`,
        );
      }
      searched = regex ? Math.max(found + 1, end) : found;
      const section = upTo(end);
      if (mark !== "%") yield section;
    }
  }
  yield upTo(lines.length);
}

export const csplit: Tool = {
  name: "csplit",
  options: "f|prefix= b|suffix-format= n|digits= k|keep-files s|q|quiet|silent z|elide-empty-files",
  async run(call) {
    const { options } = call;
    const [name, ...patterns] = call.operands;
    if (name === undefined || patterns.length === 0) throw misuse(call.name, "missing operand");
    const format = options.value("b") ?? `%0${sizeOf(options.value("n") ?? "2")}d`;
    if (!/^(?:[^%]|%%)*%[-#0]*\d*(?:\.\d+)?[diuoxX](?:[^%]|%%)*$/.test(format))
      throw new Error(`invalid suffix format '${format}'`);
    const suffix = (index: number): string =>
      format.replace(CONVERSION, (whole, ...groups: string[]) =>
        whole === "%%" ? "%" : formatInteger(BigInt(index), conversionOf(groups, Number)),
      );
    const bytes = await call.attempt(`cannot open '${name}' for reading`, () => call.read(name));
    if (bytes === undefined) return;
    const made: string[] = [];
    try {
      for (const section of sectionsOf(splitLines(bytes), patterns)) {
        if (section === "" && options.has("z")) continue;
        const file = (options.value("f") ?? "xx") + suffix(made.length);
        await call.save(file, section);
        made.push(file);
        if (!options.has("s")) call.print(`${section.length}\n`);
      }
    } catch (error) {
      if (error instanceof NoPlace && !options.has("k")) for (const file of made) await call.fs.rm(call.path(file));
      throw error;
    }
  },
};
