import { closeSync, constants, openSync, readSync } from "node:fs";
import { quietly } from "../../debug.ts";
import { timesEnforced } from "../../host/notices.ts";
import type { SupervisorConfig } from "../config.ts";
import type { CountedLimit } from "../protocol/walls.ts";

/** Where a container sees its own, on version 2 and on version 1. */
const FILES = {
  memoryBytes: ["memory.events", "memory/memory.oom_control"],
  processes: ["pids.events", "pids/pids.events"],
};

/** How often the kernel has enforced that limit on the guests. 0 if this machine does not show it. */
export function readCounter({ cgroups }: SupervisorConfig, limit: CountedLimit): number {
  const inherited = cgroups?.counters?.[limit];
  const texts = inherited === undefined ? FILES[limit].map(readOwn) : [quietly(() => readStart(inherited))];
  return timesEnforced(limit, texts.join("\n"));
}

function readOwn(file: string): string | undefined {
  return quietly(() => {
    const fd = openSync(`/sys/fs/cgroup/${file}`, constants.O_RDONLY | constants.O_NONBLOCK);
    try {
      return readStart(fd);
    } finally {
      closeSync(fd);
    }
  });
}

function readStart(fd: number): string {
  const bytes = Buffer.alloc(1024);
  return bytes.toString("latin1", 0, readSync(fd, bytes, 0, bytes.length, 0));
}
