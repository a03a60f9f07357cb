import { spawn } from "node:child_process";
import { closeSync, constants, openSync } from "node:fs";
import { logCaught, logging, quietly } from "../../debug.ts";
import { FsError } from "../../errors.ts";
import type { Tracer } from "./tracer.ts";

// What a runtime calls a pipe is a socket pair, which cannot be opened again as /dev/stderr. Only a shell's pipeline
// makes real ones, and /proc lets us open those.

const { O_RDONLY, O_WRONLY, O_NONBLOCK } = constants;
const FIRST_BATCH = 6;
const BATCH = 12;
const LOW = 6;
const TRIES = 3;
/** For a shell that a guest has stopped. */
const PATIENCE_MS = 3000;
/** Keeps its input as descriptor 3, says its pid, and waits for the end of ours. */
const HOLDER = "h() { exec 3<&0 <&4 >&5; read -r pid _ </proc/self/stat; echo $pid; read -r _; }; exec 4<&0 5>&1; :";

/** Ours does not block, and the guest's does. */
interface PipeEnds {
  ours: number;
  theirs: number;
}

export type Pipes = [stdin: PipeEnds, stdout: PipeEnds, stderr: PipeEnds];

/** Pipes that are made ahead of need. */
export class PipePool {
  readonly #tracer: Tracer;
  /** The reading end of each. */
  readonly #spare: number[] = [];
  #making: Promise<void> | undefined;
  /** The processes that last made pipes have gone. */
  #gone: Promise<unknown> = Promise.resolve();

  constructor(tracer: Tracer) {
    this.#tracer = tracer;
    this.#make(FIRST_BATCH).catch(logCaught);
  }

  async take(): Promise<Pipes> {
    for (let failures = 0; this.#spare.length < 3; ) {
      try {
        // Each pipe takes a process, and the sandbox may be short of those.
        await this.#make(failures === 0 ? BATCH : 3);
      } catch (error) {
        if (++failures === TRIES) throw error;
        logCaught(error);
      }
    }
    const [input, output, errors] = this.#spare.splice(0, 3) as [number, number, number];
    const opened = [output, errors];
    const reopen = (fd: number, flags: number): number => {
      opened.push(openSync(`/proc/self/fd/${fd}`, flags));
      return opened.at(-1) as number;
    };
    try {
      return [
        { ours: reopen(input, O_WRONLY | O_NONBLOCK), theirs: reopen(input, O_RDONLY) },
        { ours: output, theirs: reopen(output, O_WRONLY) },
        { ours: errors, theirs: reopen(errors, O_WRONLY) },
      ];
    } catch (error) {
      for (const fd of opened) closeSync(fd);
      throw error;
    } finally {
      closeSync(input);
    }
  }

  /** Resolves when there are pipes for a command, and no process that makes them. */
  async settle(): Promise<void> {
    if (this.#spare.length < 3) await this.#make(BATCH).catch(logCaught);
    await this.#gone;
  }

  /** Call it when nobody is waiting for this process. */
  refill(): void {
    if (this.#spare.length < LOW) this.#make(BATCH).catch(logCaught);
  }

  #make(count: number): Promise<void> {
    this.#making ??= this.#runPipeline(count).finally(() => {
      this.#making = undefined;
    });
    return this.#making;
  }

  async #runPipeline(count: number): Promise<void> {
    const { helpers } = this.#tracer;
    const shell = spawn("/bin/sh", ["-c", HOLDER + "|h".repeat(count)], { env: {}, cwd: "/", detached: true });
    const pid = shell.pid ?? -1;
    const made = Promise.withResolvers<number[]>();
    const fail = (): void => made.reject(new FsError("EIO", "no pipe could be made, perhaps for want of a process"));
    const timer = setTimeout(() => {
      fail();
      if (pid > 1) quietly(() => process.kill(-pid, "SIGKILL"));
    }, PATIENCE_MS);
    helpers.add(pid);
    this.#gone = new Promise((resolve) => shell.once("error", logging(resolve)).once("exit", resolve));
    const end = (): void => {
      clearTimeout(timer);
      helpers.delete(pid);
      shell.stdin?.destroy();
      fail();
    };
    shell.on("error", logging(end)).on("exit", end);
    shell.stdin?.on("error", logCaught);
    shell.stderr?.resume();
    let said = "";
    shell.stdout?.on("data", (bytes) => {
      said += bytes;
      const holders = said.split("\n").slice(0, -1);
      if (holders.length === count) made.resolve(holders.map(Number));
    });
    try {
      for (const holder of await made.promise)
        this.#spare.push(openSync(`/proc/${holder}/fd/3`, O_RDONLY | O_NONBLOCK));
    } finally {
      shell.stdin?.destroy();
    }
  }
}
