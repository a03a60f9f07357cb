import { setTimeout as sleep } from "node:timers/promises";
import { logCaught, logging } from "../../debug.ts";
import { DiskMeter, type MeteredFolders } from "../../host/disk-meter.ts";
import { removedBytes } from "./samples.ts";

const TICK_MS = 250;

/** The kernel keeps the other limits while no server runs, but only a watcher keeps the one on disk. Returns its stop. */
export function watchDisk(folders: MeteredFolders, asked: number | undefined, onMet: () => Promise<void>): () => void {
  const stopped = new AbortController();
  const { signal } = stopped;
  const meter = new DiskMeter(folders, asked, () => removedBytes(folders.writable));
  const hasOutgrown = (): Promise<boolean> => meter.hasOutgrown(false, signal).catch(logging(() => false));
  const watch = async (): Promise<void> => {
    // The first walk only says how things stand.
    for (let isFirst = true; ; isFirst = false) {
      await sleep(TICK_MS, undefined, { signal, ref: false });
      if ((await hasOutgrown()) && !isFirst && !signal.aborted) await onMet().catch(logCaught);
    }
  };
  watch().catch(logCaught);
  return () => stopped.abort();
}
