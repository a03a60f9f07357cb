import type { Bytes } from "../workarounds/raw-bytes.ts";
import { joinLines, type Tool } from "./call.ts";
import { sizeOf } from "./size.ts";

/** just-bash's `uniq` pads its counts otherwise, and reads the file that it should write. */
export const uniq: Tool = {
  name: "uniq",
  options: "c|count d|repeated D u|unique i|ignore-case f|skip-fields= s|skip-chars= w|check-chars= z|zero-terminated",
  async run(call) {
    const { options } = call;
    const [input = "-", output, extra] = call.operands;
    if (extra !== undefined) throw new Error(`extra operand '${extra}'`);
    const [fields = 0, skipped = 0, width = Infinity] = ["f", "s", "w"].map((name) =>
      options.values(name).map(sizeOf).at(-1),
    );
    const leading = new RegExp(`^(?:[ \\t]*[^ \\t]*){${fields}}`);
    const ignoresCase = options.has("i");
    const end = options.has("z") ? "\0" : "\n";

    const runs: Bytes[][] = [];
    let last: Bytes | undefined;
    for (const line of await call.readLines(end, [input])) {
      const part = (fields > 0 ? line.replace(leading, "") : line).slice(skipped, skipped + width);
      const key = ignoresCase ? part.replace(/[a-z]+/g, (run) => run.toUpperCase()) : part;
      if (key === last) runs.at(-1)?.push(line);
      else runs.push([line]);
      last = key;
    }
    const [dropsSingle, dropsRepeated, counts, showsAll] = [["d", "D"], ["u"], ["c"], ["D"]].map((names) =>
      options.has(...names),
    );
    const lines = runs
      .filter((run) => !(run.length === 1 ? dropsSingle : dropsRepeated))
      .flatMap((run) => (showsAll ? run : `${counts ? `${String(run.length).padStart(7)} ` : ""}${run[0]}`));
    if (output === undefined) call.write(joinLines(lines, end));
    else if (call.exitCode === 0) await call.attempt(output, () => call.save(output, joinLines(lines, end)));
  },
};
