import { modeAfter } from "../commands/files/mode-notation.ts";
import { CommandError } from "../steps/errors.ts";
import type { Shell } from "../steps/shell.ts";
import { NAME } from "../steps/variables.ts";
import { optionsOf } from "./options.ts";

/** The variable in which just-bash's `getopts` leaves its answer. */
const FOUND_LETTER = "__GETOPTS_LETTER";

/** just-bash's moves every parameter, each time. */
export async function shift({ variables }: Shell, args: string[]): Promise<number> {
  const [count = "1"] = args[0] === "--" ? args.slice(1) : args;
  if (!/^[-+]?\d+$/.test(count)) throw new CommandError(`shift: ${count}: numeric argument required`);
  if (Number(count) < 0) throw new CommandError(`shift: ${count}: shift count out of range`);
  const { list, shifted } = variables.parameters;
  if (shifted + Number(count) > list.length) return 1;
  variables.parameters = { list, shifted: shifted + Number(count) };
  return 0;
}

/** just-bash's ignores its variable's attributes, leaves `OPTARG` empty where bash unsets it, and words errors otherwise. */
export async function getopts(shell: Shell, [letters = "", name, ...given]: string[]): Promise<number> {
  if (name === undefined) throw new CommandError("getopts: usage: getopts optstring name [arg ...]", 2);
  const { state, variables } = shell;
  const { env } = state;
  const words = given.length > 0 ? given : variables.positional;
  const result = await shell.interpreter.runCommand("getopts", [letters, FOUND_LETTER, ...words], [], "", true);
  const letter = env.get(FOUND_LETTER) ?? "?";
  env.delete(FOUND_LETTER);
  if (env.get("OPTARG") === "" && !letters.includes(`${letter}:`)) env.delete("OPTARG");
  if (!NAME.test(name)) throw new CommandError(`getopts: \`${name}': not a valid identifier`);
  if (variables.has("readonlyVars", name)) throw new CommandError(`${name}: readonly variable`, 2);
  variables.set(name, letter);
  const stderr = env.get("OPTERR") === "0" ? "" : result.stderr.replace(/^bash/, () => env.get("0") ?? "bash");
  return shell.emit({ ...result, stderr });
}

export async function umask(shell: Shell, args: string[]): Promise<number> {
  const [options, [mask]] = optionsOf("umask", args, "pS");
  if (mask !== undefined) {
    if (/^\d/.test(mask) && !/^[0-7]+$/.test(mask)) throw new CommandError(`umask: ${mask}: octal number out of range`);
    if (!/^(?:\d+|(?:[ugoa]*[-+=][rwx]*,?)+)$/.test(mask))
      throw new CommandError(`umask: \`${mask}': invalid symbolic mode`);
    shell.umask =
      (/^\d/.test(mask) ? Number.parseInt(mask, 8) : ~modeAfter(mask, ~shell.umask & 0o777, false, 0)) & 0o777;
    return 0;
  }
  const allowed = [..."ugo"].map(
    (who, index) => `${who}=${[..."rwx"].filter((_, bit) => !(shell.umask & (0o400 >> (3 * index + bit)))).join("")}`,
  );
  await shell.print(
    `${options.has("p") ? "umask " : ""}${options.has("S") ? allowed.join() : shell.umask.toString(8).padStart(4, "0")}\n`,
  );
  return 0;
}
