import { LRUCache } from "lru-cache";
import { logCaught } from "../../debug.ts";
import type { FsError } from "../../errors.ts";
import type { Runtime } from "../../runtime.ts";
import type { OnOutcome, Task } from "../../storage/log/background-failures.ts";
import type { ManagerConfig } from "../types.ts";

export type OnError = NonNullable<ManagerConfig["onError"]>;

/** A task that keeps failing with one code in one workspace is reported this often. */
const REPEAT_MS = 60_000;
const FAILURES_REMEMBERED = 10_000;

/** Gives a manager's background failures to `onError`. */
export class FailureReporter {
  readonly #onError: OnError;
  readonly #runtime: Runtime;
  readonly #reported = new LRUCache<string, { code: string; time: number }>({
    maxSize: FAILURES_REMEMBERED,
    sizeCalculation: () => 1,
  });

  constructor(onError: OnError | undefined, runtime: Runtime) {
    this.#onError = onError ?? warn;
    this.#runtime = runtime;
  }

  /** `ownHandler` gives a mount's handler, which comes before the manager's. */
  listener(ownHandler?: () => OnError | undefined): OnOutcome {
    return (workspace, task, error) => {
      if (!error) return void this.#reported.delete(`${task} ${workspace}`);
      logCaught(error);
      if (this.#isRepeat(workspace, task, error)) return;
      const onError = ownHandler?.() ?? this.#onError;
      // Not from the middle of the work that failed, which the handler must not be able to disturb.
      Promise.resolve()
        .then(() => onError(error, { workspace, task }))
        .catch((thrown) => {
          logCaught(thrown);
          warn(error, { workspace, task });
        });
    };
  }

  #isRepeat(workspace: string, task: Task, { code }: FsError): boolean {
    // Each of these is a loss of its own, and there are no more of them than calls of `spawn`.
    if (task === "process") return false;
    const [key, time] = [`${task} ${workspace}`, this.#runtime.now()];
    const last = this.#reported.get(key);
    if (last?.code === code && time - last.time < REPEAT_MS) return true;
    this.#reported.set(key, { code, time });
    return false;
  }
}

export function describeFailure(...[error, { workspace, task }]: Parameters<OnError>): string {
  return `the background task '${task}' failed in ${workspace}: ${error.message}`;
}

function warn(...failure: Parameters<OnError>): void {
  process.emitWarning(`s3-bun-cached-fs: ${describeFailure(...failure)}`, { code: "S3CFS_BACKGROUND_FAILURE" });
}
