import type { Bash, BashOptions } from "just-bash";
import * as v from "valibot";
import { FsError } from "../errors.ts";
import { MiB } from "../limits.ts";
import type { Tags } from "../log/format/record.ts";
import {
  abortSignal,
  aFunction,
  amount,
  anObject,
  aString,
  check,
  flag,
  optionsOf,
  rule,
  type Schema,
} from "../options.ts";
import type { TransferProgress } from "../transfer/types.ts";
import { someTags } from "../workspace/arguments.ts";
import { isHandle } from "../workspace/backend.ts";
import type { AttachOption } from "./attach/attachments.ts";
import type { OutputLimits } from "./cut-output.ts";
import { isSystemPath } from "./just-bash/fs/system-files.ts";
import type { Foreground } from "./native/foreground.ts";
import type { ProviderConfig } from "./native/sandbox/types.ts";
import { resolvePath } from "./resolve-path.ts";

export interface ShellOptions {
  /** Default: `/workspace`. Created when missing. */
  cwd?: string;
  /** Nothing of the host's environment gets in otherwise. */
  env?: Record<string, string>;
  /** Loads the namespace into memory at the start, so that the first glob is as quick as later ones. */
  primePathCache?: boolean;
  /** Passed on to just-bash: `network`, `python`, `customCommands`, `executionLimits` and so on. */
  bashOptions?: BashOptions;
  /** For bundlers and tests: with this or `justBashModule`, just-bash is not imported. */
  Bash?: typeof Bash;
  justBashModule?: typeof import("just-bash");
  /**
   * just-bash runs in a process of its own, where a command may use `memoryBytes` (default: 1 GiB) and can always be
   * ended. On by default, but off where the options hold a function, `Bash` or `justBashModule`.
   */
  isolation?: false | { memoryBytes?: number };
  /** Modules whose default export is a list of just-bash's custom commands. Unlike functions, they can be isolated. */
  commandModules?: (string | URL)[];
  /** Output past `maxBytes` is cut to its tail, and kept whole in a file under `spillPath` (default: `/tmp`). */
  output?: { maxBytes?: number; spillPath?: string };
  /** Folders of other workspaces, shown read-only at these absolute paths. A bare `S3CachedFs` gives its `/workspace`. */
  attach?: AttachOption;
}

/** What runs the commands. Without one, `S3CFS_PROVIDER` names it, and without that it is just-bash. */
export type Provider = string | ProviderConfig;

export interface ExecOptions {
  /** Absolute, or relative to the shell's `cwd`. It must exist. */
  cwd?: string;
  /** Added to the shell's `env`, for this command only. */
  env?: Record<string, string>;
  stdin?: string;
  /** Past it, the command ends with exit code 124. */
  timeoutMs?: number;
  /** Ends the command with exit code 130. */
  signal?: AbortSignal;
}

export interface OutputChunk {
  stream: "stdout" | "stderr";
  text: string;
}

export interface SpawnOptions extends ExecOptions {
  /** For `history` and `revert` to find its commit by. */
  tags?: Tags;
}

export interface WorkspaceExecOptions extends SpawnOptions {
  /** All output, uncut, as the provider yields it. If it throws, `exec` rejects with that once it has committed. */
  onOutput?(chunk: OutputChunk): void;
}

/** What the Flue driver and the CLI may ask for besides. */
export interface RunOptions extends Omit<WorkspaceExecOptions, "stdin"> {
  stdin?: string | Uint8Array | AsyncIterable<Uint8Array>;
  /** Without limits, the output is whole. */
  output?: OutputLimits;
  /** Asks for `stdoutBytes`. */
  binary?: boolean;
  /** Told how far a real provider is with filling its checkout, or with reading what the command has changed. */
  onProgress?(progress: TransferProgress & { phase: "checkout" | "commit" }): void;
  /** Only a real provider heeds it. */
  foreground?: Foreground;
  /** The id of the spawned process that this command is. */
  process?: string;
  /** Takes the output in place of the result, whose stderr then holds only the verdict. */
  sink?(stream: OutputChunk["stream"], bytes: Uint8Array): void | Promise<void>;
}

export interface ExecResult {
  stdout: string;
  stderr: string;
  exitCode: number;
}

const isPath = (path: string): boolean => typeof path === "string" && !path.includes("\0") && path.isWellFormed();
const folder = rule<string>("an absolute path", (path) => isPath(path) && path.startsWith("/"));
const variables = v.pipe(anObject, v.record(v.string(), v.optional(aString)) as v.GenericSchema<object>);
const noFiles = rule("left out: bashOptions takes neither fs nor files, so write them to the workspace", (x) => !x);
const bashOptions = v.partial(v.object({ cwd: folder, env: variables, fs: noFiles, files: noFiles }));

const memoryBytes = rule(
  "a number of bytes, 16 MiB or more",
  (bytes) => typeof bytes === "number" && bytes >= 16 * MiB,
);
const isolationOptions = v.pipe(
  rule<object>("false, or an object such as { memoryBytes }", (value) => typeof value === "object"),
  optionsOf({ memoryBytes }, { strict: true }) as v.GenericSchema<object>,
);

export const SHELL_OPTIONS: Record<keyof ShellOptions, Schema> = {
  cwd: folder,
  env: variables,
  primePathCache: flag,
  bashOptions: v.pipe(anObject, bashOptions as v.GenericSchema<object>),
  Bash: v.function("just-bash's Bash class"),
  justBashModule: rule<{ Bash?: unknown }>("the just-bash module", (module) => typeof module?.Bash === "function"),
  isolation: v.lazy((isolation) => (isolation === false ? flag : isolationOptions)),
  commandModules: v.array(
    rule("a path or a URL", (module) => (typeof module === "string" && module !== "") || module instanceof URL),
    "a list of paths or URLs",
  ),
  attach: rule(
    "an object of paths",
    (attach) => Object.prototype.toString.call(attach) === "[object Object]" && !isHandle(attach),
  ),
  output: optionsOf({
    maxBytes: rule("a number of 1 or more", (bytes) => typeof bytes === "number" && bytes >= 1),
    spillPath: v.pipe(
      folder,
      v.check((path) => !isSystemPath(resolvePath("/", path)), "a folder of the workspace"),
    ),
  }),
};

/** providers.ts checks the rest, since each provider has options of its own. */
export const providerOption: Schema = rule<Provider>(
  "a provider's name, or an object with one as its type",
  (provider) => typeof provider === "string" || typeof provider?.type === "string",
);

export const EXEC_OPTIONS: Record<keyof ExecOptions, Schema> = {
  cwd: rule("a path without NUL characters or lone surrogates", isPath),
  env: variables,
  stdin: rule("a string", (stdin) => typeof stdin === "string" || stdin instanceof Uint8Array),
  timeoutMs: amount,
  signal: abortSignal,
};

export const SPAWN_OPTIONS: Record<keyof SpawnOptions, Schema> = { ...EXEC_OPTIONS, tags: someTags };

export const WORKSPACE_EXEC_OPTIONS: Record<keyof WorkspaceExecOptions, Schema> = {
  ...SPAWN_OPTIONS,
  onOutput: aFunction,
};

export function checkFilesystem(filesystem: unknown): void {
  if (isHandle(filesystem)) return;
  const cure = "pass the result of `await manager.mount(...)`";
  throw new FsError("EINVAL", "filesystem must be an S3CachedFs", { cure });
}

export function baseCwd(options: ShellOptions): string {
  return resolvePath("/", options.cwd ?? options.bashOptions?.cwd ?? "/workspace");
}

export function checkExec(command: string, options: unknown, entries: Record<string, Schema>): void {
  check(aString, command, "the command");
  check(optionsOf(entries), options, "the options of exec");
}
