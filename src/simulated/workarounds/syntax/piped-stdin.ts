import type { PipelineNode } from "just-bash";
import { group, statement, textOf } from "./nodes.ts";

/** `if`, `for` and `case` do not get a pipe's data, as a group does. And `< /dev/stdin` fails, where it changes nothing. */
export function pipedStdin({ commands }: PipelineNode): void {
  for (const [index, node] of commands.entries()) {
    node.redirections = node.redirections.filter(
      ({ fd, operator, target }) => !(operator === "<" && !fd && textOf(target) === "/dev/stdin"),
    );
    if (index > 0 && ["If", "For", "CStyleFor", "Case"].includes(node.type)) commands[index] = group(statement(node));
  }
}
