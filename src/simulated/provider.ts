import { buffer } from "node:stream/consumers";
import pLimit, { type LimitFunction } from "p-limit";
import type { FsError } from "../errors.ts";
import type { CommandProvider, Exit, Job, Runner, ShellSetup } from "../provider/contract.ts";
import { runSearch } from "../search/run-command.ts";
import { withAttachments } from "../vfs/attached.ts";
import { ImpliedFolders } from "../vfs/implied.ts";
import { StoredFiles } from "../vfs/stored.ts";
import type { Vfs } from "../vfs/vfs.ts";
import { type S3CachedFs, workspaceOf } from "../workspace/index.ts";
import { moduleUrls, withModules } from "./command-modules.ts";
import { describeShell } from "./describe.ts";
import { newScratch } from "./fs/scratch.ts";
import { type ShellParts, shellTree } from "./fs/shell-tree.ts";
import type { Script, Surroundings } from "./interpreter.ts";
import { sharedPool } from "./isolation/pool.ts";
import { runIsolated } from "./isolation/run-isolated.ts";
import { justBashFor } from "./isolation/server-functions.ts";
import { type Isolation, isolationOf } from "./isolation/settings.ts";
import { loadBash } from "./load.ts";
import { CommandStopped } from "./stopped.ts";
import { QuotaFiles } from "./workarounds/quota-files.ts";

/** A bash written in JavaScript, which works on the workspace itself. */
export const justBash: CommandProvider = {
  options: {},
  check: (_, options) => void isolationOf(options),
  async load(options) {
    const isolation = isolationOf(options);
    // The server needs the interpreter's own code only without isolation.
    if (isolation) await Promise.all([sharedPool().warm(isolation), justBashFor(options.bashOptions)]);
    else await Promise.all([loadBash(options), import("./interpreter.ts")]);
  },
  open: (shell) => new JustBashRunner(shell),
};

/** By mount: the commands that run `sqlite3` take turns. */
const turns = new WeakMap<object, LimitFunction>();

class JustBashRunner implements Runner {
  /** just-bash has a limit of its own. */
  readonly outputBytes = Infinity;
  readonly #shell: ShellSetup;
  readonly #isolation: Isolation | undefined;
  #scratch: Vfs | undefined;

  constructor(shell: ShellSetup) {
    this.#shell = shell;
    this.#isolation = isolationOf(shell.options);
  }

  describe(): string {
    return describeShell(this.#shell);
  }

  async run(job: Job): Promise<Exit> {
    const { command, cancellation, text, cwd, env, binary } = job;
    const { mount, policy } = workspaceOf(command.fs);
    const { readonly, bytes, files } = policy;
    const stored = new (Math.min(bytes, files) < Infinity && !readonly ? QuotaFiles : StoredFiles)(command.fs);
    const inTurn = turns.get(mount) ?? pLimit(1);
    turns.set(mount, inTurn);
    // The failure that stopped the command, or else the first.
    let failure: FsError | undefined;
    let isFinal = false;
    function fail(error: FsError, stops = false): void {
      if (!failure || (stops && !isFinal && error.message !== failure.message)) failure = error;
      isFinal ||= stops;
    }

    const home = { createsCwd: cwd === this.#shell.cwd, implied: readonly ? this.#shell.cwd : undefined };
    const script = { text, cwd, env, binary, stdin: await wholeInput(job), ...home };
    const parts = await this.#partsOn(stored);
    const search: Surroundings["search"] = (request) =>
      runSearch(request, shellTree(parts).files, () => {
        if (cancellation.isStopped) throw new CommandStopped();
      });
    const surroundings = {
      ...parts,
      inTurn,
      search,
      fail,
      cancellation,
      writesSucceed: !readonly && Math.min(bytes, files) === Infinity,
    };
    const exit = this.#isolation
      ? await runIsolated(this.#isolation, this.#shell.options.bashOptions ?? {}, script, surroundings, job)
      : await this.#runHere(script, surroundings, job);
    if (failure) job.fail(failure);
    return exit;
  }

  async files(fs: S3CachedFs): Promise<Vfs> {
    const tree = shellTree(await this.#partsOn(new StoredFiles(fs)));
    tree.imply(this.#shell.cwd);
    return tree.files;
  }

  async #partsOn(stored: Vfs): Promise<ShellParts> {
    const { attachments, filesystem } = this.#shell;
    const attached = attachments.map(({ at }) => at);
    const implied = new ImpliedFolders(stored, attached);
    const readOnly = workspaceOf(filesystem).policy.readonly ? ["/"] : attached;
    const imply = (folder: string): void => implied.imply(folder);
    return { workspace: withAttachments(implied, attachments), imply, readOnly, scratch: await this.#loadScratch() };
  }

  async #runHere(script: Script, surroundings: Surroundings, job: Job): Promise<Exit> {
    const { options } = this.#shell;
    const { interpret } = await import("./interpreter.ts");
    const bashOptions = await withModules(options.bashOptions ?? {}, moduleUrls(options.commandModules));
    const result = await interpret(await loadBash(options), bashOptions, script, surroundings);
    job.exited();
    await job.write("stdout", result.stdout);
    await job.write("stderr", result.stderr);
    return result;
  }

  async #loadScratch(): Promise<Vfs | undefined> {
    if (!workspaceOf(this.#shell.filesystem).policy.readonly) return undefined;
    const Bash = await loadBash(this.#shell.options);
    this.#scratch ??= newScratch(Bash);
    return this.#scratch;
  }
}

/** just-bash needs all of stdin before it starts, and is slow to encode a text itself. */
async function wholeInput({ stdin, cancellation }: Job): Promise<Uint8Array | undefined> {
  if (typeof stdin === "string") return Buffer.from(stdin);
  if (stdin === undefined || stdin instanceof Uint8Array) return stdin;
  return cancellation.unlessStopped(buffer(stdin));
}
