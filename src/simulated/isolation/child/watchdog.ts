import { once } from "node:events";
import { Worker } from "node:worker_threads";
import { ownProgram } from "../../../own-program.ts";
import { OVER_MEMORY } from "../protocol.ts";
import type { WatchdogData } from "./watchdog-thread.ts";

/**
 * A thread that kills this process when a command has used too much memory, or the server has died. Neither runtime
 * can cap buffers, and a command may never let the main thread look.
 */
export class Watchdog {
  readonly started: Promise<unknown>;
  readonly #limit = new Int32Array(new SharedArrayBuffer(4));

  constructor(server: number) {
    const program = ownProgram("s3cfs-watchdog.js", "simulated/isolation/child/watchdog-thread.ts");
    if (!program) throw new Error("s3cfs-watchdog.js is missing beside the interpreter; reinstall s3-bun-cached-fs");
    const workerData: WatchdogData = { limit: this.#limit, server, overMemoryLine: OVER_MEMORY };
    this.started = once(new Worker(program, { workerData }), "message");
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
