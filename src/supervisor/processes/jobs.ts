import { quietly } from "../../debug.ts";
import { FsError } from "../../errors.ts";
import type { SupervisorConfig } from "../config.ts";
import type { Guests, OpenFile } from "../guests.ts";
import { JOB_ID } from "../protocol/jobs.ts";
import type { Handlers } from "../protocol/peer.ts";
import { controlHandlers, drivingHandlers, type News } from "./handlers.ts";
import { Job, type JobHost } from "./job.ts";
import { Launcher } from "./launcher.ts";
import { openFilesOf } from "./open-files.ts";
import { Pauser } from "./pauser.ts";
import { GRACE_MS, type Grace, type Selection, Signaller } from "./signaller.ts";
import { type Guest, Tracer } from "./tracer.ts";

export { cleanUp } from "./clean-up.ts";

/** Between looks at what has outlived its shell. */
const WATCH_MS = 100;

/** All the processes of one sandbox. */
export class Jobs implements Guests {
  readonly handlers: Handlers;
  readonly observerHandlers: Handlers;
  /** The last spawned process has ended. */
  onIdle: (() => void) | undefined;
  /** Called as each spawned process starts. */
  followNotices: (() => News) | undefined;
  /** Each hears of a job whose last process has gone, some time after its shell. */
  readonly endListeners: Set<(id: string) => void> = new Set();
  readonly #config: SupervisorConfig;
  readonly #host: JobHost;
  readonly #jobs = new Map<string, Job>();
  /** The jobs that have outlived their shells, each with one of its processes if that is known. */
  readonly #lingering = new Map<string, Guest | undefined>();
  #watch: ReturnType<typeof setTimeout> | undefined;

  /** Throws if it is to be confined, and can see processes that are not its own. */
  constructor(config: SupervisorConfig) {
    const tracer = new Tracer(config);
    // Machine rule 11: in a confined sandbox every process counts as a guest, and is killed in the end.
    if (config.confined && tracer.look().guests.length > 0) {
      throw new FsError("ENOTSUP", "it can see processes that are not its own, so it needs a PID namespace to itself");
    }
    const pauser = new Pauser(tracer, config.cgroups?.freezer);
    this.#config = config;
    this.#host = {
      tracer,
      pauser,
      signaller: new Signaller(tracer, pauser),
      launcher: new Launcher(config, tracer),
      onDone: (job) => {
        this.#review(job.id);
        // Those that wait for its end get their answers first.
        if (job.isSpawned) setImmediate(() => this.hasSpawned || this.onIdle?.());
      },
    };
    this.observerHandlers = controlHandlers(this);
    this.handlers = { ...this.observerHandlers, ...drivingHandlers(this, config.state) };
  }

  get hasSpawned(): boolean {
    return this.spawned().length > 0;
  }

  get makesTerminals(): boolean {
    return this.#host.launcher.makesTerminals;
  }

  /** The ids of the spawned processes that have not ended. */
  spawned(): string[] {
    return [...this.#jobs.values()].filter((job) => job.isSpawned && !job.isDone).map(({ id }) => id);
  }

  /** Of every guest that is alive. */
  pids(): number[] {
    return this.#host.tracer.look().guests.map(({ pid }) => pid);
  }

  async jobs(): Promise<string[]> {
    const { guests, isCertain } = this.#host.tracer.look();
    const ids = new Set(guests.map(({ job }) => job));
    for (const job of this.#jobs.values()) if (!job.hasExited) ids.add(job.id);
    if (!isCertain) ids.add("");
    return [...ids];
  }

  async openFiles(): Promise<{ files: OpenFile[]; isComplete: boolean }> {
    return openFilesOf(this.#host.tracer.look(), this.#config);
  }

  whilePaused<T>(work: () => Promise<T>): Promise<T> {
    return this.#host.pauser.whilePaused(work);
  }

  /** A job that has yet to be started. */
  add(id: string, isSpawned: boolean): Job {
    if (!JOB_ID.test(id) || this.#jobs.has(id)) throw new FsError("EINVAL", "the job's id is malformed, or in use");
    const job = new Job(id, isSpawned, this.#host);
    this.#jobs.set(id, job);
    return job;
  }

  /** Until its last process has gone. */
  get(id: string): Job | undefined {
    return this.#jobs.get(id);
  }

  async signal(id: string, name: string): Promise<void> {
    await (this.get(id)?.signal(name) ?? this.#host.signaller.send((job) => job === id, name));
  }

  async stop(id: string, reason: "stop" | "abort", grace: Grace): Promise<void> {
    await (this.get(id)?.stop(reason, grace) ?? this.#host.signaller.stop((job) => job === id, grace));
  }

  /** SIGTERM, then SIGKILL, to all guests, or to all but the spawned ones. */
  async stopAll(sparesSpawned = false, grace: Grace = { ms: GRACE_MS }): Promise<void> {
    const selection = this.#select(sparesSpawned);
    const jobs = [...this.#jobs.values()].filter(({ id }) => selection(id));
    const ids = new Set(jobs.map(({ id }) => id));
    const others: Selection = (id) => !ids.has(id) && selection(id);
    await Promise.all([...jobs.map((job) => job.stop("stop", grace)), this.#host.signaller.stop(others, grace)]);
  }

  /** Kills guests at once: all, or all but the spawned ones. Resolves to how many it found, when they are gone. */
  purge(which: "all" | "unspawned"): Promise<number> {
    return this.#host.signaller.kill(this.#select(which === "unspawned"));
  }

  /** The server has gone for good. All but the spawned processes end at one instant. */
  async orphan(): Promise<void> {
    await this.#kill(true);
  }

  /** Before the supervisor exits. */
  async killAll(): Promise<void> {
    await this.#kill(false);
  }

  async #kill(sparesSpawned: boolean): Promise<void> {
    const selection = this.#select(sparesSpawned);
    const jobs = [...this.#jobs.values()].filter(({ id }) => selection(id));
    await Promise.all(jobs.map((job) => job.cancel()));
    await this.#host.signaller.kill(selection, { atOneInstant: true });
    await Promise.all(jobs.map((job) => job.killed()));
  }

  #select(sparesSpawned: boolean): Selection {
    return (id) => {
      const job = this.get(id);
      return !(sparesSpawned && job?.isSpawned && !job.isDone);
    };
  }

  /** Forgets the jobs of which nothing is left, and watches those that have outlived their shells. */
  #review(justEnded?: string): void {
    const { guests, isCertain } = this.#host.tracer.look();
    const witnesses = new Map(guests.toReversed().map((guest) => [guest.job, guest]));
    for (const id of new Set([...this.#lingering.keys(), justEnded ?? "", ""])) {
      const job = this.get(id);
      if (witnesses.has(id) || !isCertain) {
        this.#lingering.set(id, witnesses.get(id));
        continue;
      }
      if (job?.isDone) {
        this.#jobs.delete(id);
        this.#host.tracer.forget(id);
      }
      if (this.#lingering.delete(id)) for (const listener of this.endListeners) listener(id);
    }
    this.#watchSoon();
  }

  #isAlive(guest: Guest): boolean {
    return quietly(() => this.#host.tracer.table.isAlive(guest)) ?? false;
  }

  #watchSoon(): void {
    if (this.#watch || this.#lingering.size === 0) return;
    this.#watch = setTimeout(() => {
      this.#watch = undefined;
      if ([...this.#lingering.values()].every((guest) => guest && this.#isAlive(guest))) this.#watchSoon();
      else this.#review();
    }, WATCH_MS).unref();
  }
}
