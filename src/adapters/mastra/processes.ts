import { Writable } from "node:stream";
import { setImmediate } from "node:timers/promises";
import {
  type CommandResult,
  ProcessHandle,
  type ProcessInfo,
  SandboxProcessManager,
  type SpawnProcessOptions,
} from "@mastra/core/workspace";
import * as v from "valibot";
import { Callback } from "../../callback.ts";
import { logCaught, logging } from "../../debug.ts";
import { FsError, hasCode } from "../../errors.ts";
import {
  abortSignal,
  aFunction,
  amount,
  anything,
  check,
  checkSurplus,
  optionsOf,
  type Schema,
} from "../../options.ts";
import type { TerminalSize, WorkspaceProcess } from "../../provider/processes.ts";
import { joinLines } from "../../shell/cut-output.ts";
import { processInput, type SpawnOptions } from "../../shell/processes/spawn-options.ts";
import type { WorkspaceShell } from "../../shell/shell.ts";

/** Mastra's `CommandOptions`. The shell checks the values that it is given. */
export const COMMAND_OPTIONS: Record<string, Schema> = {
  timeout: anything,
  env: anything,
  cwd: anything,
  onStdout: aFunction,
  onStderr: aFunction,
  abortSignal,
  maxRetainedBytes: amount,
};
const SPAWN_OPTIONS = optionsOf({
  ...COMMAND_OPTIONS,
  originalInvocation: anything,
  stdinMode: v.picklist(["pipe", "ignore"], '"pipe" or "ignore"'),
  tty: anything,
  retainedOutputHardLimitBytes: amount,
});

type Listeners = Pick<SpawnProcessOptions, "onStdout" | "onStderr">;

/** Mastra's process manager, with terminals. */
export type TerminalProcesses = {
  spawn(
    command: string,
    options: SpawnProcessOptions & { tty: TerminalSize },
  ): Promise<ProcessHandle & Pick<WorkspaceProcess, "resize">>;
} & SandboxProcessManager;

export interface Host {
  shell(): WorkspaceShell;
  spawnOptions(options: SpawnProcessOptions): SpawnOptions;
}

/** The workspace's processes on this machine, so also those that an earlier server spawned. */
export class Processes extends SandboxProcessManager {
  readonly #host: Host;

  constructor(host: Host) {
    super();
    this.#host = host;
  }

  override async spawn(
    command: string,
    options: SpawnProcessOptions & { tty?: TerminalSize } = {},
    ...surplus: undefined[]
  ): Promise<ProcessHandle> {
    checkSurplus(surplus, "spawn(command, options)");
    check<unknown>(SPAWN_OPTIONS, options, "the options of spawn");
    const shell = this.#host.shell();
    // Mastra's default is a pipe. On just-bash that would keep every command from starting until `closeStdin`.
    const { tty, stdinMode = shell.hasLiveStdin || tty ? "pipe" : "ignore" } = options;
    if (tty && stdinMode === "ignore") {
      throw new FsError("EINVAL", "a terminal always has input", { cure: "leave out stdinMode" });
    }
    const stdin = stdinMode === "pipe" ? stdinMode : undefined;
    return this.#track(await shell.spawn(command, { ...this.#host.spawnOptions(options), stdin, tty }), options);
  }

  override async list(): Promise<ProcessInfo[]> {
    const all = (await this.#host.shell().listProcesses()).filter(({ id }) => !this._dismissed.has(id));
    return Promise.all(
      all.map(async ({ id, command, status }) => {
        const { state, exitCode } = await status();
        return { pid: id, command, running: state === "running", exitCode };
      }),
    );
  }

  override async get(pid: string): Promise<ProcessHandle | undefined> {
    const process = this._tracked.has(pid) ? undefined : await this.#host.shell().getProcess(pid);
    const handle = (this._tracked.get(pid) ?? (process && this.#track(process))) as Handle | undefined;
    await handle?.catchUp();
    return handle;
  }

  /** Stops following those that still run, which would keep the server alive. */
  forget(): void {
    for (const handle of this._tracked.values()) (handle as Handle).abandon();
    this._tracked.clear();
  }

  #track(process: WorkspaceProcess, options?: SpawnProcessOptions): Handle {
    const handle = new Handle(process, options);
    this._tracked.set(handle.pid, handle);
    return handle;
  }
}

/** Mastra calls a listener and drops its promise. What one of these throws or rejects with is kept for `wait`. */
function guarded<T extends Listeners>(given: T | undefined): { options: T; finished(): Promise<unknown> } {
  const [stdout, stderr] = [new Callback(given?.onStdout), new Callback(given?.onStderr)];
  const listeners: Listeners = { onStdout: (text) => stdout.call(text), onStderr: (text) => stderr.call(text) };
  return {
    options: { ...given, ...listeners } as T,
    finished: () => Promise.all([stdout.finished(), stderr.finished()]),
  };
}

class Handle extends ProcessHandle {
  readonly pid: string;
  /** Known only once its writes are durable, or lost. */
  exitCode: number | undefined;
  readonly #process: WorkspaceProcess;
  readonly #abandoned = new AbortController();
  readonly #replayed = Promise.withResolvers<void>();
  readonly #result: Promise<CommandResult>;
  #writer: Writable | undefined;

  constructor(process: WorkspaceProcess, options?: SpawnProcessOptions) {
    const listeners = guarded(options);
    super(listeners.options);
    // Mastra's constructor has wrapped `wait`, so that it takes listeners too.
    const wait: ProcessHandle["wait"] = this.wait;
    this.wait = async (given?: Listeners) => {
      const own = guarded(given);
      const result = await wait(own.options);
      await Promise.all([listeners.finished(), own.finished()]);
      return result;
    };
    this.pid = process.id;
    this.command = process.command;
    this.#process = process;
    this.#result = this.#follow().finally(this.#replayed.resolve);
    this.#result.catch(logCaught);
  }

  override wait(): Promise<CommandResult> {
    return this.#result;
  }

  async kill(): Promise<boolean> {
    if ((await this.#process.status()).state !== "running") return false;
    await this.#process.kill("SIGKILL");
    return true;
  }

  async sendStdin(data: string | Uint8Array, ...surplus: undefined[]): Promise<void> {
    checkSurplus(surplus, "sendStdin(data)");
    check(processInput, data, "the data");
    await this.#process.write(data).catch((cause) => {
      if (!hasCode(cause, "EINVAL")) throw cause;
      throw new FsError("EINVAL", cause.reason, { cure: 'spawn it with stdinMode: "pipe"', cause });
    });
  }

  override async closeStdin(...surplus: undefined[]): Promise<void> {
    checkSurplus(surplus, "closeStdin()");
    await this.#process.end();
  }

  resize(...size: Parameters<WorkspaceProcess["resize"]>): Promise<void> {
    return this.#process.resize(...size);
  }

  /** Mastra's own makes text of each chunk, which damages binary data and a character that lies across two. */
  override get writer(): Writable {
    this.#writer ??= new Writable({
      write: (chunk, _, done) => void this.sendStdin(chunk).then(() => done(), logging(done)),
      final: (done) => void this.closeStdin().then(() => done(), logging(done)),
    });
    return this.#writer;
  }

  /** Resolves when it has the output that was there at its making, and the result if the process has ended. */
  async catchUp(): Promise<void> {
    await ((await this.#process.status()).state === "running" ? this.#replayed.promise : this.#result);
  }

  abandon(): void {
    void this.#process.status().then(({ state }) => {
      if (state === "running") this.#abandoned.abort(new FsError("EBADF", "the sandbox has been stopped"));
    });
  }

  async #follow(): Promise<CommandResult> {
    const process = this.#process;
    const { signal } = this.#abandoned;
    // Mastra's callbacks read the handle that `spawn` is yet to return.
    await setImmediate();
    try {
      let cursor: string | undefined;
      for (const follow of [false, true]) {
        for await (const chunk of process.logs({ follow, cursor, signal })) {
          cursor = chunk.cursor;
          if (chunk.stream === "stdout") this.emitStdout(chunk.text);
          else this.emitStderr(chunk.text);
        }
        this.#replayed.resolve();
      }
      this.exitCode = (await process.wait({ signal })).exitCode;
    } catch (error) {
      if (signal.aborted || !(error instanceof FsError)) throw error;
      logCaught(error);
      // Mastra shows a model the output and the code, and never a rejection.
      this.emitStderr(joinLines(this.stderr, `bash: ${error.message}\n`).slice(this.stderr.length));
      this.exitCode = 74;
    }
    const status = await process.status();
    const { exitCode, stdout, stderr, command } = this;
    const executionTimeMs = Date.now() - process.details().startedAt.getTime();
    const ending = { killed: status.signal !== undefined || status.timedOut === true, timedOut: status.timedOut };
    return { success: exitCode === 0, exitCode, stdout, stderr, command, executionTimeMs, ...ending };
  }
}
