import { AgentFiles, utf8 } from "../src/adapters/agent-files.ts";
import { SHOWN } from "../src/adapters/shown.ts";
import { amount, pick } from "../src/options.ts";
import { checkExec, EXEC_OPTIONS, type ExecOptions, type ExecResult } from "../src/shell/options.ts";
import { WorkspaceShell, type WorkspaceShellOptions } from "../src/shell/shell.ts";
import { resolvePath } from "../src/vfs/resolve-path.ts";
import type { Tags } from "../src/workspace/index.ts";
import { answerSearch } from "./search.ts";
import { parseSearchCommand, type SearchCommand } from "./search-command.ts";
import { toolCall } from "./tool-call.ts";

/** What Flue allows its probe for `rg`, from 1.0 on. */
const PROBE_MS = 10_000;

/** Some providers of models put a signature of any length into the id of a tool call. */
const ID_CHARS = 1024;

export interface DriverStat {
  isFile: boolean;
  isDirectory: boolean;
  /** Of the path itself; the other fields describe what it leads to. */
  isSymbolicLink: boolean;
  size: number;
  mtime: Date;
}

export interface DriverExecOptions extends ExecOptions {
  /** In seconds, as Flue 0.11 passes it. */
  timeout?: number;
}

/** Flue's sandbox driver. Its file methods see the same tree as its commands; relative paths start from `cwd`. */
export class AcceleratedFlueSandboxApi {
  readonly #files: AgentFiles;
  readonly #shell: WorkspaceShell;
  readonly #maxBytes: number | undefined;
  readonly #turn: string | undefined;

  /** With a `turn`, its commits are tagged with that and with the tool call that made them. */
  constructor(options: WorkspaceShellOptions, turn?: string) {
    this.#turn = turn;
    this.#shell = new WorkspaceShell(options);
    this.#files = new AgentFiles(options.filesystem, this.#shell, () => this.#tags());
    this.#maxBytes = options.output?.maxBytes;
  }

  async readFile(path: string): Promise<string> {
    return utf8.decode(await this.#files.readForText(path));
  }

  readFileBuffer(path: string): Promise<Uint8Array> {
    return this.#files.read(path);
  }

  /** Creates missing parents, in the same commit. */
  writeFile(path: string, content: string | Uint8Array): Promise<void> {
    return this.#files.write(path, content);
  }

  async stat(path: string): Promise<DriverStat> {
    const { type, size, mtime } = await this.#files.stat(path);
    const isSymbolicLink = await (await this.#files.tree()).isSymlink(this.#files.resolve(path));
    return { isFile: type === "file", isDirectory: type === "directory", isSymbolicLink, size, mtime };
  }

  async readdir(path: string): Promise<string[]> {
    return (await this.#files.readdir(path)).map(({ name }) => name);
  }

  /** Rejects if the store fails, since `false` would tell Flue that there is no AGENTS.md. */
  exists(path: string): Promise<boolean> {
    return this.#files.exists(path);
  }

  mkdir(path: string, options?: { recursive?: boolean }): Promise<void> {
    return this.#files.mkdir(path, options);
  }

  rm(path: string, options?: { recursive?: boolean; force?: boolean }): Promise<void> {
    return this.#files.rm(path, options);
  }

  /** As `WorkspaceShell`'s. */
  async exec(command: string, options: DriverExecOptions = {}): Promise<ExecResult> {
    checkExec(command, options, { ...EXEC_OPTIONS, timeout: amount });
    const { timeout } = options;
    const timeoutMs = options.timeoutMs ?? (typeof timeout === "number" ? timeout * 1000 : timeout);
    const kind = toolCall.getStore()?.kind;
    const search = asSearch(command, options);
    if (search) {
      const cwd = resolvePath(this.#shell.cwd, options.cwd ?? ".");
      return answerSearch(search, this.#files, { cwd, timeoutMs, signal: options.signal });
    }
    const output =
      kind === "bash"
        ? { ...SHOWN, maxBytes: Math.min(SHOWN.maxBytes, this.#maxBytes ?? Infinity) }
        : { maxBytes: kind === "search" ? undefined : this.#maxBytes };
    const tags = this.#tags();
    // A custom command may use a driver itself, and is no part of the tool's call.
    const { stdout, stderr, exitCode, failure } = await toolCall.run(undefined, () =>
      this.#shell.run(command, { ...pick(options, EXEC_OPTIONS), timeoutMs, output, tags }),
    );
    if (failure && kind === "search") throw failure;
    return { stdout, stderr, exitCode };
  }

  /** For the bash tool's description: what this shell is, has and lacks. */
  describe(): string {
    return this.#shell.describe();
  }

  /** What a command calls `path`. Under the provider `local` that is its place in the checkout, which this does not make. */
  async commandPath(path: string): Promise<string> {
    return this.#shell.commandPath(this.#files.resolve(path));
  }

  #tags(): Tags | undefined {
    if (this.#turn === undefined) return undefined;
    const call = toolCall.getStore();
    const id = call && "id" in call && typeof call.id === "string" ? call.id : undefined;
    return { ...(id !== undefined && { toolCall: id.slice(0, ID_CHARS).toWellFormed() }), turn: this.#turn };
  }
}

/** In a factory of the application's own, Flue's grep and glob tools are known only by what they send. */
function asSearch(command: string, { signal, timeoutMs }: DriverExecOptions): SearchCommand | undefined {
  const kind = toolCall.getStore()?.kind;
  const search = kind === "bash" ? undefined : parseSearchCommand(command);
  if (search?.tool !== "probe" || kind === "search") return search;
  return timeoutMs === PROBE_MS && !signal ? search : undefined;
}
