import { logCaught, logging } from "../../debug.ts";
import type { FsError } from "../../errors.ts";
import { reasonOf } from "../commands/reasons.ts";
import { BadDescriptor, BrokenPipe } from "../streams/channel.ts";
import { isControlError } from "../workarounds/internals.ts";
import { Refusal } from "../workarounds/notices.ts";
import { CommandError, FatalError, ShellError } from "./errors.ts";
import type { Shell } from "./shell.ts";

export const SIGPIPE_STATUS = 141;

function fatalStatus({ isSh, isCommandString, state }: Shell): number {
  return isSh ? 2 : isCommandString && !state.options.errexit ? 127 : 1;
}

/** For an error that bash meets after it has forked: what would end the shell or its line ends only the command. */
export function asChildError(shell: Shell, error: unknown): unknown {
  if (error instanceof FatalError) return new CommandError(error.message, fatalStatus(shell));
  return error instanceof ShellError ? new CommandError(error.message) : error;
}

/**
 * Reports an error of a command, and gives the command's exit code. What must end more than the command is thrown on, as
 * one of the errors that just-bash's loops let pass.
 */
export async function statusOfError(shell: Shell, error: Error): Promise<number> {
  const { run, state } = shell;
  if (isControlError(error) && !/Limit|Aborted/.test(error.name)) {
    const { stderr } = error;
    error.stderr = "";
    if (stderr) await shell.warn(stderr);
    throw error;
  }
  shell.process.check();
  if (error instanceof BrokenPipe && !shell.process.handlers.has("PIPE")) throw run.exit(SIGPIPE_STATUS);
  const reason = error instanceof BadDescriptor || error instanceof BrokenPipe ? error.message : reasonOf(error);
  const endsLine = error instanceof ShellError || error instanceof SyntaxError;
  if (
    !reason &&
    !endsLine &&
    !(error instanceof CommandError || error instanceof FatalError || error instanceof Refusal)
  ) {
    logCaught(error);
    run.fail(error);
    throw run.exit(126);
  }
  if (error instanceof Refusal) shell.notice(error.message);
  await shell
    .report(reason ? `${(error as FsError).code === "EISDIR" ? "read" : "write"} error: ${reason}` : error.message)
    .catch(logging((next: Error) => statusOfError(shell, next)));
  if (error instanceof FatalError) throw run.exit(fatalStatus(shell));
  if (endsLine) throw Object.assign(run.exit(1), { endsOnlyLine: !state.options.errexit });
  return error instanceof CommandError ? error.exitCode : error instanceof Refusal ? 2 : 1;
}
