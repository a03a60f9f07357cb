import { join } from "node:path";
import pLimit from "p-limit";
import { logging } from "../../../debug.ts";
import { systemRuntime } from "../../../runtime.ts";
import type { Inside } from "../inside.ts";
import { postNotice, recordSigns, type Sign } from "../notices.ts";
import type { Rlimits } from "../request.ts";
import type { Enforcers } from "../types.ts";
import { MEMORY_FILES, parseLimit, readCounter, readText } from "./cgroup-files.ts";
import { DiskMeter } from "./disk-meter.ts";
import { isAsked, type LimitName, limitPhrase, limitsOf } from "./options.ts";
import { leaveDiskOrders, noteAttended } from "./unattended.ts";

/** When a check is made: as a command is about to start, while guests run, or when a command has ended. */
type Moment = "start" | "tick" | "end";

const TICK_MS = 100;
/** Asking the supervisor costs more than reading a counter, so it rests for this many times as long, within bounds. */
const SAMPLE_REST = { times: 20, leastMs: 400, mostMs: 5000 };
const SAMPLE_PATIENCE_MS = 60_000;
/** A command's two scripts and its shell, which are gone by the time that its end is looked at. */
const COMMAND_PROCESSES = 3;
const PAGE_BYTES = 4096;
const BLOCK_BYTES = 512;
/** 128 + SIGXFSZ and 128 + SIGKILL, on Linux. */
const EXIT = { fileTooLarge: 153, killed: 137 };

/** Looks at a sandbox's limits for as long as it has guests, and ends those that have met one. */
export class LimitWatch {
  readonly #inside: Inside;
  readonly #enforcers: Enforcers;
  readonly #limits: { memoryBytes: number; processes: number };
  readonly #disk: DiskMeter | undefined;
  readonly #notices: Record<LimitName, string>;
  readonly #inTurn = pLimit(1);
  readonly #stopped = new AbortController();
  #commands = 0;
  /** Defined while there may be guests. */
  #cancelTick: (() => void) | undefined;
  #nextSampleAt = 0;
  #forksRefused: number;
  /** How often the files have outgrown their limit. */
  overruns = 0;

  constructor(inside: Inside, enforcers: Enforcers) {
    const { options, root, readonly, binds, folder } = inside.spec;
    this.#inside = inside;
    this.#enforcers = enforcers;
    this.#limits = limitsOf(options);
    const [first, ...others] = [{ source: root, readonly }, ...binds].flatMap((bind) =>
      bind.readonly ? [] : bind.source,
    );
    const diskBytes = options.limits?.diskBytes;
    if (first && diskBytes !== Infinity) {
      this.#disk = new DiskMeter([first, ...others], diskBytes, () => this.#measureRemoved());
    }
    this.#notices = {
      memoryBytes: `${limitPhrase("memoryBytes", this.#limits.memoryBytes)} was met, and a process was killed`,
      processes: `${limitPhrase("processes", this.#limits.processes)} was met`,
      diskBytes: `${limitPhrase("diskBytes", this.#disk?.room ?? 0)} was met; remove files to make room`,
    };
    this.#forksRefused = this.#readForksRefused();
    recordSigns(folder, this.#signs());
    if (first && this.#disk)
      leaveDiskOrders(folder, { folders: [first, ...others], asked: diskBytes, notice: this.#notices.diskBytes });
  }

  /** For a sandbox that may have guests already. */
  wake(): void {
    if (this.#cancelTick || this.#stopped.signal.aborted) return;
    this.#nextSampleAt = performance.now() + SAMPLE_REST.leastMs;
    this.#tickSoon();
  }

  /** Resolves to what the command is to set for itself. `end` must follow. */
  async begin(): Promise<Rlimits> {
    this.#commands++;
    await this.#check("start");
    this.wake();
    const { processes } = this.#limits;
    // The kernel counts the supervisor too.
    return {
      fileBytes: this.#disk?.fileBytes,
      processes: this.#enforcers.processes.by === "rlimit" ? processes + 1 : undefined,
    };
  }

  async end(): Promise<void> {
    await this.#check("end");
    this.#commands--;
  }

  async stop(): Promise<void> {
    this.#stopped.abort();
    this.#cancelTick?.();
    await this.#inTurn(() => {});
  }

  #tickSoon(): void {
    noteAttended(this.#inside.spec.folder);
    const tick = async (): Promise<void> => {
      const isIdle = await this.#check("tick").catch(logging(() => false));
      if (this.#stopped.signal.aborted || (isIdle && this.#commands === 0)) this.#cancelTick = undefined;
      else this.#tickSoon();
    };
    this.#cancelTick = systemRuntime.after(TICK_MS, () => void tick(), { background: true });
  }

  /** Resolves to true if it has seen that there is no guest. */
  #check(moment: Moment): Promise<boolean> {
    const { supervisor, spec, prefix } = this.#inside;
    const { signal } = this.#stopped;
    return this.#inTurn(async () => {
      if (signal.aborted || !supervisor.alive) return true;
      const began = performance.now();
      const samples =
        moment === "tick"
          ? began >= this.#nextSampleAt
          : this.#cancelTick !== undefined && isAsked(spec.options, "processes");
      const isIdle = moment === "tick" && samples && this.#commands === 0 && !(await this.#sample("count", prefix));
      let met = await this.#metLimit(samples && !isIdle);
      if (samples && moment === "tick") {
        const { times, leastMs, mostMs } = SAMPLE_REST;
        // With cgroups, a sample only tells whether there is still a guest to watch.
        const hasCgroups = Object.values(this.#enforcers).every(({ by }) => by === "cgroup");
        const restMs = hasCgroups ? mostMs : Math.max((performance.now() - began) * times, leastMs);
        this.#nextSampleAt = performance.now() + Math.min(restMs, mostMs);
      }
      if (!met && (await this.#hasOutgrownDisk(moment !== "tick"))) met = "diskBytes";
      // With no guest, what has grown is the workspace, which is no command's fault.
      if (met === "diskBytes" && moment === "start" && this.#commands === 1 && !(await this.#sample("count", prefix)))
        return true;
      if (met && !signal.aborted) await this.#enforce(met, moment);
      return isIdle;
    });
  }

  async #metLimit(samples: boolean): Promise<LimitName | undefined> {
    const { processes, memoryBytes } = this.#enforcers;
    const limits = this.#limits;
    if (processes.by === "cgroup") {
      const before = this.#forksRefused;
      this.#forksRefused = this.#readForksRefused();
      // A program that was refused and has given its processes up needs no more than the notice.
      if (this.#forksRefused > before && this.#isCrowded()) return "processes";
    } else if (samples && limits.processes !== Infinity) {
      if ((await this.#sample("threads")) >= limits.processes - COMMAND_PROCESSES) return "processes";
    }
    if (!samples || memoryBytes.by !== "sampling" || limits.memoryBytes === Infinity) return undefined;
    return (await this.#sample("pages")) * PAGE_BYTES > limits.memoryBytes ? "memoryBytes" : undefined;
  }

  /** Spawned processes are spared, unless there is nobody else who could have met the limit. */
  async #enforce(met: LimitName, moment: Moment): Promise<void> {
    postNotice(this.#inside.spec.folder, this.#notices[met]);
    if (met === "diskBytes") this.overruns++;
    const killed = await this.#sample("purge");
    const mayBeOver = moment === "end" || (moment === "start" && met === "diskBytes");
    if (killed === 0 && !mayBeOver) await this.#sample("purge", "all");
    // What they did up to their end is not held against the others.
    this.#forksRefused = this.#readForksRefused();
    if (met === "diskBytes") await this.#hasOutgrownDisk(true);
  }

  /** A walk fails if it is stopped, or if the checkout has vanished, which the commit reports. */
  async #hasOutgrownDisk(timely: boolean): Promise<boolean> {
    return (await this.#disk?.hasOutgrown(timely, this.#stopped.signal).catch(logging(() => false))) ?? false;
  }

  /** It takes processes, and a supervisor that is refused one dies. */
  async #measureRemoved(): Promise<number> {
    return this.#isCrowded() ? 0 : (await this.#sample("removed")) * BLOCK_BYTES;
  }

  #isCrowded(): boolean {
    const { processes } = this.#enforcers;
    if (processes.by !== "cgroup") return false;
    return parseLimit(readText(join(processes.folder, "pids.current"))) > this.#limits.processes / 2;
  }

  async #sample(...request: string[]): Promise<number> {
    return (await this.#inside.supervisor.askWithin(SAMPLE_PATIENCE_MS, ...request)) ?? 0;
  }

  #readForksRefused(): number {
    const { processes } = this.#enforcers;
    return processes.by === "cgroup" ? readCounter(join(processes.folder, "pids.events"), "max") : 0;
  }

  #signs(): Sign[] {
    const { memoryBytes: memory, processes } = this.#enforcers;
    const notices = this.#notices;
    const signs: Sign[] = this.#disk ? [{ exitCode: EXIT.fileTooLarge, notice: notices.diskBytes }] : [];
    if (processes.by === "cgroup") {
      signs.push({ file: join(processes.folder, "pids.events"), counter: "max", notice: notices.processes });
    }
    if (this.#limits.memoryBytes === Infinity) return signs;
    if (memory.by === "cgroup") {
      const file = join(memory.folder, MEMORY_FILES[memory.version].events);
      signs.push({ file, counter: "oom_kill", notice: notices.memoryBytes });
    } else if (memory.by === "engine") {
      const notice = `killed, perhaps by ${limitPhrase("memoryBytes", this.#limits.memoryBytes)}`;
      signs.push({ exitCode: EXIT.killed, notice });
    }
    return signs;
  }
}
