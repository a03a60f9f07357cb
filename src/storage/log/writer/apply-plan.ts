import { chunkOf, chunksOf } from "../../../chunker.ts";
import { logCaught } from "../../../debug.ts";
import { FsError } from "../../../errors.ts";
import { LIMITS } from "../../../limits.ts";
import { finishNow } from "../../../pacer.ts";
import type { Editor } from "../../namespace/edits.ts";
import type { Namespace } from "../../namespace/namespace.ts";
import type { Extent } from "../../namespace/operations.ts";
import { tooManyEntries } from "../../namespace/subtree.ts";
import type { Totals } from "../../namespace/tree.ts";
import type { Label } from "../format/record.ts";
import type { Replica } from "../replay/replica.ts";
import type { Edit } from "./draft.ts";
import { Reuse } from "./reuse.ts";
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
export function applyPlan(writer: Writer, quota: Quota, plan: Plan | LongPlan, author?: Label): boolean {
  if (author?.background) writer.draft.stopGrowing();
  const { namespace } = writer.replica;
  const onCopy = typeof plan !== "function" && plan.onCopy?.holds() ? plan.onCopy : undefined;
  const edit = onCopy?.edit ?? emptyEdit();
  if (onCopy) namespace.takeOver(onCopy.copy, edit.operations);
  else namespace.atomically(() => finishNow(planSteps(writer, namespace, quota, plan, edit)));
  if (edit.operations.length > 0) writer.draft.add(edit, author);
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
  const { tree } = namespace;
  const before = { ...tree.totals };
  const reused = new Reuse(writer, namespace);
  /** The chunks that this edit has made, by hash. */
  const made = new Map<string, number>();

  const store: Editor["store"] = (data, appendTo) => {
    // A loop of small appends makes few extents: each adds to the chunk of the one before it.
    const goesOn = appendTo !== undefined && data instanceof Uint8Array && draft.goesOnAppending(appendTo, data.length);
    const growing = goesOn ? draft.growing(data.length, tuning.blockBytes) : undefined;
    if (goesOn && growing) {
      edit.chunks.set(growing.chunk, chunkOf(Buffer.concat([growing.bytes, data])));
      edit.growth = { chunk: growing.chunk, hasGrown: true };
      return [[growing.chunk, data.length]];
    }
    return Array.from(data instanceof Uint8Array ? chunksOf(data, tuning.blockBytes) : data, (one): Extent => {
      const known = made.get(one.hash) ?? (goesOn ? undefined : reused.find(one.hash));
      const chunk = known ?? tree.newChunk();
      edit.growth = known === undefined && appendTo !== undefined ? { chunk, hasGrown: false } : undefined;
      if (known === undefined) {
        made.set(one.hash, chunk);
        edit.chunks.set(chunk, one);
      }
      return [chunk, one.bytes.length];
    });
  };
  const reuse: Editor["reuse"] = (chunks) => {
    for (const chunk of chunks) reused.keep(chunk);
  };
  const apply: Editor["apply"] = (operation) => {
    if (draft.operations.length + edit.operations.push(operation) > LIMITS.operationsPerCommit) {
      throw new FsError("EFBIG", `one commit holds at most ${LIMITS.operationsPerCommit} operations`);
    }
    namespace.apply(operation, edit.growth?.hasGrown);
  };

  const editor: Editor = { tree, references: namespace.references, time: runtime.now(), apply, store, reuse };
  if (typeof plan === "function") plan(editor, edit);
  else yield* plan.steps(editor, edit);
  checkGrowth(before, tree.totals, quota);
  if (edit.operations.length === 0) return;
  yield* reused.addTo(edit);
  const fresh = new Set(edit.pins);
  for (const [index, placement] of edit.placements.entries()) {
    if (!fresh.has(placement.name)) edit.placements[index] = namespace.hashes.withoutKnown(placement);
    yield;
  }
  yield* namespace.place(edit, replica.position.seq + 1);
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
    const { tree, references } = replica.namespace;
    plan({ tree, references, time: 0, apply: refuse, store: refuse, reuse: refuse }, emptyEdit());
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

/** The most that `checkEntries` lets pass. */
export function mostEntries(quota: Quota): number {
  return Math.min(NAMES_BESIDE_FILES + NAMES_PER_FILE * quota.files, LIMITS.entries);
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
  return { operations: [], chunks: new Map(), placements: [], references: [], pins: [] };
}
