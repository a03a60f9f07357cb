import { assignList, type Declared, expandList } from "../steps/assignments.ts";
import { asCommand, CommandError, ShellError } from "../steps/errors.ts";
import type { Shell } from "../steps/shell.ts";
import { NAME } from "../steps/variables.ts";
import { referenceOf } from "../words/parameters.ts";
import { respell } from "../workarounds/respell.ts";
import { forEach } from "./for-each.ts";
import { attributesOf, declarationOf, definitionOf, LETTERS } from "./listing.ts";
import { optionsOf } from "./options.ts";

export const DECLARERS: readonly string[] = ["declare", "typeset", "local", "export", "readonly"];

/** `declare` and its like. just-bash's `local` ignores `-A`, `-i` and `-r`, and each of them misreads a list. */
export async function declare(shell: Shell, command: string, args: (string | Declared)[]): Promise<number> {
  const { variables } = shell;
  const scope = variables.scopes.at(-1);
  if (command === "local" && !scope) throw new CommandError("local: can only be used in a function");
  const count = args.findIndex((arg) => typeof arg !== "string" || !/^[-+]./.test(arg));
  const flags = args.slice(0, count < 0 ? undefined : count) as string[];
  const operands = args.slice(flags.length);
  const known = command === "export" ? "fnp" : command === "readonly" ? "aAfp" : "aAfFgilnprux";
  const lettersOf = (sign: string): string => {
    const given = flags.filter((flag) => flag[0] === sign && flag !== "--").map((flag) => `-${flag.slice(1)}`);
    return [...optionsOf(command, given, known)[0].keys()].join("");
  };
  let [on, off] = [lettersOf("-"), lettersOf("+")];
  if (command === "export") [on, off] = on.includes("n") ? [on.replace("n", ""), "x"] : [`${on}x`, ""];
  if (command === "readonly") on += "r";
  const onlyMarks = command === "export" || command === "readonly";

  const names = operands.map((operand) => (typeof operand === "string" ? operand : operand.target));
  if (/f/i.test(on)) return declareFunctions(shell, command, on, off, names);
  if (operands.length === 0 || (on.includes("p") && !onlyMarks)) {
    const wanted = [...on.replace(/[pg]/g, "")];
    const all = command === "local" ? [...(scope?.keys() ?? [])].sort() : variables.names();
    const listed =
      names.length > 0
        ? names
        : all.filter((name) => wanted.every((letter) => attributesOf(shell, name).includes(letter)));
    return forEach(shell, listed, (name) => {
      const line = declarationOf(shell, name);
      if (!line) throw new CommandError(`${command}: ${name}: not found`);
      return shell.print(`${line}\n`);
    });
  }
  return forEach(shell, operands, async (operand) => {
    if (operand === "-" && command === "local") {
      shell.optionsToRestore ??= { ...shell.state.options };
      return;
    }
    const declared = typeof operand === "string" ? fromText(operand) : operand;
    const { target, value } = declared;
    const name = target.replace(/\[.*\]$/s, "");
    if (!NAME.test(name))
      throw new CommandError(
        `${command}: \`${typeof operand === "string" ? operand : target}': not a valid identifier`,
      );
    const isList = typeof value === "string" && /^\(.*\)$/s.test(value) && (/a/i.test(on) || variables.isArray(name));
    const given = isList ? await listIn(shell, value) : value;
    await asCommand(onlyMarks ? "" : command, async () => {
      const outermost = on.includes("g") ? variables.scopes.find((each) => each.has(name)) : undefined;
      const work = (): Promise<void> => apply(shell, name, { ...declared, value: given }, on, off);
      if (scope && !on.includes("g") && !onlyMarks) variables.shadow(name, scope);
      await (outermost ? variables.uncovering(name, outermost, work) : work());
    });
  });
}

function fromText(text: string): Declared {
  const [, target = text, plus, value] = /^(\w+(?:\[.*?\])?)(\+?)=(.*)$/s.exec(text) ?? [];
  return { target, appends: plus === "+", value };
}

/** The items of `declare -a "a=(1 2)"`, which bash reads once more. */
async function listIn(shell: Shell, text: string): Promise<Declared["value"]> {
  const node = (await shell.run.parser.script(respell(`list=${text}`))).statements[0]?.pipelines[0]?.commands[0];
  return expandList(shell, (node?.type === "SimpleCommand" && node.assignments[0]?.array) || []);
}

async function apply(
  shell: Shell,
  given: string,
  { target, appends, value }: Declared,
  on: string,
  off: string,
): Promise<void> {
  const { variables, state } = shell;
  const name = `${on}${off}`.includes("n") ? given : variables.resolve(given).name;
  // It is exported even if the assignment is refused.
  if (on.includes("x")) variables.mark("exportedVars", name);
  if (value !== undefined || off.includes("r")) variables.checkWritable(name);
  if (on.includes("A") && state.arrays.get(name)?.kind === "indexed")
    throw new ShellError(`${name}: cannot convert indexed to associative array`);
  if (on.includes("a") && variables.has("associativeArrays", name))
    throw new ShellError(`${name}: cannot convert associative to indexed array`);
  if (on.includes("n") && value === name) throw new ShellError(`${name}: nameref variable self references not allowed`);
  const isNew = !state.env.has(name) && !state.arrays.has(name);
  for (const [letter, attribute] of LETTERS) {
    const isUndone = off.includes(letter) || on.includes({ l: "u", u: "l" }[letter] ?? "-");
    if (isUndone || (on.includes(letter) && letter !== "r")) variables.mark(attribute, name, !isUndone);
  }
  if (/a/i.test(on)) variables.toArray(name);
  if (isNew || value !== undefined) variables.mark("declaredVars", name, value === undefined);
  if (Array.isArray(value)) assignList(shell, name, value, appends);
  else if (value !== undefined && on.includes("n")) state.env.set(name, value);
  else if (value !== undefined) variables.set(given, value, (await referenceOf(shell, target)).key, appends);
  if (on.includes("r")) variables.mark("readonlyVars", name);
}

function declareFunctions(shell: Shell, command: string, on: string, off: string, names: string[]): Promise<number> {
  const { functions } = shell.state;
  return forEach(shell, names.length > 0 ? names : [...functions.keys()].sort(), (name) => {
    const node = functions.get(name);
    if (!node && (command === "export" || command === "readonly"))
      throw new CommandError(`${command}: ${name}: not a function`);
    if (!node) return false;
    const letters = (shell.readonlyFunctions.has(name) ? "r" : "") + (shell.exportedFunctions.has(name) ? "x" : "");
    if (names.length > 0 && /[xr]/.test(on + off)) {
      if (on.includes("r")) shell.readonlyFunctions.add(name);
      if (on.includes("x")) shell.exportedFunctions.add(name);
      if (off.includes("x")) shell.exportedFunctions.delete(name);
      return true;
    }
    if ([..."rx"].some((letter) => on.includes(letter) && !letters.includes(letter))) return true;
    const declaration = `declare -f${letters} ${name}\n`;
    if (on.includes("F")) return shell.print(names.length > 0 ? `${name}\n` : declaration);
    return shell.print(definitionOf(shell, node) + (letters && names.length === 0 ? declaration : ""));
  });
}

/** just-bash's takes a negative subscript for a count of elements, and leaves the attributes. */
export function unset(shell: Shell, args: string[]): Promise<number> {
  const [options, names] = optionsOf("unset", args, "fnv");
  const { variables, state } = shell;
  return forEach(shell, names, (text) =>
    asCommand("unset", async () => {
      const isVariable = state.env.has(text) || state.arrays.has(text);
      if (options.has("f") || (options.size === 0 && !isVariable && state.functions.has(text))) {
        if (shell.readonlyFunctions.has(text)) throw new ShellError(`${text}: cannot unset: readonly function`);
        state.functions.delete(text);
        shell.exportedFunctions.delete(text);
      } else if (!/^[A-Za-z_]\w*(?:\[.+\])?$/s.test(text)) {
        if (options.has("v")) throw new ShellError(`\`${text}': not a valid identifier`);
      } else if (/\[[@*]\]$/.test(text)) variables.clearArray(text.slice(0, -3));
      else {
        const { name, key } = await referenceOf(shell, text);
        variables.unset(options.has("n") ? { name } : variables.resolve(name, key));
      }
    }),
  );
}
