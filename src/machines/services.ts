import { logCaught } from "../debug.ts";
import type { SpawnJob } from "../provider/processes.ts";
import { systemRuntime } from "../runtime.ts";
import type { OpenMount, StoredService } from "../workspace/index.ts";
import { findInJournals, type Listed } from "./journal/journal.ts";
import type { SpawnedRun } from "./spawned-run.ts";

interface Surroundings {
  readonly mount: OpenMount;
  readonly layout: { readonly config: { type: string }; readonly readonly: boolean };
  readonly spawned: ReadonlySet<SpawnedRun>;
}

/** A service to start, and the process that it takes the place of in this sandbox. */
export interface DueService {
  job: Omit<SpawnJob, "env">;
  after: SpawnedRun | undefined;
}

/** Machine rule 9: which of a workspace's services one checkout's sandbox is to run. */
export class Services {
  readonly #around: Surroundings;
  /** Those that we have stopped, by name. */
  readonly #stopped = new Map<string, SpawnedRun>();
  /** Those that did not start, and are not tried again at each command. */
  readonly #failed = new Set<string>();
  /** The sandbox in which all have been started. */
  #sandbox: string | undefined;

  constructor(around: Surroundings) {
    this.#around = around;
  }

  get hasStopped(): boolean {
    return this.#stopped.size > 0;
  }

  /** The process that the log names, if it runs in any checkout on this machine. */
  running(name: string): Listed | undefined {
    const { mount } = this.#around;
    const stored = mount.services().find((service) => service.name === name);
    if (!stored) return undefined;
    const homes = mount.closeHooks.checkoutRoot.homes(`${mount.key}.`);
    return findInJournals(homes, stored.process).find(({ entry }) => !entry.has("result") && entry.isRunning);
  }

  /** False only if `takeDue` would surely give none. */
  mayBeDue(sandbox: string | undefined): boolean {
    const services = this.#around.mount.services();
    return (
      services.length > 0 && (sandbox !== this.#sandbox || this.hasStopped || services.some(({ released }) => released))
    );
  }

  /** An adopted sandbox is no new one. */
  noteAdopted(sandbox: string): void {
    this.#sandbox = sandbox;
  }

  /** For processes that are about to be stopped through no wish of their user's. */
  restartLater(runs: SpawnedRun[]): void {
    for (const run of runs) if (run.record.service && run.entry.isRunning) this.#stopped.set(run.record.service, run);
  }

  /** All in a new sandbox, and else those that another has released, or that we have stopped and nobody has killed or started since. */
  takeDue(sandbox: string): DueService[] {
    const { mount, layout } = this.#around;
    const isNew = sandbox !== this.#sandbox;
    const stopped = new Map(this.#stopped);
    this.#sandbox = sandbox;
    this.#stopped.clear();
    if (layout.readonly) return [];
    return mount.services().flatMap(({ name, provider, process, command, released, ...rest }) => {
      const after = stopped.get(name)?.record.id === process ? stopped.get(name) : undefined;
      const isDue = isNew || after !== undefined || (released && !this.#failed.has(name));
      if (provider !== layout.config.type || !isDue || this.running(name)) return [];
      return { job: { ...rest, id: systemRuntime.id().slice(0, 16), text: command, service: name }, after };
    });
  }

  /** Stops the copies that the log no longer names, since another machine has started or killed them. Returns whether there were any. */
  async stopDisplaced(): Promise<boolean> {
    const { mount, spawned } = this.#around;
    const copies = [...spawned].filter(({ record }) => record.service !== undefined);
    const named = new Map(copies.length > 0 ? mount.services().map(({ name, process }) => [name, process]) : []);
    const isDisplaced = ({ record: { service = "", id }, entry }: SpawnedRun): boolean =>
      named.get(service) !== id &&
      (named.has(service) || (mount.context.policy().keepCommands && !entry.has("killed"))) &&
      entry.isRunning;
    const displaced = copies.filter(isDisplaced);
    await Promise.all(displaced.map((run) => run.tellToStop()));
    return displaced.length > 0;
  }

  /** For a close that stops `runs`: another machine, whose copies they have displaced, may then start them again. */
  async release(runs: SpawnedRun[]): Promise<void> {
    const { mount } = this.#around;
    const ids = new Set(runs.map(({ record }) => record.id));
    for (const service of mount.services().filter(({ process }) => ids.has(process))) {
      // A close does not wait for another writer's lease.
      if (!mount.ownClaim) return;
      const { name, process } = service;
      await mount.setService(name, { ...service, released: true }, { ifProcess: process }).catch(logCaught);
    }
  }

  /** Names `job` in the log as the service's process, or what was there before if that then cannot be started. */
  async register<T>(name: string, job: Omit<SpawnJob, "env">, start: () => Promise<T>): Promise<T> {
    const { mount, layout } = this.#around;
    const { id: process, text: command, cwd, tags, tty, timeoutMs } = job;
    const stdin = job.stdin === "pipe" ? job.stdin : undefined;
    const before = mount.services().find((service) => service.name === name);
    const service: StoredService = {
      name,
      provider: layout.config.type,
      command,
      cwd,
      process,
      tags,
      stdin,
      tty,
      timeoutMs,
    };
    await mount.setService(name, service);
    this.#failed.delete(name);
    try {
      return await start();
    } catch (error) {
      this.#failed.add(name);
      await mount.setService(name, before, { ifProcess: process });
      throw error;
    }
  }
}
