import { CommandError } from "../steps/errors.ts";

/** A builtin's options by letter, and its operands. In `letters`, a colon follows each that takes a value. */
export function optionsOf(
  name: string,
  args: string[],
  letters: string,
): [options: Map<string, string>, operands: string[]] {
  const options = new Map<string, string>();
  let at = 0;
  for (; /^-./s.test(args[at] ?? ""); at++) {
    const arg = args[at] as string;
    if (arg === "--") return [options, args.slice(at + 1)];
    for (let index = 1; index < arg.length; index++) {
      const letter = arg[index] as string;
      if (letter === ":" || !letters.includes(letter)) throw new CommandError(`${name}: -${letter}: invalid option`, 2);
      const value = letters.includes(`${letter}:`) ? arg.slice(index + 1) || args[++at] : "";
      if (value === undefined) throw new CommandError(`${name}: -${letter}: option requires an argument`, 2);
      options.set(letter, value);
      if (letters.includes(`${letter}:`)) break;
    }
  }
  return [options, args.slice(at)];
}
