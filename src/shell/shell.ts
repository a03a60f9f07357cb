import { allSettled } from "../debug.ts";
import { FsError } from "../errors.ts";
import { anything, aString, check, checkSurplus, flag, optionsOf, pick, rule, type Schema } from "../options.ts";
import type { CommandProvider, Runner } from "../provider/contract.ts";
import type { Processes, WorkspaceProcess } from "../provider/processes.ts";
import type { ShellOptions } from "../provider/shell-options.ts";
import { systemRuntime } from "../runtime.ts";
import { attachmentsOf, describeAttachments } from "../vfs/attachments.ts";
import { resolvePath } from "../vfs/resolve-path.ts";
import type { Vfs } from "../vfs/vfs.ts";
import { checkFilesystem, type S3CachedFs, workspaceOf } from "../workspace/index.ts";
import { Execution, type RunResult } from "./execution.ts";
import {
  baseCwd,
  checkExec,
  type ExecOptions,
  type ExecResult,
  type Provider,
  providerOption,
  type RunOptions,
  SHELL_OPTIONS,
  WORKSPACE_EXEC_OPTIONS,
  type WorkspaceExecOptions,
} from "./options.ts";
import { processHandle } from "./processes/handle.ts";
import { inMemoryProcesses } from "./processes/in-memory.ts";
import { checkSpawn, inputOf, type SpawnOptions } from "./processes/spawn-options.ts";
import { chooseProvider } from "./providers.ts";

export interface WorkspaceShellOptions extends ShellOptions {
  filesystem: S3CachedFs;
  provider?: Provider;
}

export interface WorkspaceExecResult extends ExecResult {
  /** The revision that the command left. */
  revision: number;
}

const PORT = rule<number>("a whole number from 1 to 65535", (n) => Number.isInteger(n) && n > 0 && n < 65_536);
export const WORKSPACE_SHELL_OPTIONS: Record<keyof WorkspaceShellOptions, Schema> = {
  ...SHELL_OPTIONS,
  filesystem: anything,
  provider: providerOption,
};
const OPTIONS = optionsOf(WORKSPACE_SHELL_OPTIONS);

/** A shell on a workspace, in which a command is one commit and a failure of the store is never hidden. */
export class WorkspaceShell {
  /** @internal */
  readonly cwd: string;
  readonly #options: WorkspaceShellOptions;
  readonly #provider: CommandProvider;
  readonly #type: string;
  readonly #runner: Runner;
  readonly #attached: string;
  readonly #running = new Map<Execution, Promise<unknown>>();
  readonly #spawning = new Set<Promise<unknown>>();
  #closing: Promise<void> | undefined;

  constructor(options: WorkspaceShellOptions, ...surplus: undefined[]) {
    checkSurplus(surplus, "new WorkspaceShell(options)");
    check(OPTIONS, options ?? {}, "the options of the shell");
    checkFilesystem(options?.filesystem);
    const { filesystem } = options;
    const { provider, config } = chooseProvider(options);
    this.#options = { ...options };
    this.cwd = baseCwd(options);
    this.#provider = provider;
    this.#type = config.type;
    const attachments = attachmentsOf(options.attach);
    this.#attached = describeAttachments(attachments);
    this.#runner = provider.open({ filesystem, cwd: this.cwd, options: this.#options, attachments, provider: config });
    if (options.primePathCache) workspaceOf(filesystem).primePaths();
  }

  /**
   * Resolves once the command's writes are durable, or with an exit code that says otherwise: 74 for a failure of the
   * workspace, 124 for a timeout, 130 for an abort. Rejects for a malformed option, or a provider that cannot start.
   */
  async exec(
    command: string,
    options: WorkspaceExecOptions = {},
    ...surplus: undefined[]
  ): Promise<WorkspaceExecResult> {
    checkSurplus(surplus, "exec(command, options)");
    checkExec(command, options, WORKSPACE_EXEC_OPTIONS);
    const request = { ...pick(options, WORKSPACE_EXEC_OPTIONS), output: this.#options.output };
    const { stdout, stderr, exitCode, revision } = await this.run(command, request);
    return { stdout, stderr, exitCode, revision };
  }

  /** For a tool's description: what this shell is, has and lacks. */
  describe(...surplus: undefined[]): string {
    checkSurplus(surplus, "describe()");
    return this.#runner.describe() + this.#attached;
  }

  /** Starts a process that outlives this call and, under a real provider, this server. Resolves once it runs. */
  async spawn(command: string, options: SpawnOptions = {}, ...surplus: undefined[]): Promise<WorkspaceProcess> {
    checkSurplus(surplus, "spawn(command, options)");
    checkSpawn(command, options, this.#options.filesystem);
    const { timeoutMs, signal, tags, service } = options;
    const request = { timeoutMs, signal, tags, service, ...inputOf(options), ...this.#surroundings(options) };
    await this.#provider.load?.(this.#options);
    this.#throwIfClosed();
    signal?.throwIfAborted();
    const id = systemRuntime.id().slice(0, 16);
    const job = { ...request, id, text: command };
    const spawning = this.#processes.spawn(job).finally(() => this.#spawning.delete(spawning));
    this.#spawning.add(spawning);
    return processHandle(await spawning);
  }

  /** A process of this workspace on this machine, whichever shell or server spawned it. */
  async getProcess(id: string, ...surplus: undefined[]): Promise<WorkspaceProcess | undefined> {
    checkSurplus(surplus, "getProcess(id)");
    check(aString, id, "the id");
    const source = await this.#processes.get(id);
    return source && processHandle(source);
  }

  /** Those that run, and those that ended last. Oldest first. */
  async listProcesses(...surplus: undefined[]): Promise<WorkspaceProcess[]> {
    checkSurplus(surplus, "listProcesses()");
    return (await this.#processes.list()).map(processHandle);
  }

  /**
   * A URL on this machine's loopback that leads to `port` inside the sandbox, whatever its `network`. It is the same on
   * each call, and dies with the sandbox or this server. Nothing need be listening yet.
   */
  async portUrl(port: number, ...surplus: undefined[]): Promise<string> {
    checkSurplus(surplus, "portUrl(port)");
    check(PORT, port, "the port");
    this.#throwIfClosed();
    const runner = this.#runner;
    if (!runner.portUrl) {
      throw new FsError("ENOTSUP", "portUrl needs a sandbox, and just-bash runs no servers", {
        cure: "choose a provider that runs real programs, such as bubblewrap",
      });
    }
    const known = await runner.portUrl(port);
    if (known) return known;
    // A command starts the sandbox, or adopts the one that an earlier server left.
    const { stderr } = await this.run(`: portUrl ${port}`);
    const url = await runner.portUrl(port);
    if (url) return url;
    throw new FsError("EIO", `the sandbox is not running${stderr && `: ${stderr.trim()}`}`);
  }

  /**
   * Stops what this shell has started, and waits for the commits. With `detach`, its spawned processes run on, also
   * past the close of the workspace. The workspace stays open. Safe to repeat.
   */
  async close(options: { detach?: boolean } = {}, ...surplus: undefined[]): Promise<void> {
    checkSurplus(surplus, "close({ detach })");
    check(optionsOf({ detach: flag }), options, "the options of close");
    this.#closing ??= this.#close(options);
    return this.#closing;
  }

  async #close(options: { detach?: boolean }): Promise<void> {
    const ending = [...this.#running].filter(([execution]) => !(options.detach && execution.isSpawned));
    for (const [execution] of ending) execution.cancellation.interrupt("abort");
    await allSettled([...ending.map(([, result]) => result), ...this.#spawning]);
    if (this.#running.size === 0) return this.#runner.close?.(options);
    // What is left runs in this server, and still needs the runner.
    allSettled(this.#running.values())
      .then(() => this.#runner.close?.(options))
      .catch((error) => workspaceOf(this.#options.filesystem).background.failed("close", error));
  }

  /** @internal `exec`, with what the Flue driver and the CLI need beyond it. */
  async run(text: string, options: RunOptions = {}): Promise<RunResult> {
    await this.#provider.load?.(this.#options);
    this.#throwIfClosed();
    return this.#start(text, options).result;
  }

  #start(text: string, options: RunOptions): { execution: Execution; result: Promise<RunResult> } {
    const { filesystem, output } = this.#options;
    const execution = new Execution({
      ...options,
      ...this.#surroundings(options),
      text,
      filesystem,
      provider: this.#type,
      runner: this.#runner,
      spillPath: resolvePath("/", output?.spillPath ?? "/tmp"),
      files: (fs) => this.files(fs),
    });
    const result = execution.run().finally(() => this.#running.delete(execution));
    this.#running.set(execution, result);
    return { execution, result };
  }

  #surroundings(options: Pick<ExecOptions, "cwd" | "env">): { cwd: string; env: Record<string, string> } {
    const { env, bashOptions } = this.#options;
    const variables = Object.entries({ ...bashOptions?.env, ...env, ...options.env });
    return {
      cwd: resolvePath(this.cwd, options.cwd ?? "."),
      env: Object.fromEntries(variables.filter(([, value]) => value !== undefined)),
    };
  }

  get #processes(): Processes {
    const workspace = workspaceOf(this.#options.filesystem);
    return this.#runner.processes ?? inMemoryProcesses(workspace, (text, options) => this.#start(text, options));
  }

  #throwIfClosed(): void {
    if (this.#closing) throw new FsError("EBADF", "the shell has been closed");
  }

  /** @internal Whether a process with a pipe starts before the end of its input. */
  get hasLiveStdin(): boolean {
    return this.#runner.processes !== undefined;
  }

  /** @internal What a command calls this path of the workspace. */
  async commandPath(path: string): Promise<string> {
    return this.#runner.commandPath?.(path) ?? path;
  }

  /** @internal The tree as commands see it, on top of `fs`. */
  async files(fs: S3CachedFs = this.#options.filesystem): Promise<Vfs> {
    return this.#runner.files(fs);
  }
}
