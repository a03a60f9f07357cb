import { buffer } from "node:stream/consumers";
import type { Command } from "commander";
import { logging } from "../../debug.ts";
import type { Program } from "../../provider/foreground.ts";
import type { ProviderConfig } from "../../shell/options.ts";
import { WorkspaceShell } from "../../shell/shell.ts";
import { parseDuration } from "../arguments.ts";
import type { Interrupted } from "../failures.ts";
import { printJson, tell } from "../output.ts";
import { interruptibleOnce, type Session } from "../session.ts";
import { runInForeground } from "./foreground.ts";
import { loadParser } from "./just-bash.ts";
import { declareMountOptions, type MountOptions, mountFor, passOn } from "./mount.ts";
import { JUST_BASH, type ProviderFlags } from "./provider.ts";
import { mayReadStdin } from "./reads-stdin.ts";
import { ownTerminal, terminalVariables } from "./terminal.ts";

/** What `exec` and `run` share. */
export interface CommandOptions extends MountOptions, ProviderFlags {
  timeout?: number;
  stdin: boolean;
}

export interface OneCommand {
  provider: ProviderConfig;
  script: string;
  /** For `run`: the program and its arguments, which has the user's terminal and Ctrl-C as if it ran here. */
  program?: { words: string[]; wantsTerminal: boolean };
}

/** After Ctrl-C, a program has this long to end before the user is told how to stop it. */
const HINT_AFTER_MS = 2000;

export function declareCommandOptions(command: Command): Command {
  return declareMountOptions(command)
    .option("--timeout <duration>", "stop the command after this long, with exit code 124", parseDuration)
    .option("-n, --no-stdin", "do not read stdin");
}

export async function runOneCommand(session: Session, options: CommandOptions, command: OneCommand): Promise<void> {
  const { provider, script, program } = command;
  const { json } = session.options;
  const isReal = provider.type !== JUST_BASH;
  const takesStdin = options.stdin && (!process.stdin.isTTY || (isReal && program !== undefined));
  // Before mounting, so that a slow producer does not hold the lease.
  const whole =
    takesStdin && !isReal && mayReadStdin(script, await loadParser()) ? await buffer(process.stdin) : undefined;
  const live = takesStdin && isReal ? process.stdin : undefined;
  const shell = new WorkspaceShell({ filesystem: await mountFor(session, options), provider });
  const { signal, onStart } = program ? passingOnCtrlC() : { signal: interruptibleOnce(), onStart: undefined };
  const request = { cwd: options.cwd, stdin: live ?? whole, timeoutMs: options.timeout, signal };
  const foreground = { command: program?.words, onStart };
  try {
    if (json) {
      const { stdout, stderr, exitCode, revision } = await shell.run(script, { ...request, foreground });
      process.exitCode = exitCode;
      await printJson({ stdout, stderr, exitCode, ...(program && { revision }) });
    } else if (isReal) {
      const terminal = live && program?.wantsTerminal ? ownTerminal() : undefined;
      await runInForeground(shell, script, {
        ...request,
        ...foreground,
        terminal,
        env: terminal && terminalVariables(),
      });
    } else {
      await passOn(await shell.run(script, { ...request, binary: true }));
    }
  } finally {
    // Many callers leave it open for ever, which would keep us from exiting.
    live?.destroy();
  }
  if (program && signal.aborted && process.exitCode === 130) process.exitCode = (signal.reason as Interrupted).exitCode;
}

/** The first Ctrl-C is the program's own to answer. Any other signal stops it, and what it wrote is still committed. */
function passingOnCtrlC(): { signal: AbortSignal; onStart(program: Program): void } {
  let running: Program | undefined;
  let hint: NodeJS.Timeout | undefined;
  const signal = interruptibleOnce((name) => {
    if (name !== "SIGINT" || !running || hint) return false;
    running.signal(name);
    hint = setTimeout(() => tell("s3cfs: the program is still running; Ctrl-C again stops it"), HINT_AFTER_MS);
    return true;
  });
  const forget = (): void => {
    running = undefined;
    clearTimeout(hint);
  };
  return {
    signal,
    onStart(program) {
      running = program;
      program.ended.then(forget, logging(forget));
    },
  };
}
