import type { CommandNode } from "just-bash";
import { bodiesOf, literal, nameOf, redirection, textOf } from "./nodes.ts";

function mergesStderr({ redirections }: CommandNode): boolean {
  const last = redirections.findLast(({ operator }) => operator.includes(">"));
  return last !== undefined && (last.operator.startsWith("&>") || (last.fd === 2 && textOf(last.target) === "1"));
}

function mergeInside(node: CommandNode): void {
  for (const { commands } of (bodiesOf(node) ?? []).flat().flatMap(({ pipelines }) => pipelines)) {
    const last = commands.at(-1);
    const isPlain =
      last?.type === "SimpleCommand" ? last.name && nameOf(last) !== "exec" : last?.type !== "FunctionDef";
    if (last && isPlain) last.redirections.unshift(redirection(2, ">&", literal("1")));
  }
}

/** A compound command's stderr is joined to its stdout at the end, out of order. So each command inside joins its own. */
export function mergedStderr(node: CommandNode): undefined {
  if (mergesStderr(node)) mergeInside(node);
}
