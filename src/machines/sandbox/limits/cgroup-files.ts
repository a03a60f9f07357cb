import { readFileSync } from "node:fs";
import { join, relative } from "node:path";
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

export function readText(file: string): string {
  return quietly(() => readFileSync(file, "utf8")) ?? "";
}

/** `Infinity` for `max`, and for a file that is not there. */
export function parseLimit(text: string): number {
  return /^\d+\s*$/.test(text) ? Number(text) : Infinity;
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
