import { globMatcher } from "../../../regex/glob.ts";
import type { Call, Tool } from "../call.ts";
import { strftime, zoneOf } from "../dates.ts";
import { sizeOf } from "../size.ts";
import { diskBytes, inUnits, shownSize } from "./status.ts";
import { walk } from "./walk.ts";

const UNITS: Record<string, string> = { b: "1", k: "1024", m: "1048576", h: "human-readable", si: "si" };

interface Sum {
  name: string;
  size: number;
  newest: number;
}

function printer(call: Call): (sum: Sum) => void {
  const { options } = call;
  const { name: letter = "k", value = "" } = options.all("b", "k", "m", "h", "si", "B").at(-1) ?? {};
  const shown = inUnits(options.has("inodes") && !/h|si/.test(letter) ? "1" : (UNITS[letter] ?? value));
  return ({ name, size, newest }) => {
    const time = options.has("time") ? `${strftime("%F %R", new Date(newest), zoneOf(call))}\t` : "";
    call.print(`${shown(size)}\t${time}${name}${options.has("0") ? "\0" : "\n"}`);
  };
}

/** just-bash's `du` lacks `-b` and `-d`, and prints folders before what they hold. */
export const du: Tool = {
  name: "du",
  options: `a|all s|summarize c|total h|human-readable si b|bytes k m B|block-size= d|max-depth= apparent-size exclude=
    S|separate-dirs L|dereference H|D|dereference-args P|no-dereference l|count-links t|threshold= inodes time 0|null
    x|one-file-system`,
  async run(call) {
    const { options } = call;
    if (options.has("s") && (options.has("a") || options.number("d")))
      throw new Error("cannot both summarize and show more entries");
    const deepest = options.has("s") ? 0 : (options.number("d") ?? Infinity);
    const print = printer(call);
    const threshold = options.value("t") ?? "0";
    const bound = sizeOf(threshold.replace(/^-/, ""));
    const patterns = options.values("exclude").flatMap((pattern) => [pattern, `*/${pattern}`]);
    const isExcluded = patterns.length > 0 ? globMatcher(patterns, "name") : () => false;
    const measure = options.has("inodes") ? () => 1 : options.has("b", "apparent-size") ? shownSize : diskBytes;
    const [countsAll, isSeparate, showsFiles] = [options.has("l"), options.has("S"), options.has("a")];
    const total: Sum = { name: "total", size: 0, newest: 0 };
    const seen = new Set<string>();
    let isNew = true;
    const rules = {
      admits: (name: string) => !isExcluded(name),
      enters: () => isNew,
      links: options.last("L", "H", "P"),
    };
    for (const operand of call.operands.length > 0 ? call.operands : ["."]) {
      const open: (Sum & { isShown: boolean })[] = [];
      const closeTo = (depth: number): void => {
        for (const sum of open.splice(depth).reverse())
          if (sum.isShown && (threshold.startsWith("-") ? sum.size <= bound : sum.size >= bound)) print(sum);
      };
      for await (const { name, stat, depth } of walk(call, operand.replace(/(?<=[^/]\/)\/+$/, ""), rules)) {
        isNew = countsAll || !seen.has(stat.identity);
        if (!isNew) continue;
        seen.add(stat.identity);
        closeTo(depth);
        const isFolder = stat.type === "directory";
        open.push({ name, size: 0, newest: 0, isShown: depth <= deepest && (depth === 0 || isFolder || showsFiles) });
        for (const sum of [total, ...(isSeparate ? open.slice(isFolder ? -1 : -2) : open)]) {
          sum.size += measure(stat);
          sum.newest = Math.max(sum.newest, stat.mtime.getTime());
        }
      }
      closeTo(0);
    }
    if (options.has("c")) print(total);
  },
};
