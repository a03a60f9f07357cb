import { logCaught } from "../../../debug.ts";
import { FsError } from "../../../errors.ts";
import { LIMITS } from "../../../limits.ts";
import { finishNow } from "../../../pacer.ts";
import type { Placement } from "../../blocks/block.ts";
import type { Editor } from "../../namespace/edits.ts";
import type { Namespace } from "../../namespace/namespace.ts";
import type { Extent } from "../../namespace/operations.ts";
import { tooManyEntries } from "../../namespace/subtree.ts";
import type { Totals } from "../../namespace/tree.ts";
import type { Replica } from "../replay/replica.ts";
import { Chunker } from "./chunker.ts";
import type { Edit } from "./draft.ts";
import type { Writer } from "./writer.ts";

/** Turns one call into operations. It may add to `edit` the data that they need. */
export type Plan = (editor: Editor, edit: Edit) => void;

export interface Quota {
  bytes: number;
  files: number;
}

const NAMES_BESIDE_FILES = 10_000;
const NAMES_PER_FILE = 4;

/** A plan of many operations, which yields wherever it may be paused. It may be run more than once. */
export interface LongPlan {
  steps(editor: Editor, edit: Edit): Generator<unknown, void>;
  /** What it came to on a copy of the namespace, and whether that still holds. */
  onCopy?: { copy: Namespace; edit: Edit; holds(): boolean };
}

/** Applies all of a plan to the writer's replica and next commit, or none of it. Returns whether anything changed. */
export function applyPlan(writer: Writer, quota: Quota, plan: Plan | LongPlan, isTagged = false): boolean {
  const { namespace } = writer.replica;
  const onCopy = typeof plan !== "function" && plan.onCopy?.holds() ? plan.onCopy : undefined;
  const edit = onCopy?.edit ?? emptyEdit();
  if (onCopy) namespace.takeOver(onCopy.copy, edit.operations);
  else namespace.atomically(() => finishNow(planSteps(writer, namespace, quota, plan, edit)));
  if (edit.operations.length > 0) writer.draft.add(edit, isTagged);
  return edit.operations.length > 0;
}

/** Applies a plan to `namespace`, which is the writer's or a copy of that, and fills `edit`. */
export function* planSteps(
  writer: Writer,
  namespace: Namespace,
  quota: Quota,
  plan: Plan | LongPlan,
  edit: Edit,
): Generator<unknown, void> {
  const { draft, replica } = writer;
  const { runtime, tuning } = writer.store;
  const { tree, locations } = namespace;
  const before = { ...tree.totals };
  let reused: Placement[] = [];

  const store: Editor["store"] = (bytes, appendTo) => {
    const growing = appendTo === undefined ? undefined : draft.growing(appendTo, bytes.length);
    if (growing && growing.bytes.length + bytes.length <= tuning.blockBytes) {
      edit.chunks.set(growing.chunk, Buffer.concat([growing.bytes, bytes]));
      return [[growing.chunk, bytes.length]];
    }
    const chunker = new Chunker(tree, tuning.blockBytes);
    return [...chunker.push(bytes), ...chunker.flush()].map(([chunk, copy]): Extent => {
      edit.chunks.set(chunk, copy);
      return [chunk, copy.length];
    });
  };
  // A chunk loses its place with its last file, here and in a replay, so this commit must be able to place it again.
  const reuse: Editor["reuse"] = (chunks) => {
    const placed: number[] = [];
    for (const chunk of chunks) {
      if (locations.find(chunk)) placed.push(chunk);
      else if (!draft.buffer.find(chunk)) edit.chunks.set(chunk, writer.find(chunk) as Uint8Array);
    }
    reused = reused.concat(locations.describe(placed));
  };
  const apply: Editor["apply"] = (operation) => {
    if (draft.operations.length + edit.operations.push(operation) > LIMITS.operationsPerCommit) {
      throw new FsError("EFBIG", `one commit holds at most ${LIMITS.operationsPerCommit} operations`);
    }
    namespace.apply(operation);
  };

  const editor: Editor = { tree, time: runtime.now(), apply, store, reuse };
  if (typeof plan === "function") plan(editor, edit);
  else yield* plan.steps(editor, edit);
  checkGrowth(before, tree.totals, quota);
  if (edit.operations.length === 0) return;
  for (const placement of reused) yield edit.placements.push(...locations.unplaced([placement]));
  for (const placement of edit.placements) yield locations.place(placement, replica.position.seq + 1);
}

/** Applies and commits a plan. Gives `false` if it came to nothing on a view that then proved to be wrong. */
export async function commitPlan(writer: Writer, quota: Quota, plan: Plan): Promise<boolean> {
  let refusal: FsError | undefined;
  try {
    if (applyPlan(writer, quota, plan)) return writer.commit().then(() => true);
  } catch (error) {
    if (!(error instanceof FsError)) throw error;
    logCaught(error);
    refusal = error;
  }
  // No record of its own vouches for this answer. What it rests on may be unconfirmed, or have been overtaken.
  try {
    await (refusal ? writer.settle() : writer.commit());
    if (!writer.hasLease) await writer.checkFenced();
  } catch (error) {
    logCaught(error);
    if (writer.ended) return false;
    throw error;
  }
  if (refusal) throw refusal;
  return true;
}

/** Whether a plan would succeed without changing anything, as `mkdir -p` of an existing folder does. */
export function changesNothing(replica: Replica, plan: Plan): boolean {
  const refuse = (): never => {
    throw new FsError("EROFS", "the plan makes a change");
  };
  try {
    plan({ tree: replica.namespace.tree, time: 0, apply: refuse, store: refuse, reuse: refuse }, emptyEdit());
    return true;
  } catch (error) {
    logCaught(error);
    if (error instanceof FsError) return false;
    throw error;
  }
}

export function overQuota(what: keyof Quota, needed: number, quota: number): FsError {
  return new FsError(
    "EDQUOT",
    `disk quota exceeded: this write needs ${needed} ${what} in all, and the quota is ${quota}`,
  );
}

/** Only growth is refused, so a workspace that is over a lowered quota can still be tidied. */
function checkGrowth(before: Totals, after: Totals, quota: Quota): void {
  for (const what of ["bytes", "files"] as const) {
    if (after[what] > quota[what] && after[what] > before[what]) throw overQuota(what, after[what], quota[what]);
  }
  if (after.entries > before.entries) checkEntries(after.entries, quota);
}

/** Folders and hard links are no files, but they take room too. */
export function checkEntries(entries: number, quota: Quota): void {
  const names = NAMES_BESIDE_FILES + NAMES_PER_FILE * quota.files;
  if (entries > names) {
    const reason = `a quota of ${quota.files} files allows ${names} names, folders and hard links included`;
    throw new FsError("EDQUOT", `disk quota exceeded: this write needs ${entries} names in all, and ${reason}`);
  }
  if (entries > LIMITS.entries) throw tooManyEntries();
}

export function emptyEdit(): Edit {
  return { operations: [], chunks: new Map(), placements: [], pins: [] };
}
