import * as v from "valibot";
import { FsError } from "../../errors.ts";
import { abortSignal, anything, aString, check, checkSurplus, flag, optionsOf, pick, rule } from "../../options.ts";
import type { TerminalSize } from "../../provider/processes.ts";
import type { ExecResult } from "../../shell/options.ts";
import { WORKSPACE_SHELL_OPTIONS, WorkspaceShell } from "../../shell/shell.ts";
import { AgentFiles, utf8 } from "../agent-files.ts";
import { SANDBOX_OPTIONS, type SandboxOptions } from "../options.ts";
import { sessionFiles } from "./files.ts";
import { sessionProcess, writableProcess } from "./process.ts";
import type { CommandOptions, PathOptions, SessionFiles, SessionProcess, WritableSessionProcess } from "./types.ts";

/** The AI SDK's `Experimental_SandboxSession`, and `bash-tool`'s `Sandbox`. */
export interface WorkspaceSandbox extends SessionFiles {
  /** For the agent's instructions: what this shell is, has and lacks. */
  readonly description: string;
  readonly shell: WorkspaceShell;
  run(
    options: CommandOptions & { maxOutputLength?: number },
  ): Promise<ExecResult & { stdoutLength?: number; stderrLength?: number }>;
  spawn: {
    /** `tty` is not the SDK's: it gives the process a terminal, and all its output is then stdout. */
    (options: CommandOptions & { stdin: true; tty?: TerminalSize }): Promise<WritableSessionProcess>;
    (options: CommandOptions & { stdin?: boolean }): Promise<SessionProcess>;
  };
  readFile(path: string): Promise<string>;
  readFile(options: PathOptions): Promise<ReadableStream<Uint8Array> | null>;
  executeCommand(command: string): Promise<ExecResult>;
  /** As one commit. */
  writeFiles(files: { path: string; content: string | Uint8Array }[]): Promise<void>;
  /** As the shell's. The workspace stays open. */
  close(options?: { detach?: boolean }): Promise<void>;
}

const OPTIONS = optionsOf(SANDBOX_OPTIONS);
const LENGTH = rule<number>("a whole number above 0", (length) => Number.isSafeInteger(length) && length > 0);
/** The shell checks the values. */
const COMMAND_OPTIONS = { command: anything, workingDirectory: anything, env: anything, abortSignal };
const RUN_OPTIONS = optionsOf({ ...COMMAND_OPTIONS, maxOutputLength: LENGTH }, { cwd: "workingDirectory" });
const SPAWN_OPTIONS = optionsOf({ ...COMMAND_OPTIONS, stdin: flag, tty: anything }, { cwd: "workingDirectory" });
const FILES = v.array(optionsOf({ path: anything, content: anything }), "a list of { path, content }");
/** bash-tool starts each command so. Its folder is a path of the workspace, which under `local` no command knows. */
const ENTERS_FOLDER = /^(mkdir -p \/tmp\/bash-tool && )?cd "(\/[^"$`\\]*)" && /;

/** A sandbox session on a durable workspace. It does no I/O, so one may be made for each request. */
export function workspaceSandbox(options: SandboxOptions, ...surplus: undefined[]): WorkspaceSandbox {
  checkSurplus(surplus, "workspaceSandbox(options)");
  check(OPTIONS, options ?? {}, "the options of workspaceSandbox");
  const shell = new WorkspaceShell(pick(options ?? {}, WORKSPACE_SHELL_OPTIONS));
  const { tags, timeoutMs } = options;
  const files = new AgentFiles(options.filesystem, shell, () => tags);
  const session = sessionFiles(files);

  async function run(
    request: Parameters<WorkspaceSandbox["run"]>[0],
    ...surplus: undefined[]
  ): ReturnType<WorkspaceSandbox["run"]> {
    checkSurplus(surplus, "run(options)");
    check<unknown>(RUN_OPTIONS, request, "the options of run");
    const { command, workingDirectory: cwd, env, abortSignal: signal, maxOutputLength: most } = request;
    signal?.throwIfAborted();
    const { stdout, stderr, exitCode } = await shell.exec(command, { cwd, env, signal, timeoutMs, tags });
    if (exitCode === 130) signal?.throwIfAborted();
    if (most === undefined) return { stdout, stderr, exitCode };
    const lengths = { stdoutLength: stdout.length, stderrLength: stderr.length };
    return { stdout: startOf(stdout, most), stderr: startOf(stderr, most), exitCode, ...lengths };
  }

  async function spawn(
    request: CommandOptions & { stdin?: boolean; tty?: TerminalSize },
    ...surplus: undefined[]
  ): Promise<SessionProcess> {
    checkSurplus(surplus, "spawn(options)");
    check<unknown>(SPAWN_OPTIONS, request, "the options of spawn");
    const { command, workingDirectory: cwd, env, abortSignal: signal, stdin, tty } = request;
    if (tty && !stdin)
      throw new FsError("EINVAL", "a terminal always has input", { cure: "pass stdin: true with tty" });
    const process = await shell.spawn(command, { cwd, env, signal, tags, tty, stdin: stdin ? "pipe" : undefined });
    return (stdin ? writableProcess : sessionProcess)(process, signal);
  }

  async function readFile(what: string | PathOptions, ...surplus: undefined[]): Promise<unknown> {
    checkSurplus(surplus, "readFile(path) or readFile(options)");
    return typeof what === "string" ? utf8.decode(await files.readForText(what)) : session.readFile(what);
  }

  return {
    ...session,
    get description() {
      return shell.describe();
    },
    shell,
    run,
    spawn: spawn as WorkspaceSandbox["spawn"],
    readFile: readFile as WorkspaceSandbox["readFile"],
    async executeCommand(command, ...surplus: undefined[]) {
      checkSurplus(surplus, "executeCommand(command)");
      check(aString, command, "the command");
      const [prefix = "", before = "", workingDirectory] = ENTERS_FOLDER.exec(command) ?? [];
      return run({ command: before + command.slice(prefix.length), workingDirectory });
    },
    async writeFiles(list, ...surplus: undefined[]) {
      checkSurplus(surplus, "writeFiles(files)");
      check<unknown>(FILES, list, "the files");
      await files.writeAll(list);
    },
    close: (how, ...surplus: undefined[]) => shell.close(how, ...surplus),
  };
}

/** Never half a character. */
function startOf(text: string, most: number): string {
  return text.length <= most ? text : text.slice(0, most).replace(/[\ud800-\udbff]$/, "");
}
