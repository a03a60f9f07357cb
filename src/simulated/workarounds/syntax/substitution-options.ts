import type { CommandNode } from "just-bash";
import { command, type Node, nameOf, type Part, statement } from "./nodes.ts";

/** `$(...)` shares its options with the script: it stops under the script's `set -e`, and its own `set` outlasts it. */
export function scopeOptions(nodes: Node[]): void {
  const names = nodes.map((node) => nameOf(node as CommandNode));
  if (!names.includes("set") && !names.includes("shopt")) return;
  const functions = nodes.flatMap((node) =>
    node.type === "FunctionDef" ? (node as Node & { name: string }).name : [],
  );
  for (const node of nodes as Part[]) {
    if (node.type !== "CommandSubstitution") continue;
    const { statements } = node.body;
    const first = statements[0]?.pipelines[0]?.commands[0];
    if (statements.length <= 1 && first?.type === "SimpleCommand" && !functions.includes(nameOf(first) ?? "")) continue;
    const body = [statement(command("set", "+e")), ...statements];
    node.body.statements = [statement({ type: "Subshell", body, redirections: [] })];
  }
}
