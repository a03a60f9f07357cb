import { constants } from "node:os";
import { logCaught } from "../../debug.ts";
import { FsError } from "../../errors.ts";
import { MiB } from "../../limits.ts";
import { DROPPED, ENDED_KEPT, refusal } from "../../provider/process-outcome.ts";
import type {
  OutputChunk,
  Processes,
  ProcessResult,
  ProcessSource,
  ProcessStatus,
  SpawnJob,
} from "../../provider/processes.ts";
import type { Workspace } from "../../workspace/index.ts";
import type { Execution } from "../execution.ts";
import type { RunOptions } from "../options.ts";
import { GatheredInput } from "./gathered-input.ts";

/** Of each process, in characters. */
const LOG_KEPT = 8 * MiB;
/** These end no real process either. */
const HARMLESS = ["SIGCHLD", "SIGCONT", "SIGURG", "SIGWINCH"];

/** Starts a command as `exec` does. */
export type Start = (
  text: string,
  options: RunOptions,
) => { execution: Execution; result: ReturnType<Execution["run"]> };

const tables = new WeakMap<object, Map<string, InMemoryProcess>>();

/** For a provider without a journal: commands that nobody waits for. The shells of one mount share them. */
export function inMemoryProcesses(workspace: Workspace, start: Start): Processes {
  const { mount } = workspace;
  const table = tables.get(mount) ?? new Map<string, InMemoryProcess>();
  tables.set(mount, table);
  return {
    async spawn({ tty, service, ...job }) {
      if (tty || service !== undefined) {
        const cure = "choose the provider bubblewrap, container or local";
        throw new FsError("ENOTSUP", `just-bash has no ${tty ? "terminals" : "services"}`, { cure });
      }
      const ended = [...table.values()].filter((process) => process.hasEnded);
      for (const { id } of ended.slice(0, -ENDED_KEPT)) table.delete(id);
      const process = new InMemoryProcess(job, start, workspace);
      table.set(job.id, process);
      return process;
    },
    get: async (id) => table.get(id),
    list: async () => [...table.values()],
  };
}

class InMemoryProcess implements ProcessSource {
  readonly id: string;
  readonly command: string;
  readonly #result: Promise<ProcessResult>;
  /** The chunk at index i ends at position `#dropped + i + 1`. */
  readonly #log: OutputChunk[] = [];
  readonly #pipe: GatheredInput | undefined;
  readonly #startedAt = Date.now();
  /** The signal of each call of `wait`. A failure that one of those is told of is not reported besides. */
  #waits: (AbortSignal | undefined)[] = [];
  #dropped = 0;
  #logged = 0;
  #execution: Execution | undefined;
  #status: ProcessStatus = { state: "running" };
  #signal: string | undefined;

  constructor({ id, text, stdin, ...options }: SpawnJob, start: Start, workspace: Workspace) {
    this.id = id;
    this.command = text;
    this.#pipe = stdin === "pipe" ? new GatheredInput() : undefined;
    const { execution, result } = start(text, {
      ...options,
      ...(stdin === "pipe" ? { laterStdin: this.#pipe?.open() } : { stdin }),
      process: id,
      onOutput: (chunk) => this.#append(chunk),
    });
    this.#execution = execution;
    this.#result = result.then(
      ({ exitCode, revision, failure }) => {
        const { interruption } = execution;
        const signal = interruption === "abort" && !failure ? this.#signal : undefined;
        this.#end({
          state: "exited",
          exitCode,
          ...(signal && { signal }),
          ...(interruption === "timeout" && { timedOut: true }),
        });
        if (failure) throw failure === this.#pipe?.overflow ? failure : refusal(failure);
        if (execution.isUnconfirmed)
          throw new FsError("EIO", `the store has not confirmed the writes of the process ${id}`);
        return { exitCode, revision };
      },
      (error) => {
        this.#end({ state: "lost" });
        throw error;
      },
    );
    this.#result.then(
      () => workspace.background.succeeded("process"),
      (error) =>
        this.#waits.some((signal) => !signal?.aborted)
          ? logCaught(error)
          : workspace.background.failed("process", error),
    );
  }

  get hasEnded(): boolean {
    return this.#status.state !== "running";
  }

  details(): ReturnType<ProcessSource["details"]> {
    return { startedAt: new Date(this.#startedAt), isSettled: this.hasEnded };
  }

  async status(): Promise<ProcessStatus> {
    return { ...this.#status };
  }

  async length(): Promise<number> {
    return this.#dropped + this.#log.length;
  }

  async read(position: number): ReturnType<ProcessSource["read"]> {
    if (position > this.#dropped + this.#log.length) return undefined;
    if (position < this.#dropped) return [{ ...DROPPED, position: this.#dropped }];
    return this.#log
      .slice(position - this.#dropped)
      .map((chunk, index) => ({ ...chunk, position: position + index + 1 }));
  }

  wait(signal: AbortSignal | undefined): Promise<ProcessResult> {
    if (!this.hasEnded) this.#waits = [...this.#waits.filter((earlier) => !earlier?.aborted), signal];
    return this.#result;
  }

  /** An interpreter has no signal handlers, so a signal ends it. */
  async kill(signal: string): Promise<void> {
    const execution = this.#execution;
    if (!execution || execution.cancellation.interruption || HARMLESS.includes(signal)) return;
    this.#signal = signal;
    execution.kill(128 + constants.signals[signal as NodeJS.Signals]);
  }

  async write(bytes: Uint8Array): Promise<void> {
    if (!this.#pipe) throw new FsError("EINVAL", "the process has no pipe", { cure: 'spawn it with stdin: "pipe"' });
    this.#pipe.write(bytes);
  }

  async end(): Promise<void> {
    this.#pipe?.end();
  }

  async resize(): Promise<void> {
    throw new FsError("EINVAL", "the process has no terminal");
  }

  #append({ stream, text }: OutputChunk): void {
    for (const [piece] of text.matchAll(/.{1,65536}/gsu)) {
      // A copy, since a slice would keep all of a long text alive.
      this.#log.push({ stream, text: Buffer.from(piece).toString() });
      this.#logged += piece.length;
      for (; this.#logged > LOG_KEPT; this.#dropped++) this.#logged -= this.#log.shift()?.text.length ?? 0;
    }
  }

  #end(status: ProcessStatus): void {
    this.#status = status;
    this.#execution = undefined;
    this.#pipe?.discard();
  }
}
