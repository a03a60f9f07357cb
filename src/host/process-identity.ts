// Machine rule 11: a pid alone proves nothing, since the system gives it out again.

import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { logCaught, quietly } from "../debug.ts";
import { systemTool } from "./find-program.ts";

export interface ProcessIdentity {
  pid: number;
  /** When it started, and in which boot. */
  birth: string;
}

let boot: string | undefined;

/** Undefined for a process that has ended, reaped or not. Throws if that cannot be told. */
export function identify(pid: number): ProcessIdentity | undefined {
  if (process.platform !== "linux") return identifyByPs(pid);
  const fields = statusOf(pid);
  if (!fields || (/^[ZX]/.test(fields[0] ?? "") && Number(fields[17]) <= 1)) return undefined;
  boot ??= quietly(() => readFileSync("/proc/sys/kernel/random/boot_id", "latin1").trim());
  return { pid, birth: `${fields[19]} ${boot}` };
}

export function isLiving({ pid, birth }: ProcessIdentity): boolean {
  return Number.isInteger(pid) && pid > 1 && identify(pid)?.birth === birth;
}

/** Kills the process group that `leader` leads. Returns it with, on Linux, its descendants, who may take a while to go. */
export function killFamily(leader: ProcessIdentity): ProcessIdentity[] {
  const family = [leader, ...descendantsOf(leader.pid)];
  if (!isLiving(leader)) return [];
  quietly(() => process.kill(-leader.pid, "SIGKILL"));
  return family;
}

function descendantsOf(ancestor: number): ProcessIdentity[] {
  if (process.platform !== "linux") return [];
  const pids = readdirSync("/proc").map(Number).filter(Number.isInteger);
  const children = Map.groupBy(pids, (pid) => Number(quietly(() => statusOf(pid))?.[1]));
  const found = new Set([ancestor]);
  for (const parent of found) for (const pid of children.get(parent) ?? []) found.add(pid);
  return [...found].slice(1).flatMap((pid) => identify(pid) ?? []);
}

/** The fields of /proc/PID/stat that follow the name. */
function statusOf(pid: number): string[] | undefined {
  try {
    const line = readFileSync(`/proc/${pid}/stat`, "latin1");
    return line.slice(line.lastIndexOf(")") + 2).split(" ");
  } catch (error) {
    if (!["ENOENT", "ESRCH"].includes((error as NodeJS.ErrnoException).code ?? "")) throw error;
    return logCaught(error);
  }
}

function identifyByPs(pid: number): ProcessIdentity | undefined {
  try {
    const options = { encoding: "utf8", env: { TZ: "UTC", LC_ALL: "C" } } as const;
    const [state = "Z", ...started] = execFileSync(systemTool("ps"), ["-o", "state=,lstart=", "-p", `${pid}`], options)
      .trim()
      .split(/\s+/);
    return state.startsWith("Z") ? undefined : { pid, birth: started.join(" ") };
  } catch (error) {
    if ((error as { status?: number }).status !== 1) throw error;
    return logCaught(error);
  }
}
