import { type AsyncCompleter, createInterface, type Interface } from "node:readline";
import type { S3CachedFs } from "../../index.ts";
import { paint, tell, visible } from "../output.ts";
import { completePath } from "./complete.ts";

/** Runs what was typed, and carries the folder and the variables from one command to the next. */
export interface Lines {
  readonly cwd: string;
  /** Whether bash would ask for another line. */
  isUnfinished(script: string): boolean;
  /** Passes on the output, and sets the exit code. */
  run(script: string, signal: AbortSignal): Promise<{ exits: boolean; isMidLine: boolean }>;
}

const HISTORY_LINES = 1000;

/** Runs commands from stdin, one commit each, with a prompt and line editing if it is a terminal. */
export class Repl {
  readonly #fs: S3CachedFs;
  readonly #shell: Lines;
  readonly #title: string;
  readonly #interactive = process.stdin.isTTY === true;
  /** The lines of a command that is not complete yet. */
  #pending: string[] = [];
  /** Lines that were typed ahead or pasted. */
  #queued: string[] = [];
  #running: AbortController | undefined;

  constructor(fs: S3CachedFs, shell: Lines, title: string) {
    this.#fs = fs;
    this.#shell = shell;
    this.#title = title;
  }

  /** Resolves at `exit`, at the end of input, or when `signal` aborts. */
  async run(signal: AbortSignal): Promise<void> {
    const completer: AsyncCompleter = (line, done) =>
      void completePath(this.#fs, this.#shell.cwd, line).then((result) => done(null, result));
    const editing = { output: process.stderr, terminal: true, completer, historySize: HISTORY_LINES };
    const terminal = createInterface({
      input: process.stdin,
      crlfDelay: Infinity,
      signal,
      ...(this.#interactive && editing),
    });
    terminal.on("SIGINT", () => this.#interrupt(terminal));
    try {
      for await (const line of this.#lines(terminal)) {
        if (signal.aborted) break;
        const script = [...this.#pending, line].join("\n");
        this.#pending = this.#shell.isUnfinished(script) ? [script] : [];
        if (this.#pending.length > 0 || script.trim() === "") continue;
        if (await this.#execute(script, signal)) return;
      }
      signal.throwIfAborted();
      if (this.#interactive) process.stderr.write("\n");
      if (this.#pending.length > 0) {
        tell("s3cfs: the input ended in the middle of a command, which was not run");
        process.exitCode = 2;
      }
    } finally {
      terminal.close();
    }
  }

  /** The queue is our own, because Ctrl-C must be able to empty it. */
  async *#lines(terminal: Interface): AsyncGenerator<string> {
    let closed = false;
    let wake = (): void => {};
    terminal.on("line", (line) => {
      this.#queued.push(line.replace(/^\ufeff/, ""));
      wake();
    });
    terminal.on("close", () => {
      closed = true;
      wake();
    });
    while (!closed || this.#queued.length > 0) {
      const line = this.#queued.shift();
      if (line !== undefined) yield line;
      else {
        this.#prompt(terminal);
        await new Promise<void>((resolve) => {
          wake = resolve;
        });
      }
    }
  }

  /** True if the shell is to exit. */
  async #execute(script: string, signal: AbortSignal): Promise<boolean> {
    this.#running = new AbortController();
    try {
      const { exits, isMidLine } = await this.#shell.run(script, AbortSignal.any([signal, this.#running.signal]));
      // The prompt starts by clearing its line.
      if (this.#interactive && isMidLine) process.stderr.write("\n");
      return exits;
    } finally {
      this.#running = undefined;
    }
  }

  #interrupt(terminal: Interface): void {
    this.#queued = [];
    this.#pending = [];
    terminal.write(null, { ctrl: true, name: "e" });
    process.stderr.write("^C\n");
    terminal.write(null, { ctrl: true, name: "u" });
    if (this.#running) this.#running.abort();
    else this.#prompt(terminal);
  }

  #prompt(terminal: Interface): void {
    if (!this.#interactive) return;
    const place = `${paint("green", visible(this.#title))}:${paint("blue", visible(this.#shell.cwd))}`;
    terminal.setPrompt(this.#pending.length > 0 ? "> " : `${place}$ `);
    terminal.prompt(true);
  }
}
