import { posix } from "node:path";
import { logging } from "../../debug.ts";
import { hasCode } from "../../errors.ts";
import type { S3CachedFs } from "../../index.ts";
import type { WorkspaceShell } from "../../shell/shell.ts";
import { tell } from "../output.ts";
import type { Parse } from "./just-bash.ts";
import { passOn } from "./mount.ts";
import type { Lines } from "./repl.ts";
import { exits, isUnfinished } from "./syntax.ts";

export class JustBashLines implements Lines {
  cwd: string;
  readonly #fs: S3CachedFs;
  readonly #shell: WorkspaceShell;
  readonly #parse: Parse;
  #env: Record<string, string> = {};

  constructor(fs: S3CachedFs, shell: WorkspaceShell, parse: Parse, cwd: string) {
    this.#fs = fs;
    this.#shell = shell;
    this.#parse = parse;
    this.cwd = cwd;
  }

  isUnfinished(script: string): boolean {
    return isUnfinished(script, this.#parse);
  }

  async run(script: string, signal: AbortSignal): ReturnType<Lines["run"]> {
    await this.#leaveDeletedFolder();
    // Each command has a shell of its own, so one that asks for the last exit code is handed it.
    const asks = process.exitCode && /\$\{?\?|^\s*exit\s*$/.test(script);
    const text = asks ? `(exit ${process.exitCode}); ${script}` : script;
    const result = await this.#shell.run(text, { cwd: this.cwd, env: this.#env, signal, binary: true });
    this.cwd = result.cwd;
    this.#env = result.env;
    await passOn(result);
    const last = result.stderr || (process.stdout.isTTY ? result.stdout : "");
    return { exits: exits(script, this.#parse), isMidLine: last !== "" && !last.endsWith("\n") };
  }

  /** No command runs in a folder that is gone, not even the `cd` that would get us out. */
  async #leaveDeletedFolder(): Promise<void> {
    const start = this.cwd;
    // Any other failure is left for the command to report.
    const gone = (path: string): Promise<boolean> =>
      this.#fs.stat(`${path}/`).then(
        () => false,
        logging((error) => hasCode(error, "ENOENT", "ENOTDIR")),
      );
    while (this.cwd !== this.#shell.cwd && (await gone(this.cwd))) this.cwd = posix.dirname(this.cwd);
    if (this.cwd !== start) tell(`s3cfs: ${start} is gone; now in ${this.cwd}`);
  }
}
