import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { logCaught, quietly } from "../../../debug.ts";
import { systemTool } from "../../../host/find-program.ts";
import type { Enforcer, Enforcers, SandboxSpec } from "../types.ts";
import { type Cgroup, type Controller, cgroupOf, hasSwap, MEMORY_FILES, readText } from "./cgroup-files.ts";
import { cannotKeep, isAsked, limitsOf } from "./options.ts";

/** Version 2 lets a cgroup have processes or controlled children, not both. So its processes move into this child. */
const SERVER_LEAF = "s3cfs-server";
/** The engine and the supervisor, which the limit on processes does not count. */
const OWN_PROCESSES = 2;
const MOST_PIDS = 2 ** 22;
const CURE =
  "give the server a cgroup that it may write to (`Delegate=yes` in its systemd unit, " +
  "or `systemd-run --user --scope -p Delegate=yes`); or use the provider container";

/** Whether it has joined each is checked afterwards. If memory runs out, the kernel picks a guest before the server. */
const JOIN = `
while [ "$1" != -- ]; do { echo 0 >"$1"; } 2>/dev/null; shift; done
{ echo 500 >/proc/self/oom_score_adj; } 2>/dev/null
shift; exec "$@"`;
const REMOVE = `
for cgroup; do
  tries=200
  while [ -d "$cgroup" ] && ! rmdir "$cgroup" && [ $((tries -= 1)) -gt 0 ]; do
    kill -s KILL $(cat "$cgroup/cgroup.procs"); sleep 0.05
  done
done`;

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
    for (const controller of ["memory", "pids", "cpu"] as const) {
      const { folder, version } = own(controller) ?? {};
      if (!folder || !version) continue;
      const parent = basename(folder) === SERVER_LEAF ? dirname(folder) : folder;
      this.#cgroups.set(controller, { folder: join(parent, `s3cfs-${spec.id}`), version });
    }
  }

  /** Goes before the command line that starts the sandbox. */
  get join(): string[] {
    // Moving one thread spares version 1 a wait of milliseconds.
    const files = [...this.#cgroups.values()].map((each) =>
      join(each.folder, each.version === 1 ? "tasks" : "cgroup.procs"),
    );
    return [systemTool("sh"), "-c", JOIN, "join", ...new Set(files), "--"];
  }

  get remove(): string[] {
    const folders = [...this.#cgroups.values()].map(({ folder }) => folder);
    return [systemTool("sh"), "-c", REMOVE, "remove", ...new Set(folders)];
  }

  /** Makes those that it can, and records them, since the server that adopts the sandbox may stand in another. */
  create(): void {
    const { options, folder } = this.#spec;
    const made: Partial<Record<Controller, Cgroup | string>> = {};
    for (const [controller, cgroup] of this.#cgroups) {
      const name = controller === "memory" ? "memoryBytes" : "processes";
      const isNeeded = controller !== "cpu" && isAsked(options, name) && !(controller === "pids" && this.#hasRlimit);
      try {
        if (cgroup.version === 2) enable(dirname(cgroup.folder), controller, isNeeded);
        mkdirSync(cgroup.folder, { recursive: true });
        this.#limit(controller, cgroup);
        made[controller] = cgroup;
      } catch (error) {
        logCaught(error);
        made[controller] = (error as Error).message;
      }
    }
    writeFileSync(join(folder, "cgroups.json"), JSON.stringify(made));
  }

  /** Of the running sandbox. Throws `ENOTSUP` for a limit that was asked for, and that nothing enforces. */
  enforcers(): Enforcers {
    const { options, folder } = this.#spec;
    const made = JSON.parse(readFileSync(join(folder, "cgroups.json"), "utf8"));
    const enforcer = (name: "memoryBytes" | "processes", controller: Controller): Enforcer => {
      const cgroup: Cgroup | string = made[controller] ?? `this machine shows no ${controller} cgroup`;
      if (typeof cgroup !== "string" && readText(join(cgroup.folder, "cgroup.procs")))
        return { by: "cgroup", ...cgroup };
      if (controller === "pids" && this.#hasRlimit) return { by: "rlimit" };
      if (!isAsked(options, name)) return { by: "sampling" };
      throw cannotKeep(
        name,
        typeof cgroup === "string" ? cgroup : `the sandbox could not join '${cgroup.folder}'`,
        CURE,
      );
    };
    return { memoryBytes: enforcer("memoryBytes", "memory"), processes: enforcer("processes", "pids") };
  }

  #limit(controller: Controller, { folder, version }: Cgroup): void {
    const { memoryBytes, processes } = limitsOf(this.#spec.options);
    const set = (file: string, value: number): void => writeFileSync(join(folder, file), `${value}`, { flag: "r+" });
    if (controller === "pids") set("pids.max", Math.min(processes + OWN_PROCESSES, MOST_PIDS));
    if (controller !== "memory" || memoryBytes === Infinity) return;
    set(MEMORY_FILES[version].limit, memoryBytes);
    try {
      set(MEMORY_FILES[version].swap, version === 1 ? memoryBytes : 0);
    } catch (error) {
      logCaught(error);
      if (isAsked(this.#spec.options, "memoryBytes") && hasSwap(readText("/proc/swaps"))) {
        throw new Error("this machine has swap, and its kernel does not account for it");
      }
    }
  }
}

/** Lets the children of a version 2 cgroup have `controller`. Only a limit that was asked for moves the server. */
function enable(parent: string, controller: Controller, mayMove: boolean): void {
  const lists = (file: string): boolean => readText(join(parent, file)).split(/\s/).includes(controller);
  if (lists("cgroup.subtree_control")) return;
  if (!lists("cgroup.controllers")) throw new Error(`'${parent}' has not been given the ${controller} controller`);
  const pids = readText(join(parent, "cgroup.procs")).match(/\d+/g) ?? [];
  // The machine's top cgroup, which has no type, may have both.
  if (pids.length > 0 && existsSync(join(parent, "cgroup.type"))) {
    if (!mayMove) throw new Error(`'${parent}' holds processes`);
    mkdirSync(join(parent, SERVER_LEAF), { recursive: true });
    // One may have ended since. If one cannot be moved, the next step fails.
    for (const pid of pids) quietly(() => writeFileSync(join(parent, SERVER_LEAF, "cgroup.procs"), pid));
  }
  writeFileSync(join(parent, "cgroup.subtree_control"), `+${controller}`);
}
