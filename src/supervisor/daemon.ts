import { once } from "node:events";
import { createServer } from "node:net";
import { basename, dirname } from "node:path";
import type { Duplex } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { logCaught, logging } from "../debug.ts";
import { FsError } from "../errors.ts";
import { ACCESS, Folder } from "../host/folder.ts";
import { type Hello, readGreeting } from "../host/greeting.ts";
import { removeTree } from "../host/remove-tree.ts";
import { Pacer } from "../pacer.ts";
import { CheckoutService } from "./checkout/service.ts";
import { Jobs } from "./processes/jobs.ts";
import { GRACE_MS } from "./processes/signaller.ts";
import type { Launch } from "./protocol/launch.ts";
import type { Handlers } from "./protocol/peer.ts";
import { holdRoot } from "./root-mode.ts";
import { refuse, Session } from "./session.ts";
import { Walls } from "./walls/walls.ts";

/** For the server that started it to come, and for any stream's greeting. */
const ARRIVAL_MS = 60_000;
/** For observers to hear of the last exit. */
const FAREWELL_MS = 500;

/** What a supervisor on a remote machine adds. */
export interface Extension {
  isIntact(isWanted: boolean): boolean;
  extend(daemon: Daemon, jobs: Jobs, driving: Handlers): { driving: Handlers; observing: Handlers };
}

/** Admits servers, one driver at a time (machine rule 6), and ends when none drives it and no spawned process runs. */
export class Daemon {
  readonly #launch: Launch;
  readonly #jobs: Jobs;
  readonly #walls: Walls;
  readonly #checkout: CheckoutService;
  readonly #handlers: { driving: Handlers; observing: Handlers };
  readonly #isRemote: boolean;
  readonly #sessions = new Map<string, Session>();
  readonly #ended = Promise.withResolvers<void>();
  #driver: Session | undefined;
  #turn: Promise<unknown> = Promise.resolve();
  #ending: Promise<void> | undefined;
  #awaitsDriver = false;

  constructor(launch: Launch, extension?: Extension) {
    const { config } = launch;
    this.#launch = launch;
    holdRoot(config.root);
    this.#jobs = new Jobs(config);
    this.#walls = new Walls(config, this.#jobs);
    const check = (isWanted = true): void => {
      if (!extension || extension.isIntact(isWanted)) return;
      void this.#end();
      throw new FsError("EIO", "the checkout has vanished from its machine, so nothing was saved");
    };
    this.#checkout = new CheckoutService({ ...config, check }, this.#jobs, process.argv[1]);
    const driving = { ...this.#jobs.handlers, ...this.#walls.handlers, ...this.#checkout.handlers, ping: () => {} };
    const more = extension?.extend(this, this.#jobs, driving);
    this.#handlers = {
      driving: more?.driving ?? driving,
      observing: { ...this.#jobs.observerHandlers, ...more?.observing, ping: () => {} },
    };
    this.#isRemote = extension !== undefined;
    this.#jobs.onIdle = () => this.#inTurn(() => this.#endIfIdle());
  }

  /** Rejects if guests may be left. */
  get ended(): Promise<void> {
    return this.#ended.promise;
  }

  get isDriven(): boolean {
    return this.#driver?.isConnected ?? false;
  }

  /** Ends, and admits nobody meanwhile. The driver gets a moment to leave first. */
  retire(): Promise<void> {
    this.#awaitsDriver = true;
    return this.#end();
  }

  async listen(): Promise<void> {
    const { socket } = this.#launch;
    // An earlier guest may have left anything under its name.
    const folder = new Folder(`${dirname(socket)}/.`, ACCESS.write);
    await removeTree(folder, basename(socket), new Pacer()).finally(() => folder.close());
    const server = createServer((stream) => void this.#meet(stream).catch(logCaught));
    await once(server.listen(socket), "listening");
    server.on("error", logCaught);
    setTimeout(() => this.#inTurn(() => this.#endIfIdle()), ARRIVAL_MS);
  }

  async #meet(stream: Duplex): Promise<void> {
    const hello = (await readGreeting(stream, ARRIVAL_MS)) as Hello | undefined;
    if (!hello) return;
    if (hello.role === "stop") {
      await this.#end(() => this.#jobs.stopAll(false, { ms: GRACE_MS }));
      return refuse(stream, "session");
    }
    if (hello.version !== this.#launch.version) return refuse(stream, "version");
    if (hello.role === "drive") this.#inTurn(() => this.#admit(stream, hello));
    else await this.#admit(stream, hello);
  }

  async #admit(stream: Duplex, hello: Hello): Promise<void> {
    const id = String(hello.session);
    const known = this.#sessions.get(id);
    if (known) return known.carryOn(stream, hello);
    if (hello.received !== undefined || this.#ending) return refuse(stream, "session");
    const drives = hello.role === "drive";
    if (drives) {
      const yields = hello.yields || (hello.tenure ?? Infinity) < (this.#driver?.tenure ?? -Infinity);
      if (this.isDriven && yields) return refuse(stream, "tenure");
      await this.#dismissDriver();
    }
    const session = new Session(hello, drives ? this.#handlers.driving : this.#handlers.observing);
    const { connection } = session.link;
    this.#sessions.set(id, session);
    void connection.ended.then(() => {
      this.#sessions.delete(id);
      this.#inTurn(async () => {
        const drove = this.#driver === session;
        if (drove) await this.#dismissDriver();
        // It may have been started for this observer.
        if (drove || (this.#isRemote && this.#sessions.size === 0)) await this.#endIfIdle();
      });
    });
    if (drives) {
      this.#driver = session;
      this.#walls.onServer(connection);
    }
    session.carryOn(stream, hello);
  }

  async #dismissDriver(): Promise<void> {
    const driver = this.#driver;
    if (!driver) return;
    this.#driver = undefined;
    driver.link.connection.end(undefined);
    this.#walls.onServer(undefined);
    await this.#jobs.orphan();
  }

  async #endIfIdle(): Promise<void> {
    if (!this.#driver && !this.#jobs.hasSpawned) await this.#end();
  }

  /** Resolves when the guests are gone. */
  #end(first?: () => Promise<unknown>): Promise<void> {
    this.#ending ??= (async () => {
      await first?.().catch(logCaught);
      await this.#jobs.killAll().catch(logging(this.#ended.reject));
      this.#checkout.leaveCopy();
      void this.#leave();
    })();
    return this.#ending;
  }

  async #leave(): Promise<void> {
    const others = [...this.#sessions.values()].filter((session) => this.#awaitsDriver || session !== this.#driver);
    await Promise.race([Promise.all(others.map(({ link }) => link.connection.ended)), sleep(FAREWELL_MS)]);
    for (const { link } of this.#sessions.values()) link.connection.end(undefined);
    await sleep(0);
    this.#ended.resolve();
  }

  /** A supervisor that cannot end the last server's guests is of no use to the next. */
  #inTurn(work: () => Promise<void>): void {
    this.#turn = this.#turn.then(work).catch(logging(this.#ended.reject));
  }
}
