import { randomInt } from "node:crypto";
import { existsSync, mkdirSync, readdirSync, readFileSync, readlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished } from "vitest";
import { readRecord } from "../../src/host/sandbox-record.ts";
import { checkProvider } from "../../src/machines/sandbox/options.ts";
import { Sandbox, type SandboxJob, type SandboxSetup } from "../../src/machines/sandbox/sandbox.ts";
import type { ProviderConfig } from "../../src/machines/sandbox/types.ts";
import { tempDir } from "../support/temp.ts";

export function newSetup(provider: string | ProviderConfig, more: Partial<SandboxSetup> = {}): SandboxSetup {
  const home = tempDir();
  const root = join(home, "root");
  for (const path of ["workspace", "tmp", "home/user"]) mkdirSync(join(root, path), { recursive: true });
  return { config: checkProvider(provider), root, folder: join(home, "sandbox"), state: join(home, "state"), ...more };
}

/** A sandbox that ends with the test. */
export async function open(setup: SandboxSetup) {
  const sandbox = await Sandbox.open(setup);
  onTestFinished(() => sandbox.stop());

  const start = (command: string | string[], job: Partial<SandboxJob> = {}) => {
    const chunks = { stdout: [] as Uint8Array[], stderr: [] as Uint8Array[] };
    const onOutput: SandboxJob["onOutput"] = (stream, bytes) => void chunks[stream].push(bytes);
    const running = sandbox.run({ command, cwd: "/workspace", env: {}, onOutput, ...job });
    const text = (stream: "stdout" | "stderr") => Buffer.concat(chunks[stream]).toString();
    return {
      ...running,
      bytes: () => Buffer.concat(chunks.stdout),
      printed: (wanted: string) => until(() => text("stdout").includes(wanted)),
      result: async () => ({ ...(await running.ended), stdout: text("stdout"), stderr: text("stderr") }),
    };
  };
  const run = (command: string | string[], job?: Partial<SandboxJob>) => start(command, job).result();
  const out = async (command: string, job?: Partial<SandboxJob>) => (await run(command, job)).stdout;
  return { sandbox, start, run, out, workspace: join(setup.root, "workspace") };
}

export async function until(holds: () => unknown): Promise<void> {
  await expect.poll(async () => Boolean(await holds()), { timeout: 60_000, interval: 20 }).toBe(true);
}

/** A `sleep` that no other process on the host resembles. It ends by itself, should a test fail. */
export function sleeper() {
  const command = `sleep 300.${randomInt(1e9)}`;
  return { command, count: () => hostProcesses().filter(({ args }) => args === command).length };
}

export function hostProcesses(): { pid: number; parent: number; args: string }[] {
  return readdirSync("/proc").flatMap((pid) => {
    try {
      const args = readFileSync(`/proc/${Number(pid)}/cmdline`, "utf8").replaceAll("\0", " ");
      const parent = Number(/^PPid:\s*(\d+)/m.exec(readFileSync(`/proc/${pid}/status`, "utf8"))?.[1]);
      return [{ pid: Number(pid), parent, args: args.trim() }];
    } catch {
      return [];
    }
  });
}

function cwdOf(pid: number): string {
  try {
    return readlinkSync(`/proc/${pid}/cwd`);
  } catch {
    return "";
  }
}

/** An engine names a path in its sandbox's `home`. A launcher, and a supervisor that is not confined, stand in one. */
export function processesNaming(path: string): string[] {
  return hostProcesses().flatMap(({ pid, args }) => (args.includes(path) || cwdOf(pid).includes(path) ? [args] : []));
}

/** The process that the launcher of this sandbox has started: its engine, or under `local` its supervisor. */
export function enginePid({ folder }: Pick<SandboxSetup, "folder">): number {
  const launcher = readRecord(folder)?.launcher?.pid;
  const engine = hostProcesses().find(({ parent }) => parent === launcher);
  if (!engine) throw new Error("the sandbox has no engine");
  return engine.pid;
}

export async function expectNothingLeft({ folder }: SandboxSetup): Promise<void> {
  await expect.poll(() => processesNaming(folder), { timeout: 30_000 }).toEqual([]);
  expect(existsSync(folder)).toBe(false);
}

/** Of the sandbox that runs on the checkout in `home`, where the host's /proc shows it. */
export function supervisorPid(home: string): number {
  const all = hostProcesses();
  const family = [readRecord(join(home, "sandbox"))?.launcher?.pid];
  for (const pid of family) family.push(...all.filter(({ parent }) => parent === pid).map((child) => child.pid));
  const found = family.find(
    (pid) => Number(/^Threads:\s*(\d+)/m.exec(readFileSync(`/proc/${pid}/status`, "utf8"))?.[1]) > 1,
  );
  if (!found) throw new Error("the sandbox has no supervisor");
  return found;
}
