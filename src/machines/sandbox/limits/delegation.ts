import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { quietly } from "../../../debug.ts";
import { findProgram } from "../../../host/find-program.ts";
import { type Cgroup, type Controller, lineage, readText } from "./cgroup-files.ts";

// What may be done to the cgroup in which a sandbox's launcher is born, on version 2 (machine rule 11).

/** Version 2 lets a cgroup have processes or controlled children, not both. So its processes move into this child. */
export const SERVER_LEAF = "s3cfs-server";

const unitAnswers = new Map<string, boolean>();

/** Root can write to any cgroup, but under systemd all belong to that unless it has given them away. */
export function isDelegated(folder: string, hasSystemd: boolean = existsSync("/run/systemd/system")): boolean {
  if (!hasSystemd) return true;
  const uid = process.geteuid?.();
  if (uid !== 0 && quietly(() => statSync(folder).uid) !== uid) return false;
  // A user owns every cgroup of their own systemd, delegated or not.
  if (uid !== 0 && unitsOf(folder).length < 2) return true;
  // The top of what is mounted, which has a type unless it is the machine's: the root of a cgroup namespace.
  if (!existsSync(join(folder, "../cgroup.procs"))) return existsSync(join(folder, "cgroup.type"));
  if (!unitAnswers.has(folder)) unitAnswers.set(folder, isMarked(folder));
  return unitAnswers.get(folder) === true;
}

/** Whether the server ends with any process that the kernel kills for memory in this cgroup. */
export function diesTogether(cgroup: Cgroup): boolean {
  if (cgroup.version === 1) return false;
  if (lineage(cgroup).some(({ folder }) => readText(join(folder, "memory.oom.group")).trim() === "1")) return true;
  // By default systemd then stops the service, unless it has `Delegate=yes`.
  return cgroup.folder.endsWith(".service") && !isDelegated(cgroup.folder);
}

/** One, or under a user's systemd two. */
function unitsOf(folder: string): string[] {
  return folder.split("/").filter((name) => /\.(?:service|scope)$/.test(name));
}

/** The mark is an extended attribute, which neither runtime can read. So systemd is asked. */
function isMarked(folder: string): boolean {
  const units = unitsOf(folder);
  const [unit, systemctl] = [units.at(-1), findProgram("systemctl")];
  if (!unit || !systemctl) return false;
  const args = [...(units.length > 1 ? ["--user"] : []), "show", "--property=Delegate", "--", unit];
  const said = quietly(() => execFileSync(systemctl, args, { encoding: "utf8", stdio: "pipe", timeout: 5000 }));
  return said?.trim() === "Delegate=yes";
}

/** Lets the children of a cgroup have `controller`. */
export function enable(parent: string, controller: Controller): void {
  const lists = (file: string): boolean => readText(join(parent, file)).split(/\s/).includes(controller);
  if (lists("cgroup.subtree_control")) return;
  if (!lists("cgroup.controllers")) throw new Error(`'${parent}' has not been given the ${controller} controller`);
  const members = (): string[] => readText(join(parent, "cgroup.procs")).match(/\d+/g) ?? [];
  const pids = members();
  // The machine's top cgroup, which has no type, may have both.
  if (pids.length > 0 && existsSync(join(parent, "cgroup.type"))) {
    // One that has ended since is no stranger.
    if (pids.some((pid) => !isOwn(Number(pid)) && members().includes(pid))) {
      throw new Error(`'${parent}' holds processes that the server has not started`);
    }
    mkdirSync(join(parent, SERVER_LEAF), { recursive: true });
    // One may have ended since. If one cannot be moved, the next step fails.
    for (const pid of pids) quietly(() => writeFileSync(join(parent, SERVER_LEAF, "cgroup.procs"), pid));
  }
  writeFileSync(join(parent, "cgroup.subtree_control"), `+${controller}`);
}

/** This process, or a descendant. */
function isOwn(pid: number): boolean {
  if (pid === process.pid) return true;
  const stat = readText(`/proc/${pid}/stat`);
  const parent = Number(stat.slice(stat.lastIndexOf(")") + 2).split(" ")[1]);
  return parent > 0 && isOwn(parent);
}
