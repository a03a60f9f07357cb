import { basename, join } from "node:path";
import { logCaught, logging } from "../debug.ts";
import { FsError } from "../errors.ts";
import { listen } from "../host/fifo.ts";
import { Supervisor } from "../host/supervisor.ts";
import type { ProcessResult, ProcessSource, ProcessStatus } from "../provider/processes.ts";
import { sleep, systemRuntime } from "../runtime.ts";
import { type S3CachedFs, workspaceOf } from "../workspace/index.ts";
import { isHomeFree } from "./checkout/home.ts";
import { Coordinator } from "./coordinator.ts";
import {
  type JournalEntry,
  lostError,
  type ProcessRecord,
  type Result,
  revivedError,
  storedError,
} from "./journal/entry.ts";
import { Journal, type Listed } from "./journal/journal.ts";
import { logLength, readLog } from "./journal/log.ts";
import { findCommit } from "./journal/recovery.ts";
import { type Layout, layoutOf } from "./layout.ts";
import { SpawnedRun } from "./spawned-run.ts";

/** How often a process is looked at while another server has its checkout. */
const LOOK_MS = 100;

/** The journals of all of a workspace's checkouts on this machine. Reading them takes no lock and no lease. */
export function journalsOf(filesystem: S3CachedFs): Promise<Journal[]> {
  return workspaceOf(filesystem).withMount((mount) =>
    mount.closeHooks.checkoutRoot.homes(`${mount.key}.`).map((home) => new Journal(home)),
  );
}

/** A process of the journal, whichever server started it. */
export class JournalProcess implements ProcessSource {
  readonly id: string;
  readonly command: string;
  readonly #entry: JournalEntry;
  readonly #record: ProcessRecord;
  readonly #filesystem: S3CachedFs;
  readonly #layout: Layout;
  /** These outlast the entry, which goes with its checkout. */
  #run: SpawnedRun | undefined;
  #exited: ProcessStatus | undefined;

  /** `layout` is that of the shell that asks. */
  constructor({ entry, record }: Listed, filesystem: S3CachedFs, layout: Layout, command = record.command ?? "") {
    this.id = record.id;
    this.command = command;
    this.#entry = entry;
    this.#record = record;
    this.#filesystem = filesystem;
    this.#layout = layout;
    this.#run = SpawnedRun.of(entry);
  }

  details(): ReturnType<ProcessSource["details"]> {
    const result = this.#entry.read("result");
    const failure = result && "error" in result ? result.error.code : undefined;
    return { startedAt: new Date(this.#record.startedAt), isSettled: result !== undefined, failure };
  }

  async status(): Promise<ProcessStatus> {
    const status = this.#exited ?? this.#entry.status();
    if (status.state === "exited") this.#exited = status;
    return { ...status };
  }

  length(): Promise<number> {
    return logLength(this.#entry.folder).catch(logging((error) => this.#throwIfGone(error)));
  }

  read(position: number): ReturnType<ProcessSource["read"]> {
    return readLog(this.#entry.folder, position).catch(logging((error) => this.#throwIfGone(error)));
  }

  async kill(signal: string): Promise<void> {
    if (this.#entry.isRunning && this.#entry.tell(signal)) return;
    // What it has left running. No other process has its tag, whatever sandbox runs there now.
    const supervisor = Supervisor.reach(join(this.#entry.home, "sandbox"));
    supervisor?.tell("signal", this.#record.tag, signal.slice(3));
    supervisor?.release();
  }

  async wait(signal: AbortSignal | undefined): Promise<ProcessResult> {
    let result = await this.#result(signal);
    // A verdict on its writes may come before it has been stopped.
    await this.#untilEnded(signal);
    const { exitCode } = await this.status();
    if ("error" in result && !this.#entry.has("failure") && exitCode !== undefined) {
      const listed = { entry: this.#entry, record: this.#record };
      const revision = await workspaceOf(this.#filesystem)
        .withMount((mount) => findCommit(listed, mount))
        .catch(logCaught);
      if (revision !== undefined) result = { revision };
    }
    if ("error" in result) throw revivedError(result.error);
    if (exitCode === undefined) throw lostError(this.id, "its record has been removed with its checkout");
    return { exitCode, revision: result.revision };
  }

  async #result(signal: AbortSignal | undefined): Promise<Result> {
    const entry = this.#entry;
    for (; ; signal?.throwIfAborted()) {
      const run = SpawnedRun.of(entry);
      this.#run = run ?? this.#run;
      if (run) {
        run.waits++;
        await this.#untilEnded(signal).catch((error) => {
          run.waits--;
          throw error;
        });
        await this.status();
        await run.settle();
      }
      const result = this.#run?.result ?? entry.read("result");
      if (result) return result;
      if (!entry.has("process")) throw lostError(this.id, "its record has been removed with its checkout");
      const own = run ? undefined : await this.#takeCharge();
      if (own) return own;
      if (!SpawnedRun.of(entry) && !entry.has("result")) await sleep(systemRuntime, LOOK_MS);
    }
  }

  /** Unless another server has its checkout. Resolves to a result only if it has ended and there is nothing to commit. */
  #takeCharge(): Promise<Result | undefined> {
    const { home } = this.#entry;
    const { layout, revision } = this.#record;
    return workspaceOf(this.#filesystem).withMount(async (mount) => {
      if (layout.readonly || mount.readonly) {
        const { state } = await this.status();
        if (state === "running" || !isHomeFree(home)) return undefined;
        if (state === "lost") return { error: storedError(lostError(this.id)) };
        if (layout.readonly) return { revision };
        throw new FsError("EROFS", `the process ${this.id} has ended, and a read-only mount cannot commit its writes`, {
          cure: "wait for it on a mount that may write",
        });
      }
      if (!isHomeFree(home)) return undefined;
      await mount.context.read(() => {}, "latest");
      const [key, variant] = basename(home).split(".");
      if (key !== mount.key) throw new FsError("ESTALE", "the workspace has been destroyed");
      const own = variant === this.#layout.variant ? this.#layout : undefined;
      const attached = Object.fromEntries(layout.attached.map((at) => [at, ""]));
      const theirs = { ...layoutOf(layout.config, layout.cwd, false, attached), variant: variant as string };
      await Coordinator.adopt(mount, own ?? theirs, home, own !== undefined);
      return undefined;
    });
  }

  async #untilEnded(signal: AbortSignal | undefined): Promise<void> {
    while (this.#entry.isRunning) {
      await listen(this.#entry.alive, { signal });
      signal?.throwIfAborted();
      if (this.#entry.isRunning) await sleep(systemRuntime, 5);
    }
  }

  #throwIfGone(error: NodeJS.ErrnoException): never {
    if (error.code !== "ENOENT") throw error;
    throw new FsError("ENOENT", `the logs of the process ${this.id} have been removed`);
  }
}
