import { AsyncLocalStorage } from "node:async_hooks";
import { logCaught } from "../../debug.ts";
import type { Cancellation } from "../../provider/cancellation.ts";
import type { SearchRequest, SearchResult } from "../../search/run-command.ts";
import type { Tool } from "../commands/call.ts";
import type { HostBridge } from "../fs/host-bridge.ts";
import type { ShellLayout } from "../fs/shell-tree.ts";
import { Capture, type Channel } from "../streams/channel.ts";
import { OpenFiles, STREAM_BYTES } from "../streams/open-files.ts";
import type { Classes, Context, ControlError, Interpreter, State } from "../workarounds/internals.ts";
import type { Notices } from "../workarounds/notices.ts";
import { Parser } from "./parser.ts";
import type { Process } from "./process.ts";

/** How long a process that only computes keeps the next from starting. */
const HEAD_START_MS = 200;
/** Output that grows by less than `STREAM_BYTES` in this time has stalled. */
const STALL_MS = 100;

export interface Services {
  bridge: HostBridge;
  layout: ShellLayout;
  cancellation: Cancellation;
  notices: Notices;
  /** Our commands, by name. */
  tools: ReadonlyMap<string, Tool>;
  /** The state of a shell that has run nothing. */
  initialState: State;
  canBeKilled: boolean;
  /** No quota may refuse a write. */
  writesSucceed: boolean;
  /** The `sleep` of `bashOptions`. */
  sleep: ((ms: number) => Promise<void>) | undefined;
  /** Runs grep or rg where the files' blocks are. */
  search(request: SearchRequest): Promise<SearchResult>;
  /** Runs `work` while no other command of the mount runs its own. */
  inTurn<T>(work: () => Promise<T>): Promise<T>;
}

/** What all the shells of one script share. They run by turns: one goes on until it ends or has to wait. */
export class ScriptRun {
  readonly services: Services;
  readonly context: Context;
  readonly limits: Context["limits"];
  readonly scope: Context["executionScope"];
  readonly files: OpenFiles;
  /** The running processes, by pid. */
  readonly processes = new Map<number, Process>();
  /** Of the running shells. */
  readonly states = new Set<State>();
  /** Runs a function under just-bash's defenses, which a tool that loads a library has left. */
  readonly inside: <T>(work: () => T) => T = AsyncLocalStorage.snapshot();
  /** What ended the script: a limit, or an error that nobody expected. */
  failure: Error | undefined;
  scriptErrors: Channel | undefined;
  readonly #classes: Classes;
  #parser: Parser | undefined;
  #nextWait: PromiseWithResolvers<void> | undefined;
  #hasTimer = false;
  #watchesStream = false;
  #lastPid: number;

  constructor(services: Services, context: Context, classes: Classes) {
    this.services = services;
    this.context = context;
    this.limits = context.limits;
    this.scope = context.executionScope;
    this.files = new OpenFiles(services.bridge, services.writesSucceed ? (error) => this.fail(error) : undefined);
    this.files.onRename = (from, to) => {
      for (const state of this.states)
        if (`${state.cwd}/`.startsWith(`${from}/`)) state.cwd = to + state.cwd.slice(from.length);
    };
    this.#classes = classes;
    this.#lastPid = context.state.virtualPid - 1;
    services.cancellation.onStop(() => this.#wakeAll());
  }

  get parser(): Parser {
    this.#parser ??= new Parser(this.newInterpreter({ ...this.services.initialState }));
    return this.#parser;
  }

  get isOver(): boolean {
    return this.failure !== undefined || this.services.cancellation.isStopped;
  }

  /** `exec` runs a script for one of its commands, and knows how deep that is nested. */
  newInterpreter(state: State, exec: unknown = this.context.execFn): Interpreter {
    return new this.#classes.Interpreter({ ...this.context, exec }, state);
  }

  newPid(): number {
    return ++this.#lastPid;
  }

  /** Thrown, it ends the shell. */
  exit(exitCode: number): ControlError {
    return new this.#classes.ExitError(exitCode);
  }

  /** Thrown, it ends the script with exit code 126. */
  limit(what: string, key: keyof Context["limits"]): ControlError {
    return new this.#classes.LimitError(
      `${what} limit exceeded (${this.limits[key]}), increase executionLimits.${key}`,
      key,
    );
  }

  checkLength(length: number): void {
    if (length > this.limits.maxStringLength) throw this.limit("string length", "maxStringLength");
  }

  checkCount(count: number): void {
    if (count > this.limits.maxArrayElements) throw this.limit("array element", "maxArrayElements");
  }

  checkBraces(count: number): void {
    if (count > this.limits.maxBraceExpansionResults) throw this.limit("brace expansion", "maxBraceExpansionResults");
  }

  newCapture(): Capture {
    return new Capture((length) => this.checkLength(length));
  }

  /** Ends every shell of the script. */
  fail(error: Error): void {
    if (!this.isOver) this.failure = error;
    this.#wakeAll();
  }

  /** Resolves when some process has to wait, which is when the next may start. */
  nextWait(): Promise<void> {
    this.#nextWait ??= Promise.withResolvers();
    if (!this.#hasTimer) {
      this.#hasTimer = true;
      this.services.cancellation.after(HEAD_START_MS, () => {
        this.#hasTimer = false;
        this.#letOthersStart();
      });
    }
    return this.#nextWait.promise;
  }

  /** A process is about to wait. */
  async beforeWait(): Promise<void> {
    this.#letOthersStart();
    if (this.files.hasUnstored) await this.#storeOutput();
  }

  /** Lets timers and sockets run. */
  async pause(): Promise<void> {
    await this.#storeOutput();
    await this.services.bridge.pass("/dev/null", async () => {});
  }

  after(ms: number): Promise<void> {
    return new Promise((resolve) => this.services.cancellation.after(ms, resolve));
  }

  async #storeOutput(): Promise<void> {
    // A failure has ended the script.
    await this.files.flushReady().catch(logCaught);
    if (this.files.hasUnstored && !this.#watchesStream) void this.#storeOnceStalled().catch(logCaught);
  }

  /** A timeout must find stored what was written well before it. It looks twice, since one slow read is no stall. */
  async #storeOnceStalled(): Promise<void> {
    this.#watchesStream = true;
    for (let stalls = 0; stalls < 2; ) {
      const before = this.files.gatheredBytes;
      await this.after(STALL_MS);
      stalls = this.files.gatheredBytes - before < STREAM_BYTES ? stalls + 1 : 0;
    }
    this.#watchesStream = false;
    if (!this.isOver) await this.inside(() => this.files.flush());
  }

  #letOthersStart(): void {
    this.#nextWait?.resolve();
    this.#nextWait = undefined;
  }

  #wakeAll(): void {
    this.#letOthersStart();
    for (const process of this.processes.values()) process.wake();
  }
}
