import type { ChildProcess } from "node:child_process";
import type { Socket } from "node:net";
import { getPriority, setPriority } from "node:os";
import { FsError } from "../../errors.ts";
import { launch } from "./launch.ts";
import {
  bodyLength,
  type Call,
  decode,
  encode,
  FROM_SERVER,
  HEADER_BYTES,
  OVER_MEMORY,
  type SentError,
  TO_SERVER,
  unpackError,
} from "./protocol.ts";

const OUT_OF_MEMORY = new RegExp(`${OVER_MEMORY}|out of memory|Fatal JavaScript invalid (?:size|array length)`, "i");
const START_WITHIN_MS = 60_000;
const STDERR_CHARS = 1000;
const NICER_BY = 10;
/** For the last of its stderr, if something that it has started keeps the pipes open. */
const CLOSE_WITHIN_MS = 200;

export interface Death {
  outOfMemory: boolean;
  /** Its signal or exit code, and the end of its stderr. */
  account: string;
}

export function didNotStart(account: string): FsError {
  const cure = "set isolation: false to run commands inside the server";
  return new FsError("ENOTSUP", `the shell's interpreter did not start: ${account}`, { cure });
}

/** The server's end of one interpreter. */
export class InterpreterProcess {
  /** Rejects with `ENOTSUP` if it cannot start, or its just-bash cannot be used. */
  readonly ready: Promise<void>;
  /** Resolves after its last call has been handed on. */
  readonly died: Promise<Death>;
  onCall: ((call: Call) => void) | undefined;
  onDeath: ((death: Death) => void) | undefined;
  readonly #child: ChildProcess;
  readonly #pipes: Socket[];
  #isDemoted = false;
  #isHeld = true;

  constructor(memoryBytes: number) {
    const child = launch(memoryBytes);
    this.#child = child;
    // Without a free descriptor there are no pipes, and "error" follows.
    this.#pipes = (child.stdio ?? []) as unknown as Socket[];
    for (const pipe of this.#pipes) pipe?.on("error", () => {});
    this.#pipes[TO_SERVER]?.on(
      "data",
      messageReader((call) => this.onCall?.(call as Call)),
    );
    this.died = this.#watch();
    this.ready = new Promise((resolve, reject) => {
      this.onCall = ([, , refusal]) => (refusal ? reject(unpackError(refusal as SentError)) : resolve());
      this.onDeath = ({ account }) => reject(didNotStart(account));
    });
    this.died.then((death) => this.onDeath?.(death));
    const startTimeout = setTimeout(() => child.kill("SIGKILL"), START_WITHIN_MS).unref();
    const started = (): void => clearTimeout(startTimeout);
    this.ready.then(started, started);
  }

  send(message: unknown[]): void {
    for (const part of encode(message)) this.#pipes[FROM_SERVER]?.write(part);
  }

  /** Whether it keeps the server's event loop alive. */
  hold(isHeld: boolean): void {
    // Bun counts these calls, where Node only sets a flag.
    if (isHeld === this.#isHeld) return;
    this.#isHeld = isHeld;
    for (const handle of [this.#child, ...this.#pipes]) handle?.[isHeld ? "ref" : "unref"]();
  }

  /** Gives the processor to others first. */
  demote(): void {
    this.#isDemoted ||= this.#setPriority(Math.min(19, getPriority() + NICER_BY));
  }

  /** False if it stays demoted, as it does for any user but root. */
  restore(): boolean {
    if (this.#isDemoted) this.#isDemoted = !this.#setPriority(getPriority());
    return !this.#isDemoted;
  }

  kill(): void {
    this.onCall = undefined;
    this.#child.kill("SIGKILL");
    this.hold(false);
  }

  #setPriority(priority: number): boolean {
    try {
      setPriority(this.#child.pid as number, priority);
      return true;
    } catch {
      return false;
    }
  }

  #watch(): Promise<Death> {
    const child = this.#child;
    let stderr = "";
    let outOfMemory = false;
    this.#pipes[2]?.on("data", (chunk) => {
      outOfMemory ||= OUT_OF_MEMORY.test(stderr + chunk);
      stderr = (stderr + chunk).slice(-STDERR_CHARS);
    });
    return new Promise((resolve) => {
      const end = (cause: string): void => {
        for (const pipe of this.#pipes) pipe?.destroy();
        resolve({ outOfMemory, account: [cause, stderr.trim()].filter(Boolean).join(": ") });
      };
      const exited = (): void => end(child.signalCode ?? `exit code ${child.exitCode}`);
      child.on("error", (error) => end(error.message));
      child.on("close", exited);
      // After a stall the timer comes before the pipes have been read.
      child.on("exit", () => setTimeout(() => setImmediate(exited), CLOSE_WITHIN_MS).unref());
    });
  }
}

/** Copies each chunk into its message as it comes, so that a large one costs no long copy at its end. */
function messageReader(onMessage: (message: unknown[]) => void): (chunk: Buffer) => void {
  const header = Buffer.alloc(HEADER_BYTES);
  let target = header;
  let filled = 0;
  return (chunk) => {
    for (let at = 0; at < chunk.length; ) {
      const copied = chunk.copy(target, filled, at);
      at += copied;
      filled += copied;
      if (filled < target.length) return;
      const body = target === header ? undefined : target;
      target = body ? header : Buffer.allocUnsafe(bodyLength(header));
      filled = 0;
      if (body) onMessage(decode(header, body));
    }
  };
}
