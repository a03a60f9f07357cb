import { join } from "node:path";
import { timesEnforced } from "../../../host/notices.ts";
import type { CountedLimit, Sign } from "../../../supervisor/protocol/walls.ts";
import type { Enforcers } from "../types.ts";
import { MEMORY_FILES, readText } from "./cgroup-files.ts";
import { type LimitName, limitPhrase } from "./options.ts";

/** 128 + SIGXFSZ and 128 + SIGKILL, on Linux. */
const EXIT = { fileTooLarge: 153, killed: 137 };
const ENDINGS = { memoryBytes: ", and a process was killed", processes: "", diskBytes: "; remove files to make room" };

export function metNotice(name: LimitName, value: number): string {
  return `${limitPhrase(name, value)} was met${ENDINGS[name]}`;
}

/** How it shows that the kernel has enforced each limit. */
export function signsOf({ memoryBytes: memory, processes }: Enforcers, limits: Record<LimitName, number>): Sign[] {
  const notice = (name: LimitName): string => metNotice(name, limits[name]);
  const signs: Sign[] = [];
  if (limits.diskBytes !== Infinity) signs.push({ exitCode: EXIT.fileTooLarge, notice: notice("diskBytes") });
  if (processes.by === "cgroup") signs.push({ limit: "processes", notice: notice("processes") });
  if (limits.memoryBytes === Infinity) return signs;
  if (memory.by === "cgroup") signs.push({ limit: "memoryBytes", notice: notice("memoryBytes") });
  if (memory.by === "engine") {
    signs.push({
      exitCode: EXIT.killed,
      notice: `killed, perhaps by ${limitPhrase("memoryBytes", limits.memoryBytes)}`,
    });
  }
  return signs;
}

/** How often the kernel has enforced that limit. 0 where the host cannot read it. */
export function readCounter(enforcers: Enforcers, limit: CountedLimit): number {
  const enforcer = enforcers[limit];
  if (enforcer.by !== "cgroup") return 0;
  const file = limit === "processes" ? "pids.events" : MEMORY_FILES[enforcer.version].events;
  return timesEnforced(limit, readText(join(enforcer.folder, file)));
}
