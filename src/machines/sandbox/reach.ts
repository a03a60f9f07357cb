import { setTimeout as sleep } from "node:timers/promises";
import { logCaught } from "../../debug.ts";
import { FsError } from "../../errors.ts";
import { dial } from "../../host/dial.ts";
import { greet, type Hello, readGreeting } from "../../host/greeting.ts";
import { isLiving } from "../../host/process-identity.ts";
import type { SandboxRecord } from "../../host/sandbox-record.ts";
import type { Connection } from "../../supervisor/protocol/connection.ts";
import { Link } from "../../supervisor/protocol/link.ts";
import type { Handlers } from "../../supervisor/protocol/peer.ts";
import { safeText } from "../../supervisor/protocol/wire-error.ts";

/** How long a supervisor waits for a server whose stream was a process's. A socket of the host breaks only by a death. */
const GRACE_MS = 5000;
const GREETING_MS = 30_000;
/** A guest can stop the supervisor. One that is silent for this many beats in a row is lost. */
const BEAT_MS = 5000;
const SILENT_BEATS = 12;
const FIRST_ATTEMPTS = 3;

export type Caller = Required<Pick<Hello, "role" | "version" | "session">> & Pick<Hello, "tenure">;

/** A server's connection to one supervisor. Machine rule 8: after a broken stream it gets another, and carries on. */
export class Reach {
  readonly #record: SandboxRecord;
  readonly #env: NodeJS.ProcessEnv;
  readonly #hello: Hello;
  readonly #link: Link;
  #attempt = 0;
  #isKnown = false;

  constructor(record: SandboxRecord, env: NodeJS.ProcessEnv, caller: Caller, handlers: () => Handlers) {
    this.#record = record;
    this.#env = env;
    this.#hello = { ...caller, graceMs: "enter" in record.address ? GRACE_MS : 0 };
    this.#link = new Link("server", handlers, () => void this.#resume());
  }

  get connection(): Connection {
    return this.#link.connection;
  }

  /** Rejects with `ESTALE` if a later tenure drives the sandbox, and otherwise with `EIO`. */
  async connect(): Promise<void> {
    try {
      await this.#persist(() => this.#attempt < FIRST_ATTEMPTS);
    } catch (error) {
      this.connection.end(error);
      throw error;
    }
    if (this.#hello.role === "drive") this.#listenForLife();
  }

  async #resume(): Promise<void> {
    try {
      if (!this.#mayRetry()) throw this.#failure("has ended");
      const deadline = performance.now() + 2 * GRACE_MS;
      await this.#persist(() => performance.now() < deadline);
    } catch (error) {
      logCaught(error);
      this.connection.end(error);
    }
  }

  #mayRetry(): boolean {
    const { address, launcher } = this.#record;
    return "enter" in address && this.connection.isOpen && launcher !== undefined && isLiving(launcher);
  }

  async #persist(hasPatience: () => boolean): Promise<void> {
    for (let pause = 10; ; pause = Math.min(2 * pause, 500)) {
      const complaint = await this.#try();
      if (complaint === undefined) return;
      if (!hasPatience() || !this.#mayRetry()) throw this.#failure(`cannot be reached${complaint && `: ${complaint}`}`);
      await sleep(pause);
    }
  }

  /** Undefined once a stream is attached, or else what went wrong. Throws at a refusal. */
  async #try(): Promise<string | undefined> {
    const attempt = this.#attempt++;
    const dialed = await dial(this.#record.address, this.#env).catch((error: Error) => logCaught(error) ?? error);
    if (dialed instanceof Error) return dialed.message;
    const { stream } = dialed;
    const answer = readGreeting(stream, GREETING_MS);
    greet(stream, { ...this.#hello, attempt, received: this.#isKnown ? this.#link.received : undefined });
    const welcome = await answer;
    if (!welcome) return safeText(await dialed.complaint());
    if (typeof welcome.received !== "number") {
      stream.destroy();
      if (welcome.refused !== "tenure" || this.#isKnown) throw this.#failure("has ended, or another server drives it");
      throw new FsError("ESTALE", "a later writer of the workspace drives its sandbox", {
        cure: "run the command again",
      });
    }
    this.#isKnown = true;
    this.#link.attach(stream, welcome.received);
    return undefined;
  }

  /** Beats are counted, and not time, so that a server that has itself stood still blames nobody. */
  #listenForLife(): void {
    let heard = -1;
    let silent = 0;
    const timer = setInterval(() => {
      silent = this.#link.received === heard ? silent + 1 : 0;
      heard = this.#link.received;
      if (silent === 1) this.connection.call("ping", undefined, { background: true }).catch(logCaught);
      if (silent > SILENT_BEATS) this.connection.end(this.#failure("has stopped answering"));
    }, BEAT_MS).unref();
    void this.connection.ended.then(() => clearInterval(timer));
  }

  #failure(what: string): FsError {
    return new FsError("EIO", `the ${this.#record.type} sandbox ${what}`, { cure: "run the command again" });
  }
}
