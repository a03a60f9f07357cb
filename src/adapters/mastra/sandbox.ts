import {
  type CommandOptions,
  type CommandResult,
  MastraSandbox,
  type MastraSandboxOptions,
  type ProviderStatus,
  type SandboxInfo,
  type SandboxNetworking,
} from "@mastra/core/workspace";
import * as v from "valibot";
import { logCaught } from "../../debug.ts";
import { hasCode } from "../../errors.ts";
import { MiB } from "../../limits.ts";
import { aFunction, aString, check, checkSurplus, optionsOf, pick } from "../../options.ts";
import type { OutputChunk } from "../../provider/processes.ts";
import { scriptOf } from "../../provider/script-text.ts";
import { systemRuntime } from "../../runtime.ts";
import { tail } from "../../shell/cut-output.ts";
import type { SpawnOptions } from "../../shell/processes/spawn-options.ts";
import { loadProvider } from "../../shell/providers.ts";
import { WORKSPACE_SHELL_OPTIONS, WorkspaceShell } from "../../shell/shell.ts";
import { SANDBOX_OPTIONS, type SandboxOptions } from "../options.ts";
import { COMMAND_OPTIONS, Processes, type TerminalProcesses } from "./processes.ts";

export interface S3CachedSandboxOptions
  extends SandboxOptions,
    Pick<MastraSandboxOptions, "onStart" | "onStop" | "onDestroy"> {
  id?: string;
}

const OPTIONS = optionsOf({
  ...SANDBOX_OPTIONS,
  id: aString,
  onStart: aFunction,
  onStop: aFunction,
  onDestroy: aFunction,
});
const ARGUMENTS = v.array(aString, "a list of strings");
const EXECUTE_OPTIONS = optionsOf(COMMAND_OPTIONS);

/** Mastra's command and process tools on a workspace, under any provider. */
export class S3CachedSandbox extends MastraSandbox {
  readonly id: string;
  readonly name = "S3CachedSandbox";
  readonly provider = "s3-cached-fs";
  status: ProviderStatus = "pending";
  declare readonly processes: TerminalProcesses;
  override readonly networking: SandboxNetworking = { getPortUrl: (port) => this.#portUrl(port) };
  readonly #options: S3CachedSandboxOptions;
  readonly #createdAt = new Date();
  readonly #processes: Processes;
  #shell: WorkspaceShell;

  constructor(options: S3CachedSandboxOptions, ...surplus: undefined[]) {
    checkSurplus(surplus, "new S3CachedSandbox(options)");
    check(OPTIONS, options ?? {}, "the options of S3CachedSandbox");
    const shell = new WorkspaceShell(pick(options ?? {}, WORKSPACE_SHELL_OPTIONS));
    const { onStart, onStop, onDestroy } = options;
    const processes = new Processes({ shell: () => this.#shell, spawnOptions: (given) => this.#execOptions(given) });
    super({ name: "S3CachedSandbox", onStart, onStop, onDestroy, processes });
    this.id = options.id ?? `s3-cached-sandbox-${systemRuntime.id().slice(0, 12)}`;
    this.#options = { ...options };
    this.#processes = processes;
    this.#shell = shell;
  }

  /** A stop closes it, and another takes its place. */
  get shell(): WorkspaceShell {
    return this.#shell;
  }

  override getInstructions(): string {
    return this.#shell.describe();
  }

  override getInfo(): SandboxInfo {
    const { id, name, provider, status } = this;
    return { id, name, provider, status, createdAt: this.#createdAt };
  }

  override async executeCommand(
    program: string,
    args: string[] = [],
    options: CommandOptions = {},
    ...surplus: undefined[]
  ): Promise<CommandResult> {
    checkSurplus(surplus, "executeCommand(command, args, options)");
    check<unknown>(ARGUMENTS, args, "the arguments");
    check<unknown>(EXECUTE_OPTIONS, options, "the options of executeCommand");
    await this.ensureRunning();
    const { timeout = this.#options.timeoutMs, abortSignal: signal, maxRetainedBytes = MiB } = options;
    const command = args.length > 0 ? `${program} ${scriptOf(args)}` : program;
    const onOutput = ({ stream, text }: OutputChunk): unknown =>
      (stream === "stdout" ? options.onStdout : options.onStderr)?.(text);
    const startedAt = Date.now();
    const result = await this.#shell.run(command, {
      ...this.#execOptions({ ...options, timeout }),
      signal,
      onOutput,
      output: this.#options.output,
    });
    const { exitCode, interruption } = result;
    const [stdout, stderr] = [tail(result.stdout, maxRetainedBytes), tail(result.stderr, maxRetainedBytes)];
    const stdoutDroppedBytes = Buffer.byteLength(result.stdout) - Buffer.byteLength(stdout);
    const stderrDroppedBytes = Buffer.byteLength(result.stderr) - Buffer.byteLength(stderr);
    return {
      command,
      success: exitCode === 0,
      exitCode,
      stdout,
      stderr,
      executionTimeMs: Date.now() - startedAt,
      timedOut: interruption === "timeout",
      killed: interruption !== undefined,
      stdoutDroppedBytes,
      stderrDroppedBytes,
      stdoutTruncated: stdoutDroppedBytes > 0,
      stderrTruncated: stderrDroppedBytes > 0,
    };
  }

  /** Only a command makes a checkout, or starts a sandbox. */
  override async start(): Promise<void> {
    await loadProvider(this.#options);
  }

  /** Ends its commands and processes, and commits their writes. The workspace stays open. */
  override async stop(...surplus: undefined[]): Promise<void> {
    checkSurplus(surplus, "stop()");
    const shell = this.#shell;
    this.#shell = new WorkspaceShell(pick(this.#options, WORKSPACE_SHELL_OPTIONS));
    await shell.close().finally(() => this.#processes.forget());
  }

  /** As `stop`. Only `manager.destroy` removes a workspace. */
  override async destroy(...surplus: undefined[]): Promise<void> {
    checkSurplus(surplus, "destroy()");
    return this.stop();
  }

  #execOptions({ cwd, env, timeout }: CommandOptions): Pick<SpawnOptions, "cwd" | "env" | "timeoutMs" | "tags"> {
    const variables = { ...this.getEnv(), ...env } as Record<string, string>;
    return { cwd, env: variables, timeoutMs: timeout || undefined, tags: this.#options.tags };
  }

  async #portUrl(port: number): Promise<string | null> {
    return this.#shell.portUrl(port).catch((error) => {
      if (!hasCode(error, "ENOTSUP")) throw error;
      logCaught(error);
      return null;
    });
  }
}
