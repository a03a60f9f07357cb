import { join } from "node:path";
import pLimit from "p-limit";
import { logging } from "../../../debug.ts";
import { DiskMeter } from "../../../host/disk-meter.ts";
import type { Notices } from "../../../host/notices.ts";
import { systemRuntime } from "../../../runtime.ts";
import type { Rlimits } from "../../../supervisor/protocol/jobs.ts";
import type { CountedLimit, Orders, Sample } from "../../../supervisor/protocol/walls.ts";
import type { Inside } from "../inside.ts";
import { INSIDE } from "../layout.ts";
import type { Enforcers } from "../types.ts";
import { parseLimit, readText } from "./cgroup-files.ts";
import { Gauges } from "./gauges.ts";
import { ALLOWANCE, isAsked, type LimitName, limitsOf } from "./options.ts";
import { metNotice, readCounter, signsOf } from "./signs.ts";

/** When a check is made: as a command is about to start, while guests run, or when a command has ended. */
type Moment = "start" | "tick" | "end";

const TICK_MS = 100;
/** Asking the supervisor costs more than reading a counter, so it rests for this many times as long, within bounds. */
const SAMPLE_REST = { times: 20, leastMs: 400, mostMs: 5000 };
/** The first purge leaves only spawned processes, and the second nothing. A limit that is met again shows a lie. */
const HONEST_PURGES = 2;

/** Looks at a sandbox's limits for as long as it has guests, and ends those that have met one. */
export class LimitWatch {
  readonly #inside: Inside;
  readonly #enforcers: Enforcers;
  readonly #limits: Record<LimitName, number>;
  readonly #notices: Notices;
  readonly #notify: (notice: string) => void;
  readonly #gauges: Gauges;
  readonly #inTurn = pLimit(1);
  readonly #stopped = new AbortController();
  #disk: DiskMeter | undefined;
  /** Of a read-only checkout, which guests can write to through the supervisor's bind. */
  #checkout: DiskMeter | undefined;
  #hasBegun = false;
  #commands = 0;
  /** Defined while there may be guests. */
  #cancelTick: (() => void) | undefined;
  #nextSampleAt = 0;
  #forksRefused: number;
  /** The supervisor's threads that the last command's `ulimit` has left room for. */
  #ownThreads = ALLOWANCE.processes;
  /** At ticks, since a command was last admitted. */
  #purges = 0;
  /** How often the files have outgrown their limit. */
  overruns = 0;

  constructor(inside: Inside, enforcers: Enforcers, notices: Notices, notify: (notice: string) => void) {
    this.#inside = inside;
    this.#enforcers = enforcers;
    this.#limits = { ...limitsOf(inside.spec.options), diskBytes: Infinity };
    this.#notices = notices;
    this.#notify = notify;
    this.#gauges = new Gauges(inside, this.#stopped.signal, (fault) => this.#giveUp(fault));
    this.#forksRefused = readCounter(enforcers, "processes");
  }

  /** For a sandbox that may have guests from now on. The checkout is filled by then, so that is not seen as growth. */
  wake(): void {
    if (!this.#hasBegun) this.#setUp();
    if (this.#cancelTick || this.#stopped.signal.aborted) return;
    this.#nextSampleAt = performance.now() + SAMPLE_REST.leastMs;
    this.#tickSoon();
  }

  /** Resolves to what the command is to set for itself. `end` must follow. */
  async begin(): Promise<Rlimits> {
    this.#commands++;
    this.wake();
    await this.#check("start");
    this.#purges = 0;
    // The kernel counts the supervisor too.
    const processes = this.#enforcers.processes.by === "rlimit" ? this.#limits.processes + this.#ownThreads : undefined;
    const memory = this.#enforcers.memoryBytes;
    const dataBytes = memory.by === "sampling" && memory.boundsEach ? this.#limits.memoryBytes : undefined;
    return { fileBytes: this.#disk?.fileBytes, processes: processes === Infinity ? undefined : processes, dataBytes };
  }

  async end(): Promise<void> {
    await this.#check("end");
    this.#commands--;
  }

  orders(): Orders {
    const { readonly, options } = this.#inside.spec;
    const notice = metNotice("diskBytes", this.#limits.diskBytes);
    const disk = this.#disk && {
      hasRoot: !readonly,
      binds: this.#binds("path"),
      asked: options.limits?.diskBytes,
      notice,
    };
    return { signs: signsOf(this.#enforcers, this.#limits), disk };
  }

  async stop(): Promise<void> {
    this.#stopped.abort();
    this.#cancelTick?.();
    await this.#inTurn(() => {});
  }

  #setUp(): void {
    this.#hasBegun = true;
    const { options, root, readonly, binds } = this.#inside.spec;
    const [first, ...others] = [...(readonly ? [] : [root]), ...this.#binds("source")];
    const asked = options.limits?.diskBytes;
    if (first && asked !== Infinity) {
      const state = binds.find(({ path }) => path === `${INSIDE}/state`)?.source;
      this.#disk = new DiskMeter({ writable: [first, ...others], state }, asked, () =>
        this.#gauges.removedBytes(this.#binds("path")),
      );
      this.#limits.diskBytes = this.#disk.room;
      if (readonly) this.#checkout = new DiskMeter({ writable: [root], countsGrowth: true }, asked);
    }
    this.#notices.triggers = signsOf(this.#enforcers, this.#limits).map((sign) =>
      "limit" in sign ? { notice: sign.notice, count: () => readCounter(this.#enforcers, sign.limit) } : sign,
    );
  }

  /** The writable ones, without the supervisor's own. */
  #binds(side: "path" | "source"): string[] {
    return this.#inside.spec.binds.flatMap((bind) =>
      bind.readonly || bind.path.startsWith(`${INSIDE}/`) ? [] : bind[side],
    );
  }

  #tickSoon(): void {
    const tick = async (): Promise<void> => {
      const isIdle = await this.#check("tick").catch(logging(() => false));
      if (this.#stopped.signal.aborted || (isIdle && this.#commands === 0)) this.#cancelTick = undefined;
      else this.#tickSoon();
    };
    this.#cancelTick = systemRuntime.after(TICK_MS, () => void tick(), { background: true });
  }

  /** Resolves to true if it has seen that there is no guest. */
  #check(moment: Moment): Promise<boolean> {
    const { signal } = this.#stopped;
    return this.#inTurn(async () => {
      if (signal.aborted || !this.#inside.alive) return true;
      const sample = await this.#sampleIfDue(moment);
      let met = this.#metLimit(sample);
      if (!met && (await this.#hasOutgrownDisk(moment !== "tick"))) met = "diskBytes";
      const isAlone = this.#commands === (moment === "start" ? 1 : 0);
      // With no guest, what has grown is the workspace, which is no command's fault.
      if (met === "diskBytes" && isAlone && this.#isEmpty(await this.#gauges.sample())) return true;
      if (met && !signal.aborted) await this.#enforce(met, moment);
      return isAlone && !met && this.#isEmpty(sample);
    });
  }

  async #sampleIfDue(moment: Moment): Promise<Sample | undefined> {
    const began = performance.now();
    const isSampled = (limit: CountedLimit): boolean => !this.#isExact(limit) && this.#limits[limit] !== Infinity;
    const isDue =
      moment === "tick"
        ? began >= this.#nextSampleAt
        : isSampled("processes") && isAsked(this.#inside.spec.options, "processes");
    if (!isDue) return undefined;
    const sample = await this.#gauges.sample();
    if (moment === "start") this.#ownThreads = Math.min(sample.ownThreads, ALLOWANCE.processes);
    if (moment === "tick") {
      const { times, leastMs, mostMs } = SAMPLE_REST;
      // Otherwise a sample only tells whether there is still a guest to watch.
      const isNeeded = isSampled("processes") || isSampled("memoryBytes");
      const restMs = isNeeded ? Math.max((performance.now() - began) * times, leastMs) : mostMs;
      this.#nextSampleAt = performance.now() + Math.min(restMs, mostMs);
    }
    return sample;
  }

  /** Whether a cgroup keeps it, for the guests alone. */
  #isExact(limit: CountedLimit): boolean {
    const enforcer = this.#enforcers[limit];
    return enforcer.by === "cgroup" && !enforcer.hasSupervisor;
  }

  /** Where the kernel can be asked, the supervisor's word is not enough. */
  #isEmpty(sample: Sample | undefined): boolean {
    return sample?.threads === 0 && (!this.#isExact("processes") || this.#tasks() === 0);
  }

  #tasks(): number {
    const { processes } = this.#enforcers;
    return processes.by === "cgroup" ? parseLimit(readText(join(processes.folder, "pids.current"))) : 0;
  }

  #metLimit(sample: Sample | undefined): LimitName | undefined {
    const limits = this.#limits;
    const before = this.#forksRefused;
    this.#forksRefused = readCounter(this.#enforcers, "processes");
    // A program that was refused and has given its processes up needs no more than the notice.
    if (this.#forksRefused > before && this.#tasks() > limits.processes / 2) return "processes";
    if (!sample?.threads) return undefined;
    // Threads that the supervisor has started since take the guests' room. A command's shell may have ended just now.
    const taken = this.#enforcers.processes.by === "rlimit" ? Math.max(0, sample.ownThreads - this.#ownThreads) : 0;
    if (!this.#isExact("processes") && sample.threads + taken + 1 >= limits.processes) return "processes";
    return !this.#isExact("memoryBytes") && sample.residentBytes > limits.memoryBytes ? "memoryBytes" : undefined;
  }

  /** Spawned processes are spared, unless there is nobody else who could have met the limit. */
  async #enforce(met: LimitName, moment: Moment): Promise<void> {
    this.#notify(metNotice(met, this.#limits[met]));
    if (met === "diskBytes") this.overruns++;
    if (moment === "tick" && ++this.#purges > HONEST_PURGES) return this.#giveUp("its processes could not be killed");
    // The command that has met it may have ended by itself.
    const mayBeOver =
      moment === "tick" ? this.#commands > 0 && this.#purges < HONEST_PURGES : moment === "end" || met === "diskBytes";
    if ((await this.#gauges.purge(false)) === 0 && !mayBeOver) await this.#gauges.purge(true);
    // What they did up to their end is not held against the others.
    this.#forksRefused = readCounter(this.#enforcers, "processes");
    if (met === "diskBytes") await this.#hasOutgrownDisk(true);
  }

  #giveUp(fault: string): void {
    this.#notices.post(`it was ended, since ${fault}`);
    this.#stopped.abort();
    this.#inside.kill();
  }

  /** A walk fails if it is stopped, or if the checkout has vanished, which the commit reports. */
  async #hasOutgrownDisk(timely: boolean): Promise<boolean> {
    const answers = [this.#disk, this.#checkout].map((meter) =>
      meter?.hasOutgrown(timely, this.#stopped.signal).catch(logging(() => false)),
    );
    return (await Promise.all(answers)).includes(true);
  }
}
