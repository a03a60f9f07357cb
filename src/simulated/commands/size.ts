import { curly } from "./wording.ts";

const POWERS = "KMGT";

/** A count such as `10`, `4K` or `1MB`. */
export function sizeOf(text: string): number {
  return countOf(text, "number");
}

/** As `sizeOf`. An error calls the text `what`. */
export function countOf(text: string, what: string): number {
  const [, digits, unit, rest] = /^(\d+)(?:([kKMGTbc])(i?B)?)?$/.exec(text) ?? [];
  if (digits === undefined) throw new Error(`invalid ${what}: ${curly(text)}`);
  if (unit === "b") return Number(digits) * 512;
  return Number(digits) * (rest === "B" ? 1000 : 1024) ** (POWERS.indexOf(unit?.toUpperCase() ?? "-") + 1);
}

export function integerOf(text: string): number {
  if (!/^\s*[+-]?\d+$/.test(text)) throw new Error(`invalid number: '${text}'`);
  return Number(text);
}

/** For `Tool.prepare`: `-5` stands for this option with the value 5, unless it is itself the value of one. */
export function digitsAs(option: string): (args: string[]) => string[] {
  return (args) =>
    args.map((arg, at) =>
      /^-\d[\d,]*$/.test(arg) && args[at - 1] !== `-${option}` ? `-${option}${arg.slice(1)}` : arg,
    );
}
