import { Device } from "../streams/channel.ts";
import { tracedWord } from "../words/quote.ts";
import { bytesToText } from "../workarounds/raw-bytes.ts";
import { type Call, linesOf, type Tool } from "./call.ts";
import { unescaped } from "./escapes.ts";
import { sizeOf } from "./size.ts";

const WORD = /(?:\\.|"[^"]*"|'[^']*'|[^ \t\\"'])+|["']/gs;

function unquoted(word: string): string {
  return word.replace(/\\(.)|"([^"]*)"|'([^']*)'|["']/gs, (_, ...inner: (string | undefined)[]) => {
    const text = inner[0] ?? inner[1] ?? inner[2];
    if (text === undefined)
      throw new Error("unmatched quote; by default quotes are special to xargs unless you use the -0 option");
    return text;
  });
}

/** The items of each line of input. */
function itemsOf({ options }: Call, input: string, isWholeLine: boolean): string[][] {
  const delimiter = options.has("0")
    ? "\0"
    : options
        .values("d")
        .map((given) => unescaped(given))
        .at(-1);
  if (delimiter !== undefined) return linesOf(input, delimiter).map((item) => [item]);
  const lines = input.split("\n").filter((line) => /[^ \t]/.test(line));
  return lines.map((line) => (isWholeLine ? [line.replace(/^[ \t]+/, "")] : (line.match(WORD) ?? [])).map(unquoted));
}

function inGroupsOf<T>(size: number, items: T[]): T[][] {
  return Array.from({ length: Math.ceil(items.length / size) }, (_, at) => items.slice(at * size, (at + 1) * size));
}

function commandsOf(call: Call, input: string): string[][] {
  const { options } = call;
  const words = call.operands.length > 0 ? call.operands : ["echo"];
  const mode = options.has("I", "i") ? "I" : options.last("n", "L");
  const lines = itemsOf(call, input, mode === "I");
  const placeholder = options.value("I") ?? (options.value("i") || "{}");
  if (mode === "I") return lines.map(([item = ""]) => words.map((word) => word.replaceAll(placeholder, () => item)));
  if (lines.length === 0) return options.has("r") ? [] : [words];
  const size = mode ? sizeOf(options.value(mode) ?? "") : 0;
  if (mode && size < 1) throw new Error(`value 0 for -${mode} option should be >= 1`);
  const groups =
    mode === "n"
      ? inGroupsOf(size, lines.flat())
      : inGroupsOf(size || lines.length, lines).map((group) => group.flat());
  return groups.map((group) => [...words, ...group]);
}

/**
 * just-bash's `xargs` splits the lines of `-I` at blanks, knows no quotes and no attached values, and passes on no
 * variables.
 */
export const xargs: Tool = {
  name: "xargs",
  options:
    "0|null d|delimiter= I= i|replace? n|max-args= L|max-lines= P|max-procs= r|no-run-if-empty t|verbose a|arg-file=",
  ordered: true,
  async run(call) {
    for (const words of commandsOf(call, bytesToText(await call.read(call.options.value("a") ?? "-")))) {
      if (call.options.has("t")) call.warn(`${words.map(tracedWord).join(" ")}\n`);
      const exitCode = await call.run(words, { stdin: call.options.has("a") ? undefined : new Device() });
      if (exitCode === 0) continue;
      call.exitCode = exitCode === 255 ? 124 : exitCode === 126 || exitCode === 127 ? exitCode : 123;
      if (call.exitCode !== 123) return;
    }
  },
};
