import type { PipelineNode } from "just-bash";
import type { CommandBoundary } from "../command-boundary.ts";
import { HELPER, HELPER_PATH, nameOf, textOf } from "./nodes.ts";

/** Those of soft-redirections.ts and capture-bytes.ts. */
const FILE_TARGET = /^(?:9\d\d|\/dev\/null|\/dev\/fd\/255)$/;

/**
 * Tells the boundary, as each command starts, where it stands: just-bash does not. Bytes that go straight to a pipe or
 * file are safe as they are, which spares a large file the stand-ins. The interpreter reads `args` just before the call.
 */
export function markPlaces({ commands }: PipelineNode, boundary: CommandBoundary): void {
  for (const [index, node] of commands.entries()) {
    if (node.type !== "SimpleCommand") continue;
    const { args, redirections } = node;
    const [stdout, stderr] = [1, 2].map((wanted) =>
      redirections.findLast(({ fd, operator }) => operator.includes(">") && (fd ?? 1) === wanted),
    );
    const place = {
      name: nameOf(node) === HELPER_PATH ? HELPER : nameOf(node),
      isDirect: stdout ? FILE_TARGET.test(textOf(stdout.target) ?? "") : index < commands.length - 1,
      hasStdin:
        index > 0 ||
        redirections.some(
          ({ fd, operator, target }) => operator.startsWith("<") && !fd && textOf(target) !== "/dev/null",
        ),
      isMerged: stderr !== undefined && stderr === redirections.at(-1) && textOf(stderr.target) === "1",
    };
    Object.defineProperty(node, "args", {
      get() {
        boundary.next = place;
        return args;
      },
    });
  }
}
