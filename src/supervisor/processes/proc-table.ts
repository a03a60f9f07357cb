import { closeSync, openSync, readdirSync, readSync } from "node:fs";
import { logCaught } from "../../debug.ts";
import { systemCode } from "../../host/folder.ts";
import { type ProcessInfo, type ProcessTable, tagIn } from "./process-table.ts";

const PF_FORKNOEXEC = 0x40;
const PF_KTHREAD = 0x20_0000;
/** Far fewer than it takes for the pids to go round once. */
const FEW_FORKS = 4000;

const buffer = Buffer.allocUnsafe(16 * 1024);

/** Undefined if the process has gone, or is not shown to this user. */
function ifShown<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch (error) {
    if (!["ENOENT", "ESRCH", "EACCES", "EPERM"].includes(systemCode(error) ?? "")) throw error;
    return logCaught(error);
  }
}

/** A file under /proc, a character for each byte. */
export function readProc(path: string): string | undefined {
  return ifShown(() => {
    const file = openSync(`/proc/${path}`, "r");
    try {
      let text = "";
      for (let count = readSync(file, buffer); count > 0; count = readSync(file, buffer)) {
        text += buffer.toString("latin1", 0, count);
      }
      return text;
    } finally {
      closeSync(file);
    }
  });
}

export function threadsOf(pid: number): string[] {
  return ifShown(() => readdirSync(`/proc/${pid}/task`)) ?? [];
}

/** Numbered as in proc(5). */
function statFields(path: string): string[] | undefined {
  const text = readProc(`${path}/stat`);
  if (!text) return undefined;
  const end = text.lastIndexOf(")");
  return ["", "", text.slice(text.indexOf("(") + 1, end), ...text.slice(end + 2).split(" ")];
}

/** The signal that is ending a process, or has ended one that is not reaped yet. Otherwise 0. */
export function fatalSignal(pid: number): number {
  return Number(statFields(`${pid}`)?.[52]) & 0x7f;
}

/** Linux's. */
export class ProcTable implements ProcessTable {
  #last = { pid: 0, forks: 0 };

  pids(): number[] {
    return readdirSync("/proc").map(Number).filter(Number.isInteger);
  }

  read(pid: number): ProcessInfo | undefined {
    const fields = statFields(`${pid}`);
    if (!fields) return undefined;
    const [, , name = "", state = ""] = fields;
    const [flags, threads] = [Number(fields[9]), Number(fields[20])];
    return {
      pid,
      start: Number(fields[22]),
      name,
      state,
      parent: Number(fields[4]),
      group: Number(fields[5]),
      session: Number(fields[6]),
      threads,
      isDead: state === "X" || (state === "Z" && threads <= 1),
      isOfKernel: (flags & PF_KTHREAD) !== 0,
      isForkOnly: (flags & PF_FORKNOEXEC) !== 0,
      memory: `${fields[23]} ${fields[24]}`,
    };
  }

  /** The kernel ignores the limit on file locks, and a child inherits it even if it clears its environment. */
  tagOf(pid: number, prefix: string): string | undefined {
    const limits = readProc(`${pid}/limits`);
    const limit = /^Max file locks +(\d{19})/m.exec(limits ?? "")?.[1];
    if (limit?.startsWith(prefix)) return limit;
    const environment = readProc(`${pid}/environ`);
    return tagIn(environment ?? "", prefix) ?? (limits || environment ? "" : undefined);
  }

  threadStates({ pid, state, threads }: ProcessInfo): string[] {
    if (threads <= 1) return [state];
    const listed = threadsOf(pid);
    // One that has gone since the listing was running, and may have started another.
    return listed.length === 0 ? ["R"] : listed.map((thread) => statFields(`${pid}/task/${thread}`)?.[3] ?? "R");
  }

  isAlive({ pid, start }: ProcessInfo): boolean {
    const now = this.read(pid);
    return now?.start === start && !now.isDead;
  }

  /** Pids are given out in order, so those are the ones between the last of then and the last of now. */
  reusedPids(): (pid: number) => boolean {
    const before = this.#last;
    const last = Number(readProc("loadavg")?.split(" ")[4]);
    const forks = Number(/^processes (\d+)/m.exec(readProc("stat") ?? "")?.[1]);
    this.#last = { pid: last, forks };
    const isKnown = before.pid > 0 && before.forks > 0 && last >= before.pid && forks - before.forks < FEW_FORKS;
    return (pid) => !isKnown || (pid > before.pid && pid <= last);
  }
}
