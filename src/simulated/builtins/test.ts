import { BINARY, testOne, testTwo, UNARY } from "../steps/conditions.ts";
import { CommandError } from "../steps/errors.ts";
import type { Shell } from "../steps/shell.ts";

/** `test` and `[`. just-bash's ignores modes, and takes some faulty tests for false, without an error. */
export async function test(shell: Shell, given: string[], name: string): Promise<number> {
  const fail = (reason: string): never => {
    throw new CommandError(`${name}: ${reason}`, 2);
  };
  if (name === "[" && given.at(-1) !== "]") fail("missing `]'");
  const args = name === "[" ? given.slice(0, -1) : given;
  const numberOf = (text: string): bigint => {
    const value = /^\s*[+-]?\d+[ \t]*$/.test(text) ? BigInt(text.trim()) : undefined;
    return value !== undefined && value === BigInt.asIntN(64, value)
      ? value
      : fail(`${text}: integer expression expected`);
  };
  let at = 0;

  /** Up to four arguments are read by their number. */
  async function counted(words: string[]): Promise<boolean> {
    const [a = "", b = "", c = ""] = words;
    if (words.length <= 1) return a !== "";
    if (words.length === 3 && BINARY.test(b)) return testTwo(shell, a, b, c, numberOf);
    if (words.length === 3 && (b === "-a" || b === "-o"))
      return b === "-a" ? a !== "" && c !== "" : a !== "" || c !== "";
    if (words.length <= 4 && a === "!") return !(await counted(words.slice(1)));
    if (words.length === 2) return UNARY.test(a) ? testOne(shell, a, b) : fail(`${a}: unary operator expected`);
    if (words.length <= 4 && a === "(" && words.at(-1) === ")") return counted(words.slice(1, -1));
    if (words.length === 3) fail(`${b}: binary operator expected`);
    const value = await joined("-o");
    return at === args.length ? value : fail("too many arguments");
  }

  async function joined(operator: "-o" | "-a"): Promise<boolean> {
    const value = await (operator === "-o" ? joined("-a") : term());
    if (args[at] !== operator) return value;
    at++;
    const rest = await joined(operator);
    return operator === "-o" ? value || rest : value && rest;
  }

  async function term(): Promise<boolean> {
    const word = args[at++] ?? fail("argument expected");
    if (word === "!") return !(await term());
    if (word === "(") {
      const value = await joined("-o");
      return args[at++] === ")" ? value : fail("`)' expected");
    }
    if (at + 1 < args.length && BINARY.test(args[at] as string))
      return testTwo(shell, word, args[at++] as string, args[at++] as string, numberOf);
    return at < args.length && UNARY.test(word) ? testOne(shell, word, args[at++] as string) : word !== "";
  }

  return Number(!(await counted(args)));
}
