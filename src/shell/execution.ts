import { logCaught } from "../debug.ts";
import { asFailure, FsError } from "../errors.ts";
import { MiB } from "../limits.ts";
import { Cancellation, type Interruption } from "../provider/cancellation.ts";
import type { Exit, Job, Runner, Stream } from "../provider/contract.ts";
import { type Step, traced } from "../telemetry.ts";
import type { Vfs } from "../vfs/vfs.ts";
import { type OpenCommand, type S3CachedFs, workspaceOf } from "../workspace/index.ts";
import { cut, fits, joinLines, type Output } from "./cut-output.ts";
import type { ExecResult, RunOptions } from "./options.ts";
import { CommandOutput, OUTPUT_BYTES } from "./output.ts";
import { spill } from "./spill.ts";

const EXIT_CODES = { failure: 74, timeout: 124, abort: 130 } as const;

/** A call's options, with all that its shell adds to them. */
export interface Request extends RunOptions {
  text: string;
  cwd: string;
  env: Record<string, string>;
  filesystem: S3CachedFs;
  provider: string;
  runner: Runner;
  spillPath: string;
  files(fs: S3CachedFs): Promise<Vfs>;
}

export interface RunResult extends ExecResult, Required<Exit> {
  revision: number;
  /** Never cut. */
  stdoutBytes?: Uint8Array;
  /** What is behind exit code 74. */
  failure?: FsError;
  interruption?: Interruption;
}

/** One command, from opening its batch to the verdict on its commit, whichever provider runs it. */
export class Execution {
  readonly cancellation: Cancellation;
  readonly #request: Request;
  readonly #output: CommandOutput;
  readonly #failures: FsError[] = [];
  #exit: Exit = { exitCode: 1 };
  #stdin: Job["stdin"];
  #revision: number | undefined;
  #interruption: Interruption | undefined;
  #killedWith: number | undefined;
  /** What became of an interrupted command, where that is not what one would take for granted. */
  #caveat = "";
  #spillNote = "The rest was not kept.";
  #commitGraceMs = 0;
  #afterCommit: Parameters<Job["afterCommit"]>[0] | undefined;

  constructor(request: Request) {
    this.#request = request;
    this.#output = new CommandOutput(request);
    this.cancellation = new Cancellation(request);
  }

  get isSpawned(): boolean {
    return this.#request.process !== undefined;
  }

  /** What cut it short, once it has ended. */
  get interruption(): Interruption | undefined {
    return this.#interruption;
  }

  /** Whether its end was cut short too, so that nobody knows if its writes were saved. */
  get isUnconfirmed(): boolean {
    return this.#caveat !== "";
  }

  /** An abort that ends in this exit code, as a signal would. */
  kill(exitCode: number): void {
    this.#killedWith = exitCode;
    this.cancellation.interrupt("abort");
  }

  run(): Promise<RunResult> {
    const { filesystem, provider, text } = this.#request;
    const attributes = () => ({ ...workspaceOf(filesystem).commandAttributes(text), "s3cfs.provider": provider });
    return traced("command", attributes, (step) => this.#run(step));
  }

  async #run(step?: Step): Promise<RunResult> {
    try {
      const command = await this.#open();
      if (command) {
        try {
          await this.#execute(command);
          await this.#spill(command);
        } finally {
          await this.#commit(command);
        }
      }
      const result = this.#report();
      // A callback that hangs is left behind after a timeout or an abort, as a silent store is.
      await this.cancellation.awaitStore(this.#output.onOutput.finished());
      this.#output.onOutput.throwIfFailed();
      const failure = result.failure?.code ?? this.#interruption;
      step?.set({ "process.exit.code": result.exitCode, "s3cfs.revision": result.revision, "error.type": failure });
      return result;
    } finally {
      this.cancellation.dispose();
    }
  }

  async #open(): Promise<OpenCommand | undefined> {
    const { stdin, laterStdin } = this.#request;
    try {
      this.#stdin = laterStdin ? await this.cancellation.unlessStopped(laterStdin) : stdin;
      if (!this.cancellation.interruption) {
        const opening = workspaceOf(this.#request.filesystem).openCommand(this.#request.text, this.#request.tags);
        const command = await this.cancellation.awaitStore(opening);
        if (command) return command;
        // It has written nothing, and nobody is left to tell.
        opening.then((late) => late.end()).catch(logCaught);
        this.#caveat = "; the store did not answer, and the command was not started";
      }
      this.#interruption = this.cancellation.interruption;
    } catch (error) {
      logCaught(error);
      this.#failures.push(asFailure(error));
    }
    return undefined;
  }

  async #execute(command: OpenCommand): Promise<void> {
    const { cancellation } = this;
    const { runner, text, cwd, env, binary = false, onProgress, foreground } = this.#request;
    const stdin = this.#stdin;
    let running = true;
    const exited = (): void => {
      if (running) this.#interruption = cancellation.interruption;
      running = false;
    };
    const fail = (error: FsError): void => void this.#failures.push(error);
    const write = this.#write.bind(this);
    const job: Job = {
      ...{ text, cwd, env, stdin, binary, command, cancellation, write, fail, exited, onProgress, foreground },
      allowCommit: (ms) => {
        this.#commitGraceMs = ms;
      },
      afterCommit: (task) => {
        this.#afterCommit = task;
      },
    };
    this.#exit = await runner.run(job);
    exited();
    this.#output.end();
  }

  #write(stream: Stream, data: string | Uint8Array): void | Promise<void> {
    if (this.#output[stream].length <= (this.#request.runner.outputBytes ?? OUTPUT_BYTES))
      return this.#output.write(stream, data);
    if (this.#failures.length > 0) return;
    const reason = `the command printed more than ${OUTPUT_BYTES / MiB} MiB, and was stopped`;
    this.#failures.push(new FsError("EFBIG", reason, { cure: "send its output to a file" }));
    this.cancellation.stop();
  }

  /** The command has done its work either way, so a failure to keep its output is told but changes no exit code. */
  async #spill({ fs }: OpenCommand): Promise<void> {
    const { output = {}, files, spillPath, runner } = this.#request;
    if (this.cancellation.isStopped || fits(this.#output, output)) return;
    const data = await this.#output.whole();
    try {
      const spilling = spill(await files(fs), spillPath, data, workspaceOf(fs).policy.bytes);
      const path = await this.cancellation.awaitStore(spilling);
      if (path) this.#spillNote = `Full output: ${(await runner.commandPath?.(path)) ?? path}`;
    } catch (error) {
      logCaught(error);
      this.#spillNote = `The rest could not be kept: ${asFailure(error).message}`;
    }
  }

  async #commit(command: OpenCommand): Promise<void> {
    let failure: FsError | undefined;
    try {
      this.#revision = await this.cancellation.awaitStore(
        command.end(this.#exitCode(), this.#request.process),
        this.#commitGraceMs,
      );
      if (this.#revision !== undefined) return;
      this.#interruption = this.cancellation.interruption;
      this.#caveat = "; the store has not answered, so its writes are unconfirmed: they may or may not have been saved";
    } catch (error) {
      logCaught(error);
      failure = asFailure(error);
      this.#failures.push(failure);
    } finally {
      await this.#afterCommit?.(failure);
    }
    this.#spillNote = "The rest was not kept.";
  }

  #exitCode(): number {
    if (this.#failures.length > 0) return EXIT_CODES.failure;
    if (this.#interruption === "abort" && this.#killedWith) return this.#killedWith;
    return this.#interruption ? EXIT_CODES[this.#interruption] : this.#exit.exitCode;
  }

  #verdict(): string {
    const lines = new Set(this.#failures.map(({ message }) => message));
    if (this.#interruption === "abort" && (!this.#killedWith || this.#caveat))
      lines.add(`the command was aborted${this.#caveat}`);
    if (this.#interruption === "timeout")
      lines.add(`the command timed out after ${this.#request.timeoutMs} ms${this.#caveat}`);
    return [...lines].map((line) => `bash: ${line}\n`).join("");
  }

  #report(): RunResult {
    const { output: limits = {}, binary, cwd, env, filesystem } = this.#request;
    const output = this.#output;
    let shown: Output = { stdout: output.stdout, stderr: joinLines(output.stderr, this.#verdict()) };
    output.tell({ stream: "stderr", text: shown.stderr.slice(output.stderr.length) });
    if (!fits(output, limits)) {
      const totals = `${output.totals.bytes} bytes, ${output.totals.lines} lines`;
      shown = cut(
        output.tails(limits.maxBytes),
        limits,
        `${this.#verdict()}[Output truncated: ${totals} in all] ${this.#spillNote}\n`,
      );
    }
    return {
      ...shown,
      exitCode: this.#exitCode(),
      revision: this.#revision ?? filesystem.revision,
      cwd: this.#exit.cwd ?? cwd,
      env: this.#exit.env ?? env,
      stdoutBytes: binary ? output.stdoutBytes : undefined,
      failure: this.#failures[0],
      interruption: this.#interruption,
    };
  }
}
