import { randomInt, randomUUID } from "node:crypto";
import { mkdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { JobClient, type SpawnedJob } from "../../src/machines/sandbox/job-client.ts";
import { jobControl } from "../../src/machines/sandbox/job-control.ts";
import { SpawnedFiles } from "../../src/machines/sandbox/spawned-files.ts";
import type { SupervisorConfig } from "../../src/supervisor/config.ts";
import { Jobs } from "../../src/supervisor/processes/jobs.ts";
import { connectInProcess } from "../../src/supervisor/protocol/in-process.ts";
import { logOf } from "../sandbox/jobs.ts";
import { until } from "../sandbox/rig.ts";
import { tempDir } from "../support/temp.ts";

export function newConfig(more: Partial<SupervisorConfig> = {}): SupervisorConfig {
  const home = tempDir();
  const [root, drafts, state] = ["root", "drafts", "state"].map((name) => join(home, name)) as [string, string, string];
  mkdirSync(root);
  return { confined: false, root, drafts, state, prefix: `${randomInt(1e8, 9e8)}`, ...more };
}

/** The jobs of a supervisor that is not confined, in this process, so that a test can hold a pause open. */
export function jobsRig(more: Partial<SupervisorConfig> = {}) {
  const config = newConfig(more);
  const jobs = new Jobs(config);
  onTestFinished(() => jobs.killAll());
  const peer = connectInProcess(jobs.handlers);
  const client = new JobClient(peer, {
    type: "test",
    envLayers: () => [],
    pathOf: () => config.root,
    admit: async () => ({ rlimits: {}, leave: async () => ({ notices: "", failed: false }) }),
    admitSpawned: async () => ({}),
    isAlive: () => true,
    isEnding: () => false,
    mayBePaused: () => false,
    halt: async () => {},
  });
  const spawn = async (command: string | string[], more: Partial<SpawnedJob> = {}) => {
    const id = randomUUID();
    await client.spawn({ id, command, cwd: "/", env: {}, notices: "", ...more });
    const files = new SpawnedFiles(config.state, id);
    const stdout = async () => (await logOf(files)).stdout;
    const printed = async (wanted: RegExp) => {
      await until(async () => wanted.test(await stdout()));
      return wanted.exec(await stdout())?.[1] as string;
    };
    return { ...jobControl(peer, id), id, files, stdout, printed };
  };
  return { config, jobs, client, spawn, at: (name: string) => join(config.root, name) };
}

/**
 * "gone" for one that has only to be reaped, too. "S" for any that is free to run: a sleeper wakes for a moment when its
 * child stops or ends.
 */
export function stateOf(pid: number | string): string {
  try {
    return /\) ([^ZX])/.exec(readFileSync(`/proc/${pid}/stat`, "utf8"))?.[1]?.replace("R", "S") ?? "gone";
  } catch {
    return "gone";
  }
}
