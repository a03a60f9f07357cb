import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { logCaught, quietly } from "../../../debug.ts";
import { systemTool } from "../../../host/find-program.ts";
import type { GuestCgroups } from "../../../supervisor/config.ts";
import { quote } from "../layout.ts";
import type { CgroupPlan, Enforcer, Enforcers, LauncherPlace, SandboxSpec } from "../types.ts";
import {
  type Cgroup,
  type Controller,
  cgroupOf,
  hasSwap,
  lineage,
  MEMORY_FILES,
  readCpus,
  readText,
} from "./cgroup-files.ts";
import { diesTogether, enable, isDelegated, SERVER_LEAF } from "./delegation.ts";
import { ALLOWANCE, cannotKeep, isAsked, limitsOf } from "./options.ts";

/** The children of a sandbox's cgroup. Their parent has the limits plus an allowance, and `guests` the limits alone. */
const [SUPERVISOR, GUESTS] = ["supervisor", "guests"];
const MOST_PIDS = 2 ** 22;
const CPU_PERIOD_US = 100_000;
/** The kernel bounds a quota, and no machine has more. */
const MOST_CPUS = 2 ** 16;
const SUPERVISORS_CPUS = 1;
const CURE =
  "give the server a cgroup that it may write to (`loginctl enable-linger` for its user, " +
  "or `Delegate=yes` in its systemd unit); or use the provider container";

/** Whether it has joined each is checked afterwards. If memory runs out, the kernel picks a guest before the server. */
const JOIN =
  '{ until [ "$1" = -- ]; do echo 0 >"$1"; shift; done; echo 500 >/proc/self/oom_score_adj; } 2>/dev/null; shift; exec "$@"';
/** For the shell, since no server may be left. On version 1 a frozen process dies only once it is thawed, through `$0`. */
const REMOVE =
  'for c; do n=200; while [ -d "$c" ] && ! rmdir "$c" && [ $((n -= 1)) -gt 0 ]; do echo THAWED >"$0"; kill -s KILL $(grep -vx 0 "$c/cgroup.procs"); sleep 0.02; done; done';

/** The guests' cgroup for each controller, or why there is none. */
type Made = Partial<Record<Controller, Cgroup | string>> & {
  /** There is none for memory, and the server would end with a guest that the kernel kills. */
  endangersServer?: boolean;
};

/** One sandbox's cgroups, which lie below its launcher's. With `cpu`, all its processes get the share of one. */
export class SandboxCgroups {
  readonly #spec: SandboxSpec;
  /** Whether the limit on processes can be kept without a cgroup. */
  readonly #hasRlimit: boolean;

  /** Changes nothing. */
  constructor(spec: SandboxSpec, hasRlimit: boolean) {
    this.#spec = spec;
    this.#hasRlimit = hasRlimit;
  }

  /** Makes those that it can, and records them for the server that adopts the sandbox. */
  create({ pid, hasScope }: LauncherPlace): CgroupPlan {
    const made: Made = {};
    const guests: Partial<Record<Controller, Cgroup>> = {};
    const outer: Partial<Record<Controller, Cgroup>> = {};
    for (const controller of ["memory", "pids", "cpu", "freezer"] as const) {
      const own = cgroupOf(`/proc/${pid}`, controller);
      if (!own) continue;
      const parent = basename(own.folder) === SERVER_LEAF ? dirname(own.folder) : own.folder;
      const cgroup = { ...own, folder: join(parent, `s3cfs-${this.#spec.id}`) };
      try {
        if (own.version === 2 && !hasScope && !isDelegated(parent)) {
          throw new Error(`'${parent}' has not been delegated to the server`);
        }
        outer[controller] = cgroup;
        guests[controller] = this.#make(controller, cgroup);
        made[controller] = guests[controller];
      } catch (error) {
        logCaught(error);
        made[controller] = (error as Error).message;
        if (controller === "memory") made.endangersServer = diesTogether(own);
      }
    }
    writeFileSync(join(this.#spec.folder, "cgroups.json"), JSON.stringify(made));
    return { ...joining(guests), kill: removal(outer) };
  }

  /** Of the running sandbox. Throws `ENOTSUP` for a limit that was asked for, and that nothing enforces. */
  enforcers(): Enforcers {
    const made: Made = JSON.parse(readFileSync(join(this.#spec.folder, "cgroups.json"), "utf8"));
    const enforcer = (name: "memoryBytes" | "processes" | "cpus", controller: Controller): Enforcer => {
      const cgroup = made[controller] ?? `this machine shows no ${controller} cgroup`;
      if (typeof cgroup !== "string" && readText(join(cgroup.folder, "..", SUPERVISOR, "cgroup.procs")))
        return { by: "cgroup", ...cgroup };
      if (controller === "pids" && this.#hasRlimit) return { by: "rlimit" };
      if (!isAsked(this.#spec.options, name)) return { by: "sampling", boundsEach: made.endangersServer };
      const why = typeof cgroup === "string" ? cgroup : `the sandbox could not join '${dirname(cgroup.folder)}'`;
      throw cannotKeep(name, why, CURE);
    };
    const enforcers = { memoryBytes: enforcer("memoryBytes", "memory"), processes: enforcer("processes", "pids") };
    // Nothing watches this one, so only its refusal matters.
    enforcer("cpus", "cpu");
    return enforcers;
  }

  #make(controller: Controller, { folder, version }: Cgroup): Cgroup {
    const { options } = this.#spec;
    const guests = join(folder, GUESTS);
    // On version 2 the freezer is no controller, and every cgroup has it.
    const isEnabled = version === 1 || controller === "freezer";
    if (!isEnabled) enable(dirname(folder), controller);
    mkdirSync(folder, { recursive: true });
    if (!isEnabled) enable(folder, controller);
    // Old kernels do not count a child's memory unless they are told to.
    if (version === 1 && controller === "memory") quietly(() => set(folder, "memory.use_hierarchy", 1));
    for (const child of [guests, join(folder, SUPERVISOR)]) mkdirSync(child, { recursive: true });

    const { memoryBytes, processes } = limitsOf(options);
    const cpus = options.limits?.cpus ?? Infinity;
    if (controller === "freezer" && version === 1) set(guests, "freezer.state", "THAWED");
    if (controller === "freezer" && version === 2) set(guests, "cgroup.freeze", 0);
    if (controller === "pids") {
      set(folder, "pids.max", Math.min(processes + ALLOWANCE.processes, MOST_PIDS));
      set(guests, "pids.max", Math.min(processes, MOST_PIDS));
    }
    if (controller === "memory" && memoryBytes !== Infinity) {
      this.#limitMemory({ folder, version }, memoryBytes + ALLOWANCE.memoryBytes);
      this.#limitMemory({ folder: guests, version }, memoryBytes);
    }
    if (controller === "cpu" && cpus !== Infinity) {
      limitCpus({ folder, version }, cpus + SUPERVISORS_CPUS);
      limitCpus({ folder: guests, version }, cpus);
    }
    return { folder: guests, version };
  }

  #limitMemory({ folder, version }: Cgroup, bytes: number): void {
    const { limit, swap } = MEMORY_FILES[version];
    set(folder, limit, bytes);
    try {
      set(folder, swap, version === 1 ? bytes : 0);
    } catch (error) {
      logCaught(error);
      if (isAsked(this.#spec.options, "memoryBytes") && hasSwap(readText("/proc/swaps"))) {
        throw new Error("this machine has swap, and its kernel does not account for it");
      }
    }
  }
}

function limitCpus({ folder, version }: Cgroup, cpus: number): void {
  const quota = Math.round(Math.min(cpus, MOST_CPUS) * CPU_PERIOD_US);
  if (version === 2) set(folder, "cpu.max", `${quota} ${CPU_PERIOD_US}`);
  // Version 1 refuses a quota that is higher than one further up, which keeps the limit anyway.
  else if (lineage({ folder: dirname(folder), version }).every((above) => readCpus(above) >= cpus)) {
    set(folder, "cpu.cfs_period_us", CPU_PERIOD_US);
    set(folder, "cpu.cfs_quota_us", quota);
  }
}

/** Given the guests' cgroups: a shell that joins the supervisor's beside them, and opens what the supervisor is to inherit. */
function joining(cgroups: Partial<Record<Controller, Cgroup>>): Omit<CgroupPlan, "kill"> {
  const all = Object.values(cgroups);
  if (all.length === 0) return { prefix: [] };
  const redirections: string[] = [];
  const open = (how: "<" | ">" | "<>", path: string): number =>
    2 + redirections.push(`${redirections.length + 3}${how}${quote(path)}`);
  const entrances = (child: string): string[] => [
    ...new Set(all.map(({ folder, version }) => entrance(join(folder, "..", child), version))),
  ];
  const { memory, pids, freezer } = cgroups;
  // These come first, since a POSIX shell names only the descriptors below 10. For the rest this shell is bash.
  const guests: GuestCgroups = { join: entrances(GUESTS).map((file) => open(">", file)) };
  if (freezer) {
    const { folder, version } = freezer;
    const state = open("<>", join(folder, version === 1 ? "freezer.state" : "cgroup.freeze"));
    guests.freezer = { version, state, events: version === 1 ? state : open("<", join(folder, "cgroup.events")) };
  }
  guests.counters = {
    memoryBytes: memory && open("<", join(memory.folder, MEMORY_FILES[memory.version].events)),
    processes: pids && open("<", join(pids.folder, "pids.events")),
  };
  const script = [JOIN, ...redirections].join(" ");
  return { guests, prefix: [systemTool("bash"), "-c", script, "join", ...entrances(SUPERVISOR), "--"] };
}

/** Given the outer cgroups, made or half made. */
function removal(cgroups: Partial<Record<Controller, Cgroup>>): string[] {
  const outer = [...new Set(Object.values(cgroups).map(({ folder }) => folder))];
  const folders = [SUPERVISOR, GUESTS, ""].flatMap((child) => outer.map((folder) => join(folder, child)));
  const { freezer } = cgroups;
  const state = freezer?.version === 1 ? join(freezer.folder, GUESTS, "freezer.state") : "/dev/null";
  return [systemTool("sh"), "-c", REMOVE, state, ...folders];
}

/** Moving one thread spares version 1 a wait of milliseconds. */
function entrance(folder: string, version: 1 | 2): string {
  return join(folder, version === 1 ? "tasks" : "cgroup.procs");
}

function set(folder: string, file: string, value: number | string): void {
  writeFileSync(join(folder, file), `${value}`, { flag: "r+" });
}
