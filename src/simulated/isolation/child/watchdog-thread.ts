import { writeSync } from "node:fs";
import { parentPort, workerData } from "node:worker_threads";

// The thread of a `Watchdog`. It imports nothing of the package, since every interpreter waits for it to load.

export interface WatchdogData {
  /** The most resident memory that the process may have, in KiB. It is 0 between commands. */
  limit: Int32Array;
  /** The server's process id. */
  server: number;
  /** Written on stderr before a kill for memory, so that the server can name the cause. */
  overMemoryLine: string;
}

const CHECK_MS = 10;

const { limit, server, overMemoryLine } = workerData as WatchdogData;
parentPort?.postMessage("started");

for (;;) {
  Atomics.wait(limit, 0, 0);
  const most = Atomics.load(limit, 0);
  Atomics.wait(limit, 0, most, CHECK_MS);
  const isOver = most > 0 && process.memoryUsage.rss() / 1024 > most && Atomics.load(limit, 0) === most;
  if (isOver) writeSync(2, `${overMemoryLine}\n`);
  if (isOver || process.ppid !== server) process.kill(process.pid, "SIGKILL");
}
