import { quoted } from "../../provider/script-text.ts";
import { CommandError } from "../steps/errors.ts";
import type { Shell } from "../steps/shell.ts";
import { compareText } from "../words/glob.ts";
import { ALIAS_PREFIX } from "../workarounds/internals.ts";
import { forEach } from "./for-each.ts";
import { optionsOf } from "./options.ts";

export function aliasNames({ state }: Shell): string[] {
  const keys = [...state.env.keys()].filter((key) => key.startsWith(ALIAS_PREFIX));
  return keys.map((key) => key.slice(ALIAS_PREFIX.length)).sort(compareText);
}

export function aliasDefinition(name: string, text: string): string {
  return `alias ${name}=${quoted(text)}`;
}

/** just-bash's lacks `-p`, and prints a quote so that it cannot be read again. */
export function alias(shell: Shell, args: string[]): Promise<number> {
  const [options, operands] = optionsOf("alias", args, "p");
  const listed = options.has("p") || operands.length === 0 ? aliasNames(shell) : [];
  return forEach(shell, [...listed, ...operands], (operand) => {
    const [, name = operand, given] = /^(.+?)=(.*)$/s.exec(operand) ?? [];
    if (given !== undefined) {
      if (/[\s/$`'"\\;&|<>()]/.test(name)) throw new CommandError(`alias: \`${name}': invalid alias name`);
      return shell.state.env.set(ALIAS_PREFIX + name, given);
    }
    const text = shell.state.env.get(ALIAS_PREFIX + name);
    if (text === undefined) throw new CommandError(`alias: ${name}: not found`);
    return shell.print(`${aliasDefinition(name, text)}\n`);
  });
}

export function unalias(shell: Shell, args: string[]): Promise<number> {
  const [options, names] = optionsOf("unalias", args, "a");
  if (!options.has("a") && names.length === 0)
    throw new CommandError("unalias: usage: unalias [-a] name [name ...]", 2);
  return forEach(shell, options.has("a") ? aliasNames(shell) : names, (name) => {
    if (!shell.state.env.delete(ALIAS_PREFIX + name)) throw new CommandError(`unalias: ${name}: not found`);
  });
}
