import type { BashOptions, Command, ResolvedCommandContext } from "just-bash";
import { KiB } from "../../../limits.ts";
import type { Vfs } from "../../../vfs/vfs.ts";
import { type LentFunctions, type Listener, type SentContext, type Task, unpackError } from "../protocol.ts";
import { RemoteCalls } from "../remote-calls.ts";
import { nextRemoteMessages } from "./pipe.ts";
import type { ServerLink } from "./server-link.ts";

const LONG_STDIN = 4 * KiB;

/** Stand-ins for the functions of `bashOptions`, which stay in the server. */
export class RemoteFunctions {
  /** The files that only this interpreter has. */
  systemFiles: Vfs | undefined;
  readonly #link: ServerLink;
  readonly #calls: RemoteCalls;
  readonly #lent: LentFunctions;
  readonly #listeners: Listener[];
  #isListening = false;
  #willCleanUp = false;
  #longStdin = "";

  constructor(link: ServerLink, offer: NonNullable<Task["functions"]>, errorClasses: Record<string, unknown>) {
    this.#link = link;
    this.#calls = new RemoteCalls((message) => {
      // As an order, it reaches the function only after the writes that came before it.
      link.order("relay", message);
      if (!this.#isListening) this.#listen();
    }, errorClasses);
    this.#lent = this.#calls.borrow(offer.lent) as LentFunctions;
    this.#listeners = offer.listeners;
  }

  /** `data` with the functions that the server has taken out of it. */
  complete(data: BashOptions): BashOptions {
    const { commands, fetch, sleep, invokeTool } = this.#lent;
    const { javascript, defenseInDepth } = data;
    const [info, debug, hit] = [this.#listener("info"), this.#listener("debug"), this.#listener("hit")];
    const onViolation = this.#listener("onViolation");
    const customCommands = commands.map(
      ({ execute, ...command }): Command => ({ ...command, execute: (args, ctx) => execute(args, this.#sent(ctx)) }),
    );
    return {
      ...{ ...data, customCommands, fetch, sleep },
      logger: info && debug && { info, debug },
      trace: this.#listener("trace"),
      coverage: hit && { hit },
      javascript: typeof javascript === "object" ? { ...javascript, invokeTool } : javascript,
      defenseInDepth: typeof defenseInDepth === "object" ? { ...defenseInDepth, onViolation } : defenseInDepth,
    };
  }

  /** Whether a call is still under way, in either direction. */
  get isBusy(): boolean {
    return this.#isListening || this.#calls.isServing;
  }

  close(): void {
    this.#calls.close();
  }

  /** A read cannot be taken back, so there is one only while an answer is due. */
  async #listen(): Promise<void> {
    this.#isListening = true;
    while (this.#calls.isWaiting) {
      for (const message of await nextRemoteMessages()) {
        // The function may have written through a handle of its own, or stopped the command.
        this.#link.expire();
        this.#calls.receive(message);
      }
    }
    this.#isListening = false;
  }

  #listener(name: Listener): ((...args: unknown[]) => void) | undefined {
    if (!this.#listeners.includes(name)) return undefined;
    return (...args) => {
      const thrown = this.#link.ask("tell", name, args);
      if (thrown) throw unpackError(thrown);
    };
  }

  #sent(ctx: ResolvedCommandContext): SentContext {
    // An interpreter's context has every member that is used here.
    const all = ctx as Required<ResolvedCommandContext>;
    const { fs, fsIdentity, env, stdin, fileDescriptors, executionScope: scope, trace, coverage, ...rest } = all;
    const { origCommand, assignShellVariable, getRegisteredCommands, ...members } = rest;
    return {
      members: { ...members, limits: { ...ctx.limits } },
      fs: fs as unknown as SentContext["fs"],
      stdin: this.#shortened(String(stdin)),
      env: entriesOf(env),
      descriptors: entriesOf(fileDescriptors),
      commands: getRegisteredCommands().join("\0"),
      systemPaths: this.systemFiles?.allPaths().join("\0") ?? "",
      remainingMs: scope.remainingTimeMs(),
      remainingLiveBytes: scope.remainingLiveBytes,
      origCommand,
      assignShellVariable: async (...args) => assignShellVariable(...args),
      variables: async () => entriesOf(env),
      setVariable: (name, value) => change(env, name, value),
      setDescriptor: (descriptor, value) => change(fileDescriptors, descriptor, value),
      async charge({ work, input, exceeded }) {
        if (exceeded) scope.consumeLimited(exceeded.kind, Infinity, exceeded.maximum, exceeded.site);
        scope.consumeWork(work);
        scope.consumeInput(input);
      },
      wantCleanUp: () => {
        if (!this.#willCleanUp) scope.registerCleanup(this.#lent.cleanUp);
        this.#willCleanUp = true;
      },
    };
  }

  /** Each command in a `while read` loop has the rest of the loop's input as its stdin. That crosses only once. */
  #shortened(stdin: string): SentContext["stdin"] {
    if (stdin.length < LONG_STDIN) return stdin;
    if (this.#longStdin.endsWith(stdin)) return { length: stdin.length };
    this.#longStdin = stdin;
    return { length: stdin.length, long: stdin };
  }
}

/** A context's maps are proxies, whose iterators are slow. */
function entriesOf<Key>(map: Map<Key, string>): [Key, string][] {
  const entries: [Key, string][] = [];
  map.forEach((value, key) => void entries.push([key, value]));
  return entries;
}

function change<Key>(map: Map<Key, string>, key: Key, value: string | undefined): void {
  if (value === undefined) map.delete(key);
  else map.set(key, value);
}
