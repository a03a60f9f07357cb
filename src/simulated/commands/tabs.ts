import type { Bytes } from "../workarounds/raw-bytes.ts";
import type { Call, Tool } from "./call.ts";
import { nextTabStop } from "./display-width.ts";
import { mapLines, openInputs } from "./ranged-input.ts";
import { digitsAs, sizeOf } from "./size.ts";
import { quoteIfOdd } from "./wording.ts";

// As GNU's, these commands count each byte as a column.

/** The tab stop after a column, or undefined past the last of a list. */
function tabStops({ options }: Call): (column: number) => number | undefined {
  const stops = options.values("t").flatMap((list) => list.split(/[, ]+/).map(sizeOf));
  if (stops.includes(0)) throw new Error("tab size cannot be 0");
  if (stops.some((stop, at) => stop <= (stops[at - 1] ?? 0))) throw new Error("tab sizes must be ascending");
  return (column) => (stops.length > 1 ? stops.find((stop) => stop > column) : nextTabStop(column, stops[0]));
}

/** just-bash's `expand` counts characters, and damages bytes that are not UTF-8. */
export const expand: Tool = {
  name: "expand",
  options: "t|tabs= i|initial",
  prepare: digitsAs("t"),
  async run(call) {
    const stopAfter = tabStops(call);
    // A file's last line, if it has no end, goes on in the next file.
    let column = 0;
    await mapLines(call, (line, end) => {
      const length = call.options.has("i") ? line.search(/[^ \t]|$/) : line.length;
      const expanded = line.slice(0, length).replace(/[\t\b]|[^\t\b]+/g, (run) => {
        const text = run === "\t" ? " ".repeat((stopAfter(column) ?? column + 1) - column) : run;
        column = run === "\b" ? Math.max(0, column - 1) : column + text.length;
        return text;
      });
      if (end) column = 0;
      return expanded + line.slice(length) + end;
    });
  },
};

export const unexpand: Tool = {
  name: "unexpand",
  options: "t|tabs= a|all first-only",
  async run(call) {
    const stopAfter = tabStops(call);
    const isAll = call.options.has("a", "t") && !call.options.has("first-only");
    await mapLines(call, (line, end) => {
      let column = 0;
      const changed = line.replace(isAll ? /[ \t]+|[^ \t]+/g : /^[ \t]+/, (run: Bytes, at: number) => {
        let [done, pending] = ["", ""];
        if (!/^[ \t]/.test(run) || (run === " " && at > 0)) {
          column += run.length;
          return run;
        }
        for (const blank of run) {
          const stop = stopAfter(column);
          column = blank === "\t" ? (stop ?? column) : column + 1;
          [done, pending] = column === stop ? [`${done}\t`, ""] : [done, pending + blank];
        }
        return done + pending;
      });
      return changed + end;
    });
  },
};

export const fold: Tool = {
  name: "fold",
  options: "w|width= s|spaces b|bytes",
  prepare: digitsAs("w"),
  async run(call) {
    const width = sizeOf(call.options.value("w") ?? "80");
    if (width === 0) throw new Error("invalid number of columns: '0'");
    const [countsBytes, keepsWords] = [call.options.has("b"), call.options.has("s")];
    function advance(column: number, byte: Bytes): number {
      if (countsBytes || byte > "\r") return column + 1;
      return byte === "\t" ? nextTabStop(column) : byte === "\r" ? 0 : Math.max(0, column + (byte === "\b" ? -1 : 1));
    }
    for await (const { name, parts } of openInputs(call)) {
      let [line, column] = ["", 0];
      await call.attempt(quoteIfOdd(name), async () => {
        for await (const part of parts) {
          let folded = "";
          for (const byte of part) {
            while (byte !== "\n" && line !== "" && advance(column, byte) > width) {
              const cut = (keepsWords && Math.max(line.lastIndexOf(" "), line.lastIndexOf("\t")) + 1) || line.length;
              folded += `${line.slice(0, cut)}\n`;
              line = line.slice(cut);
              column = [...line].reduce(advance, 0);
            }
            line += byte;
            column = advance(column, byte);
            if (byte === "\n") [folded, line, column] = [folded + line, "", 0];
          }
          call.write(folded);
          await call.drain();
        }
      });
      call.write(line);
    }
  },
};
