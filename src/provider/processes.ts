import type { Tags } from "../workspace/index.ts";

export interface OutputChunk {
  stream: "stdout" | "stderr";
  text: string;
}

export interface ProcessStatus {
  /** `lost`: it vanished, and nothing recorded how. */
  state: "running" | "exited" | "lost";
  exitCode?: number;
  signal?: string;
  timedOut?: boolean;
}

export interface LogOptions {
  /** Goes on until the process ends. */
  follow?: boolean;
  /** That of the last chunk seen. */
  cursor?: string;
  signal?: AbortSignal;
}

export interface LogChunk extends OutputChunk {
  cursor: string;
}

export interface ProcessResult {
  exitCode: number;
  revision: number;
}

export interface TerminalSize {
  cols: number;
  rows: number;
}

export interface WorkspaceProcess {
  readonly id: string;
  /** Empty for a process that was found again, if `history.commands` is off. */
  readonly command: string;
  status(): Promise<ProcessStatus>;
  /** From the start, or after `cursor`. */
  logs(options?: LogOptions): AsyncIterable<LogChunk>;
  /** Resolves when it has ended and its writes are durable. An abort ends the wait, and not the process. */
  wait(options?: { signal?: AbortSignal }): Promise<ProcessResult>;
  /** To all that it started. Default: SIGTERM. */
  kill(signal?: string): Promise<void>;
  /** To the stdin of one that was spawned with "pipe" or `tty`, in the order of the calls. Resolves when there is room for more. */
  write(data: string | Uint8Array): Promise<void>;
  /** Closes its stdin, after all that was written. Safe to repeat. */
  end(): Promise<void>;
  /** Of one that was spawned with `tty`. */
  resize(cols: number, rows: number): Promise<void>;
  /** @internal */
  details(): ProcessDetails;
}

export interface ProcessDetails {
  startedAt: Date;
  /** Its writes have been committed, or never will be. */
  isSettled: boolean;
  /** The code of the error that kept some or all of its writes from being committed. */
  failure?: string;
  service?: string;
}

/** A call of `spawn`, with all that its shell adds. */
export interface SpawnJob {
  readonly id: string;
  readonly text: string;
  readonly cwd: string;
  readonly env: Record<string, string>;
  /** Always "pipe" with `tty`. */
  readonly stdin?: Uint8Array | "pipe";
  readonly tty?: TerminalSize;
  /** With one, `env` is the shell's alone, and `stdin` holds no bytes. */
  readonly service?: string;
  readonly timeoutMs?: number;
  readonly tags?: Tags;
  readonly signal?: AbortSignal;
}

/** A provider's side of one process. handle.ts checks the arguments, and does what is the same for each. */
export interface ProcessSource {
  readonly id: string;
  readonly command: string;
  status(): Promise<ProcessStatus>;
  details(): ProcessDetails;
  /** Some of the chunks after `position`, each with the position after it. Undefined if that is no such position. */
  read(position: number): Promise<(OutputChunk & { position: number })[] | undefined>;
  /** The position at which the log ends for now. */
  length(): Promise<number>;
  wait(signal: AbortSignal | undefined): Promise<ProcessResult>;
  /** `signal` is as `SIGTERM`. */
  kill(signal: string): Promise<void>;
  /**
   * Resolves when there is room for more, and may keep `bytes`. `EINVAL` without a pipe, and `EBADF` after `end` or the
   * exit, which also ends a wait for room. Neither this nor `end` is called before the last of them has settled.
   */
  write(bytes: Uint8Array): Promise<void>;
  /** Does nothing without a pipe, a second time, or after the exit. */
  end(): Promise<void>;
  /** `EINVAL` without a terminal. */
  resize(cols: number, rows: number): Promise<void>;
}

/** The processes of a workspace, as one shell has them. */
export interface Processes {
  spawn(job: SpawnJob): Promise<ProcessSource>;
  get(id: string): Promise<ProcessSource | undefined>;
  /** Oldest first. */
  list(): Promise<ProcessSource[]>;
}
