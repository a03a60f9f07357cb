import { AsyncLocalStorage } from "node:async_hooks";
import type { BashOptions, Command, CustomCommand, ExecResult, SecureFetch } from "just-bash";
import { logCaught } from "../../debug.ts";
import { FsError } from "../../errors.ts";
import { importPeer } from "../../import-peer.ts";
import type { ShellParts } from "../fs/shell-tree.ts";
import { CommandContexts } from "./command-contexts.ts";
import {
  type LentFunctions,
  type Listener,
  packError,
  type RemoteMessage,
  type SentContext,
  type SentError,
  type Task,
} from "./protocol.ts";
import { handled, RemoteCalls } from "./remote-calls.ts";

type JustBash = typeof import("just-bash");

const RESULT_FIELDS = [
  ...["stdout", "stderr", "exitCode", "stdoutKind", "stdoutEncoding", "internalOutputAccounting"],
  ...["internalPipeStatusOverride", "internalProducerCommand", "internalProducerOmitsShellPrefix"],
] as const satisfies (keyof ExecResult)[];

export function holdsFunctions(options: BashOptions): boolean {
  const { customCommands, fetch, sleep } = options;
  return Boolean(customCommands?.length || fetch || sleep || toolInvoker(options) || listenersOf(options).size);
}

/** Custom commands need just-bash's classes in the server too. */
export async function justBashFor(options: BashOptions = {}): Promise<JustBash | undefined> {
  return options.customCommands?.length ? importPeer("just-bash", () => import("just-bash")) : undefined;
}

/** The functions of `bashOptions`, as one isolated command calls them. They run in the async context that built this. */
export class ServerFunctions {
  /** What the interpreter needs to call them. */
  readonly offer: Task["functions"];
  readonly #inCaller = AsyncLocalStorage.snapshot();
  readonly #options: BashOptions;
  readonly #justBash: JustBash | undefined;
  readonly #calls: RemoteCalls;
  readonly #contexts: CommandContexts;
  readonly #listeners: ReturnType<typeof listenersOf>;

  constructor(
    options: BashOptions,
    justBash: JustBash | undefined,
    files: ShellParts,
    send: (message: RemoteMessage) => void,
  ) {
    const { customCommands = [], fetch, sleep } = options;
    this.#options = options;
    this.#justBash = justBash;
    this.#calls = new RemoteCalls(send, justBash);
    this.#contexts = new CommandContexts(options, files);
    this.#listeners = listenersOf(options);
    const lent: LentFunctions = {
      commands: customCommands.map((command) => this.#lendCommand(command)),
      cleanUp: () => this.#contexts.cleanUp(),
      fetch: fetch && withPlainResult(fetch),
      sleep: sleep && (async (ms) => void (await sleep(ms))),
      invokeTool: toolInvoker(options),
    };
    this.offer = { lent: this.#calls.lend(lent), listeners: [...this.#listeners.keys()] };
  }

  /** What the listener threw, if it did. */
  tell(name: Listener, args: unknown[]): SentError | undefined {
    try {
      handled(Promise.resolve(this.#inCaller(() => this.#listeners.get(name)?.(...(args as never[])))));
      return undefined;
    } catch (error) {
      logCaught(error);
      return packError(error);
    }
  }

  receive(message: RemoteMessage): void {
    this.#calls.receive(message);
  }

  close(): void {
    this.#calls.close();
    // They are left if the interpreter was killed.
    handled(this.#inCaller(() => this.#contexts.cleanUp()));
  }

  #lendCommand(given: CustomCommand): LentFunctions["commands"][number] {
    const trusted = given.trusted ?? true;
    let loading: Promise<Command> | undefined;
    async function load(): Promise<Command> {
      if (!("load" in given) || typeof given.load !== "function") return given as Command;
      try {
        loading ??= given.load();
        return await loading;
      } catch (error) {
        loading = undefined;
        throw error;
      }
    }

    const execute = async (args: string[], sent: SentContext): Promise<ExecResult> => {
      const { context, hasReadStdin, chargeScript } = this.#contexts.open(sent);
      const run = async (): Promise<ExecResult> => {
        const command = await load();
        context.signal?.throwIfAborted();
        return command.execute(args, context);
      };
      const result = await (trusted ? run() : this.#restricted(run, context.signal)).finally(chargeScript);
      if (typeof result !== "object" || result === null) return result;
      if (!Number.isFinite(result.exitCode))
        throw new FsError("EINVAL", "the command returned no number as its exitCode");
      const fields = RESULT_FIELDS.filter((name) => name in result).map((name) => [name, result[name]]);
      // The interpreter had to read stdin to send it, which just-bash would count.
      return { ...Object.fromEntries(fields), internalStdinConsumed: hasReadStdin() ? undefined : 0 };
    };
    return { name: given.name, trusted, execute };
  }

  /** With the globals blocked that just-bash blocks for a command that is not `trusted`. */
  async #restricted(run: () => Promise<ExecResult>, signal: AbortSignal | undefined): Promise<ExecResult> {
    const { defenseInDepth = true } = this.#options;
    if (!defenseInDepth) return run();
    signal?.throwIfAborted();
    const { DefenseInDepthBox } = this.#justBash as JustBash;
    const box = DefenseInDepthBox.getInstance(defenseInDepth);
    const handle = box.activate();
    // The signal aborts once the call is over, even if the command never returns.
    signal?.addEventListener("abort", () => {
      handle.deactivate();
      // The process has one box, which would refuse the settings of the next shell.
      if (!box.isActive()) DefenseInDepthBox.resetInstance();
    });
    return handle.run(run);
  }
}

function toolInvoker({ javascript }: BashOptions): LentFunctions["invokeTool"] {
  return typeof javascript === "object" ? javascript.invokeTool : undefined;
}

/** The functions that just-bash calls without awaiting them. */
function listenersOf(options: BashOptions): Map<Listener, (...args: never[]) => unknown> {
  const { logger, trace, coverage, defenseInDepth } = options;
  const listeners = new Map<Listener, (...args: never[]) => unknown>();
  if (logger) listeners.set("info", (message, data) => logger.info(message, data));
  if (logger) listeners.set("debug", (message, data) => logger.debug(message, data));
  if (trace) listeners.set("trace", trace);
  if (coverage) listeners.set("hit", (feature) => coverage.hit(feature));
  if (typeof defenseInDepth === "object" && defenseInDepth.onViolation)
    listeners.set("onViolation", (violation) => defenseInDepth.onViolation?.(violation));
  return listeners;
}

/** The result may be of any class, and hold more than can be copied. */
function withPlainResult(fetch: SecureFetch): SecureFetch {
  return async (url, options) => {
    const { status, statusText, headers, body, url: lastUrl, redirectChain } = await fetch(url, options);
    return { status, statusText, headers, body, url: lastUrl, ...(redirectChain && { redirectChain }) };
  };
}
