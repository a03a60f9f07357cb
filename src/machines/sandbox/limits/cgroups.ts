import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { logCaught, quietly } from "../../../debug.ts";
import { systemTool } from "../../../host/find-program.ts";
import type { GuestCgroups } from "../../../supervisor/config.ts";
import type { Enforcer, Enforcers, SandboxSpec } from "../types.ts";
import { type Cgroup, type Controller, cgroupOf, hasSwap, MEMORY_FILES, readText } from "./cgroup-files.ts";
import { enable, isDelegated, SERVER_LEAF } from "./delegation.ts";
import { ALLOWANCE, cannotKeep, isAsked, limitsOf } from "./options.ts";

/** The children of a sandbox's cgroup. Their parent has the limits plus an allowance, and `guests` the limits alone. */
const [SUPERVISOR, GUESTS] = ["supervisor", "guests"];
const MOST_PIDS = 2 ** 22;
const CURE =
  "give the server a cgroup that it may write to (`Delegate=yes` in its systemd unit, " +
  "or `systemd-run --user --scope -p Delegate=yes`); or use the provider container";

/** Whether it has joined each is checked afterwards. If memory runs out, the kernel picks a guest before the server. */
const JOIN =
  '{ until [ "$1" = -- ]; do echo 0 >"$1"; shift; done; echo 500 >/proc/self/oom_score_adj; } 2>/dev/null; shift; exec "$@"';
/** For the shell, since no server may be left. On version 1 a frozen process dies only once it is thawed, through `$0`. */
const REMOVE =
  'for c; do n=200; while [ -d "$c" ] && ! rmdir "$c" && [ $((n -= 1)) -gt 0 ]; do echo THAWED >"$0"; kill -s KILL $(grep -vx 0 "$c/cgroup.procs"); sleep 0.02; done; done';

/** The guests' cgroup for each controller, or why there is none. */
type Made = Partial<Record<Controller, Cgroup | string>>;

/** One sandbox's cgroups, which lie below the server's own. With `cpu`, all its processes get the share of one. */
export class SandboxCgroups {
  readonly #spec: SandboxSpec;
  readonly #cgroups = new Map<Controller, Cgroup>();
  /** Whether the limit on processes can be kept without a cgroup. */
  readonly #hasRlimit: boolean;

  /** Changes nothing. */
  constructor(
    spec: SandboxSpec,
    hasRlimit: boolean,
    own = (controller: Controller) => cgroupOf("/proc/self", controller),
  ) {
    this.#spec = spec;
    this.#hasRlimit = hasRlimit;
    for (const controller of ["memory", "pids", "cpu", "freezer"] as const) {
      const { folder, version } = own(controller) ?? {};
      if (!folder || !version) continue;
      const parent = basename(folder) === SERVER_LEAF ? dirname(folder) : folder;
      this.#cgroups.set(controller, { folder: join(parent, `s3cfs-${spec.id}`), version });
    }
  }

  /** Goes before the command line that starts the sandbox. */
  get join(): string[] {
    const files = [...this.#cgroups.values()].map(({ folder, version }) => entrance(join(folder, SUPERVISOR), version));
    return [systemTool("sh"), "-c", JOIN, "join", ...new Set(files), "--"];
  }

  get remove(): string[] {
    const outer = [...new Set([...this.#cgroups.values()].map(({ folder }) => folder))];
    const folders = [SUPERVISOR, GUESTS, ""].flatMap((child) => outer.map((folder) => join(folder, child)));
    const freezer = this.#cgroups.get("freezer");
    const state = freezer?.version === 1 ? join(freezer.folder, GUESTS, "freezer.state") : "/dev/null";
    return [systemTool("sh"), "-c", REMOVE, state, ...folders];
  }

  /** Makes those that it can, and records them, since the server that adopts the sandbox may stand in another. */
  create(): void {
    const made: Made = {};
    for (const [controller, cgroup] of this.#cgroups) {
      try {
        made[controller] = this.#make(controller, cgroup);
      } catch (error) {
        logCaught(error);
        made[controller] = (error as Error).message;
      }
    }
    writeFileSync(join(this.#spec.folder, "cgroups.json"), JSON.stringify(made));
  }

  /** After `create`. `pass` is given each file that the supervisor is to inherit, and says as which descriptor. */
  inherited(pass: (path: string, flags: "r" | "r+" | "w") => number): GuestCgroups | undefined {
    const made = Object.entries(this.#made()).filter(
      (entry): entry is [string, Cgroup] => typeof entry[1] !== "string",
    );
    if (made.length === 0) return undefined;
    const { memory, pids, freezer } = Object.fromEntries(made);
    const entrances = new Set(made.map(([, { folder, version }]) => entrance(folder, version)));
    // These come first, since a POSIX shell names only the descriptors below 10.
    const cgroups: GuestCgroups = { join: [...entrances].map((file) => pass(file, "w")) };
    if (freezer) {
      const { folder, version } = freezer;
      const state = pass(join(folder, version === 1 ? "freezer.state" : "cgroup.freeze"), "r+");
      cgroups.freezer = { version, state, events: version === 1 ? state : pass(join(folder, "cgroup.events"), "r") };
    }
    cgroups.counters = {
      memoryBytes: memory && pass(join(memory.folder, MEMORY_FILES[memory.version].events), "r"),
      processes: pids && pass(join(pids.folder, "pids.events"), "r"),
    };
    return cgroups;
  }

  /** Of the running sandbox. Throws `ENOTSUP` for a limit that was asked for, and that nothing enforces. */
  enforcers(): Enforcers {
    const made = this.#made();
    const enforcer = (name: "memoryBytes" | "processes", controller: Controller): Enforcer => {
      const cgroup = made[controller] ?? `this machine shows no ${controller} cgroup`;
      if (typeof cgroup !== "string" && readText(join(cgroup.folder, "..", SUPERVISOR, "cgroup.procs")))
        return { by: "cgroup", ...cgroup };
      if (controller === "pids" && this.#hasRlimit) return { by: "rlimit" };
      if (!isAsked(this.#spec.options, name)) return { by: "sampling" };
      const why = typeof cgroup === "string" ? cgroup : `the sandbox could not join '${dirname(cgroup.folder)}'`;
      throw cannotKeep(name, why, CURE);
    };
    return { memoryBytes: enforcer("memoryBytes", "memory"), processes: enforcer("processes", "pids") };
  }

  #made(): Made {
    return JSON.parse(readFileSync(join(this.#spec.folder, "cgroups.json"), "utf8"));
  }

  #make(controller: Controller, { folder, version }: Cgroup): Cgroup {
    const { options } = this.#spec;
    const parent = dirname(folder);
    const guests = join(folder, GUESTS);
    const isNeeded =
      controller === "memory"
        ? isAsked(options, "memoryBytes")
        : controller === "pids" && isAsked(options, "processes") && !this.#hasRlimit;
    // On version 2 the freezer is no controller, and every cgroup has it.
    const isEnabled = version === 1 || controller === "freezer";
    if (version === 2 && !isDelegated(parent)) throw new Error(`'${parent}' has not been delegated to the server`);
    if (!isEnabled) enable(parent, controller, isNeeded);
    mkdirSync(folder, { recursive: true });
    if (!isEnabled) enable(folder, controller, false);
    // Old kernels do not count a child's memory unless they are told to.
    if (version === 1 && controller === "memory") quietly(() => set(folder, "memory.use_hierarchy", 1));
    for (const child of [guests, join(folder, SUPERVISOR)]) mkdirSync(child, { recursive: true });

    const { memoryBytes, processes } = limitsOf(options);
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

/** Moving one thread spares version 1 a wait of milliseconds. */
function entrance(folder: string, version: 1 | 2): string {
  return join(folder, version === 1 ? "tasks" : "cgroup.procs");
}

function set(folder: string, file: string, value: number | string): void {
  writeFileSync(join(folder, file), `${value}`, { flag: "r+" });
}
