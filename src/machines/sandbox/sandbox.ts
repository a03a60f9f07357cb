import { type ChildProcess, spawn } from "node:child_process";
import { createHash, randomInt } from "node:crypto";
import { closeSync } from "node:fs";
import { join } from "node:path";
import { logCaught } from "../../debug.ts";
import { FsError } from "../../errors.ts";
import { openFifo } from "../../host/fifo.ts";
import { systemTool } from "../../host/find-program.ts";
import { readRecord, type SandboxRecord, stopSandboxIn } from "../../host/stop-processes.ts";
import { Supervisor } from "../../host/supervisor.ts";
import { signalName } from "../../provider/signals.ts";
import { systemRuntime } from "../../runtime.ts";
import { Launcher } from "./launcher.ts";
import { stageCommand } from "./long-command.ts";
import { type Exchange, exchange, type Outcome, type Pipes } from "./pipes.ts";
import { SandboxPolicy } from "./policy.ts";
import { sandboxProvider } from "./registry.ts";
import { checkRequest, encodeRequest, encodeRlimits, type Request } from "./request.ts";
import { startSandbox } from "./start.ts";
import type { ProviderConfig, SandboxBind, SandboxPlan, SandboxSpec } from "./types.ts";

export interface SandboxSetup {
  /** From `checkProvider`. */
  config: ProviderConfig;
  root: string;
  /** The sandbox's alone, outside `root`. One process at a time may open it. */
  folder: string;
  readonly?: boolean;
  binds?: SandboxBind[];
  hidden?: string[];
  /** Stands for `config` when a running sandbox is compared with this setup. */
  variant?: string;
}

/** `cwd` is a path of the workspace. */
export type SandboxJob = Request & Pick<Exchange, "stdin" | "onOutput">;

export interface SandboxExit {
  exitCode: number;
  signal?: string;
}

export interface SandboxCommand {
  /** Its shell has exited, and its output is delivered. Rejects with `EIO` if the sandbox failed. */
  ended: Promise<SandboxExit>;
  /** SIGTERM, then SIGKILL. Resolves when all that it started is gone. It may be called after the end. */
  stop(): Promise<void>;
  signal(name: string): void;
  resize(columns: number, rows: number): void;
}

/** Of what passes between a server and the scripts. A sandbox that speaks another is not adopted. */
const PROTOCOL = 1;
const KILLED: SandboxExit = { exitCode: 137, signal: "SIGKILL" };
/** A command's script exits just after its last mark. For this long, and far too short for a pid's reuse, it is not counted. */
const EXITING_MS = 2000;

/** A running sandbox of any provider, in which the commands of one checkout run side by side. */
export class Sandbox {
  readonly #spec: SandboxSpec;
  readonly #plan: SandboxPlan;
  readonly #record: SandboxRecord;
  readonly #supervisor: Supervisor;
  readonly #launcher: Launcher;
  readonly #policy: SandboxPolicy;
  #running = 0;
  #exiting: { pid: number; at: number }[] = [];
  #stopServing: (() => Promise<void>) | undefined;
  #watcher: ChildProcess | undefined;
  #ending: Promise<void> | undefined;

  private constructor(spec: SandboxSpec, plan: SandboxPlan, record: SandboxRecord, supervisor: Supervisor) {
    this.#spec = spec;
    this.#plan = plan;
    this.#record = record;
    this.#supervisor = supervisor;
    this.#launcher = new Launcher(spec, plan, supervisor);
    const launch = async (tag = this.#newTag()) => ({ tag, pipes: await this.#launch(tag) });
    const { confines } = sandboxProvider(record.type);
    this.#policy = new SandboxPolicy({ spec, plan, supervisor, confines, prefix: record.prefix, launch });
  }

  /** Starts a sandbox in `folder`, in place of any that runs there. */
  static async open(setup: SandboxSetup): Promise<Sandbox> {
    const { spec, plan, shape } = await planOf(setup);
    await stopSandboxIn(spec.folder);
    try {
      const record = { type: setup.config.type, shape, prefix: `${randomInt(1e8, 9e8)}` };
      return await new Sandbox(spec, plan, record, await startSandbox(spec, plan, record)).#serve("stop");
    } catch (error) {
      await stopSandboxIn(spec.folder).catch(logCaught);
      throw error;
    }
  }

  /** Takes over the sandbox that an earlier server left in `folder`, if it runs and is what `setup` asks for. */
  static async adopt(setup: SandboxSetup): Promise<Sandbox | undefined> {
    const { spec, plan, shape } = await planOf(setup);
    const record = await readRecord(spec.folder);
    if (record?.shape !== shape || !(await (plan.adopt?.() ?? true))) return undefined;
    const supervisor = Supervisor.reach(spec.folder);
    if (!supervisor || (await supervisor.ask("orphaned")) === undefined) return undefined;
    const sandbox = new Sandbox(spec, plan, record, supervisor);
    sandbox.#watchServer();
    return sandbox.#serve("detach");
  }

  async #serve(onFailure: "stop" | "detach"): Promise<Sandbox> {
    try {
      this.#stopServing = await this.#plan.serve?.();
      await this.#policy.apply(onFailure === "detach");
      return this;
    } catch (error) {
      await this[onFailure]();
      throw error;
    }
  }

  /** Ends the sandbox that an earlier server left in `folder`, if any, and removes all that it left. */
  static async stopIn(folder: string): Promise<void> {
    await stopSandboxIn(folder);
  }

  get alive(): boolean {
    return !this.#ending && this.#supervisor.alive;
  }

  get folder(): string {
    return this.#spec.folder;
  }

  /** What a command calls this path of the workspace. */
  pathOf(path: string): string {
    return sandboxProvider(this.#record.type).confines ? path : join(this.#spec.root, `.${path}`, ".");
  }

  /** Throws `EINVAL` for a request that no process can be given. */
  run(job: SandboxJob): SandboxCommand {
    checkRequest(job);
    const tag = this.#newTag();
    const { command, remove } = stageCommand(job, tag, this.#spec, this.#plan);
    const request = this.#encode({ ...job, command });
    const started = Promise.withResolvers<void>();
    this.#running++;
    const ended = this.#execute({ ...job, tag, request, onStart: started.resolve }).finally(() => {
      this.#running--;
      started.resolve();
      remove();
    });
    return this.#handle(tag, started.promise, ended);
  }

  /** Apart from `run`, since it may be kept for long and must not keep the job and its output. */
  #handle(tag: string, started: Promise<void>, ended: Promise<SandboxExit>): SandboxCommand {
    const tell = (...words: (string | number)[]): void => {
      void started.then(() => this.#supervisor.tell(...words));
    };
    return {
      ended,
      stop: () => started.then(() => this.stopCommand(tag)),
      signal: (name) => tell("signal", tag, signalName(name).slice(3)),
      resize: (columns, rows) => tell("resize", tag, columns | 0, rows | 0),
    };
  }

  /** For a command that is to outlive this server. Another process must `exchange` with it, and hold the sandbox. */
  async launchSpawned(job: Request): Promise<{ tag: string; request: Uint8Array; pipes: Pipes }> {
    const request = this.#encode(job);
    const tag = this.#newTag();
    this.#watchServer();
    const rlimits = await this.#policy.admitSpawned();
    this.#supervisor.tell("keep", tag);
    return { tag, request: Buffer.concat([encodeRlimits(rlimits), request]), pipes: await this.#launch(tag) };
  }

  /** An address on the host's loopback that leads to that port of the sandbox's, for as long as this server has it. */
  portUrl(port: number): Promise<string> {
    return this.#policy.portUrl(port);
  }

  /** Where a new sandbox would show more of the checkout. */
  unseenPaths(): string[] {
    return this.#plan.unseenPaths?.() ?? [];
  }

  /** For the stderr of the commands that are running, or else the next. */
  notify(notice: string): void {
    this.#policy.notify(notice);
  }

  async stopCommand(tag: string): Promise<void> {
    await (this.#ending ?? this.#supervisor.end("signal", tag));
  }

  /** Whether no guest is running. In doubt, false. */
  async isEmpty(): Promise<boolean> {
    if (this.#running > 0) return false;
    const exiting = this.#exiting.filter(({ at }) => systemRuntime.now() - at < EXITING_MS).map(({ pid }) => pid);
    return (await this.#supervisor.ask("count", this.#record.prefix, ...exiting)) === 0 && this.#running === 0;
  }

  /** Ends every guest, spawned or not, and leaves nothing. */
  stop(): Promise<void> {
    this.#ending ??= this.#leave(async () => {
      await this.#supervisor.end("signal", this.#record.prefix);
      this.#supervisor.halt();
      await Sandbox.stopIn(this.folder);
    });
    return this.#ending;
  }

  /** Ends every guest but the spawned ones. */
  sweep(): Promise<void> {
    return this.#supervisor.end("sweep");
  }

  /** Sweeps, and lets go. The sandbox ends with the last spawned process, unless a server adopts it. */
  detach(): Promise<void> {
    this.#ending ??= this.#leave(() => this.sweep());
    return this.#ending;
  }

  async #leave(endGuests: () => Promise<void>): Promise<void> {
    try {
      await this.#policy.close();
      await this.#launcher.settled();
      this.#watcher?.kill("SIGKILL");
      await endGuests();
    } finally {
      this.#supervisor.release();
      await this.#stopServing?.();
    }
  }

  #encode(job: Request): Uint8Array {
    const passed = Object.fromEntries((this.#spec.options.passEnv ?? []).map((name) => [name, process.env[name]]));
    const layers = [
      { HOME: this.pathOf("/home/user"), LANG: "C.UTF-8" },
      this.#plan.env,
      passed,
      this.#policy.env,
      job.env,
    ];
    const entries = layers.flatMap((layer) => Object.entries(layer ?? {}));
    const env = Object.fromEntries(entries.filter(([, value]) => value !== undefined));
    const request = { ...job, env, cwd: this.pathOf(job.cwd) };
    checkRequest(request);
    return encodeRequest(request);
  }

  #newTag(): string {
    return `${this.#record.prefix}${randomInt(1e9, 1e10)}`;
  }

  async #launch(tag: string): Promise<Pipes> {
    if (!this.alive) throw this.#failure("has ended");
    return this.#launcher.launch(tag);
  }

  async #execute(job: Exchange): Promise<SandboxExit> {
    if (!this.alive) throw this.#failure("has ended");
    const { rlimits, leave } = await this.#policy.admit();
    let outcome: Outcome | undefined;
    let isOverLimit: boolean;
    try {
      const request = Buffer.concat([encodeRlimits(rlimits), job.request]);
      if (!this.#ending) outcome = await exchange(await this.#launch(job.tag), { ...job, request });
    } finally {
      const { notices, failed } = await leave(outcome);
      if (notices) await job.onOutput("stderr", Buffer.from(notices));
      isOverLimit = failed;
    }
    const exit = outcome ? await this.#exitOf(outcome) : KILLED;
    return isOverLimit && exit.exitCode === 0 ? { exitCode: 1 } : exit;
  }

  async #exitOf({ started, end, preamble }: Outcome): Promise<SandboxExit> {
    if (end) this.#exiting = [...this.#exiting.slice(-31), { pid: end.pid, at: systemRuntime.now() }];
    if (started && end) return { exitCode: end.exitCode, ...(end.signal && { signal: end.signal }) };
    if (this.#ending) return KILLED;
    if (!started) throw this.#failure(`did not start the command${preamble && `: ${preamble}`}`);
    if ((await this.#supervisor.ask("ping")) === undefined && !this.#ending)
      throw this.#failure("ended under the command");
    return KILLED;
  }

  #failure(what: string): FsError {
    return new FsError("EIO", `the ${this.#record.type} sandbox ${what}`, { cure: "run the command again" });
  }

  /** Spawned processes keep the sandbox past this server's death, so something must then end all the others. */
  #watchServer(): void {
    if (this.#watcher) return;
    const requests = openFifo(join(this.folder, "requests"), "child writes");
    try {
      const script = "read -r _; echo - orphaned";
      const stdio = ["pipe" as const, requests, "ignore" as const];
      this.#watcher = spawn(systemTool("sh"), ["-c", script], { stdio, env: {}, cwd: "/", detached: true });
      this.#watcher.on("error", logCaught).unref();
      (this.#watcher.stdin as { unref?(): void } | null)?.unref?.();
    } finally {
      closeSync(requests);
    }
  }
}

async function planOf(setup: SandboxSetup): Promise<{ spec: SandboxSpec; plan: SandboxPlan; shape: string }> {
  const { config, root, folder, readonly = false, binds = [], hidden = [], variant } = setup;
  const shared = join(folder, "shared");
  const spec = { id: hash(folder).slice(0, 32), options: config, root, readonly, binds, hidden, folder, shared };
  const shape = hash([PROTOCOL, config.type, variant ?? config, root, readonly, binds]);
  return { spec, plan: await sandboxProvider(config.type).plan(spec), shape };
}

function hash(value: unknown): string {
  return createHash("sha256").update(JSON.stringify(value)).digest("hex");
}
