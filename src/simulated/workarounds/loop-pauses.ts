import type { Bash, StatementNode } from "just-bash";

const LOOPS = ["For", "CStyleFor", "While", "Until"];

/** Calls the filesystem, yet leaves `$?`, `$_` and PIPESTATUS as they were, and shows under neither `set -e` nor `-x`. */
const PAUSE = "(exit) 2>/dev/null && (exit) 2>/dev/null";

/**
 * The filesystem is the only place where a script can be made to wait, and a loop of builtins never calls it: no timer
 * would fire, so no abort would be seen and no lease renewed. So a turn of a loop starts with a call when one is due.
 */
export function addLoopPauses(bash: Bash, isDue: () => boolean): void {
  let pause: StatementNode[] | undefined;

  function withPause(body: StatementNode[]): StatementNode[] {
    pause ??= bash.transform(PAUSE).ast.statements.map((statement) => ({ ...statement, sourceText: undefined }));
    return [...pause, ...body];
  }

  function visit(node: unknown): void {
    if (typeof node !== "object" || node === null) return;
    for (const child of Object.values(node)) visit(child);
    const { type, body } = node as { type: string; body: StatementNode[] };
    if (LOOPS.includes(type)) Object.defineProperty(node, "body", { get: () => (isDue() ? withPause(body) : body) });
  }

  bash.registerTransformPlugin({
    name: "loop-pauses",
    transform({ ast }) {
      visit(ast);
      return { ast };
    },
  });
}
