import { runText } from "./lists.ts";
import type { Shell } from "./shell.ts";

/** Runs the handlers that `trap` has set. */
export class Traps {
  /** The statement that is running, for `$BASH_COMMAND`. It is respelt. */
  source = "";
  isRunning = false;
  /** What `trap` lists in a subshell that has set none. */
  inherited: Map<string, string> | undefined;
  readonly #shell: Shell;

  constructor(shell: Shell) {
    this.#shell = shell;
  }

  /** A handler sees `$?` and `$LINENO` as they were, and leaves them so. */
  async run(
    condition: string,
    handler: string | undefined = this.#shell.process.handlers.get(condition),
  ): Promise<void> {
    if (!handler || (this.isRunning && condition === "ERR")) return;
    const shell = this.#shell;
    const { lastExitCode, currentLine, inCondition } = shell.state;
    const { pipeStatus } = shell;
    const wasRunning = this.isRunning;
    this.isRunning = true;
    shell.state.inCondition = false;
    try {
      await runText(shell, handler, "trap");
    } finally {
      this.isRunning = wasRunning;
      shell.pipeStatus = pipeStatus;
      Object.assign(shell.state, { lastExitCode, currentLine, inCondition });
    }
  }

  runOnce(condition: string): Promise<void> {
    const { handlers } = this.#shell.process;
    const handler = handlers.get(condition);
    handlers.delete(condition);
    return this.run(condition, handler);
  }

  async runPending(): Promise<void> {
    for (const signal of this.#shell.process.pending.splice(0)) await this.run(signal);
  }
}
