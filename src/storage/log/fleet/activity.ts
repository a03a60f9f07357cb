import { fetchFrame } from "../replay/tail.ts";
import type { WorkspaceStore } from "../workspace-store.ts";

/** The name under which a prune takes the lease. */
export const PRUNER = "s3cfs prune";

export interface Activity {
  lastWrite: Date;
  destroyed: boolean;
  /** Whether the last record is a prune's. */
  byPrune?: boolean;
}

/**
 * What a log that ends in record `seq`, stored at `written`, says of its use. A prune's own records do not count: its
 * claim tells the time that it saw, which holds only if no other record came between that look and the claim.
 */
export async function activityAt(store: WorkspaceStore, seq: number, written: Date): Promise<Activity> {
  const last = seq > 0 ? (await fetchFrame(store, seq))?.record : undefined;
  const destroyed = last?.kind === "destroy";
  const claim = last && last.tenure > 0 && last.tenure !== seq ? (await fetchFrame(store, last.tenure))?.record : last;
  if (claim?.kind !== "claim" || claim.id !== last?.claim || claim.idle?.seq !== claim.seq - 1) {
    return { lastWrite: written, destroyed };
  }
  return { lastWrite: new Date(claim.idle.since), destroyed, byPrune: true };
}
