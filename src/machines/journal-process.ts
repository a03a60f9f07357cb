import { basename, join } from "node:path";
import { logCaught } from "../debug.ts";
import { FsError, hasCode } from "../errors.ts";
import { isReleasedEntry, upgradeFreeHomes } from "../host/released-home.ts";
import { readRemote } from "../host/remote-home.ts";
import { runningSandbox } from "../host/stop-processes.ts";
import type { ProcessResult, ProcessSource, ProcessStatus } from "../provider/processes.ts";
import { sleep, systemRuntime } from "../runtime.ts";
import { noPipeError, noTerminalError } from "../supervisor/protocol/input-errors.ts";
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
import { findCommit } from "./journal/recovery.ts";
import { type Layout, layoutOf } from "./layout.ts";
import type { Observer, Sight } from "./remote/observer.ts";
import { type JobControl, jobControl } from "./sandbox/job-control.ts";
import { observeSandbox } from "./sandbox/observe.ts";
import { SpawnedFiles } from "./sandbox/spawned-files.ts";
import { SpawnedRun } from "./spawned-run.ts";

/** How often a process is looked at while another server has its checkout. */
const LOOK_MS = 100;
const DYING_MS = 5000;
/** A service outlasts any other signal, such as one that has it read its configuration again. */
const ENDING_SIGNALS = ["SIGTERM", "SIGKILL", "SIGINT", "SIGQUIT"];

/** Those of all of a workspace's checkouts that this machine knows. Reading their journals takes no lock and no lease. */
export function homesOf(filesystem: S3CachedFs, layout: Layout): Promise<string[]> {
  return workspaceOf(filesystem).withMount(async (mount) => {
    const homes = (): string[] => mount.closeHooks.checkoutRoot.homes(`${mount.key}.`);
    await upgradeFreeHomes(homes());
    if (layout.isRemote || homes().some(readRemote))
      await (await import("./remote/adoption.ts")).lookAround(mount, layout);
    return homes();
  });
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
    this.#run = SpawnedRun.of(record.id);
  }

  details(): ReturnType<ProcessSource["details"]> {
    const result = this.#entry.read("result");
    const failure = result && "error" in result ? result.error.code : undefined;
    return {
      startedAt: new Date(this.#record.startedAt),
      isSettled: result !== undefined,
      failure,
      service: this.#record.service,
    };
  }

  async status(): Promise<ProcessStatus> {
    if (!this.#exited) await this.#look();
    const status = this.#exited ?? this.#entry.status();
    if (status.state === "exited") this.#exited = status;
    return { ...status };
  }

  async length(): Promise<number> {
    await this.#look();
    return this.#files().length();
  }

  async read(position: number): ReturnType<ProcessSource["read"]> {
    return this.#files().read(position);
  }

  /** It also reaches what the process has left running, and a service that has been started again in its place. */
  async kill(signal: string): Promise<void> {
    const { service } = this.#record;
    const successor = this.#entry.read("successor");
    const next = successor === undefined ? undefined : new Journal(this.#entry.home).find(successor);
    try {
      // First, or a server that died in between would start it again.
      if (service !== undefined && ENDING_SIGNALS.includes(signal)) {
        this.#entry.writeIfThere("killed", true);
        await workspaceOf(this.#filesystem).withMount((mount) =>
          mount.setService(service, undefined, { ifProcess: this.id }),
        );
      }
    } finally {
      await this.#steer((control) => control.signal(signal), logCaught);
    }
    if (next) await new JournalProcess(next, this.#filesystem, this.#layout).kill(signal);
  }

  async write(bytes: Uint8Array): Promise<void> {
    // Said here, so that it does not depend on how soon the process ends.
    if (!this.#record.input) throw noPipeError();
    await this.#steer(
      (control) => control.write(bytes),
      () => this.#throwEnded(),
    );
  }

  async end(): Promise<void> {
    await this.#steer((control) => control.end(), logCaught).catch((error) => {
      // It has no pipe, or that is closed already.
      if (!hasCode(error, "EBADF", "EINVAL")) throw error;
      logCaught(error);
    });
  }

  async resize(cols: number, rows: number): Promise<void> {
    if (this.#record.input !== "terminal") throw noTerminalError();
    await this.#steer(
      (control) => control.resize(cols, rows),
      () => this.#throwEnded(),
    );
  }

  async wait(signal: AbortSignal | undefined): Promise<ProcessResult> {
    let result = await this.#result(signal);
    await this.#look();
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
      const run = SpawnedRun.of(this.id);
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
      if ((run || !SpawnedRun.of(this.id)) && !entry.has("result")) await sleep(systemRuntime, LOOK_MS);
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
      const sight = await this.#look();
      if (!isHomeFree(home) || sight === "driven" || this.#entry.has("result")) return undefined;
      await mount.context.read(() => {}, "latest");
      const [key, variant] = basename(home).split(".");
      if (key !== mount.key) throw new FsError("ESTALE", "the workspace has been destroyed");
      const own = variant === this.#layout.variant ? this.#layout : undefined;
      if (!own && readRemote(home)) {
        const cure = "wait for it on a shell with the provider options that it was spawned under";
        throw new FsError("ENOTSUP", `the process ${this.id} is on a ${layout.config.type} machine`, { cure });
      }
      const attached = Object.fromEntries(layout.attached.map((at) => [at, ""]));
      const theirs = { ...layoutOf(layout.config, layout.cwd, false, attached), variant: variant as string };
      await Coordinator.adopt(mount, own ?? theirs, home, own !== undefined);
      return undefined;
    });
  }

  async #untilEnded(signal: AbortSignal | undefined): Promise<void> {
    do {
      // With its exit on record, what it had started may still be going.
      if (!this.#entry.has("exit")) await this.#steer((control) => control.ended({ signal }), logCaught);
      signal?.throwIfAborted();
      await this.#look();
      if (this.#entry.isRunning) await sleep(systemRuntime, LOOK_MS);
    } while (this.#entry.isRunning);
  }

  /** Over this server's own connection to the sandbox, or else over one that displaces nobody. */
  async #steer(use: (control: JobControl) => Promise<void>, ifGone: (error?: unknown) => void): Promise<void> {
    const own = SpawnedRun.of(this.id)?.control;
    if (!own && readRemote(this.#entry.home)) return this.#steerRemotely(use, ifGone);
    const folder = join(this.#entry.home, "sandbox");
    const runs = (): boolean => runningSandbox(folder) === this.#record.sandbox;
    const observer = own || !runs() ? undefined : await observeSandbox(folder);
    const control = own ?? (observer && jobControl(observer.peer, this.id));
    try {
      if (!control && this.#entry.isRunning) throw unreachable(this.id);
      await (control ? use(control) : ifGone());
    } catch (error) {
      if (!hasCode(error, "EIO") || !(await this.#endsSoon())) throw error;
      logCaught(error);
      ifGone(error);
    } finally {
      observer?.close();
    }
  }

  async #steerRemotely(use: (control: JobControl) => Promise<void>, ifGone: (error?: unknown) => void): Promise<void> {
    const observer = await this.#observer();
    if (!observer && this.#entry.isRunning) throw unreachable(this.id);
    if (!observer || this.#entry.read("process")?.sandbox !== readRemote(this.#entry.home)?.running) return ifGone();
    try {
      const outcome = await observer.use(false, (peer) => use(jobControl(peer, this.id)));
      if (outcome) ifGone();
    } catch (error) {
      // A supervisor ends with its last process.
      if (!hasCode(error, "EIO") || (await this.status()).state === "running") throw error;
      logCaught(error);
      ifGone(error);
    }
  }

  /** Brings what a remote machine has of it to this host, unless that is here already or on its way. */
  async #look(): Promise<Sight | undefined> {
    const entry = this.#entry;
    const remote = readRemote(entry.home);
    if (!remote) return undefined;
    const isFollowed = SpawnedRun.of(this.id)?.control !== undefined;
    const isComplete = entry.has("result") && (remote.boot !== this.#record.boot || entry.files?.exit());
    return isFollowed || isComplete ? undefined : (await this.#observer())?.look([this.id], !entry.has("result"));
  }

  async #observer(): Promise<Observer | undefined> {
    const { home } = this.#entry;
    const isOwn = basename(home).split(".")[1] === this.#layout.variant;
    return (await import("./remote/observer.ts")).Observer.of(home, isOwn ? this.#layout.config : undefined);
  }

  /** A sandbox's connection goes a moment before the sandbox does. */
  async #endsSoon(): Promise<boolean> {
    for (let ms = 0; ms < DYING_MS && (await this.status()).state === "running"; ms += 10)
      await sleep(systemRuntime, 10);
    return !this.#entry.isRunning;
  }

  #files(): SpawnedFiles {
    if (!this.#entry.has("process"))
      throw new FsError("ENOENT", `the logs of the process ${this.id} have been removed`);
    if (isReleasedEntry(this.#entry.folder)) {
      const cure = "get the process again once that server has closed the workspace";
      throw new FsError("EBUSY", `a server of an earlier version has the logs of the process ${this.id}`, { cure });
    }
    return new SpawnedFiles(join(this.#entry.home, "state"), this.id);
  }

  #throwEnded(): never {
    throw new FsError("EBADF", `the process ${this.id} has ended`);
  }
}

function unreachable(id: string): FsError {
  const cure = "run a command, which takes the sandbox over or replaces it";
  return new FsError("EIO", `the sandbox of the process ${id} does not answer, or is of another version`, { cure });
}
