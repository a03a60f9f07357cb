import { randomBytes, randomInt, randomUUID } from "node:crypto";
import { logCaught } from "../../debug.ts";
import { FsError, hasCode } from "../../errors.ts";
import { readRecord, writeRecord } from "../../host/sandbox-record.ts";
import { runningSandbox, stopSandboxIn } from "../../host/stop-processes.ts";
import type { Peer } from "../../supervisor/protocol/peer.ts";
import type { Backing } from "./backing.ts";
import { hostBacking, isDrivenBy, planOf, type SandboxSetup } from "./host-backing.ts";
import { JobClient, type SandboxCommand, type SandboxJob } from "./job-client.ts";
import { SandboxPolicy } from "./policy.ts";
import { Reach } from "./reach.ts";
import { startSandbox } from "./start.ts";
import type { ProviderOptions } from "./types.ts";

export type { SandboxCommand, SandboxExit, SandboxJob } from "./job-client.ts";
export type { SandboxSetup };

/** A running sandbox of any provider, in which the commands of one checkout run side by side. */
export class Sandbox {
  readonly jobs: JobClient;
  readonly #backing: Backing;
  readonly #reach: Reach;
  readonly #policy: SandboxPolicy;
  readonly #gone = Promise.withResolvers<void>();
  #stopServing: (() => Promise<void>) | undefined;
  #ending: Promise<void> | undefined;
  #halting: Promise<void> | undefined;

  /** `connect` and `serve` must follow. */
  constructor(backing: Backing) {
    const { spec, plan, seeds, route, caller } = backing;
    this.#backing = backing;
    this.#reach = new Reach(route, caller, () => this.#policy.handlers);
    const { peer } = this;
    const isAlive = (): boolean => this.alive;
    const halt = (): Promise<void> => this.#halt(false);
    const policy = new SandboxPolicy({
      spec,
      plan,
      peer,
      seeds,
      kill: () => halt().catch(logCaught),
      get alive() {
        return isAlive();
      },
    });
    this.#policy = policy;
    this.jobs = new JobClient(peer, {
      type: route.type,
      envLayers: () => this.#envLayers(),
      pathOf: (path) => this.pathOf(path),
      async admit() {
        const { rlimits, leave } = await policy.admit();
        return { rlimits, leave: (exit) => leave(exit?.exitCode) };
      },
      admitSpawned: () => policy.admitSpawned(),
      isAlive,
      isEnding: () => this.#ending !== undefined,
      mayBePaused: () => this.#reach.connection.isAwaiting("checkout.scan") || this.#reach.isInDoubt,
      halt,
    });
  }

  /** Starts a sandbox in `folder`, in place of any that runs there. */
  static async open(setup: SandboxSetup): Promise<Sandbox> {
    let planned = await planOf(setup);
    const mayHaveGuests = readRecord(setup.folder) !== undefined;
    await stopSandboxIn(setup.folder);
    // Up to their end they could put a link in the place of what the plan binds.
    if (mayHaveGuests) planned = await planOf(setup);
    const names = {
      type: setup.config.type,
      shape: planned.shape,
      prefix: `${randomInt(1e8, 9e8)}`,
      driver: randomUUID(),
      seed: randomBytes(32).toString("hex"),
    };
    let sandbox: Sandbox;
    try {
      const { record, exited } = await startSandbox(planned, names);
      sandbox = new Sandbox(hostBacking(planned, { ...record, ...names }, setup));
      void exited.then(() => sandbox.#reach.connection.end(undefined));
      await sandbox.#reach.connect();
    } catch (error) {
      await stopSandboxIn(setup.folder).catch(logCaught);
      throw error;
    }
    return sandbox.serve("stop");
  }

  /**
   * Takes over the sandbox in `folder`, if it runs, is what `setup` asks for, and has a supervisor of this version.
   * Rejects with `ESTALE` if a server of a later tenure drives it.
   */
  static async adopt(setup: SandboxSetup): Promise<Sandbox | undefined> {
    const { folder } = setup;
    if (!runningSandbox(folder)) return undefined;
    const planned = await planOf(setup);
    const { VERSION } = await import("./supervisor-program.js");
    if (!(await (planned.plan.adopt?.() ?? true))) return undefined;
    const found = readRecord(folder);
    if (found?.shape !== planned.shape || found.version !== VERSION) return undefined;
    const record = { ...found, driver: randomUUID() };
    // First, so that the server which is displaced leaves the sandbox standing.
    writeRecord(folder, record);
    const sandbox = new Sandbox(hostBacking(planned, record, setup));
    try {
      await sandbox.#reach.connect();
    } catch (error) {
      if (isDrivenBy(folder, record)) writeRecord(folder, found);
      if (hasCode(error, "ESTALE")) throw error;
      return logCaught(error);
    }
    return sandbox.serve("detach");
  }

  /** Ends the sandbox that an earlier server left in `folder`, if any, and removes all that it left. */
  static async stopIn(folder: string): Promise<void> {
    await stopSandboxIn(folder);
  }

  /** Rejects with `ESTALE` if another server drives it and keeps it. */
  connect(): Promise<void> {
    return this.#reach.connect();
  }

  /** Why the supervisor has turned this server away. */
  get refusal(): unknown {
    return this.#reach.refusal;
  }

  async serve(onFailure: "stop" | "detach"): Promise<Sandbox> {
    // What no server can steer must not run on.
    const lost = this.#reach.connection.ended.then(() => this.#ending ?? this.#halt(false));
    void lost.catch(logCaught).then(this.#gone.resolve);
    try {
      this.#stopServing = await this.#backing.plan.serve?.();
      await this.#policy.apply(onFailure === "detach");
      return this;
    } catch (error) {
      await this[onFailure]();
      throw error;
    }
  }

  /** New at each start. */
  get id(): string {
    return this.#backing.id;
  }

  get alive(): boolean {
    return !this.#ending && this.#reach.connection.isOpen;
  }

  /** The connection is lost for good; and the sandbox has ended, unless it was let go or another server drives it. */
  get gone(): Promise<void> {
    return this.#gone.promise;
  }

  get peer(): Peer {
    return this.#reach.connection;
  }

  get folder(): string {
    return this.#backing.spec.folder;
  }

  /** What a command calls this path of the workspace. */
  pathOf(path: string): string {
    return this.#backing.pathOf(path);
  }

  /** Throws `EINVAL` for a request that no process can be given. */
  run(job: SandboxJob): SandboxCommand {
    return this.jobs.run(job);
  }

  /** An address on the host's loopback that leads to that port of the sandbox's, for as long as this server has it. */
  portUrl(port: number): Promise<string> {
    return this.#policy.portUrl(port);
  }

  /** Where a new sandbox would show more of the checkout. */
  unseenPaths(): string[] {
    return this.#backing.plan.unseenPaths?.() ?? [];
  }

  /** Resolves once this host has the exit and the log of a spawned process that has ended. */
  async recorded(id: string): Promise<void> {
    await this.#backing.recorded?.(id);
  }

  /** The values with which the proxy goes on, for all of its processes. */
  useSecrets(secrets: ProviderOptions["secrets"]): void {
    this.#policy.useSecrets(secrets);
  }

  /** For the stderr of the commands that are running, or else the next. */
  notify(notice: string): void {
    this.#policy.notify(notice);
  }

  /** Whether no guest is running. In doubt, false. */
  async isEmpty(): Promise<boolean> {
    return (await this.jobs.living().catch(logCaught))?.length === 0;
  }

  /** Ends every guest, spawned or not, and leaves nothing. A server that has been displaced only lets go. */
  stop(): Promise<void> {
    this.#ending ??= this.#leave(async () => {
      if (this.#reach.connection.isOpen) await this.jobs.stopAll();
      const isOpen = this.#reach.connection.isOpen;
      if (isOpen) await this.#backing.retire?.(this.peer);
      await this.#halt(isOpen);
      await this.#backing.clear?.();
    });
    return this.#ending;
  }

  /** Ends it from outside, without asking its supervisor. */
  halt(): Promise<void> {
    return this.#halt(false);
  }

  /** Sweeps, and lets go. The sandbox ends with the last spawned process, unless a server adopts it. */
  detach(): Promise<void> {
    this.#ending ??= this.#leave(() => this.jobs.sweep());
    return this.#ending;
  }

  async #leave(endGuests: () => Promise<void>): Promise<void> {
    try {
      await this.#policy.close().finally(endGuests);
    } finally {
      this.#reach.connection.end(undefined);
      await this.#stopServing?.();
    }
  }

  /** A supervisor that has no guest and loses its server `isLeaving` by itself. */
  #halt(isLeaving: boolean): Promise<void> {
    this.#halting ??= (async () => {
      const { connection } = this.#reach;
      const how = isLeaving ? "leaving" : connection.isOpen ? "forced" : this.refusal === "silence" ? "deaf" : "lost";
      connection.end(new FsError("EIO", `the ${this.#backing.route.type} sandbox has ended`));
      await this.#backing.end(how);
    })();
    return this.#halting;
  }

  #envLayers(): (Record<string, string | undefined> | undefined)[] {
    const { spec, plan } = this.#backing;
    const passed = Object.fromEntries((spec.options.passEnv ?? []).map((name) => [name, process.env[name]]));
    return [{ HOME: this.pathOf("/home/user"), LANG: "C.UTF-8" }, plan.env, passed, this.#policy.env];
  }
}
