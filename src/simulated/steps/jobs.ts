import { asWritten } from "../workarounds/hidden-text.ts";
import { REAL_PROGRAMS } from "../workarounds/notices.ts";
import type { Shell } from "./shell.ts";

/** How long a job that nobody waits for may run. docs/reference/simulated-shell.md states the same figure. */
const GRACE_MS = 2000;

export interface Job {
  number: number;
  shell: Shell;
  text: string;
  startedAt: number;
  ended: Promise<number>;
  status: number | undefined;
}

/** The `&` jobs of one shell. */
export class Jobs {
  /** Those that have not been waited for. */
  listed: Job[] = [];
  /** What `jobs` shows in a subshell, as in `kill $(jobs -p)`. */
  readonly inherited: Job[];
  /** By pid, also once they have been waited for. */
  readonly all = new Map<number, Job>();
  lastPid: number | undefined;
  readonly #shell: Shell;
  /** Of all shells of the script, process substitutions included. */
  readonly #running: Set<Job>;

  constructor(shell: Shell, parent: Jobs | undefined, isFork: boolean) {
    this.#shell = shell;
    this.#running = parent ? parent.#running : new Set();
    this.inherited = (isFork && parent?.listed) || [];
    this.lastPid = isFork ? parent?.lastPid : undefined;
  }

  /** `startedAt` is Infinity for a process that ends with its input, and so is never stopped. */
  add(shell: Shell, text: string, ended: Promise<number>, startedAt: number = Date.now()): Job {
    const job: Job = {
      number: (this.listed.at(-1)?.number ?? 0) + 1,
      shell,
      text,
      startedAt,
      ended,
      status: undefined,
    };
    this.#running.add(job);
    this.all.set(shell.process.pid, job);
    this.lastPid = shell.process.pid;
    job.ended = ended.then((status) => {
      this.#running.delete(job);
      job.status = status;
      return status;
    });
    return job;
  }

  /** By `%1`, `%%` or a pid. */
  find(name: string): Job | undefined {
    if (/^%[%+-]?$/.test(name)) return this.listed.at(name === "%-" ? -2 : -1);
    if (!name.startsWith("%")) return this.all.get(Number(name));
    return this.listed.find(({ number, text }) => name === `%${number}` || asWritten(text).startsWith(name.slice(1)));
  }

  /** Waits for the script's jobs that `isChosen`, and stops each that outlasts its time. Nothing outlives a command. */
  async settle(isChosen: (job: Job) => boolean = () => true): Promise<void> {
    const { run } = this.#shell;
    for (;;) {
      const job = [...this.#running].filter(isChosen).sort((a, b) => a.startedAt - b.startedAt || 0)[0];
      if (!job) return;
      await run.beforeWait();
      const left = job.startedAt + GRACE_MS - Date.now();
      await (left === Infinity ? job.ended : Promise.race([job.ended, run.after(Math.max(left, 0))]));
      if (job.status !== undefined) continue;
      job.shell.process.kill("KILL");
      this.#shell.notice(
        `bash: '${asWritten(job.text).slice(0, 80)}' was still running after ${GRACE_MS / 1000} s, and was stopped: a job that outlives its command is not supported in this simulated shell: end the script with \`wait\`; ${REAL_PROGRAMS}`,
      );
      await job.ended;
    }
  }
}
