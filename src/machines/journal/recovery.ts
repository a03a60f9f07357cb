import { type OpenMount, overtaken } from "../../workspace/index.ts";
import type { Checkout } from "../checkout/checkout.ts";
import { lostError, storedError } from "./entry.ts";
import { bootId, type Journal, type Listed } from "./journal.ts";

/**
 * Judges the uncommitted processes that an earlier server left. Returns those whose work is in the checkout and may
 * still be committed. Each of the others gets its result, and is told to stop.
 */
export async function recover(journal: Journal, checkout: Checkout, mount: OpenMount): Promise<Listed[]> {
  const pending: Listed[] = [];
  for (const listed of journal.uncommitted()) {
    const { entry, record } = listed;
    const revision = await findCommit(listed, mount);
    const error = entry.has("exit") ? entry.read("failure") : storedError(lostError(record.id));
    if (revision === undefined) pending.push(listed);
    else entry.write("result", error ? { error } : { revision });
  }
  if (pending.length === 0) return [];

  const base = journal.lacksManifest ? undefined : checkout.savedRevision;
  const claims = journal.claims();
  const since = base === undefined ? undefined : await mount.commitsAfter(base);
  const isOurs = since?.every(({ claim }) => claims.has(claim) || mount.isOwnClaim(claim));
  // Nothing in a checkout is flushed, so after a restart its files may lack their bytes.
  const hasRestarted = pending.some(({ record }) => record.boot !== bootId());
  if (isOurs && !hasRestarted) {
    for (const { claim } of since ?? []) journal.noteClaim(claim);
    return pending;
  }
  for (const { entry, record } of pending) {
    const why = hasRestarted ? "the machine restarted before its writes were saved" : "its checkout is damaged";
    const error =
      hasRestarted || base === undefined ? lostError(record.id, why) : overtaken(checkout.mirror.description);
    entry.write("result", { error: storedError(error) });
    entry.tell("stop");
  }
  return [];
}

/** The revision of a commit that was made, though its server never heard so or died before it could take note. */
export async function findCommit({ entry, record }: Listed, mount: OpenMount): Promise<number | undefined> {
  if (!entry.has("committing")) return undefined;
  const commits = await mount.commitsAfter(record.revision - 1, "retained");
  return commits?.find(({ labels }) => labels.some(({ process }) => process === record.id))?.revision;
}

/** Checkout rule 11: whether an idle checkout has a process running on it, or work that is nowhere else. */
export function holdsWork(journal: Journal): boolean {
  return journal
    .uncommitted()
    .some(({ entry, record }) => entry.isRunning || (!record.layout.readonly && record.boot === bootId()));
}
