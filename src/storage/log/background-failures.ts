import { asFailure, type FsError, type FsErrorCode } from "../../errors.ts";
import type { Runtime } from "../../runtime.ts";

/** Work that no call waits for. docs/operations/monitoring.md says what each is. */
export type Task =
  | "collection"
  | "checkpoint"
  | "cleanup"
  | "process"
  | "lease"
  | "close"
  | "checkout"
  | "trace"
  | "autosave"
  | "service"
  | "request";

/** Told how each piece of such work has ended: with `error`, or well. */
export type OnOutcome = (workspace: string, task: Task, error?: FsError) => void;

interface StoredFailure {
  time: number;
  code: string;
  message: string;
}

export type StoredFailures = Record<string, StoredFailure>;

// A stored message is made of these words alone. An error's own may quote a credential or the name of a user's file.

/** The tasks whose failure is stored. The others concern one process, or fail only when nothing can be stored. */
const EFFECTS: Partial<Record<Task, string>> = {
  collection: "old data was not deleted",
  checkpoint: "a checkpoint was not stored",
  cleanup: "unused objects were not deleted",
  process: "the writes of a spawned process were not all saved",
};

const CAUSES: Partial<Record<FsErrorCode, string>> = {
  EACCES: "the store denied access; a writer must be allowed to get, list, put and delete",
  EIO: "the store or the disk failed, or did not answer in time",
  EDQUOT: "a quota was reached, or the disk is full",
  EBADMSG: "an object is missing or damaged; run check",
  ESTALE: "a limit, a conflict or another writer stood in the way",
};

/** Passes on the failures of one open workspace, and keeps those that its head has yet to show. */
export class BackgroundFailures {
  /** Set by the writer's maintenance, which stores what has changed. */
  onChange: (() => void) | undefined;
  /** Its place, as messages name it. */
  readonly workspace: string;
  readonly #runtime: Runtime;
  readonly #onOutcome: OnOutcome | undefined;
  /** The last outcome of each stored task. Undefined stands for a success. */
  readonly #outcomes = new Map<string, StoredFailure | undefined>();

  constructor(workspace: string, runtime: Runtime, onOutcome: OnOutcome | undefined) {
    this.workspace = workspace;
    this.#runtime = runtime;
    this.#onOutcome = onOutcome;
  }

  failed(task: Task, cause: unknown): void {
    const error = asFailure(cause);
    const { code } = error;
    this.#onOutcome?.(this.workspace, task, error);
    if (!EFFECTS[task]) return;
    const message = `${EFFECTS[task]}: ${CAUSES[code] ?? "the writer's onError has the reason"}`;
    this.#outcomes.set(task, { time: this.#runtime.now(), code, message });
    // A silent store would keep a second request waiting as long, so that is left until it answers again.
    if (code !== "EIO") this.onChange?.();
  }

  succeeded(task: Task): void {
    this.#onOutcome?.(this.workspace, task);
    if (!EFFECTS[task]) return;
    this.#outcomes.set(task, undefined);
    this.onChange?.();
  }

  /** False for as long as nothing has failed, here or under an earlier writer. */
  differFrom({ failures }: { failures?: StoredFailures }): boolean {
    return [...this.#outcomes].some(([task, failure]) => failure?.time !== failures?.[task]?.time);
  }

  applyTo<Head extends { failures?: StoredFailures }>(head: Head): Head {
    const all = Object.entries({ ...head.failures, ...Object.fromEntries(this.#outcomes) });
    const standing = all.filter((entry): entry is [string, StoredFailure] => entry[1] !== undefined);
    return { ...head, failures: standing.length > 0 ? Object.fromEntries(standing) : undefined };
  }

  /** For the end of a tenure: what happened under it says nothing of what later writers store. */
  forget(): void {
    this.onChange = undefined;
    this.#outcomes.clear();
  }
}
