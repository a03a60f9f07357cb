import type { CommandLine } from "../../command-line.ts";
import { type Bytes, toBuffer } from "../workarounds/raw-bytes.ts";
import type { Call, Tool } from "./call.ts";
import { checkHeld, heldInput, type Input, openInputs, type RangedInput, rangedFile } from "./ranged-input.ts";
import { countOf } from "./size.ts";
import { quote } from "./wording.ts";

const FOLLOW_MS = 50;
const OPTIONS = "n|lines= c|bytes= q|quiet|silent v|verbose z|zero-terminated";

/** `-5` and `+5` stand for `-n 5` and `-n +5`. */
function withPlainCount(args: string[]): string[] {
  const isCount = (arg: string, at: number): boolean =>
    (/^-\d+[cf]?$/.test(arg) || (at === 0 && /^\+\d+$/.test(arg))) &&
    !/^(?:-[qv]*[nc]|--lines|--bytes|--)$/.test(args[at - 1] ?? "");
  const spelt = (arg: string): string[] => [
    `-${arg.endsWith("c") ? "c" : "n"}${arg.replace(/[-cf]/g, "")}`,
    ...(arg.endsWith("f") ? ["-f"] : []),
  ];
  return args.flatMap((arg, at) => (isCount(arg, at) ? spelt(arg) : arg));
}

/** How much of its input a command takes. */
interface Amount {
  unit: "lines" | "bytes";
  count: number;
}

function amountOf(options: CommandLine): Amount & { sign: string } {
  const unit = options.last("n", "c") ?? "n";
  const [, sign = "", size = ""] = /^\s*([+-]?)(.*)$/s.exec(options.value(unit) ?? "10") ?? [];
  const what = unit === "n" ? "lines" : "bytes";
  return { unit: what, count: countOf(size, `number of ${what}`), sign };
}

const lineEnd = ({ options }: Call): string => (options.has("z") ? "\0" : "\n");

/** Counts `amount` off the start of an input. For each part in turn, it says how many of its bytes are among those. */
class Countdown {
  left: number;
  readonly #end: string | undefined;

  constructor({ unit, count }: Amount, end: string) {
    this.left = count;
    this.#end = unit === "lines" ? end : undefined;
  }

  take(part: Bytes): number {
    let at = 0;
    if (this.#end === undefined) {
      at = Math.min(this.left, part.length);
      this.left -= at;
      return at;
    }
    for (; this.left > 0; this.left--) {
      at = part.indexOf(this.#end, at) + 1;
      if (at === 0) return part.length;
    }
    return at;
  }
}

async function beforeLast(input: RangedInput, { unit, count }: Amount, end: string): Promise<number> {
  if (unit === "bytes" || count === 0) return Math.max(0, input.size - count);
  let lines = 0;
  // The last byte belongs to the last line, whatever it is.
  for await (const [offset, bytes] of input.backwards(input.size - 1)) {
    for (let at = bytes.lastIndexOf(end); at >= 0; at = at > 0 ? bytes.lastIndexOf(end, at - 1) : -1) {
      if (++lines === count) return offset + at + 1;
    }
  }
  return 0;
}

async function copy(call: Call, parts: AsyncIterable<Bytes> | Bytes[]): Promise<void> {
  for await (const part of parts) {
    call.write(part);
    await call.drain();
  }
}

/** Prints what comes before the last `amount` of an input, or else that amount. */
async function printAroundLast(
  call: Call,
  { name, file, parts }: Input,
  amount: Amount,
  side: "before" | "last",
): Promise<void> {
  if (file) {
    const cut = await beforeLast(file, amount, lineEnd(call));
    return copy(call, side === "before" ? file.forwards(0, cut) : file.forwards(cut));
  }
  let [held, kept] = ["", 0];
  async function trim(): Promise<void> {
    const cut = await beforeLast(heldInput(held), amount, lineEnd(call));
    if (side === "before") call.write(held.slice(0, cut));
    held = held.slice(cut);
    kept = held.length;
    checkHeld(call, kept);
    await call.drain();
  }
  for await (const part of parts) {
    held += part;
    // Looking back over all that is held after each part would take quadratic time.
    if (held.length > 2 * kept) await trim();
  }
  await trim();
  if (side === "last") call.write(held);
  else if (name === "-" && call.channelOf(name)?.kind === "file") call.channelOf(name)?.unread(toBuffer(held));
}

/** Prints a file's name before its lines, if there are several files and it was not the last to be named. */
function headings(call: Call): (name: string, isAgain?: boolean) => void {
  const isHeaded = (call.options.last("q", "v") ?? (call.inputs.length > 1 ? "v" : "q")) === "v";
  let last: string | undefined;
  return (name, isAgain) => {
    if (!isHeaded || (isAgain && name === last)) return;
    call.print(`${last === undefined ? "" : "\n"}==> ${name === "-" ? "standard input" : name} <==\n`);
    last = name;
  };
}

async function eachInput(call: Call, print: (input: Input) => Promise<void>, heading = headings(call)): Promise<void> {
  for await (const input of openInputs(call, (name) => `cannot open ${quote(name)} for reading`)) {
    heading(input.name);
    await call.attempt(`error reading ${quote(input.name)}`, () => print(input));
  }
}

async function printFirst(call: Call, { name, file, parts }: Input, amount: Amount): Promise<void> {
  if (amount.count === 0) return;
  if (file && amount.unit === "bytes") call.checkRoom(Math.min(file.size, amount.count));
  const countdown = new Countdown(amount, lineEnd(call));
  for await (const part of parts) {
    const length = countdown.take(part);
    call.write(part.slice(0, length));
    if (countdown.left === 0)
      return name === "-" ? call.unread(part.length - length, amount.unit === "bytes") : undefined;
    await call.drain();
  }
}

export const head: Tool = {
  name: "head",
  options: OPTIONS,
  prepare: withPlainCount,
  async run(call) {
    const amount = amountOf(call.options);
    await eachInput(call, (input) =>
      amount.sign === "-" ? printAroundLast(call, input, amount, "before") : printFirst(call, input, amount),
    );
  },
};

async function printFrom(call: Call, { file, parts }: Input, { unit, count }: Amount): Promise<void> {
  const skipped = Math.max(0, count - 1);
  if (file && unit === "bytes") {
    call.checkRoom(file.size - skipped);
    return copy(call, file.forwards(skipped));
  }
  const countdown = new Countdown({ unit, count: skipped }, lineEnd(call));
  for await (const part of parts) await copy(call, [part.slice(countdown.take(part))]);
}

/** Prints what is added to the files, from these sizes on, until the script is stopped. */
async function follow(call: Call, sizes: Map<string, number>, heading: ReturnType<typeof headings>): Promise<never> {
  for (;;) {
    await call.drain();
    await call.sleep(FOLLOW_MS);
    for (const [name, known] of sizes) {
      const size = (await call.stat(name))?.size ?? known;
      if (size === known) continue;
      if (size < known) call.warn(`tail: ${name}: file truncated\n`);
      heading(name, true);
      await copy(call, rangedFile(call, name, size).forwards(size < known ? 0 : known));
      sizes.set(name, size);
    }
  }
}

export const tail: Tool = {
  name: "tail",
  options: `${OPTIONS} f follow? F retry s|sleep-interval=`,
  prepare: withPlainCount,
  async run(call) {
    const { options } = call;
    const amount = amountOf(options);
    const follows = options.has("f", "follow", "F");
    if (amount.count === 0 && amount.sign !== "+" && !follows) return;
    const heading = headings(call);
    const sizes = new Map(options.has("F", "retry") ? call.operands.map((name) => [name, 0]) : []);
    function print(input: Input): Promise<void> {
      if (input.file) sizes.set(input.name, input.file.size);
      return amount.sign === "+" ? printFrom(call, input, amount) : printAroundLast(call, input, amount, "last");
    }
    await eachInput(call, print, heading);
    if (follows && sizes.size > 0) await follow(call, sizes, heading);
  },
};
