import type { FsError } from "../errors.ts";
import type { Schema } from "../options.ts";
import type { Attachment } from "../vfs/attachments.ts";
import type { Vfs } from "../vfs/vfs.ts";
import type { OpenCommand, S3CachedFs, TransferProgress } from "../workspace/index.ts";
import type { Cancellation } from "./cancellation.ts";
import type { Foreground } from "./foreground.ts";
import type { Processes } from "./processes.ts";
import type { ShellOptions } from "./shell-options.ts";

/** A way to run commands. providers.ts lists them, and execution.ts does all that is the same for each. */
export interface CommandProvider {
  /** What `provider: { type, ... }` may hold besides `type`. */
  readonly options: Record<string, Schema>;
  /** Throws for values of `options` that it cannot keep. Does no I/O. */
  check?(provider: { type: string }, options: ShellOptions): void;
  /** Awaited before each command and before Flue mounts, so it keeps its result. A rejection is that of `exec`. */
  load?(options: ShellOptions): Promise<unknown>;
  /** Does no I/O. What a provider shares between the shells of one mount, it keeps itself. */
  open(shell: ShellSetup): Runner;
}

export interface ShellSetup {
  readonly filesystem: S3CachedFs;
  /** Where commands start. It is created when missing, which no other `cwd` is. */
  readonly cwd: string;
  readonly options: ShellOptions;
  readonly attachments: Attachment[];
  /** The `provider` option as an object, checked against the provider's `options`. */
  readonly provider: { type: string };
}

/** A provider's side of one shell. */
export interface Runner {
  /** For a tool's description: what this shell is, has and lacks. */
  describe(): string;
  /**
   * Runs the command, and puts its changes into `job.command`, which the caller commits. It is always waited for, so
   * after a stop it must end what it started, and then resolve. A rejection is that of `exec`, as for a wrong option or
   * a provider that cannot start; a failure of the workspace goes to `job.fail`.
   */
  run(job: Job): Promise<Exit>;
  /** What a command calls this path of the workspace, where that is another. */
  commandPath?(path: string): Promise<string>;
  /** How much a stream may hold before the command is stopped. Default: 256 MiB. */
  readonly outputBytes?: number;
  /** The tree as commands see it, on top of `fs`. */
  files(fs: S3CachedFs): Promise<Vfs>;
  /** Without these, a spawned process is a command of this server that nobody waits for. */
  readonly processes?: Processes;
  /** An address on the host's loopback for that port of its sandbox. Undefined until a command has started one. */
  portUrl?(port: number): Promise<string | undefined>;
  /** Called once, when the shell's commands have ended. */
  close?(options: { detach?: boolean }): Promise<void>;
}

export type Stream = "stdout" | "stderr";

/** One command, as its provider sees it. */
export interface Job {
  readonly text: string;
  /** Absolute. It may not exist. */
  readonly cwd: string;
  /** The shell's and the call's variables, and none of the host's. */
  readonly env: Record<string, string>;
  /** An iterable is live, and may never end. */
  readonly stdin?: string | Uint8Array | AsyncIterable<Uint8Array>;
  /** The caller wants stdout byte for byte. */
  readonly binary: boolean;
  readonly command: OpenCommand;
  readonly cancellation: Cancellation;
  /** Output, as it comes; bytes may end inside a character. A promise asks the provider to wait before it sends more. */
  write(stream: Stream, data: string | Uint8Array): void | Promise<void>;
  /** Gives the command exit code 74 and this message. It stops nothing, and what is in `command` is still committed. */
  fail(error: FsError): void;
  /** The program is gone, so a deadline that passes while its changes are gathered does not mark it. */
  exited(): void;
  allowCommit(ms: number): void;
  /** `task` is awaited once the commit has been confirmed, has failed, or has been left behind. */
  afterCommit(task: (failure: FsError | undefined) => Promise<void>): void;
  readonly onProgress?: (progress: TransferProgress & { phase: "checkout" | "commit" }) => void;
  readonly foreground?: Foreground;
}

export interface Exit {
  exitCode: number;
  /** As the command left them, where the provider can tell. */
  cwd?: string;
  env?: Record<string, string>;
}
