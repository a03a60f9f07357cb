import type { ExecResult } from "just-bash";
import { logCaught, logging } from "../../debug.ts";
import { baseName } from "../../paths.ts";
import { unlessPathError } from "../../vfs/errors.ts";
import { BUILTIN_COMMANDS } from "../builtins/index.ts";
import { runFile } from "../commands/bash.ts";
import { BrokenPipe, type Channel } from "../streams/channel.ts";
import { missingProgram } from "../workarounds/missing-programs.ts";
import { bytesToText, fromBuffer } from "../workarounds/raw-bytes.ts";
import { CommandError } from "./errors.ts";
import { runForeign } from "./foreign.ts";
import { SIGPIPE_STATUS, statusOfError } from "./guard.ts";
import { runTool } from "./run-tool.ts";
import type { Shell } from "./shell.ts";
import { dispatch } from "./simple-command.ts";

const SYSTEM_FOLDER = /^\/(?:usr\/)?bin\/?$/;
const NOT_FOUND_HANDLER = "command_not_found_handle";
/** Builtins that are also in `/bin`, for `xargs` and `find`. */
export const PROGRAMS_TOO: readonly string[] = ["test", "[", "kill", "pwd", "true", "false"];

/** The file that `PATH` gives for `name`. One that cannot be run is taken only for want of another. */
export async function findProgram(shell: Shell, name: string): Promise<string | undefined> {
  let unusable: string | undefined;
  for (const folder of name ? (shell.variables.get("PATH") ?? "").split(":") : []) {
    const path = `${folder.replace(/\/$/, "") || "."}/${name}`;
    if (SYSTEM_FOLDER.test(folder)) {
      if (shell.run.context.commands.has(name)) return path;
      continue;
    }
    const status = await unlessPathError(shell.files.tree.stat(shell.path(path)));
    if (status?.type === "file" && status.mode & 0o100) return path;
    if (status?.type === "file") unusable ??= path;
  }
  return unusable;
}

/** Like `findProgram`, but bash keeps to the file that it found the first time, even when that has gone. */
export async function hashProgram(shell: Shell, name: string): Promise<string | undefined> {
  const { hashed, state } = shell;
  const searchesHere = /(?:^|:)\.?(?::|$)/.test(shell.variables.get("PATH") ?? "");
  if (!state.options.hashall || searchesHere) return findProgram(shell, name);
  const known = hashed.get(name);
  if (known && (!state.shoptOptions.checkhash || (await shell.files.tree.exists(shell.path(known))))) return known;
  const path = await findProgram(shell, name);
  if (path) hashed.set(name, path);
  return path;
}

/** Runs a command of `/bin`, or a script. `isTyped` says that the shell itself was given the name, and not `xargs` or `env`. */
export async function runProgram(shell: Shell, name: string, args: string[], isTyped = false): Promise<number> {
  const { commands } = shell.run.context;
  if (isTyped && BUILTIN_COMMANDS.includes(name) && commands.has(name)) return runRegistered(shell, name, args, true);
  const path = name.includes("/") ? name : await (isTyped ? hashProgram : findProgram)(shell, name);
  if (path === undefined) {
    if (isTyped && shell.state.functions.has(NOT_FOUND_HANDLER) && shell.state.funcNameStack?.[0] !== NOT_FOUND_HANDLER)
      return shell.fork().live((child) => dispatch(child, NOT_FOUND_HANDLER, [name, ...args]));
    if (name && !commands.has(name)) shell.notice(missingProgram(name));
    throw new CommandError(`${name}: command not found`, 127);
  }
  try {
    const real = SYSTEM_FOLDER.test(path.slice(0, -baseName(path).length))
      ? path
      : await unlessPathError(shell.files.tree.realpath(shell.path(path)));
    const program = real && SYSTEM_FOLDER.test(real.slice(0, -baseName(real).length)) ? baseName(real) : undefined;
    if (program && commands.has(program)) return await runRegistered(shell, program, args, false);
    if (program) shell.notice(missingProgram(program));
    return await runFile(shell, path, args);
  } catch (error) {
    logCaught(error);
    if (error instanceof BrokenPipe) return shell.process.handlers.get("PIPE") === "" ? 1 : SIGPIPE_STATUS;
    throw error;
  }
}

async function runRegistered(shell: Shell, name: string, args: string[], isBuiltin: boolean): Promise<number> {
  const command = shell.run.context.commands.get(name);
  const tool = shell.run.services.tools.get(name);
  if (!command) return 127;
  // The program `pwd` resolves symlinks unless told otherwise, and the builtin does not.
  if (!command.internalIsExtension && PROGRAMS_TOO.includes(name))
    return dispatch(shell, name, name === "pwd" ? ["-P", ...args] : args, true);
  if (tool && !command.internalIsExtension) return runTool(shell, tool, args, isBuiltin);
  // The user's command finds ours as `origCommand`.
  const original = tool && ((given: string[]) => captured(shell, undefined, (child) => runTool(child, tool, given)));
  return shell.emit(await runForeign(shell, command, args, { original }));
}

/** Runs `work` in a child of `shell`, and gives its output. With `stdin` undefined, it reads the shell's. */
export async function captured(
  shell: Shell,
  stdin: Channel | undefined,
  work: (child: Shell) => Promise<number>,
): Promise<ExecResult> {
  const [stdout, stderr] = [shell.run.newCapture(), shell.run.newCapture()];
  const child = shell.fork({ 0: stdin, 1: stdout, 2: stderr });
  const exitCode = await child.live((self) => work(self).catch(logging((error: Error) => statusOfError(self, error))));
  await shell.jobs.settle((job) => job.shell.descriptors.has(stdout));
  shell.process.check();
  return {
    stdout: fromBuffer(stdout.data),
    stdoutKind: "bytes",
    stderr: bytesToText(fromBuffer(stderr.data)),
    exitCode,
  };
}
