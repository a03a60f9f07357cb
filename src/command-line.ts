import { parseArgs } from "node:util";

/** A command line that the command cannot take. */
export class UsageError extends Error {}

export class UnknownOption extends UsageError {
  /** As it was typed, without its value. */
  readonly option: string;

  constructor(option: string) {
    super(`unrecognized option '${option}'`);
    this.option = option;
  }
}

/** The name by which an entry of an `OptionTable` is asked for: its first. */
export type OptionName<Entry extends string> = Entry extends `${infer Name}|${string}`
  ? Name
  : Entry extends `${infer Name}${"=" | "?"}`
    ? Name
    : Entry;

interface Option {
  name: string;
  spellings: string[];
  value: "none" | "required" | "optional";
}

interface Given<Name extends string = string> {
  name: Name;
  value: string;
}

interface Syntax {
  /** The first operand ends the options. */
  ordered?: boolean;
  /** A long option may be cut short, as long as it is the only one to start so. */
  abbreviations?: boolean;
  /** The option that `-3` gives the value 3. */
  digits?: string;
}

function dashed(spelling: string): string {
  return spelling.length > 1 ? `--${spelling}` : `-${spelling}`;
}

/** The options that a command takes, read as GNU's tools read them. */
export class OptionTable {
  readonly #options: Option[];
  readonly #bySpelling: Map<string, Option>;
  readonly #syntax: Syntax;

  /** Entries such as `r|R|recursive`, `n=` and `i?`, where `=` marks a value and `?` one that may be attached. */
  constructor(entries: readonly string[], syntax: Syntax = {}) {
    this.#syntax = syntax;
    this.#options = entries.map((entry) => {
      const spellings = entry.replace(/[=?]$/, "").split("|");
      const value = entry.endsWith("=") ? "required" : entry.endsWith("?") ? "optional" : "none";
      return { name: spellings[0] as string, spellings, value };
    });
    this.#bySpelling = new Map(this.#options.flatMap((option) => option.spellings.map((one) => [one, option])));
  }

  /** Each option by its first name, on one line. */
  summary(): string {
    return this.#options.map(({ name }) => dashed(name)).join(" ") || "no options";
  }

  /** A line for each option, for a table whose entries begin with the long name. */
  usage(synopsis: string): string {
    const lines = this.#options.map(
      ({ name, spellings: [, short], value }) =>
        `  ${short ? `-${short},` : "   "} --${name}${value === "required" ? "=VALUE" : ""}\n`,
    );
    return `Usage: ${synopsis}\n${lines.join("")}`;
  }

  parse(args: readonly string[]): { given: Given[]; operands: string[] } {
    const given: Given[] = [];
    const operands: string[] = [];
    for (let at = 0; at < args.length; at++) {
      const arg = args[at] as string;
      const isOption = arg.length > 1 && arg.startsWith("-");
      if (arg === "--" || (this.#syntax.ordered && !isOption))
        return { given, operands: operands.concat(args.slice(isOption ? at + 1 : at)) };
      if (isOption) given.push(...this.#optionsIn(arg, () => args[++at]));
      else operands.push(arg);
    }
    return { given, operands };
  }

  /** The options in `-xvf` or `--key=1`. `parseArgs` gets one argument at a time, since it has no optional values. */
  #optionsIn(arg: string, nextArg: () => string | undefined): Given[] {
    const valued = [...this.#bySpelling].filter(([spelling, { value }]) => spelling.length === 1 && value !== "none");
    const options = Object.fromEntries(valued.map(([short]) => [short, { type: "string" as const }]));
    return parseArgs({ args: [arg], options, strict: false, tokens: true }).tokens.map((token) => {
      if (token.kind !== "option") throw new UnknownOption(arg);
      const { digits, abbreviations } = this.#syntax;
      if (digits && /^-\d$/.test(token.rawName)) return { name: digits, value: /\d+/.exec(arg)?.[0] ?? "" };
      const isLong = token.rawName.startsWith("--");
      const option = isLong && abbreviations ? this.#completed(token.name) : this.#bySpelling.get(token.name);
      if (!option) throw new UnknownOption(token.rawName);
      const value = token.value ?? (option.value === "required" ? nextArg() : "");
      if (value !== undefined) return { name: option.name, value };
      throw new UsageError(
        isLong ? `option '${token.rawName}' requires an argument` : `option requires an argument -- '${token.name}'`,
      );
    });
  }

  #completed(start: string): Option | undefined {
    const matching = [...this.#bySpelling.keys()].filter((one) => one.length > 1 && one.startsWith(start));
    const spelling = matching.length === 1 ? matching[0] : matching.find((one) => one === start);
    return spelling === undefined ? undefined : this.#bySpelling.get(spelling);
  }
}

/** A parsed command line, with its options in order, since the last of two that contradict each other counts. */
export class CommandLine<Name extends string = string> {
  readonly given: Given<Name>[];
  readonly operands: string[];

  constructor(args: readonly string[], table: OptionTable) {
    const { given, operands } = table.parse(args);
    this.given = given as Given<Name>[];
    this.operands = operands;
  }

  all(...names: Name[]): Given<Name>[] {
    return this.given.filter(({ name }) => names.includes(name));
  }

  values(name: Name): string[] {
    return this.all(name).map(({ value }) => value);
  }

  value(name: Name): string | undefined {
    return this.values(name).at(-1);
  }

  /** Which of `names` was given last. */
  last<Some extends Name>(...names: Some[]): Some | undefined {
    return this.all(...names).at(-1)?.name as Some | undefined;
  }

  has(...names: Name[]): boolean {
    return this.given.some(({ name }) => names.includes(name));
  }

  /** Whether `name` was given, and none of `opposites` after it. */
  isOn(name: Name, ...opposites: Name[]): boolean {
    return this.last(name, ...opposites) === name;
  }

  number(name: Name): number | undefined {
    const text = this.value(name);
    if (text === undefined) return undefined;
    if (!/^\d+$/.test(text)) throw new UsageError(`${text}: invalid number for ${dashed(name)}`);
    return Number(text);
  }

  choice<Value extends string>(name: Name, ...values: Value[]): Value | undefined {
    const value = this.value(name) as Value | undefined;
    if (value === undefined || values.includes(value)) return value;
    throw new UsageError(`${dashed(name)}=${value} is not supported; it takes ${values.join(", ")}`);
  }
}
