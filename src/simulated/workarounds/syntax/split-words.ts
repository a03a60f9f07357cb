import type { CommandNode } from "just-bash";
import { literal, textOf, variable, word } from "./nodes.ts";

/** Expands to nothing, after which just-bash takes the first argument for the command. */
const NO_NAME = word({
  type: "ParameterExpansion",
  parameter: "__none",
  operation: { type: "DefaultValue", word: literal(""), checkEmpty: true },
});

/** `$command` and `"$@"` are not split into words where they name the command. `for x` splits its arguments at blanks. */
export function splitWords(node: CommandNode): undefined {
  if (node.type === "For") node.words ??= [variable("@")];
  if (node.type !== "SimpleCommand" || !node.name || textOf(node.name) !== undefined) return;
  if (node.name.parts.some(({ type }) => type === "Glob")) return;
  node.args = [node.name, ...node.args];
  node.name = NO_NAME;
}
