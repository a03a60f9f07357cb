import type { BashOptions, ByteString, IFileSystem, ResolvedCommandContext } from "just-bash";
import { joinPathLeniently } from "../../vfs/resolve-path.ts";
import { type ShellParts, shellTree } from "../fs/shell-tree.ts";
import { descriptorAt } from "../streams/descriptors.ts";
import { CommandBudget } from "./command-budget.ts";
import type { SentContext } from "./protocol.ts";
import { handled } from "./remote-calls.ts";

export interface OpenContext {
  context: ResolvedCommandContext;
  hasReadStdin(): boolean;
  /** Hands the interpreter what the command has used of its budget. Rejects if that is past a limit. */
  chargeScript(): Promise<void>;
}

/** A copy of a map of the interpreter, which hears of each change. */
class MirroredMap<Key> extends Map<Key, string> {
  readonly #onChange: (key: Key, value?: string) => unknown;

  constructor(entries: [Key, string][], onChange: (key: Key, value?: string) => unknown) {
    super();
    this.#onChange = onChange;
    this.reload(entries);
  }

  reload(entries: [Key, string][]): void {
    super.clear();
    for (const [key, value] of entries) super.set(key, value);
  }

  override set(key: Key, value: string): this {
    this.#onChange(key, value);
    return super.set(key, value);
  }

  override delete(key: Key): boolean {
    this.#onChange(key);
    return super.delete(key);
  }

  override clear(): void {
    for (const key of this.keys()) this.delete(key);
  }
}

/**
 * The `ctx` of each custom command that one isolated script calls. What returns a promise is done by the interpreter,
 * on the real context. What must answer at once works on copies.
 */
export class CommandContexts {
  readonly #options: BashOptions;
  readonly #files: ShellParts;
  readonly #budget = new CommandBudget();
  readonly #fsIdentity = {};
  #longStdin = "";

  constructor(options: BashOptions, files: ShellParts) {
    this.#options = options;
    this.#files = files;
  }

  open(sent: SentContext): OpenContext {
    const { members, origCommand, assignShellVariable } = sent;
    const stdin = this.#stdinOf(sent);
    const env = new MirroredMap(sent.env, sent.setVariable);
    let hasRead = false;
    const markRead = (): void => {
      hasRead = true;
    };
    async function changingVariables<T>(call: Promise<T>): Promise<T> {
      const result = await call;
      env.reload(await sent.variables());
      return result;
    }

    const context: ResolvedCommandContext = {
      ...members,
      fs: this.#fsOf(sent, markRead),
      fsIdentity: this.#fsIdentity,
      env,
      get stdin() {
        markRead();
        return stdin as unknown as ByteString;
      },
      fileDescriptors: new MirroredMap(sent.descriptors, sent.setDescriptor),
      executionScope: this.#budget.scopeOf(sent),
      getRegisteredCommands: () => sent.commands.split("\0"),
      trace: this.#options.trace,
      coverage: this.#options.coverage,
      assignShellVariable: (...given) => handled(changingVariables(assignShellVariable(...given))),
      origCommand:
        origCommand &&
        ((given) => {
          // just-bash does not tell whether the original reads it.
          markRead();
          return handled(changingVariables(origCommand(given)));
        }),
    };
    return { context, hasReadStdin: () => hasRead, chargeScript: () => this.#budget.settle(sent) };
  }

  cleanUp(): Promise<void> {
    return this.#budget.cleanUp();
  }

  #stdinOf({ stdin }: SentContext): string {
    if (typeof stdin === "string") return stdin;
    this.#longStdin = stdin.long ?? this.#longStdin;
    return this.#longStdin.slice(-stdin.length);
  }

  #fsOf({ fs, systemPaths }: SentContext, onStdin: () => void): IFileSystem {
    const reads = (["readFile", "readFileBytes", "readFileBuffer"] as const).map((method) => [
      method,
      (path: string, ...rest: unknown[]) => {
        if (descriptorAt(path) === 0) onStdin();
        return Reflect.apply(fs[method], fs, [path, ...rest]);
      },
    ]);
    return {
      ...fs,
      ...Object.fromEntries(reads),
      resolvePath: joinPathLeniently,
      getAllPaths: () => [...new Set([...shellTree(this.#files).files.allPaths(), ...systemPaths.split("\0")])],
    };
  }
}
