import { FsError } from "../../errors.ts";
import type { OpenMount } from "../../workspace/index.ts";
import type { Checkout } from "../checkout/checkout.ts";
import { type Unsaved, UnsavedMark } from "../unsaved-mark.ts";
import { type JournalEntry, lostError, storedError } from "./entry.ts";
import { Journal, type Listed } from "./journal.ts";

/** What an earlier server has left in a checkout. */
export interface Inheritance {
  /** The spawned processes whose work may still be committed. */
  processes: Listed[];
  /** Defined if the checkout's dirt is background work, and to be saved. */
  unsaved?: Pick<Unsaved, "claim" | "jobs" | "paths">;
  /** Why its dirt must go, if that may be background work. */
  loss?: FsError;
}

/** Each uncommitted process that is not inherited gets its result. */
export async function recover(
  journal: Journal,
  mark: Unsaved | undefined,
  checkout: Checkout,
  mount: OpenMount,
  boot: string,
): Promise<Inheritance> {
  const processes: Listed[] = [];
  for (const listed of journal.uncommitted()) {
    const { entry, record } = listed;
    const revision = await findCommit(listed, mount);
    const error = entry.status().state === "exited" ? entry.read("failure") : storedError(lostError(record.id));
    if (revision === undefined) processes.push(listed);
    else entry.write("result", error ? { error } : { revision });
  }
  if (processes.length === 0 && !mark) return { processes };

  const why = whyLost(processes, mark, checkout, boot);
  const jobs = [...(mark?.jobs ?? []), ...processes.map(({ record }) => record.id)];
  if (!why) return { processes, unsaved: { claim: mark?.claim, jobs, paths: mark?.paths } };

  for (const { entry, record } of processes) entry.write("result", { error: storedError(lostError(record.id, why)) });
  return { processes: [], loss: new FsError("EIO", `background work is lost: ${why}`) };
}

/**
 * Gives their results to the processes that ran on another remote machine than the `present` one, or on an earlier run of
 * it, or that it no longer knows. Resolves to the loss, if work may have been unsaved there. The caller has the home's lock.
 */
export async function settleLost(
  home: string,
  mount: OpenMount,
  present?: string,
  isKnown: (entry: JournalEntry) => boolean = () => true,
): Promise<FsError | undefined> {
  const why = "its machine has gone, or has restarted";
  for (const { entry, record } of new Journal(home)
    .uncommitted()
    .filter(({ entry, record }) => record.boot !== present || !isKnown(entry))) {
    // Another server may have seen it through.
    const label = await lastLabel(record, mount);
    if (label?.exitCode !== undefined && !entry.exit()) entry.write("exit", { exitCode: label.exitCode });
    const isWhole = label?.exitCode !== undefined && !entry.has("failure");
    entry.write(
      "result",
      isWhole
        ? { revision: label.revision }
        : { error: entry.read("failure") ?? storedError(lostError(record.id, why)) },
    );
  }
  const mark = new UnsavedMark(home);
  if ((mark.read()?.boot ?? present) === present) return undefined;
  mark.set(undefined);
  return new FsError("EIO", `background work since the last save is lost: ${why}`);
}

async function lastLabel(
  { id, revision }: Listed["record"],
  mount: OpenMount,
): Promise<{ revision: number; exitCode?: number } | undefined> {
  for (const commit of (await mount.commitsAfter(revision - 1, "retained")) ?? []) {
    const label = commit.labels.find(({ process }) => process === id);
    if (label) return { revision: commit.revision, exitCode: label.exitCode };
  }
  return undefined;
}

function whyLost(
  processes: Listed[],
  mark: Unsaved | undefined,
  checkout: Checkout,
  present: string,
): string | undefined {
  const boots = [...processes.map(({ record }) => record.boot), ...(mark ? [mark.boot] : [])];
  if (boots.some((boot) => boot !== present)) return "the machine restarted before its writes were saved";
  if (!checkout.saved) return "its checkout is damaged";
  if (mark?.isRefused) return "the workspace refused it, and the server died while it was being discarded";
  // Machine rule 8: half a command is no work to keep, unless a spawned process's is among it.
  if (!mark?.hasCommand || processes.length > 0) return undefined;
  return mark.isInherited
    ? "a server of an earlier version died, perhaps in the middle of a command"
    : "the server died while a command was running beside it";
}

/** The revision of a commit that was made, though its server never heard so or died before it could take note. */
export async function findCommit({ entry, record }: Listed, mount: OpenMount): Promise<number | undefined> {
  return entry.has("committing") ? (await lastLabel(record, mount))?.revision : undefined;
}
