// A program of its own, one for each spawned process, which outlives the server. It holds the sandbox, keeps the log
// and the deadline, passes signals on, and records the exit. start-keeper.ts gives it its orders and its descriptors.
import { closeSync, writeSync } from "node:fs";
import { json } from "node:stream/consumers";
import { StringDecoder } from "node:string_decoder";
import { logCaught } from "../../debug.ts";
import { openFifo, readFifo } from "../../host/fifo.ts";
import { STOP_GRACE_MS, Supervisor } from "../../host/supervisor.ts";
import { sleep, systemRuntime } from "../../runtime.ts";
import { watchUnattended } from "../sandbox/limits/unattended.ts";
import { followNotices } from "../sandbox/notices.ts";
import { exchange, type Outcome } from "../sandbox/pipes.ts";
import { type ExitRecord, JournalEntry } from "./entry.ts";
import { LogWriter } from "./log.ts";
import type { KeeperOrders } from "./start-keeper.ts";

type StopReason = "stop" | "abort" | "timeout";

/** How long a sandbox may take to be seen dead, after the processes in it are. */
const DYING_MS = 1500;

class Keeper {
  readonly #orders: KeeperOrders;
  readonly #entry: JournalEntry;
  readonly #supervisor: Supervisor;
  readonly #log: LogWriter;
  readonly #signalsSent = new Set<string>();
  /** Nothing of the process is left to stop. */
  readonly #done = Promise.withResolvers<void>();
  #stop: StopReason | undefined;
  #cancelKill: (() => void) | undefined;
  #cancelDeadline: (() => void) | undefined;

  constructor(orders: KeeperOrders, supervisor: Supervisor) {
    this.#orders = orders;
    this.#entry = new JournalEntry(orders.entry);
    this.#supervisor = supervisor;
    this.#log = new LogWriter(orders.entry);
  }

  async run(): Promise<void> {
    const { record, request, stdin, notices, timeoutMs } = this.#orders;
    const alive = openFifo(this.#entry.alive, "write");
    // Held open for writing too, so that it does not end with each sender.
    const sender = openFifo(this.#entry.control, "write");
    const control = readFifo(openFifo(this.#entry.control, "read"));
    void (async () => {
      for (let bytes = await control.read(); bytes; bytes = await control.read()) {
        for (const order of Buffer.from(bytes).toString().split("\n")) this.#obey(order);
      }
    })();

    this.#log.append({ stream: "stderr", text: notices });
    const decoders = { stdout: new StringDecoder(), stderr: new StringDecoder() };
    const news = followNotices(this.#orders.sandbox);
    const stopWatching = watchUnattended(this.#orders.sandbox, () =>
      this.#supervisor.tell("signal", record.tag, "KILL"),
    );
    const outcome = await exchange([3, 4, 5, 6, 7], {
      tag: record.tag,
      request: Buffer.from(request, "base64"),
      stdin: Buffer.from(stdin, "base64"),
      onStart: () => {
        this.#entry.write("process", { ...record, startedAt: systemRuntime.now() });
        if (timeoutMs !== undefined) this.#keepDeadline(performance.now() + timeoutMs);
        report("started");
      },
      onOutput: (stream, bytes) => this.#log.append({ stream, text: decoders[stream].write(bytes) }),
    });
    this.#cancelDeadline?.();
    for (const stream of ["stdout", "stderr"] as const) this.#log.append({ stream, text: decoders[stream].end() });
    stopWatching();
    // A process that lives long sees much that befell others, so only one that has failed is told.
    if (outcome.end?.exitCode !== 0 && !this.#stop)
      this.#log.append({ stream: "stderr", text: news(outcome.end?.exitCode) });
    if (outcome.started) await this.#recordExit(outcome);
    else report(outcome.preamble);

    closeSync(alive);
    this.#supervisor.tell("release", record.tag);
    // Its children may still need their SIGKILL.
    if (this.#stop) await this.#done.promise;
    this.#cancelKill?.();
    this.#supervisor.release();
    control.close();
    closeSync(sender);
  }

  #obey(order: string): void {
    if (order === "stop" || order === "abort") this.#beginStop(order);
    else if (order === "done") this.#done.resolve();
    else if (/^SIG[A-Z0-9]+$/.test(order)) this.#signal(order);
  }

  #signal(name: string): void {
    this.#signalsSent.add(name);
    this.#supervisor.tell("signal", this.#orders.record.tag, name.slice(3));
  }

  #beginStop(reason: StopReason): void {
    if (this.#stop) return;
    this.#signal("SIGTERM");
    this.#stop = reason;
    this.#cancelKill = systemRuntime.after(STOP_GRACE_MS, () => {
      this.#signal("SIGKILL");
      this.#done.resolve();
    });
  }

  /** After a pause of this process, timers fire before pipes are read. So an end that is waiting there gets a turn. */
  #keepDeadline(deadline: number): void {
    const left = deadline - performance.now();
    this.#cancelDeadline = systemRuntime.after(Math.max(left, 20), () => {
      if (left > 0) this.#keepDeadline(deadline);
      else this.#beginStop("timeout");
    });
  }

  async #recordExit({ end }: Outcome): Promise<void> {
    const reason = this.#stop;
    if (!end && !reason && !this.#signalsSent.has("SIGKILL")) {
      // Either something in the sandbox killed its whole session, or the sandbox has died, and it is lost.
      for (let ms = 0; ms < DYING_MS && this.#supervisor.alive; ms += 10) await sleep(systemRuntime, 10);
      if (!this.#supervisor.alive) return;
    }
    const { exitCode, signal } = end ?? { exitCode: 137, signal: "SIGKILL" };
    const exit: ExitRecord = { exitCode, signal, stopped: reason !== undefined || this.#signalsSent.has(signal ?? "") };
    if (reason === "timeout") {
      this.#log.append({ stream: "stderr", text: `bash: the command timed out after ${this.#orders.timeoutMs} ms\n` });
      Object.assign(exit, { exitCode: 124, timedOut: true });
    }
    if (reason === "abort") exit.exitCode = 130;
    this.#entry.write("exit", exit);
  }
}

function report(text: string): void {
  try {
    writeSync(1, `${text}\n`);
  } catch (error) {
    // The server has died, which is what a keeper is for.
    logCaught(error);
  }
}

const orders = (await json(process.stdin)) as KeeperOrders;
const supervisor = Supervisor.reach(orders.sandbox);
if (supervisor) await new Keeper(orders, supervisor).run();
else report("the sandbox has ended");
