import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { readdirSync, readFileSync } from "node:fs";
import { basename } from "node:path";
import type { Readable, Writable } from "node:stream";
import { logCaught, quietly } from "../../debug.ts";
import { FsError } from "../../errors.ts";
import { lastWords, letGo } from "../../host/dial.ts";
import { SYSTEM_PATH, systemTool } from "../../host/find-program.ts";
import { identify } from "../../host/process-identity.ts";
import { CLEARED, HIDDEN, type SandboxRecord, writeRecord } from "../../host/sandbox-record.ts";
import { READY } from "../../supervisor/protocol/launch.ts";
import { safeText } from "../../supervisor/protocol/wire-error.ts";
import { type Layout, quote } from "./layout.ts";
import { makeMountPoints } from "./mount-points.ts";
import { hostProvider } from "./registry.ts";
import { NO_RUNTIME, RUNTIME_CURE } from "./runtime.ts";
import { SCOPE_CURE, type Scope, scopeFor } from "./scope.ts";
import type { SandboxPlan, SandboxSpec } from "./types.ts";

/** An engine may have to pull an image first. */
const START_MS = 10 * 60_000;
const O_CLOEXEC = 0o2000000;

type Launcher = ChildProcess & { stdin: Writable; stdout: Readable; stderr: Readable };

export interface Started {
  record: SandboxRecord;
  /** The launcher has ended. */
  exited: Promise<unknown>;
}

/** Resolves once the supervisor listens. After a failure, the caller clears the folder. */
export async function startSandbox(
  { spec, plan, layout }: { spec: SandboxSpec; plan: SandboxPlan; layout: Layout },
  names: Pick<SandboxRecord, "type" | "shape" | "prefix" | "driver">,
): Promise<Started> {
  const { PROGRAM, VERSION } = await import("./supervisor-program.js");
  const { folder } = spec;
  const provider = hostProvider(names.type);
  // Among the host's processes, guests outlive a supervisor that is killed. A second one ends them.
  const clean = provider.confines ? undefined : layout.command(plan.start, "clean");
  const kills = present(clean, plan.kill);
  const variables = Object.keys(plan.hostEnv ?? {});
  const record: SandboxRecord = { ...names, version: VERSION, address: layout.address, kills, variables };
  layout.write(PROGRAM);
  writeRecord(folder, record);
  makeMountPoints(spec, provider.reservedPaths(spec.options));
  await plan.prepare?.();

  const scope = await scopeFor(spec.id);
  const launcher = spawnLauncher(folder, scope, plan.hostEnv);
  await once(launcher, "spawn");
  const exited = new Promise((resolve) => launcher.on("error", logCaught).once("exit", resolve));
  const complaint = lastWords(launcher.stderr);
  launcher.stdin.on("error", logCaught);
  let isPlaced = false;
  try {
    const pid = launcher.pid as number;
    record.launcher = identify(pid);
    // First, so that nothing runs of which there is no record.
    writeRecord(folder, record);
    isPlaced = !scope || (await entersScope(launcher, scope, plan.hostEnv, exited));
    if (isPlaced) {
      const cgroups = plan.cgroups?.({ pid, hasScope: scope !== undefined });
      if (cgroups) {
        kills.push(cgroups.kill);
        writeRecord(folder, record);
      }
      layout.writeLaunch({ ...layout.config(names.prefix), cgroups: cgroups?.guests }, VERSION);
      const start = layout.command([...(cgroups?.prefix ?? []), ...plan.start], "serve");
      launcher.stdin.write(launcherLine(start, clean, present(plan.kill, cgroups?.kill)));
    }
  } finally {
    launcher.stdin.end();
  }
  const isReady = isPlaced && (await untilReady(launcher.stdout, exited));
  launcher.unref();
  letGo(launcher.stdin, launcher.stdout, launcher.stderr);
  if (isReady) return { record, exited };

  const stderr = await complaint();
  const reason =
    stderr
      .split("\n")
      .map((line) => safeText(line))
      .join("\n") || "it gave no reason";
  const cure = stderr.includes(NO_RUNTIME) ? RUNTIME_CURE : plan.cure?.(stderr);
  throw new FsError("ENOTSUP", `the provider ${names.type} cannot start a sandbox: ${reason}`, {
    cure: isPlaced ? cure : SCOPE_CURE,
  });
}

function present(...lines: (string[] | undefined)[]): string[][] {
  return lines.filter((words): words is string[] => Boolean(words?.length));
}

/** The shell answers once systemd has moved it. It first drops the variables that it has for the scope's sake alone. */
function entersScope(
  launcher: Launcher,
  scope: Scope,
  hostEnv: Record<string, string> | undefined,
  exited: Promise<unknown>,
): Promise<boolean> {
  const restored = ["INVOCATION_ID", ...Object.keys(scope.env)].map((name) => {
    const value = hostEnv?.[name];
    return value === undefined ? `unset ${name}` : `${name}=${quote(value)}`;
  });
  launcher.stdin.write(`${restored.join("; ")}; echo ${READY}\n`);
  return untilReady(launcher.stdout, exited);
}

/**
 * The launcher is a shell that runs `start`, then what ends the sandbox, and then kills its own process group, all with
 * no server. It reads this line from stdin, so that its own command line holds no word for `pkill -f` to match.
 */
function launcherLine(start: string[], clean: string[] | undefined, kills: string[][]): string {
  const run = (words: string[] | undefined): string =>
    words?.length ? `(cd / && exec ${words.map(quote).join(" ")})` : ":";
  const after = ["exec </dev/null >/dev/null 2>&1", `[ $code = 0 ] || ${run(clean)}`, ...kills.map(run)].join("; ");
  const leave = `[ ! -d ${HIDDEN} ] || chmod 700 ${HIDDEN}; true >${CLEARED}; kill -s KILL 0`;
  // Its own stdin is a socket, on which `bash -c` would read a .bashrc.
  return `{ trap : HUP INT PIPE TERM; : | ${run(start)}; code=$?; ${after}; ${leave}; }\n`;
}

/**
 * None of its descriptors is a file of the host, not even /dev/null: a guest reaches the supervisor's through /proc, and
 * under a root server could change their modes.
 */
function spawnLauncher(
  folder: string,
  scope: Scope | undefined,
  hostEnv: Record<string, string> | undefined,
): Launcher {
  const stdio: ("pipe" | "ignore")[] = ["pipe", "pipe", "pipe"];
  for (const fd of inheritedDescriptors()) {
    while (stdio.length <= fd) stdio.push("ignore");
    if (stdio[fd] === "ignore") stdio[fd] = "pipe";
  }
  const env = { PATH: SYSTEM_PATH, ...hostEnv, ...scope?.env };
  const [program = "", ...args] = [...(scope?.prefix ?? []), systemTool("sh")];
  const launcher = spawn(program, args, { argv0: basename(program), stdio, env, cwd: folder, detached: true });
  for (const unused of launcher.stdio?.slice(3) ?? []) unused?.destroy();
  return launcher as Launcher;
}

let inherited: number[] | undefined;

/** Node passes on some of those that the server itself was started with. Bun closes them. */
function inheritedDescriptors(): number[] {
  const flagsOf = (fd: number): string =>
    /^flags:\s*(\d+)/m.exec(readFileSync(`/proc/self/fdinfo/${fd}`, "latin1"))?.[1] ?? "";
  const passes = (fd: number): boolean => quietly(() => (Number.parseInt(flagsOf(fd), 8) & O_CLOEXEC) === 0) ?? false;
  if (process.platform !== "linux" || process.versions.bun) return [];
  inherited ??= readdirSync("/proc/self/fd").map(Number).filter(passes);
  return inherited;
}

function untilReady(stdout: Readable, exited: Promise<unknown>): Promise<boolean> {
  const { promise, resolve } = Promise.withResolvers<boolean>();
  const timer = setTimeout(resolve, START_MS, false);
  let seen = "";
  stdout.on("error", logCaught).on("data", (bytes: Buffer) => {
    seen = seen.slice(-READY.length) + bytes.toString("latin1");
    if (seen.includes(READY)) resolve(true);
  });
  void exited.then(() => resolve(false));
  return promise.finally(() => clearTimeout(timer));
}
