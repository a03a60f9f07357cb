import { Pacer, wholeTurn } from "../../../pacer.ts";
import type { Namespace } from "../../namespace/namespace.ts";
import { emptyEdit, type LongPlan, planSteps, type Quota } from "./apply-plan.ts";
import type { Writer } from "./writer.ts";

/** Fewer operations than this take a few milliseconds. */
const LONG_PLAN = 1000;
/** Copying this many entries takes about as long as applying one operation. */
const ENTRIES_PER_OPERATION = 50;

export function isWorthACopy(writer: Writer, operations: number): boolean {
  return operations > Math.max(LONG_PLAN, writer.replica.namespace.tree.totals.entries / ENTRIES_PER_OPERATION);
}

/**
 * No reader may see half an edit, and a long one must not hold up the process. So it is applied in slices to a copy of
 * the namespace, which `applyPlan` then swaps in. Undefined if the namespace has changed meanwhile. A promise that the
 * plan yields is waited for. The caller closes the copy's tables.
 */
export async function applyOnCopy(writer: Writer, quota: Quota, plan: LongPlan): Promise<LongPlan["onCopy"]> {
  const replica = writer.replica.hold();
  const image = replica.namespace.image();
  const { tables } = replica.namespace;
  const { version } = tables;
  const { draft } = writer;
  const holds = (): boolean => !writer.ended && writer.draft === draft && tables.version === version;
  const edit = emptyEdit();
  const pacer = new Pacer();
  let copy: Namespace | undefined;
  let onCopy: LongPlan["onCopy"];
  try {
    await wholeTurn();
    copy = replica.namespace.copyFrom(image);
    await wholeTurn();
    const steps = planSteps(writer, copy, quota, plan, edit);
    while (holds()) {
      while (!pacer.isDue) {
        const { done, value } = steps.next();
        if (done) {
          onCopy = { copy, edit, holds };
          return onCopy;
        }
        if (!(value instanceof Promise)) continue;
        await value;
        break;
      }
      await pacer.pause();
    }
    return undefined;
  } finally {
    if (!onCopy) copy?.tables.close();
    replica.release();
  }
}
