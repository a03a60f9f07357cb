import type { CommandNode, StatementNode } from "just-bash";
import { HELPER_PATH, helper, literal, type Node, nameOf, pipeline, variable } from "./nodes.ts";
import type { Task } from "./rewrite.ts";

/** Stands in for `$!`. A job has ended by the time it has a number, so its last three digits are the exit code. */
const JOB = "__job";

/** `&` runs its command at once and in the same shell, so that its `cd` lasts, and its failure sets off `set -e`. */
export function finishJobs(nodes: Node[]): void {
  for (const node of nodes as (StatementNode | { type: "ParameterExpansion"; parameter: string })[]) {
    if (node.type === "ParameterExpansion" && node.parameter === "!") node.parameter = JOB;
    if (node.type !== "Statement" || !node.background) continue;
    const job: CommandNode = { type: "Subshell", body: [{ ...node, background: false }], redirections: [] };
    const done = (): StatementNode["pipelines"][number] => pipeline(helper("job", variable("?")));
    Object.assign(node, { pipelines: [pipeline(job), done(), done()], operators: ["&&", "||"], background: false });
  }
}

/** `wait` always succeeds. */
export function waitForJob(node: CommandNode): undefined {
  if (node.type !== "SimpleCommand" || nameOf(node) !== "wait") return;
  node.args = [literal("wait"), ...node.args];
  node.name = literal(HELPER_PATH);
}

export function jobTasks(): Record<string, Task> {
  let count = 0;
  return {
    async job([status], { env }) {
      env.set(JOB, String(++count * 1000 + Number(status)));
      return 0;
    },
    wait: async (args) => Number(args.at(-1)) % 1000 || 0,
  };
}
