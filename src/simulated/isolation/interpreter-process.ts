import type { ChildProcess } from "node:child_process";
import type { Socket } from "node:net";
import { getPriority, setPriority } from "node:os";
import { logCaught, logging } from "../../debug.ts";
import { FsError } from "../../errors.ts";
import { checkCall } from "./check-call.ts";
import { launch } from "./launch.ts";
import {
  type Call,
  encode,
  FROM_FUNCTIONS,
  FROM_SERVER,
  messageReader,
  OVER_MEMORY,
  type RemoteMessage,
  type SentError,
  TO_SERVER,
  unpackError,
} from "./protocol.ts";

const OUT_OF_MEMORY = new RegExp(`${OVER_MEMORY}|out of memory|Fatal JavaScript invalid (?:size|array length)`, "i");
/** How `debuglog` starts a line. */
const DEBUG_LINE = /^S3CFS \d+: /;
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
  #hasBrokenProtocol = false;

  constructor(memoryBytes: number) {
    const child = launch(memoryBytes);
    this.#child = child;
    // Without a free descriptor there are no pipes, and "error" follows.
    this.#pipes = (child.stdio ?? []) as unknown as Socket[];
    for (const pipe of this.#pipes) pipe?.on("error", logCaught);
    this.#listen();
    this.died = this.#watch();
    this.ready = new Promise((resolve, reject) => {
      this.onCall = ([, , refusal]) => (refusal ? reject(unpackError(refusal as SentError)) : resolve());
      this.onDeath = ({ account }) => reject(didNotStart(account));
    });
    this.died.then((death) => this.onDeath?.(death));
    const startTimeout = setTimeout(() => child.kill("SIGKILL"), START_WITHIN_MS).unref();
    const started = (): void => clearTimeout(startTimeout);
    this.ready.then(started, logging(started));
  }

  send(message: unknown[]): void {
    for (const part of encode(message)) this.#pipes[FROM_SERVER]?.write(part);
  }

  sendFromFunction(message: RemoteMessage): void {
    for (const part of encode(message)) this.#pipes[FROM_FUNCTIONS]?.write(part);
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
    } catch (error) {
      logCaught(error);
      return false;
    }
  }

  #listen(): void {
    const read = messageReader((message) => this.onCall?.(checkCall(message)));
    this.#pipes[TO_SERVER]?.on("data", (chunk) => {
      try {
        if (!this.#hasBrokenProtocol) read(chunk);
      } catch (error) {
        logCaught(error);
        this.#hasBrokenProtocol = true;
        this.#child.kill("SIGKILL");
      }
    });
  }

  #watch(): Promise<Death> {
    const child = this.#child;
    let stderr = "";
    let outOfMemory = false;
    let openLine = "";
    const take = (line: string): void => {
      if (DEBUG_LINE.test(line)) return void process.stderr.write(`${line}\n`);
      outOfMemory ||= OUT_OF_MEMORY.test(line);
      stderr = `${stderr}${line}\n`.slice(-STDERR_CHARS);
    };
    this.#pipes[2]?.setEncoding("utf8").on("data", (chunk: string) => {
      const lines = (openLine.slice(0, STDERR_CHARS) + chunk).split("\n");
      openLine = lines.pop() as string;
      lines.forEach(take);
    });
    return new Promise((resolve) => {
      const end = (cause: string): void => {
        for (const pipe of this.#pipes) pipe?.destroy();
        take(openLine);
        openLine = "";
        const account = [this.#hasBrokenProtocol ? "it sent a malformed message" : cause, stderr.trim()];
        resolve({ outOfMemory, account: account.filter(Boolean).join(": ") });
      };
      const exited = (): void => end(child.signalCode ?? `exit code ${child.exitCode}`);
      child.on(
        "error",
        logging((error) => end(error.message)),
      );
      child.on("close", exited);
      // After a stall the timer comes before the pipes have been read.
      child.on("exit", () => setTimeout(() => setImmediate(exited), CLOSE_WITHIN_MS).unref());
    });
  }
}
