import { modeAfter } from "../commands/files/mode-notation.ts";
import { CommandError } from "../steps/errors.ts";
import type { Shell } from "../steps/shell.ts";
import { optionsOf } from "./options.ts";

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

/** just-bash's leaves `OPTARG` empty where bash unsets it, and words its errors otherwise. */
export async function getopts(shell: Shell, args: string[]): Promise<number> {
  if (args.length < 2) throw new CommandError("getopts: usage: getopts optstring name [arg ...]", 2);
  const { env } = shell.state;
  const result = await shell.interpreter.runCommand(
    "getopts",
    args.length === 2 ? [...args, ...shell.variables.positional] : args,
    [],
    "",
    true,
  );
  const [letters = "", name = ""] = args;
  if (env.get("OPTARG") === "" && !letters.includes(`${env.get(name)}:`)) env.delete("OPTARG");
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
