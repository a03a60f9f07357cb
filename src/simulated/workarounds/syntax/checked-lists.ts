import type { CommandNode, StatementNode } from "just-bash";
import { bodiesOf, command, helper, type Node, nameOf, statement, unchecked, variable } from "./nodes.ts";

function asCondition(node: CommandNode): CommandNode {
  const clauses = [{ condition: [statement(node)], body: [statement(command(":"))] }];
  return { type: "If", clauses, elseBody: [unchecked(helper("status", variable("?")))], redirections: [] };
}

/** Under `set -e`, a failure inside `f` ends the script even in `f || x` or `! f`. It does not in `if f`. */
export function spareCheckedLists(nodes: Node[]): void {
  const functions = nodes.flatMap((node) =>
    node.type === "FunctionDef" ? (node as Node & { name: string }).name : [],
  );
  for (const { pipelines } of nodes.filter((node): node is StatementNode => node.type === "Statement")) {
    for (const [index, { commands, negated }] of pipelines.entries()) {
      const [only] = commands;
      if (!only || commands.length > 1 || (index === pipelines.length - 1 && !negated)) continue;
      // `(exit 3)` only sets a status, and a pause in a loop must leave no trace.
      if (
        only.type === "Subshell" &&
        only.body.length === 1 &&
        nameOf(only.body[0]?.pipelines[0]?.commands[0]) === "exit"
      )
        continue;
      if (bodiesOf(only) || functions.includes(nameOf(only) ?? "")) commands[0] = asCondition(only);
    }
  }
}
