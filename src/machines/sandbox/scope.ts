// Under systemd, each sandbox stands in a transient scope of its own. In the server's unit it would end with a restart,
// its running out of memory would stop that unit, and a `daemon-reload` would clear its limits.

import { execFile } from "node:child_process";
import { randomBytes } from "node:crypto";
import { existsSync, readlinkSync, statSync } from "node:fs";
import { promisify } from "node:util";
import { logging, quietly } from "../../debug.ts";
import { findProgram, SYSTEM_PATH, systemTool } from "../../host/find-program.ts";
import { readText } from "./limits/cgroup-files.ts";

/** All sandboxes stand in it, so an operator can list, bound or stop them together. */
const SLICE = "s3cfs.slice";
const PROBE_MS = 60_000;
/** Linux gives its first PID namespace this fixed number. */
const FIRST_PID_NAMESPACE = "pid:[4026531836]";

export const SCOPE_CURE =
  "see that systemd answers the server's user: `systemd-run --scope true`, with `--user` unless root";

export interface Scope {
  /** Goes before a command line, which then runs with the same pid and descriptors, in the scope. */
  prefix: string[];
  /** What `prefix` needs among its variables. */
  env: Record<string, string>;
}

/** By the manager's socket. Only a success is kept, since a user's manager may start after the server. */
const probes = new Map<string, Promise<boolean>>();

/** A new scope whose name begins with `s3cfs-NAME`. Undefined where this process can have none. */
export async function scopeFor(name: string): Promise<Scope | undefined> {
  const manager = findManager();
  const program = manager && findProgram("systemd-run", SYSTEM_PATH);
  if (!manager || !program) return undefined;
  const scope = (unit: string): Scope => ({
    prefix: [
      ...[program, ...manager.flags, "--scope", "--quiet", "--collect", "--no-ask-password", `--slice=${SLICE}`],
      // The last scope of this name may not have been collected yet.
      `--unit=s3cfs-${unit}-${randomBytes(4).toString("hex")}`,
      // Else the description is the command line. The default TasksMax may be lower than the sandbox's own limit.
      ...["--description=s3cfs sandbox", "--property=Delegate=yes", "--property=TasksMax=infinity", "--"],
    ],
    env: manager.env,
  });
  const probe = probes.get(manager.socket) ?? works(scope("probe"));
  probes.set(manager.socket, probe);
  if (await probe) return scope(name);
  probes.delete(manager.socket);
  return undefined;
}

/** The system's for root, and otherwise the user's own. */
function findManager(): { socket: string; flags: string[]; env: Record<string, string> } | undefined {
  if (!existsSync("/run/systemd/system") || !sharesPidsWithSystemd()) return undefined;
  const uid = process.geteuid?.();
  if (uid === 0) return { socket: "/run/systemd/private", flags: [], env: {} };
  const folder = `/run/user/${uid}`;
  const socket = `${folder}/systemd/private`;
  if (quietly(() => statSync(socket).uid) !== uid) return undefined;
  const env = { XDG_RUNTIME_DIR: folder, DBUS_SESSION_BUS_ADDRESS: `unix:path=${folder}/bus` };
  return { socket, flags: ["--user"], env };
}

/** From another PID namespace, systemd-run would name its own pid, which to systemd is some other process's. */
function sharesPidsWithSystemd(): boolean {
  if (quietly(() => readlinkSync("/proc/self/ns/pid")) === FIRST_PID_NAMESPACE) return true;
  return readText("/proc/1/comm") === "systemd\n" && quietly(() => readlinkSync("/proc/self")) === `${process.pid}`;
}

function works({ prefix: [program = "", ...args], env }: Scope): Promise<boolean> {
  return promisify(execFile)(program, [...args, systemTool("true")], { env, cwd: "/", timeout: PROBE_MS }).then(
    () => true,
    logging(() => false),
  );
}
