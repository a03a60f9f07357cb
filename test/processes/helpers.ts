import { existsSync, readdirSync } from "node:fs";
import { dirname, join } from "node:path";
import { onTestFinished } from "vitest";
import { stopProcessesIn } from "../../src/host/stop-processes.ts";
import type { S3CachedFs } from "../../src/index.ts";
import type { LogOptions, WorkspaceProcess } from "../../src/shell/index.ts";
import { rig } from "../checkout/rig.ts";
import { supervisorPid } from "../sandbox/rig.ts";
import { startChild } from "../support/child.ts";

/** In a script: waits until the file `/workspace/<name>` exists. */
export const gate = (name: string) => `until [ -e ${name} ]; do sleep 0.03; done`;

/** A shell's standard folders are not stored until they hold something. */
export const write = (fs: S3CachedFs, path: string, data: string) =>
  fs.batch(async (batch) => {
    await batch.mkdir(dirname(path), { recursive: true });
    await batch.writeFile(path, data);
  });

export async function output(process: WorkspaceProcess, options?: LogOptions) {
  const all = { stdout: "", stderr: "" };
  for await (const { stream, text } of process.logs(options)) all[stream] += text;
  return all;
}

/** Follows the log until it holds `wanted`, and returns the cursor there. */
export async function printed(process: WorkspaceProcess, wanted: string): Promise<string> {
  let all = "";
  for await (const { text, cursor } of process.logs({ follow: true })) {
    all += text;
    if (all.includes(wanted)) return cursor;
  }
  throw new Error(`it ended without printing ${wanted}: ${all}`);
}

/** A checkout's rig, with servers in processes of their own, and no detached process left after the test. */
export function site(type: string, provider = {}) {
  const base = rig(type);
  onTestFinished(async () => {
    for (const home of existsSync(base.checkoutRoot) ? base.homes() : []) await stopProcessesIn(home);
  });
  const cacheRoot = join(base.top, "servers-cache");
  const directory = join(base.top, "store");
  const entryOf = () => {
    const journal = join(base.homes()[0], "journal");
    return join(journal, readdirSync(journal).find((name) => name.length === 64) as string);
  };
  return {
    ...base,
    directory,
    /** The next server on this machine. */
    next: (config = {}) =>
      base.open({
        store: undefined,
        directory,
        ...config,
        provider: { ...provider, ...config.provider },
        manager: { cacheRoot, ...config.manager },
      }),
    /** One on another machine. */
    otherMachine: () =>
      base.manager({ checkoutRoot: join(base.top, "elsewhere") }).mount({ directory, leaseWaitMs: 30_000 }),
    /** Takes these steps in a server of its own, and resolves with the ids of what it spawned. See server-process.ts. */
    async server(steps: object[]) {
      const input = {
        manager: { cacheRoot, checkoutRoot: base.checkoutRoot },
        directory,
        provider: { type, ...provider },
        steps,
      };
      const child = startChild(join(import.meta.dirname, "server-process.ts"), input);
      onTestFinished(() => child.kill());
      await child.printed(1);
      return { ...child, ids: JSON.parse(child.lines[0] as string) as string[] };
    },
    /** The folder of the journal's only process. */
    entryOf,
    supervisorPid: () => supervisorPid(base.homes()[0]),
  };
}
