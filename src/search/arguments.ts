import { parseArgs } from "node:util";
import { SearchError } from "./search.ts";

interface Option {
  type: "boolean" | "string";
  short?: string;
}

export const flag = (short?: string): Option => ({ type: "boolean", ...(short && { short }) });
export const valued = (short?: string): Option => ({ type: "string", ...(short && { short }) });

export function usage(synopsis: string, options: Record<string, Option>): string {
  const lines = Object.entries(options).map(
    ([name, { short, type }]) => `  ${short ? `-${short},` : "   "} --${name}${type === "string" ? "=VALUE" : ""}\n`,
  );
  return `Usage: ${synopsis}\n${lines.join("")}`;
}

/** A command line, with its options in order, since the last of two that contradict each other counts. */
export class Arguments<Name extends string> {
  readonly given: { name: Name; value: string }[] = [];
  readonly operands: string[] = [];

  /** `-3` stands for the option `digits`. A long option may be cut short, as long as it is the only one to start so. */
  constructor(args: string[], options: Record<Name, Option>, digits?: Name) {
    const names = Object.keys(options) as Name[];
    const complete = (arg: string): string => {
      const matching = /^--[\w-]+$/.test(arg) ? names.filter((name) => name.startsWith(arg.slice(2))) : [];
      return matching.length === 1 ? `--${matching[0]}` : arg;
    };
    const completed = args.map((arg) => arg.replace(/^--[^=]+/, complete));
    for (const token of parseArgs({ args: completed, options, strict: false, tokens: true }).tokens) {
      // By its index, since what only looks like an option must stay as it was typed.
      if (token.kind === "positional")
        this.operands.push(args[token.index] === completed[token.index] ? token.value : (args[token.index] as string));
      if (token.kind !== "option") continue;
      const name = token.name as Name;
      if (digits && /^-\d$/.test(token.rawName)) {
        this.given.push({ name: digits, value: /\d+/.exec(args[token.index] ?? "")?.[0] ?? "" });
      } else if (!Object.hasOwn(options, name) || (token.rawName.length === 2 && !options[name].short)) {
        throw new SearchError(`unrecognized option '${token.rawName}'`);
      } else if (options[name].type === "string" && token.value === undefined) {
        throw new SearchError(`option '${token.rawName}' requires an argument`);
      } else {
        const typed = args[completed.indexOf(token.value ?? "", token.index + 1)];
        this.given.push({ name, value: (token.inlineValue === false ? typed : token.value) ?? "" });
      }
    }
  }

  all(...names: Name[]): { name: Name; value: string }[] {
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
    return this.last(...names) !== undefined;
  }

  /** Whether `name` was given, and none of `opposites` after it. */
  isOn(name: Name, ...opposites: Name[]): boolean {
    return this.last(name, ...opposites) === name;
  }

  number(name: Name): number | undefined {
    const text = this.value(name);
    if (text === undefined) return undefined;
    if (!/^\d+$/.test(text)) throw new SearchError(`${text}: invalid number for --${name}`);
    return Number(text);
  }

  choice<Value extends string>(name: Name, ...values: Value[]): Value | undefined {
    const value = this.value(name) as Value | undefined;
    if (value === undefined || values.includes(value)) return value;
    throw new SearchError(`--${name}=${value} is not supported; it takes ${values.join(", ")}`);
  }
}
