import { closeSync } from "node:fs";
import { join } from "node:path";
import pLimit from "p-limit";
import { sleep, systemRuntime } from "../runtime.ts";
import { hasReader, listen, reachReader, sendLine } from "./fifo.ts";

/** From SIGTERM to SIGKILL. */
export const STOP_GRACE_MS = 1000;
const SHORT_STOP_GRACE_MS = 100;
let stopGraceMs = STOP_GRACE_MS;

/** For a server that is about to be killed, and must commit first. It also applies to stops that are under way. */
export function shortenStopGrace(): void {
  stopGraceMs = SHORT_STOP_GRACE_MS;
}
/** Past this, a supervisor that has not answered, or processes that do not die, cost the whole sandbox. */
const PATIENCE_MS = 20_000;

/** The host's line to the first process of a sandbox. A sandbox lives for as long as some process holds one. */
export class Supervisor {
  readonly #folder: string;
  readonly #inTurn = pLimit(1);
  #fds: [hold: number, requests: number] | undefined;

  constructor(folder: string, hold: number, requests: number) {
    this.#folder = folder;
    this.#fds = [hold, requests];
  }

  /** Of the sandbox that runs in `folder`, if one does. Only our own guard can be reading a FIFO there. */
  static reach(folder: string): Supervisor | undefined {
    const hold = reachReader(join(folder, "hold"));
    if (hold === undefined) return undefined;
    const requests = reachReader(join(folder, "requests"));
    if (requests !== undefined) return new Supervisor(folder, hold, requests);
    closeSync(hold);
    return undefined;
  }

  get alive(): boolean {
    return this.#fds !== undefined && hasReader(join(this.#folder, "hold"));
  }

  /** Asks for no answer, so any process may call it. */
  tell(...words: (string | number)[]): void {
    this.#send("-", words);
  }

  /** Undefined if the sandbox has ended. Only the server that owns the sandbox may call it. */
  ask(...words: (string | number)[]): Promise<number | undefined> {
    return this.askWithin(PATIENCE_MS, ...words);
  }

  askWithin(ms: number, ...words: (string | number)[]): Promise<number | undefined> {
    return this.#inTurn(async () => {
      const id = systemRuntime.id().slice(0, 12);
      const cancel = systemRuntime.after(ms, () => this.halt());
      try {
        if (!this.#send(id, words)) return undefined;
        const answer = await listen(join(this.#folder, "replies"), { wanted: new RegExp(`${id} (\\d+)\n`) });
        if (!answer) this.halt();
        return answer && Number(answer[1]);
      } finally {
        cancel();
      }
    });
  }

  /** SIGTERM, then SIGKILL, by a request that signals and counts, until none is left. If some will not go, all do. */
  async end(...request: string[]): Promise<void> {
    const began = systemRuntime.now();
    let left = await this.ask(...request, "TERM");
    for (let pause = 2; left; pause = Math.min(pause * 2, 50)) {
      await sleep(systemRuntime, pause);
      const waited = systemRuntime.now() - began;
      if (waited > PATIENCE_MS) this.halt();
      left = await this.ask(...request, waited < stopGraceMs ? "0" : "KILL");
    }
    if (left === undefined) await sandboxGone(this.#folder);
  }

  /** Ends the sandbox, whoever else holds it. */
  halt(): void {
    this.tell("exit");
    if (this.#fds) sendLine(this.#fds[0], "");
    this.release();
  }

  release(): void {
    for (const fd of this.#fds ?? []) closeSync(fd);
    this.#fds = undefined;
  }

  #send(id: string, words: (string | number)[]): boolean {
    const fds = this.#fds;
    if (!fds) return false;
    if (sendLine(fds[1], `${id} ${words.join(" ")}`)) return true;
    sendLine(fds[0], "");
    this.release();
    return false;
  }
}

/** The guard holds `replies` open until the sandbox is gone, and its `kill` command has run. */
export async function sandboxGone(folder: string): Promise<void> {
  await listen(join(folder, "replies"));
}
