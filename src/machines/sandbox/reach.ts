import { setTimeout as sleep } from "node:timers/promises";
import { logCaught } from "../../debug.ts";
import { FsError } from "../../errors.ts";
import { compressed } from "../../host/compressed-stream.ts";
import { type Dialed, dial } from "../../host/dial.ts";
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
const STREAM_BEATS = 4;
const FIRST_ATTEMPTS = 3;

export type Caller = Required<Pick<Hello, "role" | "version" | "session">> & Pick<Hello, "tenure" | "yields">;

/** How streams to one supervisor are had. */
export interface Route {
  /** The provider's. */
  type: string;
  terms: Pick<Hello, "compresses" | "silenceMs"> & { graceMs: number };
  /** An `Absent` ends the tries. */
  dial(): Promise<Dialed>;
  mayRetry(): boolean;
}

/** The supervisor is known not to be there. */
export class Absent extends Error {}

export function hostRoute({ type, address, launcher }: SandboxRecord, env: NodeJS.ProcessEnv): Route {
  return {
    type,
    terms: { graceMs: "enter" in address ? GRACE_MS : 0 },
    dial: () => dial(address, env),
    mayRetry: () => "enter" in address && launcher !== undefined && isLiving(launcher),
  };
}

/** A server's connection to one supervisor. Machine rule 8: after a broken stream it gets another, and carries on. */
export class Reach {
  /** Why the supervisor has turned this server away. `silence` if it was reached and did not answer. */
  refusal: unknown;
  readonly #route: Route;
  readonly #hello: Hello;
  readonly #link: Link;
  #attempt = 0;
  #isKnown = false;
  #isResuming = false;
  #silentBeats = 0;

  constructor(route: Route, caller: Caller, handlers: () => Handlers) {
    this.#route = route;
    this.#hello = { ...caller, ...route.terms };
    this.#link = new Link("server", handlers, () => void this.#resume());
  }

  get connection(): Connection {
    return this.#link.connection;
  }

  /** Over a network: the stream has fallen silent or broken, which comes to an end of its own either way. */
  get isInDoubt(): boolean {
    return this.#hello.silenceMs !== undefined && (this.#isResuming || this.#silentBeats > 1);
  }

  /** Rejects with `ESTALE` if a later tenure drives the sandbox, and otherwise with `EIO`. */
  async connect(): Promise<void> {
    try {
      await this.#persist(() => this.#attempt < FIRST_ATTEMPTS);
    } catch (error) {
      this.connection.end(error);
      throw error;
    }
    if (this.#hello.role === "drive" || this.#hello.silenceMs) this.#listenForLife();
  }

  async #resume(): Promise<void> {
    this.#isResuming = true;
    try {
      if (!this.#mayRetry()) throw this.#failure("has ended");
      const deadline = performance.now() + this.#route.terms.graceMs + GRACE_MS;
      await this.#persist(() => performance.now() < deadline);
    } catch (error) {
      logCaught(error);
      this.connection.end(error);
    }
    this.#isResuming = false;
  }

  #mayRetry(): boolean {
    return this.connection.isOpen && this.#route.mayRetry();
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
    const dialed = await this.#route.dial().catch((error: Error) => logCaught(error) ?? error);
    this.refusal = undefined;
    if (dialed instanceof Absent) throw this.#failure("has ended");
    if (dialed instanceof Error) return dialed.message;
    const { stream } = dialed;
    const answer = readGreeting(stream, GREETING_MS);
    greet(stream, { ...this.#hello, attempt, received: this.#isKnown ? this.#link.received : undefined });
    const welcome = await answer;
    this.refusal = welcome ? welcome.refused : "silence";
    if (!welcome) return safeText(await dialed.complaint());
    if (typeof welcome.received !== "number") {
      stream.destroy();
      if (welcome.refused !== "tenure" || this.#isKnown) throw this.#failure("has ended, or another server drives it");
      throw new FsError("ESTALE", "a later writer of the workspace drives its sandbox", {
        cure: "run the command again",
      });
    }
    this.#isKnown = true;
    this.#link.attach(this.#hello.compresses ? compressed(stream) : stream, welcome.received);
    return undefined;
  }

  /** Beats are counted, and not time, so that a server that has itself stood still blames nobody. */
  #listenForLife(): void {
    let heard = -1;
    const timer = setInterval(() => {
      const silent = this.#link.received === heard ? this.#silentBeats + 1 : 0;
      this.#silentBeats = silent;
      heard = this.#link.received;
      if (silent === 1) this.connection.call("ping", undefined, { background: true }).catch(logCaught);
      // Over a network it may be only the stream that has died.
      if (silent === STREAM_BEATS && this.#hello.silenceMs) this.#link.break();
      if (silent > SILENT_BEATS) this.connection.end(this.#failure("has stopped answering"));
    }, BEAT_MS).unref();
    void this.connection.ended.then(() => clearInterval(timer));
  }

  #failure(what: string): FsError {
    return new FsError("EIO", `the ${this.#route.type} sandbox ${what}`, { cure: "run the command again" });
  }
}
