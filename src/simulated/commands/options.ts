import { parseArgs } from "node:util";

/** The options that a command was given, by the first of their names in its table. */
export class Options {
  readonly given: { name: string; value: string }[] = [];
  readonly operands: string[] = [];

  has(...names: string[]): boolean {
    return this.given.some(({ name }) => names.includes(name));
  }

  get(name: string): string | undefined {
    return this.all(name).at(-1);
  }

  all(name: string): string[] {
    return this.given.flatMap((option) => (option.name === name ? option.value : []));
  }

  /** Which of `names` came last. */
  last(...names: string[]): string | undefined {
    return this.given.findLast(({ name }) => names.includes(name))?.name;
  }
}

interface Known {
  name: string;
  value: "none" | "required" | "optional";
}

const tables = new Map<string, Map<string, Known>>();

function tableOf(spec: string): Map<string, Known> {
  const table = tables.get(spec) ?? new Map<string, Known>();
  if (tables.has(spec)) return table;
  for (const entry of spec.split(" ").filter(Boolean)) {
    const names = entry.replace(/[=?]$/, "").split("|");
    const value = entry.endsWith("=") ? "required" : entry.endsWith("?") ? "optional" : "none";
    for (const name of names) table.set(name, { name: names[0] ?? name, value });
  }
  tables.set(spec, table);
  return table;
}

export function optionNames(spec: string): string {
  const first = new Set(Array.from(tableOf(spec).values(), ({ name }) => name));
  return [...first].map((name) => (name.length > 1 ? `--${name}` : `-${name}`)).join(" ") || "no options";
}

export class UnknownOption extends Error {}

/** The options in one argument, such as `-xvf` or `--key=1`. */
function optionsIn(arg: string, table: Map<string, Known>): { known: Known; value: string | undefined }[] {
  const plain = arg.length === 2 ? table.get(arg.slice(1)) : undefined;
  if (plain) return [{ known: plain, value: undefined }];
  const valued = [...table].filter(([name, { value }]) => name.length === 1 && value !== "none");
  const options = Object.fromEntries(valued.map(([short]) => [short, { type: "string" as const }]));
  return parseArgs({ args: [arg], options, strict: false, tokens: true }).tokens.map((token) => {
    const known = token.kind === "option" ? table.get(token.name) : undefined;
    if (!known || token.kind !== "option") throw new UnknownOption(token.kind === "option" ? token.rawName : arg);
    return { known, value: token.value };
  });
}

/**
 * Reads arguments as GNU's tools do. `spec` lists all that the command truly supports, such as `r|R|recursive n= i?`,
 * where `=` marks a value and `?` one that may be attached. With `ordered`, the first operand ends the options.
 */
export function parseOptions(spec: string, args: readonly string[], ordered = false): Options {
  const parsed = new Options();
  for (let at = 0; at < args.length; at++) {
    const arg = args[at] as string;
    const isOption = arg.length > 1 && arg.startsWith("-");
    if (arg === "--" || (ordered && !isOption)) {
      for (const operand of args.slice(isOption ? at + 1 : at)) parsed.operands.push(operand);
      break;
    }
    if (!isOption) parsed.operands.push(arg);
    for (const { known, value } of isOption ? optionsIn(arg, tableOf(spec)) : []) {
      const taken = value ?? (known.value === "required" ? args[++at] : "");
      if (taken === undefined) throw new Error(`option requires an argument -- '${known.name}'`);
      parsed.given.push({ name: known.name, value: taken });
    }
  }
  return parsed;
}

const POWERS = "KMGT";

/** A count such as `10`, `4K` or `1MB`. */
export function sizeOf(text: string): number {
  const [, digits, unit, rest] = /^(\d+)(?:([kKMGTbc])(i?B)?)?$/.exec(text) ?? [];
  if (digits === undefined) throw new Error(`invalid number: '${text}'`);
  if (unit === "b") return Number(digits) * 512;
  return Number(digits) * (rest === "B" ? 1000 : 1024) ** (POWERS.indexOf(unit?.toUpperCase() ?? "-") + 1);
}
