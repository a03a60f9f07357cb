import { availableParallelism, totalmem } from "node:os";
import { join } from "node:path";
import prettyBytes from "pretty-bytes";
import { FsError } from "../../../errors.ts";
import type { ProviderOptions } from "../types.ts";
import { cgroupOf, lineage, MEMORY_FILES, parseLimit, readText } from "./cgroup-files.ts";

/** Those that a command can meet. `cpus` only slows it down. */
export type LimitName = "memoryBytes" | "processes" | "diskBytes";

const DEFAULT_PROCESSES = 4096;
const LEAST_DEFAULT_MEMORY = 2 ** 31;
/** Below these, a shell leaves no room for a command. */
const LEAST = { memoryBytes: 16 * 2 ** 20, processes: 8 };

/** What is added for the supervisor to a limit that counts it too. Bun starts threads for each core. */
export const ALLOWANCE: { memoryBytes: number; processes: number } = {
  memoryBytes: 512 * 2 ** 20,
  processes: 64 + 4 * availableParallelism(),
};

export function checkLimits({ limits = {} }: ProviderOptions): void {
  for (const name of ["memoryBytes", "processes"] as const) {
    if ((limits[name] ?? Infinity) >= LEAST[name]) continue;
    throw new FsError("ENOTSUP", `limits.${name} of ${limits[name]} leaves no room for a shell`, {
      cure: `give at least ${LEAST[name]}`,
    });
  }
}

/** A limit that was asked for is kept or refused. A default is kept as well as the machine allows. */
export function isAsked({ limits }: ProviderOptions, name: LimitName | "cpus"): boolean {
  return Number.isFinite(limits?.[name]);
}

/** With their defaults. `Infinity` is none. The default for the disk is in disk-meter.ts. */
export function limitsOf({ limits }: ProviderOptions): { memoryBytes: number; processes: number } {
  const machine = serversMemory();
  const memoryBytes = Math.floor(Math.max(machine / 2, Math.min(LEAST_DEFAULT_MEMORY, machine * 0.75)));
  return { memoryBytes: limits?.memoryBytes ?? memoryBytes, processes: limits?.processes ?? DEFAULT_PROCESSES };
}

/** The runtime reads only its own cgroup, which has no limit once the server has moved into a child. */
function serversMemory(): number {
  const own = cgroupOf("/proc/self", "memory");
  const limits = (own ? lineage(own) : []).map(({ folder, version }) =>
    parseLimit(readText(join(folder, MEMORY_FILES[version].limit))),
  );
  return Math.min(totalmem(), ...limits);
}

export function cannotKeep(name: LimitName | "cpus", why: string, cure: string): FsError {
  return new FsError("ENOTSUP", `limits.${name} cannot be kept: ${why}`, { cure: `${cure}; or leave the limit out` });
}

/** As in "the limit on disk (limits.diskBytes, 2 GiB)". */
export function limitPhrase(name: LimitName, value: number): string {
  return `the limit on ${name.replace("Bytes", "")} (limits.${name}, ${amount(name, value)})`;
}

/** For a model. Ordinary work never meets a default, so none is told. */
export function describeLimits(options: ProviderOptions): string {
  const nouns = { memoryBytes: "of memory", processes: "processes and threads", diskBytes: "of files" };
  const asked = (Object.keys(nouns) as LimitName[]).filter((name) => isAsked(options, name));
  const parts = asked.map((name) => `${amount(name, options.limits?.[name] ?? 0)} ${nouns[name]}`);
  const cpus = options.limits?.cpus;
  if (isAsked(options, "cpus")) parts.push(`the time of ${cpus} CPU ${cpus === 1 ? "core" : "cores"}`);
  return parts.length > 0 ? ` All commands together may have ${parts.join(", ")}.` : "";
}

function amount(name: LimitName, value: number): string {
  return name === "processes" || value === Infinity ? `${value}` : prettyBytes(value, { binary: value % 1000 !== 0 });
}
