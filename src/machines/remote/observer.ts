// A look at a remote machine that this process does not drive. It displaces nobody, and makes no checkout.

import { existsSync } from "node:fs";
import pLimit from "p-limit";
import { logCaught } from "../../debug.ts";
import { FsError } from "../../errors.ts";
import { isHomeFree, lockHome } from "../../host/home-lock.ts";
import { type RemoteRecord, readRemote, writeRemote } from "../../host/remote-home.ts";
import type { Peer } from "../../supervisor/protocol/peer.ts";
import { Reach } from "../sandbox/reach.ts";
import type { ProviderConfig } from "../sandbox/types.ts";
import { UnsavedMark } from "../unsaved-mark.ts";
import { approach, callerFor, describe, inTime } from "./approach.ts";
import { HomeRecords } from "./home-records.ts";
import { copyLog } from "./log-copy.ts";
import { targetOf } from "./target.ts";
import type { Target } from "./types.ts";

/** `held`: a server on this host has the home, and keeps it up to date. `driven`: one elsewhere has the machine. */
export type Sight = "held" | "driven" | "free" | "stopped" | "gone";

/** Looks come in bursts, as when a log is followed. */
const LINGER_MS = 2000;

/** By home: the connections of this process's sessions. */
export const drivers: Map<string, Peer> = new Map();
const observers = new Map<string, Observer>();

export class Observer {
  readonly #target: Target;
  readonly #records: HomeRecords;
  readonly #inTurn = pLimit(1);
  #reach: Reach | undefined;
  #users = 0;
  #linger: ReturnType<typeof setTimeout> | undefined;

  private constructor(target: Target) {
    this.#target = target;
    this.#records = new HomeRecords(target);
  }

  /** `config` is that of a shell of the home's own kind. Undefined unless the home is remote, and can be reached from here. */
  static of(home: string, config?: ProviderConfig): Observer | undefined {
    const record = readRemote(home);
    const options = config ?? record?.config;
    // A function cannot be stored, and an engine's arguments are not.
    if (!record || !options || (["remote", "container"].includes(options.type) && !config)) return undefined;
    const observer = observers.get(home) ?? new Observer(targetOf(home, options, record));
    observers.set(home, observer);
    observer.#leaveSoon();
    return observer;
  }

  /** Brings the home's journal up to date, and the logs of `ids`. Only with `mayStart` is a stopped machine started. */
  async look(ids: string[], mayStart: boolean): Promise<Sight> {
    const { home } = this.#target;
    const own = drivers.get(home);
    if (own) await Promise.all(ids.map((id) => inTime(copyLog(own, home, id, false))));
    if (own || !isHomeFree(home)) return "held";
    const sight = await this.use(mayStart, (peer) => this.#inTurn(() => this.#read(peer, ids)), true);
    if (sight === "gone") this.#update({ boot: undefined, running: undefined });
    return sight;
  }

  /** `work` gets the connection. If it `isRepeatable`, it runs again after a supervisor has ended under it. */
  async use<T>(
    mayStart: boolean,
    work: (peer: Peer) => Promise<T>,
    isRepeatable = false,
  ): Promise<T | "gone" | "stopped"> {
    this.#users++;
    try {
      for (let tries = 1; ; tries++) {
        const reach = await this.#inTurn(() => this.#connect(mayStart));
        if (typeof reach === "string") return reach;
        try {
          return await work(reach.connection);
        } catch (error) {
          if (reach.connection.isOpen || !isRepeatable || tries === 3) throw error;
          logCaught(error);
        }
      }
    } finally {
      this.#users--;
      this.#leaveSoon();
    }
  }

  async #connect(mayStart: boolean): Promise<Reach | "gone" | "stopped"> {
    if (this.#reach?.connection.isOpen) return this.#reach;
    // To reach a machine again may wake it, which nobody wants of a connection that only lingers.
    const mayRetry = (): boolean => this.#users > 0;
    const found = await approach(
      this.#target,
      mayStart ? "stopped" : "none",
      ({ route }) => new Reach({ ...route, mayRetry }, callerFor("observe"), () => ({})),
    ).catch((error) => {
      throw error instanceof FsError && error.code === "ENOTSUP"
        ? new FsError("EIO", error.reason, { cure: error.cure, cause: error })
        : error;
    });
    if (typeof found === "string") return found;
    this.#reach = found.visitor;
    return found.visitor;
  }

  /** The machine answers in this order, so a process that the journal has as ended comes with its exit. */
  async #read(peer: Peer, ids: string[]): Promise<Sight> {
    const { home } = this.#target;
    const [{ boot, prefix, isDriven }] = await Promise.all([
      describe(peer),
      this.#records.fetch(peer),
      ...ids.map((id) => inTime(copyLog(peer, home, id, false))),
    ]);
    const isOurs = this.#update({ boot, running: prefix }, () => {
      this.#records.copyJournal();
      // The mark of a machine that has gone tells of a loss, and waits for a driver.
      if ((new UnsavedMark(home).read()?.boot ?? boot) === boot) this.#records.copyMark(isDriven);
    });
    return !isOurs ? "held" : isDriven ? "driven" : "free";
  }

  /** False if somebody has the home. */
  #update(news: Pick<RemoteRecord, "boot" | "running">, more?: () => void): boolean {
    const { home } = this.#target;
    const lock = existsSync(home) ? lockHome(home) : undefined;
    const record = lock && readRemote(home);
    try {
      if (!record) return false;
      if (record.boot !== news.boot || record.running !== news.running) writeRemote(home, { ...record, ...news });
      more?.();
      return true;
    } finally {
      lock?.release();
    }
  }

  #leaveSoon(): void {
    clearTimeout(this.#linger);
    this.#linger = setTimeout(() => {
      if (this.#users > 0) return;
      observers.delete(this.#target.home);
      this.#reach?.connection.end(undefined);
    }, LINGER_MS).unref();
  }
}
