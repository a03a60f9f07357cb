import { AgentFiles, utf8 } from "../src/adapters/agent-files.ts";
import { SHOWN } from "../src/adapters/shown.ts";
import { CallChain } from "../src/adapters/tool-calls.ts";
import { amount, check, checkSurplus, flag, optionsOf, pick } from "../src/options.ts";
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

const MKDIR_OPTIONS = optionsOf({ recursive: flag });
const RM_OPTIONS = optionsOf({ recursive: flag, force: flag });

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
  readonly #chain = new CallChain();
  readonly #shell: WorkspaceShell;
  readonly #maxBytes: number | undefined;
  readonly #turn: string | undefined;

  /** With a `turn`, its commits are tagged with that and with the tool call that made them. */
  constructor(options: WorkspaceShellOptions, turn?: string) {
    checkSurplus(typeof turn === "string" ? [] : [turn], "new AcceleratedFlueSandboxApi(options)");
    this.#turn = turn;
    this.#shell = new WorkspaceShell(options);
    this.#files = new AgentFiles(options.filesystem, this.#shell, () => this.#tags());
    this.#maxBytes = options.output?.maxBytes;
  }

  async readFile(path: string, ...surplus: undefined[]): Promise<string> {
    checkSurplus(surplus, "readFile(path)");
    return utf8.decode(await this.#chain.run(() => this.#files.readForText(path)));
  }

  async readFileBuffer(path: string, ...surplus: undefined[]): Promise<Uint8Array> {
    checkSurplus(surplus, "readFileBuffer(path)");
    return this.#chain.run(() => this.#files.read(path));
  }

  /** Creates missing parents, in the same commit. */
  async writeFile(path: string, content: string | Uint8Array, ...surplus: undefined[]): Promise<void> {
    checkSurplus(surplus, "writeFile(path, content)");
    return this.#chain.run(() => this.#files.write(path, content));
  }

  async stat(path: string, ...surplus: undefined[]): Promise<DriverStat> {
    checkSurplus(surplus, "stat(path)");
    return this.#chain.run(async () => {
      const { type, size, mtime } = await this.#files.stat(path);
      const isSymbolicLink = (await (await this.#files.tree()).lookup(this.#files.resolve(path)))?.type === "symlink";
      return { isFile: type === "file", isDirectory: type === "directory", isSymbolicLink, size, mtime };
    });
  }

  async readdir(path: string, ...surplus: undefined[]): Promise<string[]> {
    checkSurplus(surplus, "readdir(path)");
    return (await this.#chain.run(() => this.#files.readdir(path))).map(({ name }) => name);
  }

  /** Rejects if the store fails, since `false` would tell Flue that there is no AGENTS.md. */
  async exists(path: string, ...surplus: undefined[]): Promise<boolean> {
    checkSurplus(surplus, "exists(path)");
    return this.#chain.run(() => this.#files.exists(path));
  }

  async mkdir(path: string, options?: { recursive?: boolean }, ...surplus: undefined[]): Promise<void> {
    checkSurplus(surplus, "mkdir(path, options)");
    check<unknown>(MKDIR_OPTIONS, options ?? {}, "the options of mkdir");
    return this.#chain.run(() => this.#files.mkdir(path, options));
  }

  async rm(path: string, options?: { recursive?: boolean; force?: boolean }, ...surplus: undefined[]): Promise<void> {
    checkSurplus(surplus, "rm(path, options)");
    check<unknown>(RM_OPTIONS, options ?? {}, "the options of rm");
    return this.#chain.run(() => this.#files.rm(path, options));
  }

  /** As `WorkspaceShell`'s. */
  async exec(command: string, options: DriverExecOptions = {}, ...surplus: undefined[]): Promise<ExecResult> {
    checkSurplus(surplus, "exec(command, options)");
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
  describe(...surplus: undefined[]): string {
    checkSurplus(surplus, "describe()");
    return this.#shell.describe();
  }

  /** What a command calls `path`. Under the provider `local` that is its place in the checkout, which this does not make. */
  async commandPath(path: string, ...surplus: undefined[]): Promise<string> {
    checkSurplus(surplus, "commandPath(path)");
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
