import type { Shell } from "../steps/shell.ts";
import { doubleQuoted, needsQuotes } from "../words/quote.ts";
import { asWritten } from "../workarounds/hidden-text.ts";
import type { Attribute, FunctionNode } from "../workarounds/internals.ts";

/** The letters of `declare`, in the order in which bash lists them. */
export const LETTERS: ReadonlyMap<string, Attribute> = new Map([
  ["A", "associativeArrays"],
  ["i", "integerVars"],
  ["n", "namerefs"],
  ["r", "readonlyVars"],
  ["x", "exportedVars"],
  ["l", "lowercaseVars"],
  ["u", "uppercaseVars"],
] as const);

export function attributesOf({ variables }: Shell, name: string): string {
  const letters = [...LETTERS].flatMap(([letter, attribute]) => (variables.has(attribute, name) ? letter : []));
  return (variables.isArray(name) && letters[0] !== "A" ? "a" : "") + letters.join("");
}

/** What `declare -p` prints for a variable, if there is one. */
export function declarationOf(
  shell: Shell,
  name: string,
  quote: (text: string) => string = doubleQuoted,
): string | undefined {
  const { variables } = shell;
  const letters = attributesOf(shell, name);
  const start = `declare -${letters || "-"} ${name}`;
  if (variables.isArray(name)) {
    const items = variables
      .entries(name)
      .map(([key, value]) => `[${needsQuotes(key) ? doubleQuoted(key) : key}]=${doubleQuoted(shell.inLocale(value))}`);
    if (items.length === 0 && variables.has("declaredVars", name)) return start;
    return `${start}=(${items.join(" ")}${letters.startsWith("A") && items.length > 0 ? " " : ""})`;
  }
  const value = letters.includes("n") ? shell.state.env.get(name) : variables.get(name);
  if (value !== undefined) return `${start}=${quote(shell.inLocale(value))}`;
  return letters || variables.has("declaredVars", name) ? start : undefined;
}

/** A function as text that defines it again. Bash prints it from its tree, and this from its source. */
export function definitionOf(shell: Shell, { name, body, redirections }: FunctionNode): string {
  const statements = body.type === "Group" || body.type === "Subshell" ? body.body : [];
  const lines = statements.map(({ sourceText = "" }) => asWritten(sourceText));
  const isWhole =
    lines.length > 0 &&
    redirections.length + body.redirections.length === 0 &&
    !lines.some((line) => /(?<!<)<<(?!<)/.test(line));
  const isPlain = statements.every(({ pipelines }) =>
    pipelines.every(({ commands }) => commands.every(({ type }) => type === "SimpleCommand")),
  );
  if (
    !isWhole ||
    !isPlain ||
    body.type !== "Group" ||
    lines.some((line) => /[<>\n]|\s\s|[^|\s]\||\|[^|\s]/.test(line))
  ) {
    const how = isWhole ? "is laid out as it was written" : "lacks its redirections and here-documents";
    shell.notice(`bash: printing a function as bash does is not supported in this simulated shell: ${name} ${how}`);
  }
  const text = lines
    .map((line, index) => (index === lines.length - 1 || line.endsWith("&") ? line : `${line};`))
    .join("\n    ");
  return `${name} () \n{ \n    ${body.type === "Group" ? text : `( ${text} )`}\n}\n`;
}
