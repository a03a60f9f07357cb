import { readdirSync, readFileSync, statSync } from "node:fs";
import { readdir } from "node:fs/promises";
import { quietly } from "../../debug.ts";
import { Pacer } from "../../pacer.ts";
import type { Sample } from "../protocol/walls.ts";

// What the limits count, for a confined sandbox whose kernel does not keep them, or not for its guests alone.

const OF_KERNEL = 0x200000;
const BLOCK_BYTES = 512;

export async function sample(listGuests: () => number[]): Promise<Sample> {
  const total = { threads: 0, residentBytes: 0, ownThreads: 0 };
  let guests: Set<number> | undefined;
  for await (const pid of processes()) {
    // After the listing, so that it misses no guest that is listed.
    guests ??= new Set(listGuests());
    const stat = read(pid, "stat");
    const fields = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
    if (!stat || Number(fields[6]) & OF_KERNEL) continue;
    const threads = Number(fields[17]) || 1;
    // The first process has its parent outside the sandbox, as has a stream that an engine starts.
    if (pid === process.pid || fields[1] === "0") total.ownThreads += threads;
    // A guest's child counts until it is reaped.
    if (!guests.has(pid) && !guests.has(Number(fields[1]))) continue;
    total.threads += threads;
    const status = read(pid, "status");
    const kib = (name: string): string | undefined => new RegExp(`^${name}:\\s*(\\d+)`, "m").exec(status)?.[1];
    // gVisor shows only the sum.
    total.residentBytes += Number(kib("RssAnon") ?? kib("VmRSS") ?? 0) * 1024;
  }
  return total;
}

/** The room on disk of the files that guests have removed and still hold open. */
export async function removedBytes(folders: string[]): Promise<number> {
  const volumes = new Set(folders.map((folder) => quietly(() => statSync(folder).dev)));
  const blocks = new Map<string, number>();
  const pacer = new Pacer();
  for await (const pid of processes()) {
    if (pid === process.pid) continue;
    for (const fd of quietly(() => readdirSync(`/proc/${pid}/fd`)) ?? []) {
      if (pacer.isDue) await pacer.pause();
      const stats = quietly(() => statSync(`/proc/${pid}/fd/${fd}`));
      if (stats?.nlink === 0 && volumes.has(stats.dev)) blocks.set(`${stats.dev}:${stats.ino}`, stats.blocks);
    }
  }
  return [...blocks.values()].reduce((sum, each) => sum + each, 0) * BLOCK_BYTES;
}

async function* processes(): AsyncGenerator<number> {
  const pacer = new Pacer();
  // On the thread pool, whose threads are then there to be counted.
  for (const name of await readdir("/proc")) {
    if (pacer.isDue) await pacer.pause();
    if (/^\d+$/.test(name)) yield Number(name);
  }
}

function read(pid: number, file: string): string {
  return quietly(() => readFileSync(`/proc/${pid}/${file}`, "latin1")) ?? "";
}
