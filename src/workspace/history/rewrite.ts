import type { CallContext } from "../mount/call-context.ts";
import type { CloseHooks } from "../mount/close-hooks.ts";
import type { MergeResult } from "../types.ts";
import { applyMerge, type MergeJob, type MergeRequest } from "./merge/apply.ts";

// Machine rule 7: what a restore, a revert and a merge owe to running programs. The caller has saved the background's work.

/** Hooks may commit before `work`, which must therefore make its plan itself. */
export function rewrite<T>(
  context: CallContext,
  hooks: CloseHooks,
  changedPaths: () => Promise<string[]>,
  work: () => Promise<T>,
): Promise<T> {
  if (!concerns(context, hooks)) return work();
  return hooks.aroundRewrite(changedPaths, work, (error) => context.log.store.background.failed("service", error));
}

export async function rewriteByMerge(
  context: CallContext,
  hooks: CloseHooks,
  options: MergeRequest,
  job: MergeJob,
): Promise<MergeResult> {
  const merge = async (): Promise<MergeResult> => (await applyMerge(context, options, job)).result;
  if (options.dryRun || !concerns(context, hooks)) return merge();
  // Nobody is stopped for a merge that will not be made.
  const { result, isStopped } = await applyMerge(context, { ...options, dryRun: true }, job);
  if (isStopped) return result;
  const paths = new Set(result.changes.filter(({ type }) => type !== "directory").map(({ path }) => path));
  return rewrite(context, hooks, async () => [...paths], merge);
}

function concerns(context: CallContext, hooks: CloseHooks): boolean {
  return hooks.have("beforeRewrite") && !context.policy().readonly;
}
