import * as v from "valibot";
import { logCaught, logging } from "../../debug.ts";
import { FsError } from "../../errors.ts";
import type { Terminal } from "../../provider/foreground.ts";
import { signalName } from "../../provider/signals.ts";
import { systemRuntime } from "../../runtime.ts";
import type { OpenFile } from "../../supervisor/guests.ts";
import { type Exit, JOB_ID, type Rlimits, type SpawnArgs, type StartArgs } from "../../supervisor/protocol/jobs.ts";
import type { Peer } from "../../supervisor/protocol/peer.ts";
import { type Exchange, exchange, type Outcome } from "./exchange.ts";
import { checked, deliver, jobControl, stopBy } from "./job-control.ts";
import { checkRequest, checkTerminal, type Request } from "./request.ts";

/** `cwd` is a path of the workspace. */
export type SandboxJob = Request & Exchange;
export type SandboxExit = Exit;

export interface SandboxCommand {
  id: string;
  /** Its shell has exited, and its output is delivered. Rejects with `EIO` if the sandbox failed. */
  ended: Promise<SandboxExit>;
  /** SIGTERM, then SIGKILL. Resolves when all that it started is gone. It may be called after the end. */
  stop(): Promise<void>;
  signal(name: string): void;
  resize(columns: number, rows: number): void;
}

export interface SpawnedJob extends Request {
  id: string;
  stdin?: Uint8Array | "pipe";
  /** It implies a pipe. */
  terminal?: Terminal;
  timeoutMs?: number;
  /** What its stderr begins with. */
  notices: string;
}

/** What the jobs of a sandbox need of it, and of its policy. */
export interface JobContext {
  /** The provider's, for messages. */
  readonly type: string;
  /** The variables of every job. Later layers win, and the job's own come last. */
  envLayers(): (Record<string, string | undefined> | undefined)[];
  pathOf(path: string): string;
  /** `leave` is called once: with the exit, or with nothing if there is none. */
  admit(): Promise<{ rlimits: Rlimits; leave(exit?: Exit): Promise<{ notices: string; failed: boolean }> }>;
  admitSpawned(): Promise<Rlimits>;
  isAlive(): boolean;
  /** This server has begun to stop the sandbox, or to let go of it. */
  isEnding(): boolean;
  /** This server has asked for a pause, behind which a stop must wait; or it may be the stream that is slow. */
  mayBePaused(): boolean;
  /** Ends the sandbox from outside, without asking its supervisor, and resolves when it is gone. */
  halt(): Promise<void>;
}

const KILLED: SandboxExit = { exitCode: 137, signal: "SIGKILL" };
/**
 * Past this, a supervisor that has not answered, or processes that do not die, cost the whole sandbox. It is counted in
 * steps, so that a server that has itself stood still uses up only one. A pause has steps of its own, and so
 * has the input of a spawned process.
 */
const PATIENCE = { stepMs: 1000, steps: 20, pausedSteps: 600, bytesPerStep: 100_000 };

/** How far a command has got. */
interface Progress {
  /** The supervisor has been asked to run it, or never will be. */
  sent: PromiseWithResolvers<void>;
  /** Nothing more is to come from the supervisor. */
  answered: PromiseWithResolvers<void>;
  /** Its output waits for the caller. */
  isDelivering: boolean;
}

const ID = v.union([v.literal(""), v.pipe(v.string(), v.regex(JOB_ID))]);
const IDS = v.pipe(v.array(ID), v.maxLength(100_000));
const PATH = v.pipe(v.string(), v.maxLength(4096), v.regex(/^(?:\/(?!\.\.?(?:\/|$))[^/\0]+)+$/));
const OPEN_FILES = v.pipe(v.array(v.object({ path: PATH, job: ID, isMapped: v.boolean() })), v.maxLength(100_000));

/** A server's side of the processes in one sandbox. */
export class JobClient {
  readonly #peer: Peer;
  readonly #context: JobContext;
  /** Commands, of which the supervisor may not have heard yet. */
  readonly #running = new Set<string>();
  readonly #listeners: ((id: string) => void)[] = [];

  constructor(peer: Peer, context: JobContext) {
    this.#peer = peer;
    this.#context = context;
  }

  /** Throws `EINVAL` for a request that no process can be given. */
  run(job: SandboxJob): SandboxCommand {
    const args = this.#argsOf(systemRuntime.id(), job);
    const progress: Progress = {
      sent: Promise.withResolvers(),
      answered: Promise.withResolvers(),
      isDelivering: false,
    };
    this.#running.add(args.id);
    const ended = this.#execute(args, job, progress).finally(() => {
      this.#running.delete(args.id);
      progress.sent.resolve();
      progress.answered.resolve();
    });
    return this.#handle(args.id, progress, ended);
  }

  /** Resolves once it runs. `ENOTSUP` if it needs a terminal and none can be made. If it rejects, nothing is left. */
  async spawn(job: SpawnedJob): Promise<void> {
    const { id, stdin, timeoutMs, notices } = job;
    if (!JOB_ID.test(id)) throw new FsError("EINVAL", "a process's id must be letters, digits, '-' and '_'");
    const start = this.#argsOf(id, job);
    if (!this.#context.isAlive()) throw this.#failure("has ended");
    const args: SpawnArgs = {
      ...start,
      rlimits: finite(await this.#context.admitSpawned()),
      isPiped: stdin === "pipe" || job.terminal !== undefined,
      notices,
      ...(Number.isFinite(timeoutMs) && { timeoutMs }),
    };
    const input = stdin instanceof Uint8Array ? stdin : new Uint8Array();
    let stepsForInput = Math.floor(input.length / PATIENCE.bytesPerStep);
    await this.#patiently(deliver(this.#peer.open("spawn", args), input), () => stepsForInput-- > 0);
  }

  /** The jobs that have a process, and "" for any other guest. It is empty only if there surely is no guest. */
  async living(): Promise<string[]> {
    const before = [...this.#running];
    return [...new Set([...before, ...checked(IDS, await this.#ask("living")), ...this.#running])];
  }

  async openFiles(): Promise<OpenFile[]> {
    return checked(OPEN_FILES, await this.#ask("openFiles"));
  }

  async makesTerminals(): Promise<boolean> {
    return checked(v.boolean(), await this.#ask("terminals"));
  }

  /** Ends one job, and resolves when all that it started is gone. */
  stop(id: string): Promise<void> {
    return this.#stop(jobControl(this.#peer, id).stop);
  }

  /** Ends every guest, and resolves when they are gone. */
  stopAll(): Promise<void> {
    return this.#stop(() => stopBy(this.#peer.open("stopAll", { spare: false })));
  }

  /** The same for every guest but the spawned ones. */
  sweep(): Promise<void> {
    return this.#stop(() => stopBy(this.#peer.open("stopAll", { spare: true })));
  }

  /** For each job that has outlived its shell, when its last process has gone. It keeps no server alive. */
  onEnd(listener: (id: string) => void): void {
    if (this.#listeners.push(listener) === 1) this.#followEnds().catch(logCaught);
  }

  async #followEnds(): Promise<void> {
    const channel = this.#peer.open("ends", null, { background: true });
    try {
      for await (const message of channel) {
        const id = checked(ID, message);
        for (const listener of this.#listeners) listener(id);
      }
    } finally {
      channel.close();
    }
  }

  /** Apart from `run`, since it may be kept for long and must not keep the job and its output. */
  #handle(id: string, progress: Progress, ended: Promise<SandboxExit>): SandboxCommand {
    const sent = progress.sent.promise;
    const control = jobControl(this.#peer, id);
    return {
      id,
      ended,
      stop: async () => {
        await sent;
        await this.#stop(control.stop);
        // A supervisor may say that it has stopped the command, and then never tell of its end.
        this.#patiently(progress.answered.promise, () => progress.isDelivering).catch(logCaught);
      },
      signal(given) {
        const name = signalName(given);
        sent.then(() => control.signal(name)).catch(logCaught);
      },
      resize: (columns, rows) => void sent.then(() => control.resize(columns | 0, rows | 0)).catch(logCaught),
    };
  }

  #argsOf(id: string, job: Request): Omit<StartArgs, "rlimits"> {
    checkRequest(job);
    const entries = [...this.#context.envLayers(), job.env].flatMap((layer) => Object.entries(layer ?? {}));
    const env = Object.fromEntries(entries.filter((entry): entry is [string, string] => entry[1] !== undefined));
    const { command, terminal, gate } = job;
    checkRequest({ command, env });
    return {
      id,
      command,
      env,
      gate,
      cwd: this.#context.pathOf(job.cwd),
      terminal: terminal && checkTerminal(terminal),
    };
  }

  async #execute(args: Omit<StartArgs, "rlimits">, job: Exchange, progress: Progress): Promise<SandboxExit> {
    if (!this.#context.isAlive()) throw this.#failure("has ended");
    const { rlimits, leave } = await this.#context.admit();
    let outcome: Outcome = {};
    let isOverLimit: boolean;
    try {
      if (!this.#context.isEnding()) {
        const channel = this.#peer.open("run", { ...args, rlimits: finite(rlimits) });
        progress.sent.resolve();
        outcome = await exchange(channel, {
          stdin: job.stdin,
          async onOutput(stream, bytes) {
            progress.isDelivering = true;
            try {
              await job.onOutput(stream, bytes);
            } finally {
              progress.isDelivering = false;
            }
          },
        });
      }
    } finally {
      progress.answered.resolve();
      const { notices, failed } = await leave(outcome.exit);
      if (notices) await job.onOutput("stderr", Buffer.from(notices));
      isOverLimit = failed;
    }
    const { exit, failure } = outcome;
    if (exit) return isOverLimit && exit.exitCode === 0 ? { exitCode: 1 } : exit;
    if (this.#context.isEnding()) return KILLED;
    if (failure !== undefined) throw this.#failure(`did not start the command: ${failure}`);
    // A command whose end is not known must not run on.
    await this.#context.halt();
    throw this.#failure("ended under the command");
  }

  #ask(request: string): Promise<unknown> {
    return this.#patiently(this.#peer.call(request));
  }

  /** If some will not go, all do. */
  async #stop(request: () => Promise<void>): Promise<void> {
    await this.#patiently(request()).catch(logging(() => this.#context.halt()));
  }

  /** Machine rule 1: a guest may have stopped the supervisor. */
  #patiently<T>(answer: Promise<T>, isExcused?: () => boolean): Promise<T> {
    const late = Promise.withResolvers<never>();
    const giveUp = (): void => late.reject(this.#failure("did not answer"));
    const left = { ...PATIENCE };
    const step = (): void => {
      if (!isExcused?.()) left[this.#context.mayBePaused() ? "pausedSteps" : "steps"]--;
      if (left.steps > 0 && left.pausedSteps > 0) cancel = systemRuntime.after(PATIENCE.stepMs, step);
      else this.#context.halt().then(giveUp, logging(giveUp));
    };
    let cancel = systemRuntime.after(PATIENCE.stepMs, step);
    return Promise.race([answer, late.promise]).finally(() => cancel());
  }

  #failure(what: string): FsError {
    return new FsError("EIO", `the ${this.#context.type} sandbox ${what}`, { cure: "run the command again" });
  }
}

/** JSON has no Infinity. */
function finite(rlimits: Rlimits): Rlimits {
  return Object.fromEntries(Object.entries(rlimits).filter(([, limit]) => limit < 2 ** 52));
}
