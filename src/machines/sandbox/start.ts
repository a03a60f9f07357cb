import { spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, openSync } from "node:fs";
import { mkdir, readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { FsError } from "../../errors.ts";
import { makeFifos, openFifo } from "../../host/fifo.ts";
import { SYSTEM_PATH, systemTool } from "../../host/find-program.ts";
import type { SandboxRecord } from "../../host/stop-processes.ts";
import { Supervisor, sandboxGone } from "../../host/supervisor.ts";
import { makeMountPoints } from "./mount-points.ts";
import { sandboxProvider } from "./registry.ts";
import { COMMAND_SCRIPT } from "./scripts/command.ts";
import { GUARD_SCRIPT } from "./scripts/guard.ts";
import { SUPERVISOR_SCRIPT } from "./scripts/supervisor.ts";
import type { SandboxPlan, SandboxSpec } from "./types.ts";

/** An engine may have to pull an image first. */
const START_MS = 10 * 60_000;

/** Resolves once the supervisor has answered from inside. After a failure, the caller clears the folder. */
export async function startSandbox(spec: SandboxSpec, plan: SandboxPlan, record: SandboxRecord): Promise<Supervisor> {
  const { folder, shared } = spec;
  const provider = sandboxProvider(record.type);
  const place = provider.confines ? "confined" : "host";
  const start = [...plan.start, `${plan.shared}/supervisor`, place, record.prefix, plan.shared];
  // Among the host's processes, guests outlive a supervisor that is killed. A second one, with no input, ends them.
  const kill = plan.kill ?? (provider.confines ? [] : start);
  const stored: SandboxRecord = { ...record, kill, variables: Object.keys(plan.hostEnv ?? {}) };
  await mkdir(shared, { recursive: true, mode: 0o700 });
  await Promise.all([
    writeFile(join(folder, "sandbox.json"), JSON.stringify(stored)),
    writeFile(join(folder, "guard"), GUARD_SCRIPT),
    writeFile(join(shared, "supervisor"), SUPERVISOR_SCRIPT),
    writeFile(join(shared, "command"), COMMAND_SCRIPT),
  ]);
  await makeFifos(["hold", "requests", "replies"].map((name) => join(folder, name)));
  makeMountPoints(spec.root, [...provider.reservedPaths(spec.options), ...spec.binds.map(({ path }) => path)]);
  await plan.prepare?.();

  const supervisor = await runGuard(folder, start, kill, plan.hostEnv);
  if ((await supervisor.askWithin(START_MS, "ping")) !== undefined) return supervisor;

  await sandboxGone(folder);
  const stderr = (await readFile(join(folder, "stderr"), "utf8")).trim().slice(-4096);
  throw new FsError("ENOTSUP", `the provider ${record.type} cannot start a sandbox: ${stderr || "it gave no reason"}`, {
    cure: plan.cure?.(stderr),
  });
}

async function runGuard(
  folder: string,
  start: string[],
  kill: string[],
  env: Record<string, string> | undefined,
): Promise<Supervisor> {
  const at = (name: string): string => join(folder, name);
  const fds: number[] = [];
  try {
    fds.push(openFifo(at("requests"), "child reads"));
    fds.push(openFifo(at("replies"), "both"));
    fds.push(openSync(at("stderr"), "w"));
    fds.push(openFifo(at("hold"), "child reads"));
    const supervisor = Supervisor.reach(folder) as Supervisor;
    try {
      const args = [at("guard"), `${kill.length}`, ...kill, ...start];
      const options = { stdio: fds, env: { PATH: SYSTEM_PATH, ...env }, cwd: "/", detached: true };
      const guard = spawn(systemTool("sh"), args, options);
      await once(guard, "spawn");
      guard.unref();
      return supervisor;
    } catch (error) {
      supervisor.release();
      throw error;
    }
  } finally {
    for (const fd of fds) closeSync(fd);
  }
}
