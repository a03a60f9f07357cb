import { AsyncLocalStorage } from "node:async_hooks";
import { availableParallelism } from "node:os";
import { logCaught } from "../../debug.ts";
import { FsError } from "../../errors.ts";
import { didNotStart, InterpreterProcess } from "./interpreter-process.ts";
import type { Isolation } from "./settings.ts";

/** Short commands share this many interpreters. More are started only beside long ones. */
const FOR_SHORT_COMMANDS = 4;
const LONG_MS = 100;
/** The queue counts as moving for this long after a command has ended while others waited. */
const MOVING_MS = 1000;
/** A lone command gets a spare beside it only after this long. */
const SPARE_AFTER_MS = 500;
const REVIEW_MS = 50;
const RETRY_MS = 2000;
const IDLE_MS = 5000;
const LAST_IDLE_MS = 600_000;
/** Before any tenant, whose rank is the number of its running commands. */
const GUEST_RANK = -1;

/** Processes and timers outlive the call that starts them, and must not keep its context. */
const outside = AsyncLocalStorage.snapshot();

/** A running command, as the one whose function in the server has asked for another. Only its identity counts. */
export type Caller = object;

interface Member {
  readonly process: InterpreterProcess;
  readonly isolation: Isolation;
  state: "starting" | "idle" | "busy";
  since: number;
  /** The mount whose command it runs. */
  tenant?: object;
  /** Set while it runs the one command that this caller may have past the limits. */
  guestOf?: Caller;
}

interface Waiter {
  readonly isolation: Isolation;
  readonly tenant: object;
  readonly caller: Caller | undefined;
  readonly since: number;
  resolve(process: InterpreterProcess): void;
  reject(error: unknown): void;
}

/** The interpreters of this server. Each runs one command at a time, so that killing it ends no other. */
export class InterpreterPool {
  readonly #size: number;
  readonly #members = new Map<InterpreterProcess, Member>();
  readonly #waiters = new Set<Waiter>();
  readonly #launch: (memoryBytes: number) => InterpreterProcess;
  readonly #cores: number;
  #served = 0;
  #movedAt = -Infinity;
  #failedAt = -Infinity;
  #timer: { at: number; handle: NodeJS.Timeout } | undefined;

  constructor(
    size: number,
    launch = (memoryBytes: number) => new InterpreterProcess(memoryBytes),
    cores = availableParallelism(),
  ) {
    this.#cores = cores;
    this.#launch = launch;
    this.#size = size;
  }

  /** Resolves once an interpreter of this kind has started, or rejects with the reason why none can. */
  async warm(isolation: Isolation): Promise<void> {
    const own = this.#ofKind(isolation);
    if (own.some(({ state }) => state !== "starting")) return;
    const member = own[0] ?? (this.#members.size < this.#size ? this.#start(isolation) : undefined);
    member?.process.hold(true);
    await member?.process.ready;
  }

  /**
   * Undefined if `signal` aborts first. The interpreter goes back with `release`. A `caller` holds an interpreter while it
   * waits for this one, so one of its commands at a time is let past every limit, as its guest.
   */
  acquire(
    isolation: Isolation,
    tenant: object,
    signal: AbortSignal,
    caller?: Caller,
  ): Promise<InterpreterProcess | undefined> {
    return new Promise((resolve, reject) => {
      if (signal.aborted) return resolve(undefined);
      const waiter: Waiter = { isolation, tenant, caller, since: performance.now(), resolve, reject };
      signal.addEventListener("abort", () => this.#waiters.delete(waiter) && resolve(undefined));
      this.#waiters.add(waiter);
      this.#served++;
      this.#review();
    });
  }

  release(process: InterpreterProcess, reusable: boolean): void {
    const member = this.#members.get(process);
    if (member?.state === "busy" && this.#waiters.size > 0) this.#movedAt = performance.now();
    if (member && reusable && process.restore()) this.#rest(member);
    else this.#remove(process);
    this.#review();
  }

  #review(): void {
    const now = performance.now();
    this.#handOut();
    const members = [...this.#members.values()];
    // In a burst, sharing the cores makes short commands look long, and each further interpreter would add to that.
    const longMs = LONG_MS * (now - this.#movedAt < MOVING_MS ? Math.max(1, (2 * members.length) / this.#cores) : 1);
    const long = members.filter(({ state, since }) => state === "busy" && now - since >= longMs);
    this.#grow(now, long.length);
    this.#keepSpare(now, long);
    if (this.#waiters.size > 0) for (const { process } of long) process.demote();
    this.#shrink(now, long.length > 0);
    this.#schedule(now);
  }

  /** The tenant with the fewest running commands goes first, and then whoever has waited longest. */
  #handOut(): void {
    for (;;) {
      const idle = [...this.#members.values()].filter(({ state }) => state === "idle");
      const fits = (waiter: Waiter): Member | undefined => idle.find((m) => m.isolation.key === waiter.isolation.key);
      const waiter = idle.length > 0 ? this.#inOrder().find(fits) : undefined;
      const member = waiter && fits(waiter);
      if (!member) return;
      this.#waiters.delete(waiter);
      const guestOf = this.#mayBeGuest(waiter) ? waiter.caller : undefined;
      Object.assign(member, { state: "busy", since: performance.now(), tenant: waiter.tenant, guestOf });
      member.process.hold(true);
      waiter.resolve(member.process);
    }
  }

  /** The waiters that may run now. A tenant gets another interpreter only while more are left than it has. */
  #inOrder(): Waiter[] {
    const running = new Map<object | undefined, number>();
    let free = this.#size;
    for (const { state, tenant } of this.#members.values()) {
      if (state === "busy") running.set(tenant, (running.get(tenant) ?? 0) + 1);
      if (state === "busy") free--;
    }
    const ranked: [Waiter, number][] = [];
    const hosts = new Set<Caller | undefined>();
    for (const waiter of this.#waiters) {
      const own = running.get(waiter.tenant) ?? 0;
      running.set(waiter.tenant, own + 1);
      if (!hosts.has(waiter.caller) && this.#mayBeGuest(waiter)) ranked.push([waiter, GUEST_RANK]);
      else if (free > (own === 0 ? 0 : Math.max(own, this.#size / 4))) ranked.push([waiter, own]);
      hosts.add(waiter.caller);
    }
    return ranked.sort((a, b) => a[1] - b[1]).map(([waiter]) => waiter);
  }

  #mayBeGuest({ caller }: Waiter): boolean {
    return caller !== undefined && ![...this.#members.values()].some(({ guestOf }) => guestOf === caller);
  }

  #grow(now: number, long: number): void {
    const promised = new Map<string, number>();
    const hosts = new Set<Caller | undefined>();
    for (const waiter of this.#inOrder()) {
      const { isolation, since, caller } = waiter;
      const isGuest = !hosts.has(caller) && this.#mayBeGuest(waiter);
      hosts.add(caller);
      const own = this.#ofKind(isolation);
      const place = (promised.get(isolation.key) ?? 0) + 1;
      promised.set(isolation.key, place);
      const starting = own.filter(({ state }) => state === "starting");
      for (const { process } of starting) process.hold(true);
      if (place <= starting.length) continue;
      if (own.length > 0 && now - this.#failedAt < RETRY_MS) return;
      // A short command ends sooner than an interpreter starts.
      if (own.length > 0 && (now - since < REVIEW_MS / 2 || own.length - long >= FOR_SHORT_COMMANDS)) return;
      if (this.#members.size >= this.#size) {
        const unused = [...this.#members.values()].find(({ state }) => state === "idle");
        if (unused) this.#remove(unused.process);
        else if (!isGuest) return;
      }
      const started = this.#start(isolation);
      if (!started) return;
      started.process.hold(true);
    }
  }

  /** One is kept ready beside a long command, for the next tenant or for when that command is killed. */
  #keepSpare(now: number, long: Member[]): void {
    // A program that runs one command has no use for it.
    if (this.#served < 2 || this.#members.size >= this.#size || now - this.#failedAt < RETRY_MS) return;
    const wanted = this.#inOrder().length + 1;
    if (wanted + long.length <= 2 && long.every(({ since }) => now - since < SPARE_AFTER_MS)) return;
    const lacking = long.find(({ isolation }) => this.#unclaimed(isolation) < wanted);
    if (lacking && this.#members.size - long.length < FOR_SHORT_COMMANDS) this.#start(lacking.isolation);
  }

  /** The oldest is the one that is handed out first, and that stays longest. */
  #shrink(now: number, isBusy: boolean): void {
    for (const member of [...this.#members.values()].reverse()) {
      const kept = this.#members.size === 1 ? LAST_IDLE_MS : IDLE_MS;
      const isSpare = this.#unclaimed(member.isolation) === 1 && this.#ofKind(member.isolation).length > 1;
      if (member.state !== "idle") continue;
      if (isSpare && isBusy && this.#members.size <= this.#size) member.since = now;
      if (now - member.since >= kept) this.#remove(member.process);
    }
  }

  #schedule(now: number): void {
    const members = [...this.#members.values()];
    const isActive =
      this.#waiters.size > 0 || members.some(({ state, since }) => state === "busy" && now - since < 1000);
    const at = now + (isActive ? REVIEW_MS : IDLE_MS / 2);
    if (members.length + this.#waiters.size === 0 || (this.#timer && this.#timer.at <= at)) return;
    clearTimeout(this.#timer?.handle);
    const review = (): void => {
      this.#timer = undefined;
      this.#review();
    };
    this.#timer = { at, handle: outside(() => setTimeout(review, at - now).unref()) };
  }

  #start(isolation: Isolation): Member | undefined {
    let process: InterpreterProcess;
    try {
      process = outside(() => this.#launch(isolation.memoryBytes));
    } catch (error) {
      logCaught(error);
      this.#failed(isolation, didNotStart(String(error)));
      return undefined;
    }
    const member: Member = { process, isolation, state: "starting", since: performance.now() };
    this.#members.set(process, member);
    process.hold(false);
    process.ready.then(
      () => {
        process.died.then(() => this.release(process, false));
        this.#rest(member);
        this.#review();
      },
      (error) => {
        logCaught(error);
        this.#remove(process);
        this.#failed(isolation, error);
      },
    );
    return member;
  }

  /** Where others of its kind run, as when the system is short of processes, the waiters share those. */
  #failed(isolation: Isolation, error: unknown): void {
    this.#failedAt = performance.now();
    if (this.#ofKind(isolation).length > 0) return;
    for (const waiter of this.#waiters) {
      if (waiter.isolation.key === isolation.key && this.#waiters.delete(waiter)) waiter.reject(error);
    }
  }

  #rest(member: Member): void {
    Object.assign(member, { state: "idle", since: performance.now(), tenant: undefined, guestOf: undefined });
    Object.assign(member.process, { onCall: undefined, onDeath: undefined });
    member.process.hold(false);
  }

  #remove(process: InterpreterProcess): void {
    this.#members.delete(process);
    process.kill();
  }

  #ofKind({ key }: Isolation): Member[] {
    return [...this.#members.values()].filter(({ isolation }) => isolation.key === key);
  }

  #unclaimed(isolation: Isolation): number {
    return this.#ofKind(isolation).filter(({ state }) => state !== "busy").length;
  }
}

let shared: InterpreterPool | undefined;

export function sharedPool(): InterpreterPool {
  const given = process.env.S3CFS_INTERPRETERS?.trim();
  if (!shared && given && !/^[1-9]\d*$/.test(given)) {
    throw new FsError("EINVAL", `S3CFS_INTERPRETERS must be a whole number above 0, not ${JSON.stringify(given)}`);
  }
  shared ??= new InterpreterPool(Number(given) || Math.min(64, Math.max(16, 2 * availableParallelism())));
  return shared;
}
