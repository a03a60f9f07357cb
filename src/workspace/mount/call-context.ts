import { FsError } from "../../errors.ts";
import type { Batch } from "../../storage/log/batch.ts";
import type { Label } from "../../storage/log/format/record.ts";
import { closedError, type Log, type Tenure } from "../../storage/log/log.ts";
import type { Replica } from "../../storage/log/replay/replica.ts";
import {
  applyPlan,
  changesNothing,
  commitPlan,
  type LongPlan,
  type Plan,
} from "../../storage/log/writer/apply-plan.ts";
import type { Writer } from "../../storage/log/writer/writer.ts";
import type { Policy } from "./mount-config.ts";

/** With `always`, there is a commit even if nothing changes. */
export type CommitLabel = Label & { always?: boolean };

/** For each log, the preparation of a write that later calls must not overtake. */
const preparing = new WeakMap<Log, Promise<unknown>>();

/** Takes a call to the log under the workspace's policy: directly, where each write waits for its commit, or in a batch. */
export class CallContext {
  readonly log: Log;
  readonly policy: () => Policy;
  readonly batch: Batch | undefined;

  constructor(log: Log, policy: () => Policy, batch?: Batch) {
    this.log = log;
    this.policy = policy;
    this.batch = batch;
  }

  /** Good only until the next `await`, unless it is held. */
  get view(): Replica {
    if (this.log.isClosed) throw closedError();
    return this.batch ? this.batch.view() : this.log.view;
  }

  /** A batch keeps its own revision, whatever is asked for. */
  read<T>(use: (view: Replica) => T | Promise<T>, freshness: "recent" | "latest" = "recent"): T | Promise<T> {
    const earlier = preparing.get(this.log);
    return earlier ? earlier.then(() => this.read(use, freshness)) : this.log.read(this.batch ?? freshness, use);
  }

  /** Runs `prepare`, which needs no store, and then `write`. Calls that are made meanwhile come after that. */
  async inTurn<T>(prepare: () => Promise<T>, write: (prepared: T) => Promise<void>): Promise<void> {
    const { log } = this;
    while (preparing.has(log)) await preparing.get(log);
    if (log.isClosed) throw closedError();
    const turn = Promise.withResolvers<void>();
    preparing.set(log, turn.promise);
    let prepared: T;
    try {
      prepared = await prepare();
    } finally {
      preparing.delete(log);
      turn.resolve();
    }
    return write(prepared);
  }

  /** `call` and `path` name the call if the mount is read-only. */
  async write(call: string, path: string, plan: Plan): Promise<void> {
    if (this.policy().readonly && (await this.read((view) => changesNothing(view, plan)))) return;
    if (this.batch) return this.withTenure(call, path, ({ writer }) => this.apply(writer, plan));
    while (!(await this.withTenure(call, path, ({ writer }) => commitPlan(writer, this.policy(), plan))));
  }

  /** Calls `work` at a moment when this mount is the writer. */
  async withTenure<T>(call: string, path: string, work: (tenure: Tenure) => T | Promise<T>): Promise<T> {
    if (this.policy().readonly) {
      const reason = this.log.showsPast ? " (the mount shows a past revision)" : "";
      throw new FsError("EROFS", `read-only file system, ${call} '${path}'${reason}`, { path });
    }
    while (preparing.has(this.log)) await preparing.get(this.log);
    return this.log.write(this.batch ?? "recent", (tenure) => {
      this.batch?.join(tenure.writer);
      return work(tenure);
    });
  }

  /** Applies `plan` at once, under a tenure that `withTenure` gave. Outside a batch, `label` names its commit. */
  apply(writer: Writer, plan: Plan | LongPlan, label?: CommitLabel): Promise<void> | undefined {
    this.batch?.join(writer);
    if (this.log.isClosed) throw closedError();
    if (writer.ended) throw writer.ended;
    if (this.batch) return void this.batch.apply(writer, this.policy(), plan);
    const changed = applyPlan(writer, this.policy(), plan);
    // Even without a change: what made the call needless may itself be unconfirmed.
    return writer.commit(label && (changed || label.always) ? { text: label.text } : undefined);
  }
}
