import { type Bytes, bytesToText, textToBytes } from "../workarounds/raw-bytes.ts";
import { joinLines, type Tool } from "./call.ts";
import { compare, type Value, valueUnder } from "./sort-order.ts";

const FLAGS = "bdfghMnrRV";
const POSITION = `(\\d+)(?:\\.(\\d+))?([${FLAGS}]*)`;
const KEY = new RegExp(`^${POSITION}(?:,${POSITION})?$`);

interface Key {
  value(line: Bytes): Value;
  sign: number;
}

function skipBlanks(line: Bytes, from: number): number {
  let at = from;
  while (line[at] === " " || line[at] === "\t") at++;
  return at;
}

/** Without a separator, a field begins with the blanks before it. */
function fieldEnd(line: Bytes, start: number, separator: string | undefined): number {
  let at = separator === undefined ? skipBlanks(line, start) : start;
  while (at < line.length && (separator === undefined ? line[at] !== " " && line[at] !== "\t" : line[at] !== separator))
    at++;
  return at;
}

function fieldStart(line: Bytes, field: number, separator: string | undefined): number {
  let at = 0;
  for (let passed = 1; passed < field && at < line.length; passed++) {
    at = fieldEnd(line, at, separator) + (separator === undefined ? 0 : 1);
  }
  return at;
}

function keyOf(spec: string, common: string, separator: string | undefined): Key {
  const [, field, char = "1", startFlags = "", lastField, lastChar = "0", endFlags = ""] = KEY.exec(spec) ?? [];
  if (!Number(field) || !Number(char)) throw new Error(`invalid field specification '${spec}'`);
  const flags = startFlags + endFlags || common;
  const offset = (line: Bytes, number: string | undefined, own: string): number => {
    const start = fieldStart(line, Number(number), separator);
    return (startFlags + endFlags ? own : common).includes("b") ? skipBlanks(line, start) : start;
  };
  const end = (line: Bytes): number => {
    if (lastField === undefined) return line.length;
    const start = offset(line, lastField, endFlags);
    return Number(lastChar) ? start + Number(lastChar) : fieldEnd(line, start, separator);
  };
  const value = valueUnder(flags);
  return {
    value: (line) => value(line.slice(offset(line, field, startFlags) + Number(char) - 1, end(line))),
    sign: flags.includes("r") ? -1 : 1,
  };
}

/** In byte order, as in the C locale and as `comm` and `join` expect. just-bash's `sort` sorts by the host's locale. */
export const sort: Tool = {
  name: "sort",
  failure: 2,
  options: `b|ignore-leading-blanks d|dictionary-order f|ignore-case g|general-numeric-sort h|human-numeric-sort M|month-sort n|numeric-sort r|reverse V|version-sort R|random-sort c|check C k|key= m|merge o|output= s|stable t|field-separator= u|unique z|zero-terminated S|buffer-size= T|temporary-directory= parallel=`,
  async run(call) {
    const { options } = call;
    const separator = options.has("t") ? textToBytes(options.value("t") ?? "").replace(/^\\0$/, "\0") : undefined;
    if (separator !== undefined && separator.length !== 1)
      throw new Error(`multi-character tab '${options.value("t")}'`);
    const common = [...FLAGS].filter((flag) => options.has(flag)).join("");
    const keys = (options.has("k") ? options.values("k") : ["1"]).map((spec) => keyOf(spec, common, separator));
    const lastResort = options.has("s", "u") ? 0 : options.has("r") ? -1 : 1;
    const end = options.has("z") ? "\0" : "\n";
    const lines = await call.readLines(end);
    if (call.exitCode !== 0) return;

    const columns = keys.map(({ value, sign }) => ({ values: lines.map(value), sign }));
    const order = (a: number, b: number): number => {
      for (const { values, sign } of columns) {
        const outcome = compare(values[a] as Value, values[b] as Value);
        if (outcome !== 0) return outcome * sign;
      }
      return lastResort * compare(lines[a] as Bytes, lines[b] as Bytes);
    };
    const isUnique = options.has("u");
    if (options.has("c", "C")) {
      const at = lines.findIndex((_, index) => index > 0 && order(index - 1, index) >= (isUnique ? 0 : 1));
      if (at >= 0 && options.has("c"))
        call.fail(`${call.inputs[0]}:${at + 1}: disorder: ${bytesToText(lines[at] ?? "")}`);
      call.exitCode = at >= 0 ? 1 : 0;
      return;
    }
    const sorted = Array.from(lines.keys()).sort(order);
    const kept = isUnique
      ? sorted.filter((at, index) => index === 0 || order(sorted[index - 1] as number, at) !== 0)
      : sorted;
    const output = joinLines(
      kept.map((at) => lines[at] as Bytes),
      end,
    );
    const file = options.value("o");
    if (file === undefined) call.write(output);
    else await call.attempt(`open failed: ${file}`, () => call.save(file, output));
  },
};
