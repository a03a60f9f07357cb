import type { ScriptNode, StatementNode } from "just-bash";
import { command, nameOf, nodesOf, statement } from "./nodes.ts";

/** After `exec > >(tee log)` all output is lost. So the rest of the script becomes a subshell with that redirection. */
export function scopeLogging(script: ScriptNode): void {
  const groups = script.statements
    .flatMap(({ pipelines }) => pipelines[0]?.commands[0] ?? [])
    .filter((node) => node.type === "Group");
  for (const statements of [script.statements, ...groups.map(({ body }) => body)]) scopeRest(statements);
}

function scopeRest(statements: StatementNode[]): void {
  for (let at = statements.length - 1; at >= 0; at--) {
    const node = statements[at]?.pipelines[0]?.commands[0];
    if (node?.type !== "SimpleCommand" || nameOf(node) !== "exec" || node.args.length > 0) continue;
    if (!nodesOf(node.redirections).some((inner) => (inner as { direction?: string }).direction === "output")) continue;
    const body = [statement(command(":")), ...statements.splice(at + 1)];
    statements[at] = statement({ type: "Subshell", body, redirections: node.redirections });
  }
}
