import { readdirSync, readFileSync } from "node:fs";

/** Linux counts a process's time in hundredths of a second. */
const TICK_MS = 10;

function read(pid: string, file: string): string {
  try {
    return readFileSync(`/proc/${pid}/${file}`, "utf8");
  } catch {
    return "";
  }
}

/**
 * What this process's descendants take, with those of any process that names one of `folders`. Memory is the proportional
 * set size, in which a shared page counts once, and page tables. The processor's time includes this process's own.
 */
export function family(folders: string[]): { processes: number; megabytes: number; cpuMs: number } {
  const all = readdirSync("/proc")
    .filter((name) => /^\d+$/.test(name))
    .map((pid) => ({
      pid,
      stat: read(pid, "stat")
        .replace(/^.*\) /s, "")
        .split(" "),
    }));
  const members = new Set([`${process.pid}`]);
  for (const { pid } of all) if (folders.some((folder) => read(pid, "cmdline").includes(folder))) members.add(pid);
  for (const parent of members) for (const { pid, stat } of all) if (stat[1] === parent) members.add(pid);

  const total = { processes: 0, megabytes: 0, cpuMs: 0 };
  for (const { pid, stat } of all.filter(({ pid }) => members.has(pid))) {
    for (const ticks of stat.slice(11, 15)) total.cpuMs += Number(ticks) * TICK_MS;
    if (pid === `${process.pid}`) continue;
    total.processes++;
    const lines = (read(pid, "smaps_rollup") + read(pid, "status")).matchAll(/^(?:Pss|VmPTE):\s+(\d+)/gm);
    for (const [, kilobytes] of lines) total.megabytes += (Number(kilobytes) * 1024) / 1e6;
  }
  return total;
}
