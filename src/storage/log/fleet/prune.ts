import pLimit from "p-limit";
import { logCaught, logging } from "../../../debug.ts";
import { FsError, hasCode } from "../../../errors.ts";
import type { Connection } from "../connection.ts";
import { listMarkers } from "../fork.ts";
import { readHead } from "../format/head.ts";
import { USE_TRACE } from "../format/names.ts";
import { claimAndDestroy } from "../maintenance/destroy.ts";
import { Follower } from "../replay/follower.ts";
import type { Replica } from "../replay/replica.ts";
import { listRecords } from "../replay/tail.ts";
import type { WorkspaceStore } from "../workspace-store.ts";
import { activityAt, PRUNER } from "./activity.ts";
import { ifLater, type Surveyed, survey } from "./survey.ts";

/** What became of a workspace that nobody had written for long. `idle`: it would be destroyed. `in use`: it has been read, or written since. */
export interface Pruned extends Pick<Surveyed, "prefix" | "lastWrite" | "lastRead" | "storedBytes"> {
  outcome: "idle" | "destroyed" | "in use" | "has forks" | "has snapshots" | "protected" | "failed";
  error?: unknown;
}

export interface PruneOptions {
  idleMs: number;
  dryRun: boolean;
  signal?: AbortSignal;
  /** `total` is known once all workspaces have been looked at. */
  onProgress?(progress: { done: number; total?: number }): void;
  onResult(result: Pruned): void | Promise<void>;
}

interface Candidate extends Omit<Pruned, "outcome">, Pick<Surveyed, "markers" | "destroyed" | "head" | "now"> {
  /** The prefixes that hold its markers. */
  parents: string[];
  /** Higher goes first. */
  depth: number;
}

const LOOKS_AT_ONCE = 32;
const DESTROYS_AT_ONCE = 16;

/** Destroys the idle workspaces at and under the connection's prefix, forks first, and finishes destroys that were cut short. */
export async function prune(
  connection: Connection,
  options: PruneOptions,
  onDestroyed: (store: WorkspaceStore) => Promise<void>,
): Promise<void> {
  const { idleMs, dryRun, signal, onProgress, onResult } = options;
  const candidates = await findCandidates(connection.store, options);
  const unmarked = new Map<string, number>();
  let done = 0;

  async function outcomeOf(candidate: Candidate): Promise<Pruned["outcome"]> {
    const { prefix, markers, destroyed, error, head, lastRead, now } = candidate;
    if (error) throw error;
    if (!destroyed && lastRead && !isIdle(lastRead, now, idleMs)) return "in use";
    const store = connection.store.at(prefix);
    if (dryRun) {
      if (destroyed || !head) return "idle";
      const { replica } = await Follower.open(store, head);
      const reason = reasonToKeep(replica, markers > (unmarked.get(prefix) ?? 0));
      replica.release();
      return reason ?? "idle";
    }
    const outcome = await destroyIfIdle({ ...connection, store }, idleMs);
    if (outcome === "destroyed") await onDestroyed(store);
    return outcome;
  }

  const generations = [...Map.groupBy(candidates, ({ depth }) => depth)].sort(([a], [b]) => b - a);
  for (const [, generation] of generations) {
    await pLimit(DESTROYS_AT_ONCE).map(generation, async (candidate) => {
      if (signal?.aborted) return;
      const { prefix, lastWrite, lastRead, storedBytes, parents } = candidate;
      const result = await outcomeOf(candidate).then(
        (outcome) => ({ outcome }),
        (error) => {
          logCaught(error);
          return { outcome: "failed" as const, error };
        },
      );
      if (result.outcome === "idle")
        for (const parent of parents) unmarked.set(parent, (unmarked.get(parent) ?? 0) + 1);
      await onResult({ prefix, lastWrite, ...ifLater(lastRead, lastWrite), storedBytes, ...result });
      onProgress?.({ done: ++done, total: candidates.length });
    });
  }
  signal?.throwIfAborted();
}

async function findCandidates(place: WorkspaceStore, options: PruneOptions): Promise<Candidate[]> {
  const candidates: Candidate[] = [];
  let looks: Promise<void>[] = [];
  let done = 0;

  async function consider(found: Surveyed): Promise<void> {
    const { prefix, storedBytes, markers, head, seq, now, destroyed, lastRead } = found;
    let { lastWrite, failure: error } = found;
    if (destroyed && !found.hasRemains) return;
    if (!destroyed && !isIdle(lastWrite, now, options.idleMs)) {
      // A prune that was killed between its claim and the head shows only in the log.
      if (!head || head.tenure >= seq) return;
      await activityAt(place.at(prefix), seq, lastWrite).then(
        (activity) => ({ lastWrite } = activity),
        logging((failure) => (error = failure)),
      );
      if (!error && !isIdle(lastWrite, now, options.idleMs)) return;
    }
    const keys = [...(head?.unmark ?? []), ...(head?.fork ? [head.fork.marker] : [])];
    const parents = keys.map((key) => key.replace(/\/?\.s3cfs\/forks\/[^/]*$/, ""));
    const depth = head?.destroyed ? Number.MAX_SAFE_INTEGER : (head?.fork?.ancestors.length ?? 0);
    candidates.push({ prefix, lastWrite, lastRead, head, now, storedBytes, markers, destroyed, parents, depth, error });
  }

  try {
    for await (const found of survey(place)) {
      options.signal?.throwIfAborted();
      options.onProgress?.({ done: ++done });
      if (looks.push(consider(found)) < LOOKS_AT_ONCE) continue;
      await Promise.all(looks);
      looks = [];
    }
  } finally {
    await Promise.all(looks);
  }
  return candidates;
}

/** Rule 16. The listing is old by now, so the log is looked at afresh. */
async function destroyIfIdle(connection: Connection, idleMs: number): Promise<Pruned["outcome"]> {
  const { store } = connection;
  const head = await readHead(store);
  if (!head) return "destroyed";
  const follower = await Follower.open(store, head);
  const { seq, destroyed, leaseMs } = follower.replica.position;
  const inUse = new FsError("EBUSY", `${store.description} is in use`);
  try {
    const { lastWrite, byPrune, now } = await lastUse(store, seq);
    if (!destroyed && !isIdle(lastWrite, now, idleMs)) return "in use";
    const reason = destroyed ? undefined : reasonToKeep(follower.replica, (await listMarkers(store)).length > 0);
    if (reason) return reason;
    const given = connection.settings();
    // Only the lease of a prune or destroy that was killed is worth waiting for.
    const leaseWaitMs = byPrune || destroyed ? 2 * leaseMs : 0;
    const settings = { ...given, name: PRUNER, leaseWaitMs, idle: { seq, since: lastWrite.getTime() } };
    const checkUnchanged = (claim: number): void => {
      if (claim !== seq + 1 || follower.replica.position.destroyed !== destroyed) throw inUse;
    };
    await claimAndDestroy({ ...connection, settings: () => settings }, follower, {
      beforeClaim: () => checkUnchanged(follower.replica.position.seq + 1),
      async underClaim(claim) {
        checkUnchanged(claim);
        const trace = destroyed ? undefined : await store.objects.get(store.root + USE_TRACE);
        if (trace && !isIdle(trace.modified, trace.now, idleMs)) throw inUse;
      },
    });
    return "destroyed";
  } catch (error) {
    logCaught(error);
    if (hasCode(error, "ENOTEMPTY")) return "has forks";
    if (hasCode(error, "EBUSY")) return "in use";
    throw error;
  } finally {
    follower.replica.release();
  }
}

function reasonToKeep(replica: Replica, hasForks: boolean): Pruned["outcome"] | undefined {
  if (replica.position.destroyed) return undefined;
  if (replica.policy.protect) return "protected";
  if (hasForks) return "has forks";
  return replica.snapshots().length > 0 ? "has snapshots" : undefined;
}

async function lastUse(store: WorkspaceStore, seq: number): Promise<{ lastWrite: Date; byPrune?: boolean; now: Date }> {
  const { records, now } = await listRecords(store, seq, seq);
  const written = records.get(seq)?.modified ?? (await store.objects.get(`${store.root}head`))?.modified ?? now;
  return { ...(await activityAt(store, seq, written)), now };
}

/** A store gives its own time only to the second, so an object can seem to be from the future. */
function isIdle(lastWrite: Date, now: Date, idleMs: number): boolean {
  return Math.max(0, now.getTime() - lastWrite.getTime()) >= idleMs;
}
