import * as v from "valibot";
import { MiB } from "../limits.ts";
import type { ProviderConfig } from "../machines/sandbox/types.ts";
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
import type { Job } from "../provider/contract.ts";
import type { Foreground } from "../provider/foreground.ts";
import type { OutputChunk } from "../provider/processes.ts";
import type { ShellOptions } from "../provider/shell-options.ts";
import { isSystemPath } from "../vfs/devices.ts";
import { resolvePath } from "../vfs/resolve-path.ts";
import { isHandle, someTags, type Tags } from "../workspace/index.ts";
import { bashOptionsOf } from "./bash-options.ts";
import type { OutputLimits } from "./cut-output.ts";

/** What runs the commands. Without one, `S3CFS_PROVIDER` names it, and without that it is just-bash. */
export type Provider = string | ProviderConfig;

export type { ProviderConfig, ProviderOptions } from "../machines/sandbox/types.ts";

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

export interface WorkspaceExecOptions extends ExecOptions {
  /** For `history` and `revert` to find its commit by. */
  tags?: Tags;
  /** All output, uncut, as the provider yields it. If it throws or rejects, `exec` rejects with that once it has committed. */
  onOutput?(chunk: OutputChunk): unknown;
}

/** What the Flue driver and the CLI may ask for besides. */
export interface RunOptions extends Omit<WorkspaceExecOptions, "stdin"> {
  stdin?: string | Uint8Array | AsyncIterable<Uint8Array>;
  /** In place of `stdin`. The command waits for it before it opens its batch, and so holds nothing meanwhile. */
  laterStdin?: Promise<Uint8Array>;
  /** Without limits, the output is whole. */
  output?: OutputLimits;
  /** Asks for `stdoutBytes`. */
  binary?: boolean;
  /** Told how far a real provider is with filling its checkout, or with reading what the command has changed. */
  onProgress?: Job["onProgress"];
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

const memoryBytes = rule(
  "a number of bytes, 16 MiB or more",
  (bytes) => typeof bytes === "number" && bytes >= 16 * MiB,
);
const isolationOptions = v.pipe(
  rule<object>("false, or an object such as { memoryBytes }", (value) => typeof value === "object"),
  optionsOf({ memoryBytes }) as v.GenericSchema<object>,
);

export const SHELL_OPTIONS: Record<keyof ShellOptions, Schema> = {
  cwd: folder,
  env: variables,
  primePathCache: flag,
  bashOptions: bashOptionsOf({ cwd: folder, env: variables }),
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

export const WORKSPACE_EXEC_OPTIONS: Record<keyof WorkspaceExecOptions, Schema> = {
  ...EXEC_OPTIONS,
  tags: someTags,
  onOutput: aFunction,
};

export function baseCwd(options: ShellOptions): string {
  return resolvePath("/", options.cwd ?? options.bashOptions?.cwd ?? "/workspace");
}

export function checkExec(command: string, options: unknown, entries: Record<string, Schema>, call = "exec"): void {
  check(aString, command, "the command");
  check(optionsOf(entries), options, `the options of ${call}`);
}
