import { AsyncLocalStorage } from "node:async_hooks";
import { Cancellation } from "../../../provider/cancellation.ts";
import { CommandStopped } from "../../stopped.ts";
import { type Changed, type Orders, type Questions, type Reply, unpackError } from "../protocol.ts";
import { receive, send } from "./pipe.ts";

/** How old the news of a stop may be, for a script that touches no file. */
const STOP_POLL_MS = 20;

/** One command's line to the server. It is also its `Cancellation`, since every reply says whether to stop. */
export class ServerLink extends Cancellation {
  onChange: (changed: Changed) => void = () => {};
  readonly #outside = AsyncLocalStorage.snapshot();
  readonly #implied: string[] = [];
  /** A file to be emptied, which the server has yet to hear of. */
  #emptied: string | undefined;
  #repliedAt = Date.now();
  #closed = false;

  constructor(timeoutMs: number) {
    super({ timeoutMs });
    const tick = (): void => {
      if (!this.isStopped) this.after(STOP_POLL_MS, tick);
    };
    this.after(STOP_POLL_MS, tick);
  }

  override get isStopped(): boolean {
    if (super.isStopped) return true;
    this.refresh(STOP_POLL_MS);
    return super.isStopped;
  }

  /** Asks for news, unless the last reply is younger than `maxAgeMs`. */
  refresh(maxAgeMs: number): void {
    if (!this.hasNews(maxAgeMs)) this.#outside(() => this.ask("poll"));
  }

  hasNews(maxAgeMs: number): boolean {
    return Math.abs(Date.now() - this.#repliedAt) < maxAgeMs;
  }

  /** Makes the next `refresh` ask. */
  expire(): void {
    this.#repliedAt = -Infinity;
  }

  ask<Name extends keyof Questions>(name: Name, ...args: Parameters<Questions[Name]>): ReturnType<Questions[Name]> {
    this.#send(["question", name, ...args]);
    const [changed, stopped, error, value] = receive() as Reply;
    this.#repliedAt = Date.now();
    if (changed !== "nothing") this.onChange(changed);
    if (stopped) this.stop();
    if (error) throw unpackError(error);
    return value as ReturnType<Questions[Name]>;
  }

  order<Name extends keyof Orders>(name: Name, ...args: Parameters<Orders[Name]>): void {
    this.#send(["order", name, ...args]);
  }

  /** A redirection empties its file and then fills it. So the first waits for the next message, which may do both. */
  write(method: "writeFile" | "appendFile", path: string, data: Uint8Array): void {
    const empties = this.#emptied === path || method === "writeFile";
    if (this.#emptied === path) this.#emptied = undefined;
    if (!empties || data.length > 0 || this.#closed) this.order("write", empties ? "writeFile" : method, path, data);
    else {
      this.#sendWaiting();
      this.#emptied = path;
    }
  }

  /** Several come at the start of each command, and go as one order before the next call. */
  imply(folder: string): void {
    this.#implied.push(folder);
  }

  /** From now on the pipe may be another tenant's. */
  override dispose(): void {
    this.#sendWaiting();
    this.#closed = true;
    super.dispose();
  }

  #send(message: unknown[]): void {
    if (this.#closed) throw new CommandStopped();
    this.#sendWaiting();
    send(message);
  }

  #sendWaiting(): void {
    if (this.#closed) return;
    if (this.#implied.length > 0) send(["order", "imply", this.#implied.splice(0)]);
    if (this.#emptied !== undefined) send(["order", "write", "writeFile", this.#emptied, Buffer.of()]);
    this.#emptied = undefined;
  }
}
