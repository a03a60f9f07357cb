import { readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { vi } from "vitest";
import { site } from "../../processes/helpers.ts";
import { supervisorPid } from "../../sandbox/rig.ts";

export const NEVER = { autosaveMs: 1e9 };
export const soon = (check) => vi.waitFor(check, { timeout: 60_000, interval: 10 });

/** In a script: waits until the test has called `release(name)`, through a local path that no commit has. */
export const held = (name: string) => `until [ -e ~/.cache/${name} ]; do sleep 0.01; done`;
/** In a script: lets `reached(name)` resolve. */
export const reach = (name: string) => `: > ~/.cache/${name}`;

/** A workspace whose sandbox is running, and whose `onError` is kept. */
export async function machine(type: string, { provider = {}, manager = {}, ...config } = {}) {
  const here = site(type);
  const errors = [];
  const onError = (error, { task }) => void errors.push(`${task} ${error.message}`);
  const session = await here.open({ ...config, provider: { ...NEVER, ...provider }, manager: { onError, ...manager } });
  await session.sh("mkdir -p ~/.cache; touch seed");
  const [home] = here.homes();
  const onDisk = (path: string) => join(home, "root", path);
  return {
    ...session,
    here,
    home,
    errors,
    onDisk,
    release: (name: string) => writeFileSync(onDisk(`/home/user/.cache/${name}`), ""),
    reached: (name: string) => soon(() => statSync(onDisk(`/home/user/.cache/${name}`))),
    /** What the supervisor has read so far, from files and from its socket. */
    bytesRead: () => Number(/^rchar: (\d+)/.exec(readFileSync(`/proc/${supervisorPid(home)}/io`, "utf8"))[1]),
    /** Writes from another machine, once the lease has lapsed. */
    async elsewhere(work) {
      const other = await here.stored({ mode: "readwrite", leaseWaitMs: 60_000 });
      await work(other);
      await other.close();
    },
  };
}

/** A command for `python3`. The lines hold no double quote. */
export const python = (...lines: string[]) => `/usr/bin/python3 -c "${lines.join("\n")}"`;
