import { logging } from "../../debug.ts";
import type { Stream } from "../../provider/contract.ts";
import type { Foreground } from "../../provider/foreground.ts";
import type { RunResult } from "../../shell/execution.ts";
import type { RunOptions } from "../../shell/options.ts";
import type { WorkspaceShell } from "../../shell/shell.ts";
import { ClosedPipe } from "../failures.ts";
import { write } from "../output.ts";
import { StepBar } from "../progress.ts";
import { lendTerminal } from "./terminal.ts";

export interface ForegroundOptions extends Pick<RunOptions, "cwd" | "env" | "stdin" | "timeoutMs">, Foreground {
  signal: AbortSignal;
  /** Returns what is to be shown of a piece of stderr. */
  sieve?(bytes: Uint8Array): Uint8Array;
}

const VERBS = { checkout: "Checking out", commit: "Committing" } as const;

/**
 * Runs a real command with its output passed on as it comes, and a progress bar while its checkout or commit takes long.
 * It sets the exit code. `isMidLine` tells whether the terminal's last line is unfinished.
 */
export async function runInForeground(
  shell: WorkspaceShell,
  text: string,
  { command, terminal, onStart, sieve, ...options }: ForegroundOptions,
): Promise<RunResult & { isMidLine: boolean }> {
  const cannotPrint = new AbortController();
  let isMidLine = false;
  const bar = new StepBar(() => {
    if (isMidLine) process.stderr.write("\n");
    isMidLine = false;
  });

  async function show(stream: Stream, bytes: Uint8Array): Promise<void> {
    if (bytes.length === 0 || (stream === "stdout" && cannotPrint.signal.aborted)) return;
    bar.hide();
    if (process[stream].isTTY) isMidLine = bytes.at(-1) !== 10;
    await write(bytes, stream).catch(logging((error) => stream === "stdout" && cannotPrint.abort(error)));
  }

  const result = await shell
    .run(text, {
      ...options,
      signal: AbortSignal.any([options.signal, cannotPrint.signal]),
      sink: (stream, bytes) => show(stream, stream === "stderr" && sieve ? sieve(bytes) : bytes),
      onProgress: (progress) => bar.show(VERBS[progress.phase], progress),
      foreground: {
        command,
        terminal,
        onStart(program, hasTerminal) {
          bar.hide();
          if (hasTerminal) lendTerminal(program);
          onStart?.(program, hasTerminal);
        },
      },
    })
    .finally(() => bar.hide());
  // A failed commit outranks a reader that has gone.
  if (!(result.failure && cannotPrint.signal.reason instanceof ClosedPipe)) cannotPrint.signal.throwIfAborted();
  await show("stderr", Buffer.from(result.stderr && (isMidLine ? "\n" : "") + result.stderr));
  process.exitCode = result.exitCode;
  return { ...result, isMidLine };
}
