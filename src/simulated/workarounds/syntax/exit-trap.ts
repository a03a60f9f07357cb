import type { CommandNode, StatementNode } from "just-bash";
import {
  assignment,
  command,
  group,
  helper,
  literal,
  type Node,
  nameOf,
  nodesOf,
  statement,
  unchecked,
  variable,
} from "./nodes.ts";

/** Holds the handler. It is set only where something will run it. */
export const EXIT_HANDLER = "__exit_handler";
const STATUS = "__exit_status";

const isOwnShell = ({ type }: Node): boolean => type === "Subshell" || type === "Script";

function setsTrap(body: StatementNode[]): boolean {
  return nodesOf(body, (node) => !isOwnShell(node)).some((node) => nameOf(node as CommandNode) === "trap");
}

/**
 * just-bash has no `trap`. The last stage of a pipeline is the one place that both keeps its variables, under
 * `lastpipe`, and outlives `exit` and `set -e`. So the body runs there, and the handler after it.
 */
function withHandler(body: StatementNode[]): StatementNode[] {
  const lastpipe = (flag: string): StatementNode => statement(command("shopt", flag, "lastpipe"));
  return [
    statement(assignment(EXIT_HANDLER, literal(":"))),
    lastpipe("-s"),
    unchecked(helper("pass"), group(lastpipe("-u"), ...body)),
    statement(assignment(STATUS, variable("?"))),
    unchecked(helper("status", variable(STATUS))),
    unchecked(command("eval", variable(EXIT_HANDLER))),
    unchecked(helper("status", variable(STATUS))),
  ];
}

/** Lets each shell among `nodes` that sets a trap run it. */
export function addExitTraps(nodes: Node[]): void {
  if (!nodes.some((node) => nameOf(node as CommandNode) === "trap")) return;
  for (const node of nodes.filter(isOwnShell)) {
    const shell = node as Node & Record<"body" | "statements", StatementNode[]>;
    const key = node.type === "Script" ? "statements" : "body";
    if (setsTrap(shell[key])) shell[key] = withHandler(shell[key]);
  }
}
