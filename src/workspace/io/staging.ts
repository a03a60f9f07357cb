import { hasCode } from "../../errors.ts";
import { applyOnCopy, isWorthACopy } from "../../storage/log/writer/apply-on-copy.ts";
import type { LongPlan, Plan } from "../../storage/log/writer/apply-plan.ts";
import { Staging } from "../../storage/log/writer/staging.ts";
import type { Writer } from "../../storage/log/writer/writer.ts";
import type { CallContext, CommitLabel } from "../mount/call-context.ts";

/** A plan that may be long. */
export interface StagedPlan extends Pick<LongPlan, "steps"> {
  /** About how many it has. */
  operations: number;
  /** For one that is still coming in. It is begun on a copy meanwhile. */
  arrived?: Promise<void>;
  /** Called at the moment of the edit, which it may refuse by throwing. */
  check?(): void;
}

/** When commits and checkpoints that were under way have spoiled this many, the plan is applied without a pause. */
const TRIES_ON_A_COPY = 3;

/**
 * Runs `work`, which uploads data unseen and then applies the plan that names it, as one edit. Data that no plan has
 * taken is removed again. `call` and `path` name the call if the mount is read-only.
 */
export function stage(
  context: CallContext,
  { call, path, label }: { call: string; path: string; label?: string },
  work: (
    staging: Staging,
    apply: (plan: Plan | StagedPlan, label?: CommitLabel) => Promise<void>,
    writer: Writer,
  ) => Promise<void>,
): Promise<void> {
  return context.withTenure(call, path, async ({ writer }) => {
    const letLeaseLapse = context.log.keepLease(context.batch?.kind);
    const staging = new Staging(writer, context.policy);
    let taken = false;
    async function apply(given: Plan | StagedPlan, own?: CommitLabel): Promise<void> {
      await staging.drain();
      const plan: LongPlan = {
        *steps(editor, edit) {
          if (typeof given === "function") given(editor, edit);
          else yield* given.steps(editor, edit);
          yield* staging.addTo(edit);
        },
      };
      const { operations = 0, check, arrived } = typeof given === "function" ? {} : given;
      const edit = (): Promise<void> =>
        context.withTenure(call, path, () => {
          check?.();
          const before = writer.draft.operations.length;
          const committed = context.apply(writer, plan, label === undefined ? own : { text: label });
          taken = writer.draft.operations.length > before;
          return committed;
        });
      const tryOnCopy = async (tries: number): Promise<void> => {
        for (let left = tries; left > 0 && !plan.onCopy && !writer.ended; left--) {
          plan.onCopy = await applyOnCopy(writer, context.policy(), plan);
        }
      };
      if (!isWorthACopy(writer, operations)) return edit();
      try {
        // The failure of what arrives is the cause of any other.
        if (arrived) await context.withTenure(call, path, () => tryOnCopy(1)).finally(() => arrived);
        await context.withTenure(call, path, () => tryOnCopy(1));
        // On a busy mount the other calls wait, which is better than that every mount of the process does.
        await (plan.onCopy ? edit() : context.inTurn(() => tryOnCopy(TRIES_ON_A_COPY), edit));
      } finally {
        plan.onCopy?.copy.tables.close();
      }
    }
    try {
      await work(staging, apply, writer);
      if (!taken) await staging.discard();
    } catch (error) {
      const discarded = taken ? undefined : staging.discard();
      if (!hasCode(error, "EIO")) await discarded;
      throw error;
    } finally {
      staging.close();
      letLeaseLapse();
    }
  });
}
