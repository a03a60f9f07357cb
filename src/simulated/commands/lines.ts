import { randomInt } from "node:crypto";
import { Refusal } from "../workarounds/notices.ts";
import { type Bytes, textToBytes } from "../workarounds/raw-bytes.ts";
import { CONVERSION, conversionOf, formatFloat } from "./c-format.ts";
import { joinLines, linesOf, type Tool } from "./call.ts";
import { unescaped } from "./escapes.ts";
import { sizeOf } from "./size.ts";

/** just-bash's `tac` reads one file only. */
export const tac: Tool = {
  name: "tac",
  options: "",
  async run(call) {
    for await (const [, bytes] of call.readInputs())
      call.write((bytes.match(/[^\n]*\n|[^\n]+/g) ?? []).reverse().join(""));
  },
};

/** just-bash's `paste` takes `\n` and `\t` in its delimiters literally, and needs an operand. */
export const paste: Tool = {
  name: "paste",
  options: "s|serial d|delimiters=",
  async run(call) {
    const list = textToBytes(call.options.value("d") ?? "\t").match(/\\?./gs) ?? [""];
    const delimiters = list.map((item) => (item === "\\0" ? "" : unescaped(item)));
    const row = (cells: Bytes[]): Bytes =>
      cells.map((cell, at) => (at > 0 ? delimiters[(at - 1) % delimiters.length] : "") + cell).join("");
    const piped = call.inputs.filter((name) => name === "-").length;
    const columns: Bytes[][] = [];
    let turn = 0;
    for await (const [name, bytes] of call.readInputs()) {
      const own = name === "-" ? turn++ : 0;
      columns.push(linesOf(bytes).filter((_, at) => name !== "-" || at % piped === own));
    }
    if (call.exitCode !== 0) return;
    const height = Math.max(...columns.map(({ length }) => length));
    const rows = call.options.has("s")
      ? columns
      : Array.from({ length: height }, (_, at) => columns.map((column) => column[at] ?? ""));
    call.write(joinLines(rows.map(row)));
  },
};

/** just-bash's `seq` mistakes `-f` for a number. */
export const seq: Tool = {
  name: "seq",
  options: "s|separator= w|equal-width f|format=",
  ordered: true,
  prepare(args) {
    const at = args.findIndex((arg, index) => /^-?[\d.]/.test(arg) && !/^-w?[sf]$/.test(args[index - 1] ?? ""));
    return at < 0 || args.includes("--") ? args : args.toSpliced(at, 0, "--");
  },
  async run(call) {
    const { options, operands } = call;
    const odd = operands.find((operand, at) => at > 2 || !operand.trim() || Number.isNaN(Number(operand)));
    if (odd !== undefined) throw new Error(`invalid floating point argument: '${odd}'`);
    const places = Math.max(0, ...operands.slice(0, -1).map((operand) => /\.(\d*)/.exec(operand)?.[1]?.length ?? 0));
    const width = Math.max(
      ...operands
        .filter((_, at) => at !== 1 || operands.length === 2)
        .map((operand) => operand.split(".")[0]?.length ?? 0),
    );
    const format =
      options.value("f") ??
      (options.has("w") || operands.some((operand) => operand.includes("."))
        ? `%0${options.has("w") ? width + (places && places + 1) : ""}.${places}f`
        : undefined);
    const separator = options.value("s") ?? "\n";
    const result = await call.builtin([...(format ? [] : ["-s", separator]), "--", ...operands]);
    const formatted = (number: string): string =>
      format?.replace(CONVERSION, (whole, ...groups: string[]) =>
        whole === "%%"
          ? "%"
          : formatFloat(
              Number(number),
              conversionOf(groups, () => 0),
            ),
      ) ?? "";
    call.adopt(
      format && result.stdout
        ? { ...result, stdout: `${linesOf(result.stdout).map(formatted).join(separator)}\n` }
        : result,
    );
  },
};

export const shuf: Tool = {
  name: "shuf",
  options: "n|head-count= e|echo i|input-range=",
  async run(call) {
    const { options, context } = call;
    const [low = 0, high = -1] = options.value("i")?.split("-").map(sizeOf) ?? [];
    if (high - low > context.limits.maxLoopIterations)
      throw new RangeError(`range limit exceeded (${context.limits.maxLoopIterations})`);
    const range = Array.from({ length: high - low + 1 }, (_, at) => String(low + at));
    const lines = options.has("i") ? range : options.has("e") ? call.operands.map(textToBytes) : await call.readLines();
    const count = Math.min(lines.length, options.values("n").map(sizeOf).at(-1) ?? Infinity);
    for (let at = 0; at < count; at++) {
      const other = randomInt(at, lines.length);
      [lines[at], lines[other]] = [lines[other] as Bytes, lines[at] as Bytes];
    }
    call.write(joinLines(lines.slice(0, count)));
  },
};

/** just-bash's `nl` puts the separator before a line that it does not number. */
export const nl: Tool = {
  name: "nl",
  options:
    "b|body-numbering= n|number-format= w|number-width= s|number-separator= v|starting-line-number= i|line-increment=",
  async run(call) {
    const { options } = call;
    const [style, format, separator] = [
      options.value("b") ?? "t",
      options.value("n") ?? "rn",
      textToBytes(options.value("s") ?? "\t"),
    ];
    if (!/^[atn]$/.test(style)) throw new Refusal(`the style ${style}`);
    const [width, step] = [sizeOf(options.value("w") ?? "6"), sizeOf(options.value("i") ?? "1")];
    let number = sizeOf(options.value("v") ?? "1") - step;
    const numbered = (line: Bytes): Bytes => {
      if (style === "n" || (style === "t" && line === "")) return " ".repeat(width + separator.length) + line;
      number += step;
      return (
        (format === "ln" ? String(number).padEnd(width) : String(number).padStart(width, format === "rz" ? "0" : " ")) +
        separator +
        line
      );
    };
    call.write(joinLines((await call.readLines()).map(numbered)));
  },
};
