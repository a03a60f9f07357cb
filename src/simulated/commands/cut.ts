import { type Bytes, bytesToText, textToBytes } from "../workarounds/raw-bytes.ts";
import { joinLines, type Tool } from "./call.ts";

function selection(list: string, complement: boolean): (item: unknown, index: number) => boolean {
  const ranges = list.split(/[, ]/).map((range) => {
    const [, from, dash, to] = /^(\d*)(-?)(\d*)$/.exec(range) ?? [];
    const [first, last] = [Number(from || 1), dash ? Number(to || Infinity) : Number(from)];
    if (!(from || to) || first < 1 || last < first) throw new Error(`invalid field or range '${range}'`);
    return { first, last };
  });
  return (_, index) => ranges.some(({ first, last }) => index + 1 >= first && index < last) !== complement;
}

/** just-bash's `cut` reorders fields, and drops a line that has no delimiter. */
export const cut: Tool = {
  name: "cut",
  options:
    "b|bytes= c|characters= f|fields= d|delimiter= s|only-delimited complement output-delimiter= z|zero-terminated n",
  async run(call) {
    const { options } = call;
    const unit = options.last("b", "c", "f");
    if (!unit) throw new Error("you must specify a list of bytes, characters, or fields");
    const delimiter = textToBytes(options.value("d") ?? "\t") || "\0";
    if (delimiter.length > 1) throw new Error("the delimiter must be a single character");
    const isKept = selection(options.value(unit) ?? "", options.has("complement"));
    const joiner = options.has("output-delimiter") ? textToBytes(options.value("output-delimiter") ?? "") : delimiter;
    const skipsPlain = options.has("s");
    const cutLine = (line: Bytes): Bytes | never[] => {
      if (unit === "b") return line.split("").filter(isKept).join("");
      if (unit === "c") return textToBytes(Array.from(bytesToText(line)).filter(isKept).join(""));
      if (!line.includes(delimiter)) return skipsPlain ? [] : line;
      return line.split(delimiter).filter(isKept).join(joiner);
    };
    const end = options.has("z") ? "\0" : "\n";
    call.write(joinLines((await call.readLines(end)).flatMap(cutLine), end));
  },
};
