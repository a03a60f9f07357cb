import type { CommandLine } from "../../command-line.ts";
import { ByteWriter, viewOf } from "./byte-writer.ts";
import type { Tool } from "./call.ts";
import { pastBlanks, pastWord, upperCase } from "./sort-fields.ts";
import { eachWholeLines, lineEnd } from "./whole-lines.ts";
import { quoteIfOdd } from "./wording.ts";

const COUNT_WIDTH = 7;
const WHOLE_LINE = 2 ** 30 - 1;

/** Where `--group` and `--all-repeated` put an empty line, besides between the groups. */
const SPACINGS = ["none", "separate", "prepend", "append", "both"];

function spacingOf(options: CommandLine): string {
  const isGroup = options.has("group");
  const given = isGroup
    ? options.value("group") || "separate"
    : options.all("D", "all-repeated").at(-1)?.value || "none";
  const spacing = (isGroup ? SPACINGS.slice(1) : SPACINGS.slice(0, 3)).find((one) => one.startsWith(given));
  if (!spacing) throw new Error(`invalid argument '${given}' for '--${isGroup ? "group" : "all-repeated"}'`);
  return spacing;
}

/** Takes lines, and writes what the options ask for of each run of equal ones. */
class Runs {
  readonly output = new ByteWriter();
  readonly end: number;
  readonly #fields: number;
  readonly #skipped: number;
  readonly #width: number;
  readonly #ignoresCase: boolean;
  readonly #counts: boolean;
  readonly #showsSingle: boolean;
  readonly #showsRepeated: boolean;
  readonly #showsAll: boolean;
  readonly #spacing: string;
  /** The first line of a run is printed as soon as it is read. */
  readonly #isEager: boolean;
  /** The line that stands for the run: where it lies, where its key starts, and where its end is. */
  #lines: Buffer = Buffer.alloc(0);
  #start = 0;
  #key = 0;
  #stop = 0;
  #count = 0;
  #hasPrinted = false;

  constructor(options: CommandLine) {
    const showsRepeats = options.has("D", "all-repeated");
    this.end = options.has("z") ? 0 : 10;
    this.#fields = options.number("f") ?? 0;
    this.#skipped = Math.min(options.number("s") ?? 0, WHOLE_LINE);
    this.#width = Math.min(options.number("w") ?? WHOLE_LINE, WHOLE_LINE);
    this.#ignoresCase = options.has("i");
    this.#counts = options.has("c");
    this.#showsSingle = !options.has("d") && !showsRepeats;
    this.#showsRepeated = !options.has("u");
    this.#showsAll = showsRepeats || options.has("group");
    this.#spacing = spacingOf(options);
    this.#isEager = !showsRepeats && !options.has("c", "d", "u");
    if (options.has("group") && !this.#isEager) throw new Error("--group is mutually exclusive with -c/-d/-D/-u");
    if (this.#counts && showsRepeats) throw new Error("printing all duplicated lines and repeat counts is meaningless");
  }

  take(lines: Buffer): void {
    const { end } = this;
    const view = viewOf(lines);
    for (let start = 0, stop = 0; start < lines.length; start = stop + 1) {
      stop = lineEnd(view, start, end);
      let key = start;
      for (let field = 0; field < this.#fields && key < stop; field++)
        key = pastWord(lines, pastBlanks(lines, key, stop), stop);
      key = Math.min(stop, key + this.#skipped);
      if (this.#count === 0 || !this.#continues(lines, key, stop)) this.#endRun();
      else if (this.#showsAll && !this.#isEager) this.#print(this.#count === 1);
      if (++this.#count > 1 && !this.#showsAll) continue;
      this.#lines = lines;
      this.#start = start;
      this.#key = key;
      this.#stop = stop;
      if (this.#isEager) this.#print(this.#count === 1);
    }
  }

  finish(): void {
    this.#endRun();
    if (this.#hasPrinted && (this.#spacing === "append" || this.#spacing === "both")) this.output.push(this.end);
  }

  #continues(lines: Buffer, key: number, stop: number): boolean {
    const length = Math.min(stop - key, this.#width);
    if (length !== Math.min(this.#stop - this.#key, this.#width)) return false;
    const held = this.#lines;
    const heldKey = this.#key;
    for (let at = length - 1; at >= 0; at--) {
      const one = lines[key + at] as number;
      const other = held[heldKey + at] as number;
      if (one !== other && !(this.#ignoresCase && upperCase(one) === upperCase(other))) return false;
    }
    return true;
  }

  #endRun(): void {
    const count = this.#count;
    if (!this.#isEager && count > 0 && (count === 1 ? this.#showsSingle : this.#showsRepeated)) this.#print(false);
    this.#count = 0;
  }

  #print(opensGroup: boolean): void {
    const { output } = this;
    const spacing = this.#spacing;
    if (opensGroup && spacing !== "none" && (this.#hasPrinted || spacing === "prepend" || spacing === "both"))
      output.push(this.end);
    if (this.#counts) {
      const width = this.#count < 10 ** COUNT_WIDTH ? COUNT_WIDTH : String(this.#count).length;
      const bytes = output.reserve(width + 1);
      const { length } = output;
      let column = length + width;
      bytes[column] = 32;
      for (let rest = this.#count; rest > 0; rest = Math.floor(rest / 10)) bytes[--column] = 48 + (rest % 10);
      while (column > length) bytes[--column] = 32;
      output.length += width + 1;
    }
    output.copy(this.#lines, this.#start, this.#stop + 1);
    this.#hasPrinted = true;
  }
}

export const uniq: Tool = {
  name: "uniq",
  options: `c|count d|repeated D all-repeated? group? u|unique i|ignore-case f|skip-fields= s|skip-chars= w|check-chars=
    z|zero-terminated`,
  prepare: (args) =>
    args.map((arg, at) =>
      /^-[fsw]$/.test(args[at - 1] ?? "") ? arg : arg.replace(/^-(?=\d+$)/, "-f").replace(/^\+(?=\d+$)/, "-s"),
    ),
  async run(call) {
    const [input = "-", file = "-", extra] = call.operands;
    if (extra !== undefined) throw new Error(`extra operand '${extra}'`);
    const runs = new Runs(call.options);
    await call.attempt(quoteIfOdd(input), () =>
      eachWholeLines(call, input, runs.end, (lines) => {
        runs.take(lines);
        if (file === "-") call.write(runs.output.take());
      }),
    );
    if (call.exitCode !== 0) return;
    runs.finish();
    if (file === "-") call.write(runs.output.take());
    else await call.attempt(file, () => call.fs.writeFile(call.path(file), runs.output.take()));
  },
};
