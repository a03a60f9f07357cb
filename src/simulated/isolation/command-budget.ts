import type { ResolvedCommandContext } from "just-bash";
import { logging } from "../../debug.ts";
import { CommandStopped } from "../stopped.ts";
import type { Charges, SentContext } from "./protocol.ts";

type Scope = NonNullable<ResolvedCommandContext["executionScope"]>;
type Lease = ReturnType<Scope["enterDepth"]>;
type Cleanup = Parameters<Scope["registerCleanup"]>[0];

/**
 * The `executionScope` of one script's custom commands. It must throw at once, so it counts what they use here, and
 * the interpreter adds that to the script's own use when a command returns.
 */
export class CommandBudget {
  readonly #used = new Map<string, number>();
  readonly #cleanups = new Set<{ run: Cleanup }>();
  #owed: Charges | undefined;

  scopeOf(sent: SentContext): Scope {
    const { limits, signal } = sent.members;
    const deadline = Date.now() + sent.remainingMs;
    const used = this.#used;
    const consumeWork = (units = 1, site = "execution"): number => {
      this.#charges().work += units;
      return this.#use("work", units, limits.maxWorkUnits, site);
    };
    return {
      get remainingLiveBytes() {
        return Math.max(0, sent.remainingLiveBytes - (used.get("live byte") ?? 0));
      },
      consumeWork,
      consumeLimited: (kind, count, maximum, site = kind) => {
        const total = this.#use(kind, count, maximum, site);
        consumeWork(count, site);
        return total;
      },
      consumeInput: (bytes, site = "execution") => {
        this.#charges().input += bytes;
        return this.#use("input", bytes, limits.maxInputBytes, site);
      },
      reserveBytes: (...args: unknown[]) => {
        const [bytes, site = "execution"] = (typeof args[0] === "string" ? args.slice(1) : args) as [number, string?];
        return this.#lease("live byte", bytes, sent.remainingLiveBytes, site);
      },
      enterDepth: (kind: string, ...args: unknown[]) => {
        const given = typeof args[0] === "number" ? args : [limits.maxCallDepth, ...args];
        const [maximum, site = kind] = given as [number, string?];
        return this.#lease(`${kind} depth`, 1, maximum, site);
      },
      throwIfAborted() {
        if (signal?.aborted || Date.now() > deadline) throw new CommandStopped();
      },
      remainingTimeMs: () => Math.max(0, deadline - Date.now()),
      registerCleanup: (run) => {
        const cleanup = { run };
        this.#cleanups.add(cleanup);
        sent.wantCleanUp();
        return () => void this.#cleanups.delete(cleanup);
      },
    };
  }

  async settle(sent: SentContext): Promise<void> {
    const owed = this.#owed;
    this.#owed = undefined;
    if (owed) await sent.charge(owed);
  }

  /** The last goes first, and one that fails keeps no other from running. */
  async cleanUp(): Promise<void> {
    const cleanups = [...this.#cleanups].reverse();
    const errors: unknown[] = [];
    this.#cleanups.clear();
    for (const { run } of cleanups) await (async () => run())().catch(logging((error) => errors.push(error)));
    if (errors.length > 0) throw new AggregateError(errors, "a cleanup failed");
  }

  #charges(): Charges {
    this.#owed ??= { work: 0, input: 0 };
    return this.#owed;
  }

  #use(kind: string, amount: number, maximum: number, site: string): number {
    const total = (this.#used.get(kind) ?? 0) + amount;
    if (!(amount >= 0 && total <= maximum)) {
      this.#charges().exceeded ??= { kind, maximum, site };
      throw new RangeError(`${site}: ${kind} limit exceeded (${maximum})`);
    }
    this.#used.set(kind, total);
    return total;
  }

  #lease(kind: string, amount: number, maximum: number, site: string): Lease {
    this.#use(kind, amount, maximum, site);
    let held = amount;
    return {
      release: () => {
        this.#used.set(kind, (this.#used.get(kind) ?? 0) - held);
        held = 0;
      },
    };
  }
}
