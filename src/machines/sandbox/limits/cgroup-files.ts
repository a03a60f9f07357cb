import { existsSync, readFileSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { quietly } from "../../../debug.ts";

export type Controller = "memory" | "pids" | "cpu" | "freezer";

export interface Cgroup {
  folder: string;
  version: 1 | 2;
}

/** The files that differ between the versions. */
export const MEMORY_FILES = {
  1: { limit: "memory.limit_in_bytes", swap: "memory.memsw.limit_in_bytes", events: "memory.oom_control" },
  2: { limit: "memory.max", swap: "memory.swap.max", events: "memory.events" },
} as const;

/** Read in this order and joined, they give the quota and then the period. */
export const CPU_FILES = { 1: ["cpu.cfs_quota_us", "cpu.cfs_period_us"], 2: ["cpu.max"] } as const;

export function readText(file: string): string {
  return quietly(() => readFileSync(file, "utf8")) ?? "";
}

/** `Infinity` for `max`, and for a file that is not there. */
export function parseLimit(text: string): number {
  return /^\d+\s*$/.test(text) ? Number(text) : Infinity;
}

/** The cores that a quota and its period, as in `50000 100000`, amount to. `Infinity` for no quota. */
export function parseCpus(text: string): number {
  const [, quota, period] = /^\s*(\d+)\s+(\d+)\s*$/.exec(text) ?? [];
  return quota && period ? Number(quota) / Number(period) : Infinity;
}

/** Those that the cgroup's own quota allows. */
export function readCpus({ folder, version }: Cgroup): number {
  return parseCpus(CPU_FILES[version].map((file) => readText(join(folder, file))).join(" "));
}

/** The cgroup and those above it, as far as they are mounted. */
export function lineage({ folder, version }: Cgroup): Cgroup[] {
  if (folder === "/" || !existsSync(join(folder, "cgroup.procs"))) return [];
  return [{ folder, version }, ...lineage({ folder: dirname(folder), version })];
}

/** Whether the text of `/proc/swaps` lists any. */
export function hasSwap(swaps: string): boolean {
  return swaps.trim().includes("\n");
}

/** Where the process whose folder in /proc is given stands, in the hierarchy that has `controller`. */
export function cgroupOf(proc: string, controller: Controller, mounts = "/proc/self/mountinfo"): Cgroup | undefined {
  const lines = [...readText(join(proc, "cgroup")).matchAll(/^\d+:([^:]*):(.*)$/gm)];
  const legacy = lines.find(([, controllers]) => controllers?.split(",").includes(controller));
  const path = (legacy ?? lines.find(([, controllers]) => controllers === ""))?.[2];
  if (!path) return undefined;
  for (const mount of readText(mounts).matchAll(/^\S+ \S+ \S+ (\S+) (\S+) .* - (cgroup2?) \S+ (\S+)$/gm)) {
    const [, top = "", point = "", type, options = ""] = mount;
    const fits = legacy ? type === "cgroup" && options.split(",").includes(controller) : type === "cgroup2";
    const below = relative(top, path);
    if (fits && !below.startsWith("..")) return { folder: join(point, below), version: legacy ? 1 : 2 };
  }
  return undefined;
}
