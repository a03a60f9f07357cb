import { readFileSync, statSync, utimesSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { logging, quietly } from "../../../debug.ts";
import { systemRuntime } from "../../../runtime.ts";
import { postNotice } from "../notices.ts";
import { DiskMeter } from "./disk-meter.ts";

// The kernel keeps the other limits while no server runs, but only a watcher keeps the one on disk. So a server's watch
// touches a file, and the keeper of each spawned process takes over when that has stopped.

export interface DiskOrders {
  folders: [string, ...string[]];
  asked: number | undefined;
  notice: string;
}

const FILE = "disk.json";
const TICK_MS = 250;
const UNATTENDED_MS = 1500;

export function leaveDiskOrders(folder: string, orders: DiskOrders): void {
  writeFileSync(join(folder, FILE), JSON.stringify(orders));
}

export function noteAttended(folder: string): void {
  const now = new Date(systemRuntime.now());
  quietly(() => utimesSync(join(folder, FILE), now, now));
}

/** Calls `onMet` if the files outgrow their limit while no server watches the sandbox in `folder`. Returns its stop. */
export function watchUnattended(folder: string, onMet: () => void): () => void {
  const file = join(folder, FILE);
  const orders: DiskOrders | undefined = quietly(() => JSON.parse(readFileSync(file, "utf8")));
  if (!orders) return () => {};
  const stopped = new AbortController();
  let meter: DiskMeter | undefined;
  const tick = async (): Promise<void> => {
    const isFirst = !meter;
    const isAttended = systemRuntime.now() - (quietly(() => statSync(file).mtimeMs) ?? 0) < UNATTENDED_MS;
    meter = isAttended ? undefined : (meter ?? new DiskMeter(orders.folders, orders.asked));
    const hasOutgrown = await meter?.hasOutgrown(false, stopped.signal).catch(logging(() => false));
    if (stopped.signal.aborted) return;
    // The first walk only says how things stand.
    if (hasOutgrown && !isFirst) {
      postNotice(folder, orders.notice);
      onMet();
    }
    tickSoon();
  };
  const tickSoon = (): void => void systemRuntime.after(TICK_MS, () => void tick(), { background: true });
  tickSoon();
  return () => stopped.abort();
}
