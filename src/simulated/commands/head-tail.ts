import { CommandLine } from "../../command-line.ts";
import { logCaught } from "../../debug.ts";
import { ENDLESS } from "../workarounds/devices.ts";
import { type Demand, deviceBytes } from "../workarounds/endless-input.ts";
import { type Call, optionTableOf, type Tool } from "./call.ts";
import { type RangedInput, rangedInputs } from "./ranged-input.ts";
import { sizeOf } from "./size.ts";

const OPTIONS = "n|lines= c|bytes= q|quiet|silent v|verbose z|zero-terminated";

/** `-5` and `+5` stand for `-n 5` and `-n +5`. */
function withPlainCount(args: string[]): string[] {
  const isCount = (arg: string, at: number): boolean =>
    (/^-\d+$/.test(arg) || (at === 0 && /^\+\d+$/.test(arg))) &&
    !/^(?:-[qv]*[nc]|--lines|--bytes|--)$/.test(args[at - 1] ?? "");
  return args.map((arg, at) => (isCount(arg, at) ? `-n${arg.replace("-", "")}` : arg));
}

function amountOf(options: CommandLine): Demand & { sign: string } {
  const unit = options.last("n", "c") ?? "n";
  const [, sign = "", size = ""] = /^\s*([+-]?)(.*)$/s.exec(options.value(unit) ?? "10") ?? [];
  return { unit: unit === "n" ? "lines" : "bytes", count: sizeOf(size), sign };
}

/** How much `head` with these arguments reads, if that is bounded. */
export function headDemand(args: string[]): Demand | undefined {
  try {
    const amount = amountOf(new CommandLine(withPlainCount(args), optionTableOf(head)));
    return amount.sign === "-" ? undefined : amount;
  } catch (error) {
    logCaught(error);
    // `head` itself will say what is wrong.
    return undefined;
  }
}

async function afterFirst(input: RangedInput, { unit, count }: Demand, end: string): Promise<number> {
  if (unit === "bytes" || count === 0) return Math.min(count, input.size);
  let lines = 0;
  for await (const [offset, bytes] of input.forwards()) {
    for (let at = bytes.indexOf(end); at >= 0; at = bytes.indexOf(end, at + 1))
      if (++lines === count) return offset + at + 1;
  }
  return input.size;
}

async function beforeLast(input: RangedInput, { unit, count }: Demand, end: string): Promise<number> {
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

async function printParts(
  call: Call,
  part: (input: RangedInput, end: string) => Promise<[from: number, to: number]>,
): Promise<void> {
  const { options, inputs } = call;
  const isHeaded = (options.last("q", "v") ?? (inputs.length > 1 ? "v" : "q")) === "v";
  let gap = "";
  for await (const [name, input] of rangedInputs(call)) {
    if (isHeaded) call.print(`${gap}==> ${name === "-" ? "standard input" : name} <==\n`);
    const [from, to] = await part(input, options.has("z") ? "\0" : "\n");
    call.checkRoom(to - from);
    for await (const [, bytes] of input.forwards(from, to)) call.write(bytes);
    gap = "\n";
  }
}

export const head: Tool = {
  name: "head",
  options: OPTIONS,
  prepare: withPlainCount,
  async run(call) {
    const amount = amountOf(call.options);
    const [only = ""] = call.operands;
    if (call.operands.length === 1 && ENDLESS.includes(only) && amount.sign !== "-") {
      if (amount.unit === "bytes") return call.write(deviceBytes(only, amount.count));
      if (only !== "/dev/zero") call.endless.demand = amount;
    }
    const boundary = amount.sign === "-" ? beforeLast : afterFirst;
    await printParts(call, async (input, end) => [0, await boundary(input, amount, end)]);
  },
};

export const tail: Tool = {
  name: "tail",
  options: OPTIONS,
  prepare: withPlainCount,
  async run(call) {
    const amount = amountOf(call.options);
    const skipped = { ...amount, count: Math.max(0, amount.count - 1) };
    await printParts(call, async (input, end) => [
      await (amount.sign === "+" ? afterFirst(input, skipped, end) : beforeLast(input, amount, end)),
      input.size,
    ]);
  },
};
