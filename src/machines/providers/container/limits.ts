import { join } from "node:path";
import {
  type Cgroup,
  type Controller,
  cgroupOf,
  hasSwap,
  lineage,
  MEMORY_FILES,
  parseCpus,
  parseLimit,
  readCpus,
  readText,
} from "../../sandbox/limits/cgroup-files.ts";
import { ALLOWANCE, cannotKeep, isAsked, limitsOf } from "../../sandbox/limits/options.ts";
import type { Enforcer, Enforcers, ProviderOptions } from "../../sandbox/types.ts";
import { callEngine, type Engine } from "./engine.ts";

// An engine may take a limit and drop it: with a warning, or under `runsc --ignore-cgroups` with none. So each is
// believed only once it has been read back from the kernel.

const SHARES_KERNEL = /(?:^|[/.])(?:runc|crun|youki)(?:\.v\d)?$/;
/** A quota is a whole number of microseconds in each 100,000. */
const CPU_DIGITS = 5;
const DROPPED = "the engine has started the container without it";
const CURE = "run the engine on cgroups that it may write to, with a runtime that does not ignore them";

/** Prints one line each: what the guest's own cgroup files hold, how many lines /proc/swaps has, and if ulimit binds. */
const LOOK_INSIDE = `
exec 2>/dev/null
first() { value=; for file; do [ -r "/sys/fs/cgroup/$file" ] && read -r value <"/sys/fs/cgroup/$file" && break; done; echo "$value"; }
first memory.max memory/memory.limit_in_bytes
first memory.swap.max memory/memory.memsw.limit_in_bytes
first pids.max pids/pids.max
echo $(first cpu.max cpu/cpu.cfs_quota_us) $(first cpu/cpu.cfs_period_us)
lines=0; while read -r _; do lines=$((lines + 1)); done </proc/swaps; echo $lines
# bash itself would try again for 15 seconds.
forks() { [ -n "$BASH_VERSION" ] && exec timeout 9 true; (:); exit; }
if (forks) && ! (ulimit -u 1 || ulimit -p 1; forks); then echo binds; fi`;

/** gVisor, Kata and krun run a kernel of their own, whose processes the host's does not see. */
function hasOwnKernel({ command, runArgs, traits }: Engine): boolean {
  const words = [...command, ...runArgs].flatMap((word) => word.split(/(?<=^--runtime)=/));
  const at = words.lastIndexOf("--runtime");
  return !SHARES_KERNEL.test(at < 0 ? traits.defaultRuntime : (words[at + 1] ?? ""));
}

/** A container's cgroup holds the supervisor too. Below this, the guests' limits are kept by sampling. */
function withAllowance(options: ProviderOptions): { memoryBytes: number; processes: number } {
  const { memoryBytes, processes } = limitsOf(options);
  return { memoryBytes: memoryBytes + ALLOWANCE.memoryBytes, processes: processes + ALLOWANCE.processes };
}

/** A default is passed only to an engine that says it can keep it, since another may refuse to start. */
export function limitArgs(engine: Engine, options: ProviderOptions): string[] {
  const { memoryBytes, processes } = withAllowance(options);
  const { limitsMemory, limitsProcesses, limitsCpus, cores } = engine.traits;
  const args: string[] = [];
  if (limitsMemory && memoryBytes !== Infinity) args.push(`--memory=${memoryBytes}`, `--memory-swap=${memoryBytes}`);
  // On the host, such a kernel has threads of its own, and several for each guest. It dies if one is refused.
  const pids = hasOwnKernel(engine) ? processes * 8 + 1024 : processes;
  if (limitsProcesses) args.push(`--pids-limit=${pids < 2 ** 22 ? pids : -1}`);
  // Docker refuses more than its machine has.
  const cpus = Math.min(options.limits?.cpus ?? Infinity, cores);
  if (limitsCpus && isAsked(options, "cpus")) args.push(`--cpus=${cpus.toFixed(CPU_DIGITS)}`);
  return args;
}

/** Of the running container. Rejects with `ENOTSUP` for a limit that was asked for, and that nothing enforces. */
export async function findEnforcers(engine: Engine, name: string, options: ProviderOptions): Promise<Enforcers> {
  const limits = withAllowance(options);
  const ownKernel = hasOwnKernel(engine);
  const [id = "", pid] = (await callEngine(engine, "inspect", "--format={{.Id}} {{.State.Pid}}", name))
    .trim()
    .split(" ");
  const keepsMemory = (limit: string, swap: string, swaps: boolean): boolean =>
    parseLimit(limit) <= limits.memoryBytes && (parseLimit(swap) <= limits.memoryBytes || !swaps);
  const keepsCpus = (cpus: number): boolean => cpus <= (options.limits?.cpus ?? Infinity) + 10 ** -CPU_DIGITS;

  // The pid is another machine's if the engine runs in a VM, so the cgroup must bear the container's id.
  const cgroupsOnHost = (controller: Controller): Cgroup[] => {
    const cgroup = cgroupOf(`/proc/${pid}`, controller);
    return cgroup && id ? lineage(cgroup).filter(({ folder }) => folder.includes(id)) : [];
  };
  const onHost = (controller: "memory" | "pids"): Enforcer | undefined => {
    const keeper = cgroupsOnHost(controller).find(({ folder, version }) => {
      const read = (file: string): string => readText(join(folder, file));
      const { limit, swap } = MEMORY_FILES[version];
      return controller === "pids"
        ? parseLimit(read("pids.max")) <= limits.processes
        : keepsMemory(read(limit), read(swap), hasSwap(readText("/proc/swaps")));
    });
    return keeper && { by: "cgroup", ...keeper, hasSupervisor: true };
  };
  let memoryBytes = onHost("memory");
  let processes = ownKernel ? undefined : onHost("pids");
  let hasCpus = !isAsked(options, "cpus") || cgroupsOnHost("cpu").map(readCpus).some(keepsCpus);

  if (!memoryBytes || !processes || !hasCpus) {
    const seen = await callEngine(engine, "exec", name, "sh", "-c", LOOK_INSIDE);
    const [limit = "", swap = "", pids = "", quota = "", swapLines, ulimit] = seen.split("\n");
    if (keepsMemory(limit, swap, Number(swapLines) > 1)) memoryBytes ??= { by: "engine" };
    if (parseLimit(pids) <= limits.processes) processes ??= { by: "engine" };
    // On the host's kernel it would count every process of the server's user.
    if (ownKernel && ulimit === "binds") processes ??= { by: "rlimit" };
    // gVisor may show a quota that it does not keep.
    hasCpus ||= !ownKernel && keepsCpus(parseCpus(quota));
  }
  if (!hasCpus) throw cannotKeep("cpus", DROPPED, CURE);
  const orElse = (limit: "memoryBytes" | "processes"): Enforcer => {
    if (isAsked(options, limit)) throw cannotKeep(limit, DROPPED, CURE);
    return { by: "sampling" };
  };
  return { memoryBytes: memoryBytes ?? orElse("memoryBytes"), processes: processes ?? orElse("processes") };
}
