import { CommandError } from "../steps/errors.ts";
import type { Shell } from "../steps/shell.ts";
import { LETTERS, type OptionSet, SET_OPTIONS, SHOPT_OPTIONS } from "../steps/shell-options.ts";
import { runBuiltin } from "../steps/simple-command.ts";
import { Refusal } from "../workarounds/notices.ts";
import { declare } from "./declare.ts";
import { forEach } from "./for-each.ts";
import { optionsOf } from "./options.ts";

function commandFor(options: OptionSet, name: string, isOn: boolean): string {
  return options === SET_OPTIONS ? `set ${isOn ? "-" : "+"}o ${name}` : `shopt ${isOn ? "-s" : "-u"} ${name}`;
}

function change({ state }: Shell, options: OptionSet, name: string, isOn: boolean): void {
  const values = options.valuesIn(state);
  if (options.fixed.includes(name) && values[name] !== isOn) throw new Refusal(commandFor(options, name, isOn));
  values[name] = isOn;
}

function listing({ state }: Shell, options: OptionSet, names: string[], asCommands: boolean): string {
  const lineOf = (name: string, isOn = false): string =>
    asCommands ? commandFor(options, name, isOn) : `${name.padEnd(15)}\t${isOn ? "on" : "off"}`;
  return names.map((name) => `${lineOf(name, options.valuesIn(state)[name])}\n`).join("");
}

export async function set(shell: Shell, args: string[]): Promise<number> {
  if (args.length === 0) {
    await runBuiltin(shell, "set", []);
    return declare(shell, "declare", ["-f"]);
  }
  /** `-o` without a name asks for a listing. */
  const settings: [name: string | undefined, isOn: boolean][] = [];
  let at = 0;
  for (; /^(?:\+|-(?!-?$))/.test(args[at] ?? ""); at++) {
    const [sign, ...letters] = args[at] as string;
    for (const letter of letters) {
      if (letter === "r") throw new Refusal("a restricted shell");
      if (letter !== "o" && !LETTERS.has(letter)) throw new CommandError(`set: ${sign}${letter}: invalid option`, 2);
      const takesName = letter === "o" && /^[^-+]/.test(args[at + 1] ?? "");
      settings.push([takesName ? args[++at] : LETTERS.get(letter), sign === "-"]);
    }
  }
  for (const [name, isOn] of settings) {
    if (name === undefined) await shell.print(listing(shell, SET_OPTIONS, SET_OPTIONS.names, !isOn));
    else if (SET_OPTIONS.names.includes(name)) change(shell, SET_OPTIONS, name, isOn);
    else throw new CommandError(`set: ${name}: invalid option name`, 2);
  }
  const rest = args.slice(/^--?$/.test(args[at] ?? "") ? at + 1 : at);
  if (args[at] === "-") Object.assign(shell.state.options, { xtrace: false, verbose: false });
  if (args[at] === "--" || rest.length > 0) shell.variables.positional = rest;
  return 0;
}

export async function shopt(shell: Shell, args: string[]): Promise<number> {
  const [flags, names] = optionsOf("shopt", args, "opqsu");
  if (flags.has("s") && flags.has("u"))
    throw new CommandError("shopt: cannot set and unset shell options simultaneously");
  const options = flags.has("o") ? SET_OPTIONS : SHOPT_OPTIONS;
  const values = options.valuesIn(shell.state);
  const wanted = flags.has("s") || (flags.has("u") ? false : undefined);
  const show = (shown: string[]): unknown =>
    flags.has("q") || shell.print(listing(shell, options, shown, flags.has("p")));
  if (names.length === 0) await show(options.names.filter((name) => wanted === undefined || values[name] === wanted));
  return forEach(shell, names, async (name) => {
    if (!options.names.includes(name))
      throw new CommandError(`shopt: ${name}: invalid ${flags.has("o") ? "" : "shell "}option name`);
    if (wanted !== undefined) return change(shell, options, name, wanted);
    await show([name]);
    return values[name];
  });
}
