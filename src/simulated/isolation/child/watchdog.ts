import { Worker } from "node:worker_threads";
import { OVER_MEMORY } from "../protocol.ts";

const CHECK_MS = 10;

// Text, so that it needs no file of its own. The limit is in KiB, and 0 between commands.
const THREAD = `
  const { workerData: { limit, server } } = require("node:worker_threads");
  const { writeSync } = require("node:fs");
  for (;;) {
    Atomics.wait(limit, 0, 0);
    const most = Atomics.load(limit, 0);
    Atomics.wait(limit, 0, most, ${CHECK_MS});
    const over = most > 0 && process.memoryUsage.rss() / 1024 > most && Atomics.load(limit, 0) === most;
    if (over) writeSync(2, "${OVER_MEMORY}\\n");
    if (over || process.ppid !== server) process.kill(process.pid, "SIGKILL");
  }`;

/**
 * A thread that kills this process when a command has used too much memory, or the server has died. Neither runtime
 * can cap buffers, and a command may never let the main thread look.
 */
export class Watchdog {
  readonly started: Promise<unknown>;
  readonly #limit = new Int32Array(new SharedArrayBuffer(4));

  constructor(server: number) {
    const thread = new Worker(THREAD, { eval: true, workerData: { limit: this.#limit, server } });
    this.started = new Promise((resolve) => thread.once("online", resolve));
  }

  /** Lets the process grow by `bytes`. */
  watch(bytes: number): void {
    Atomics.store(this.#limit, 0, Math.min((process.memoryUsage.rss() + bytes) / 1024, 2 ** 31 - 1));
    Atomics.notify(this.#limit, 0);
  }

  rest(): void {
    Atomics.store(this.#limit, 0, 0);
  }
}
