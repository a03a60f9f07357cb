import type { StatementNode } from "just-bash";
import { logCaught, logging } from "../../debug.ts";
import { CommandError } from "./errors.ts";
import { runText } from "./lists.ts";
import type { Shell } from "./shell.ts";

/** Runs the handlers that `trap` has set. */
export class Traps {
  /** For `$BASH_COMMAND`: the statement that is running, and in a handler its last command so far. It is respelt. */
  source = "";
  isRunning = false;
  /** What the shell is ending with, once it has come to its trap on `EXIT`. */
  exitStatus: number | undefined;
  /** What `trap` lists in a subshell that has set none. */
  inherited: Map<string, string> | undefined;
  readonly #shell: Shell;
  #statement: StatementNode | undefined;
  #pipeline = 0;

  constructor(shell: Shell) {
    this.#shell = shell;
  }

  startPipeline(statement: StatementNode, index: number): void {
    if (this.isRunning) return;
    this.source = statement.sourceText ?? "";
    this.#statement = statement;
    this.#pipeline = index;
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
    if (!wasRunning) this.source = await this.#lastCommand();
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

  /** Once only. Of what the handler does, nothing but `exit` changes how the shell ends. */
  async runOnExit(status: number): Promise<void> {
    if (this.exitStatus !== undefined) return;
    this.exitStatus = this.#shell.state.lastExitCode = status;
    try {
      await this.run("EXIT");
    } catch (error) {
      logCaught(error);
      if (error instanceof CommandError) await this.#shell.report(error.message);
      else if (!/^(?:Return|Break|Continue)Error$/.test((error as Error).name)) throw error;
    }
  }

  async runPending(): Promise<void> {
    for (const signal of this.#shell.process.pending.splice(0)) await this.run(signal);
  }

  /** The parser keeps no text of a command. An operator ends one if what stands before it is whole. */
  async #lastCommand(): Promise<string> {
    const { sourceText = "", pipelines = [] } = this.#statement ?? {};
    let left = pipelines.slice(0, this.#pipeline + 1).flatMap(({ commands }) => commands).length;
    let start = 0;
    if (pipelines.flatMap(({ commands }) => commands).length < 2)
      return sourceText.replace(/^\((?!\()\s*(.*\S)\s*\)$/s, "( $1 )");
    for (const { 0: operator, index } of sourceText.matchAll(/(?<!\\)(?:&&|\|[|&]?)/g)) {
      const command = sourceText.slice(start, index);
      if (!(await this.#shell.run.parser.script(command).catch(logging(() => undefined)))) continue;
      if (--left === 0) return command.trim();
      start = index + operator.length;
    }
    return sourceText.slice(start).trim();
  }
}
