import { logCaught } from "../../debug.ts";
import { FsError, hasCode } from "../../errors.ts";
import type { Log } from "../../storage/log/log.ts";
import type { Replica } from "../../storage/log/replay/replica.ts";
import { compare, type Difference, isChange } from "../../storage/namespace/compare.ts";
import { TreeView, ViewLost } from "../../storage/namespace/tree-view.ts";
import type { Revision } from "../types.ts";
import { paced } from "./pacing.ts";

const TRIES = 3;

/** One state of a workspace, and the log that reads its data. */
export interface Side {
  log: Log;
  /** The state is this, or one that its undo log has. */
  replica: Replica;
  tree: TreeView;
}

/** The states that one call reads. Where it can, it reads a revision through a replica that it has already. */
export class Sides {
  readonly #sides: Side[] = [];
  readonly #held = new Map<Replica, Log>();

  /** Runs `work` again if a revision that it reads leaves an undo log meanwhile. */
  static async use<T>(work: (sides: Sides) => Promise<T>): Promise<T> {
    for (let tries = 1; ; tries++) {
      const sides = new Sides();
      try {
        return await work(sides);
      } catch (error) {
        if (!(error instanceof ViewLost) || tries === TRIES) throw error;
        logCaught(error);
      } finally {
        for (const { tree } of sides.#sides) tree.close();
        for (const replica of sides.#held.keys()) replica.release();
      }
    }
  }

  /** `replica` as it is at each moment, unconfirmed writes included. */
  live(log: Log, replica: Replica): Side {
    return this.#add(log, replica);
  }

  /** Takes over a replica that nobody else changes. */
  adopt(log: Log, replica: Replica): Side {
    const side = this.#add(log, replica);
    replica.release();
    return side;
  }

  /** A kept revision, if that needs no request. */
  atHand(log: Log, revision: number): Side | undefined {
    const { present } = log;
    if (log.isClosed || !present.retains(revision)) return undefined;
    const held = [...this.#held].flatMap(([replica, owner]) => (owner === log ? [replica] : []));
    // The one that was opened last comes first, so that its neighbours are compared through its undo log.
    const replica = [...held.reverse(), present].find(
      ({ head, position, namespace }) =>
        head.workspace === present.head.workspace && revision <= position.revision && namespace.undo.covers(revision),
    );
    return replica && this.#add(log, replica, revision);
  }

  async at(log: Log, wanted: Revision): Promise<Side> {
    const revision = numberOf(log, wanted);
    return (revision !== undefined && this.atHand(log, revision)) || this.adopt(log, await log.openRevision(wanted));
  }

  async ifKept(log: Log, revision: number): Promise<Side | undefined> {
    try {
      return await this.at(log, revision);
    } catch (error) {
      if (!hasCode(error, "EINVAL")) throw error;
      return logCaught(error);
    }
  }

  /** The later is opened first, since it may then serve the earlier too. */
  async pair(log: Log, a: Revision, b: Revision): Promise<[Side, Side]> {
    if ((numberOf(log, a) ?? 0) > (numberOf(log, b) ?? 0))
      return (await this.pair(log, b, a)).reverse() as [Side, Side];
    const later = await this.at(log, b);
    const earlier = await this.at(log, a);
    if (earlier.replica.head.workspace !== later.replica.head.workspace)
      throw new FsError("ESTALE", "the workspace has been destroyed");
    return [earlier, later];
  }

  #add(log: Log, replica: Replica, revision?: number): Side {
    if (!this.#held.has(replica)) this.#held.set(replica.hold(), log);
    const side = { log, replica, tree: new TreeView(replica.namespace, revision) };
    this.#sides.push(side);
    return side;
  }
}

export function numberOf({ present }: Log, revision: Revision): number | undefined {
  return typeof revision === "number" ? revision : present.snapshot(revision)?.revision;
}

export function revisionOf({ replica, tree }: Side): number {
  return Math.min(tree.revision, replica.position.revision);
}

/** The commit before `revision`, or the oldest revision that is kept. */
export function revisionBefore({ present }: Log, revision: number): number {
  return present.commits(revision, 1)[0]?.revision ?? present.position.horizon;
}

/** Sorted by path. The two have the same chunk numbers: they are of one workspace, or one is where a fork began. */
export async function changesBetween(a: Side, b: Side, top = "/"): Promise<Difference[]> {
  return (await paced(compare(a.tree, b.tree, [top]))).filter(isChange);
}

export async function pathsBetween(a: Side, b: Side): Promise<string[]> {
  return (await changesBetween(a, b)).map(({ path }) => path);
}
