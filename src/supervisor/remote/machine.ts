import { randomInt } from "node:crypto";
import { once } from "node:events";
import { closeSync, mkdirSync, openSync, realpathSync, rmSync } from "node:fs";
import { connect } from "node:net";
import { join } from "node:path";
import { logCaught, logging, quietly } from "../../debug.ts";
import { FsError } from "../../errors.ts";
import { lstatIfAny } from "../../host/folder.ts";
import { checkoutHandlers } from "../checkout/service.ts";
import type { SupervisorConfig } from "../config.ts";
import type { Daemon, Extension } from "../daemon.ts";
import { NO_GUESTS } from "../guests.ts";
import type { Jobs } from "../processes/jobs.ts";
import type { Launch } from "../protocol/launch.ts";
import type { Channel, Handlers } from "../protocol/peer.ts";
import type { Description, RecordsTip, RootStamp, Visit } from "../protocol/remote.ts";
import { foldersApart } from "./claim.ts";
import { giveIdentity } from "./identity.ts";
import { Keep } from "./keep.ts";
import { logHandlers } from "./logs.ts";
import { OwnLimitWatch } from "./own-limits.ts";
import { type Places, placesOf, SOCKET } from "./places.ts";
import { Records } from "./records.ts";
import { bootOf, renewRoot, type Settled, settle, takeHold } from "./settle.ts";

const PROBE_MS = 1500;

/** What a supervisor does besides, on a machine whose disk no server sees: protocol/remote.ts. */
export class RemoteMachine implements Extension {
  readonly launch: Launch;
  readonly #visit: Visit;
  readonly #places: Places;
  #settled: Settled;
  /** While it is open, no folder that is made in the root's place can get its inode's number. */
  #heldRoot: number;

  private constructor(visit: Visit, places: Places, prefix: string) {
    this.#visit = visit;
    this.#places = places;
    this.#settled = settle(places, visit);
    const { drafts, state, home } = places;
    const root = realpathSync(places.root);
    this.#heldRoot = openSync(root, "r");
    const { apart } = this.#settled;
    const copy = join(home, "manifest-copy");
    const config: SupervisorConfig = {
      confined: false,
      root,
      drafts,
      apart,
      copy,
      state,
      prefix,
      cgroups: visit.cgroups,
    };
    this.launch = { config, version: visit.version, socket: SOCKET, text: false };
  }

  /** Undefined if another supervisor has the checkout. */
  static async take(visit: Visit): Promise<RemoteMachine | undefined> {
    const places = placesOf(visit);
    const prefix = `${randomInt(1e8, 9e8)}`;
    if (!(await takeHold(places, { prefix, cgroups: visit.cgroups }))) return undefined;
    process.chdir(places.home);
    process.umask(0o022);
    const machine = new RemoteMachine(visit, places, prefix);
    await giveIdentity(places.state, machine.#settled.claim.fixed);
    return machine;
  }

  /** Checkout rule 4. A root that is gone is made anew if nothing in it `isWanted`. */
  isIntact(isWanted: boolean): boolean {
    const { root, settled } = this.#places;
    if (!lstatIfAny(settled)) return false;
    if (!this.#settled.ino || `${lstatIfAny(root)?.ino}` === this.#settled.ino) return true;
    if (isWanted) return false;
    this.#settled = renewRoot(this.#places, this.#settled);
    closeSync(this.#heldRoot);
    this.#heldRoot = openSync(root, "r");
    return true;
  }

  extend(daemon: Daemon, jobs: Jobs, driving: Handlers): { driving: Handlers; observing: Handlers } {
    const { config } = this.launch;
    const records = new Records(config.state);
    const keep = this.#visit.isEphemeral ? new Keep(this.#places, () => daemon.isDriven) : undefined;
    const { "logs.keep": keepLogs, ...logs } = logHandlers(config.state, jobs);
    const observing = {
      ...logs,
      "machine.describe": () => this.#describe(daemon, jobs),
      "records.read": (tip: RecordsTip, channel: Channel) => records.read(tip, channel),
    };
    return {
      observing,
      driving: {
        ...new OwnLimitWatch(config, this.#places.base, jobs).around(driving),
        ...observing,
        ...Object.assign({}, ...this.#visit.attached.map((at, index) => this.#attachedHandlers(at, index))),
        "logs.keep": keepLogs,
        "records.write": (bytes: Uint8Array) => records.write(bytes),
        "machine.hold": (hasWork: boolean) => keep?.hold(hasWork),
        "machine.reaches": reaches,
        async "machine.retire"() {
          await daemon.retire();
          keep?.retire();
          return true;
        },
      },
    };
  }

  /** Once no guest is left. */
  close(): void {
    closeSync(this.#heldRoot);
    quietly(() => rmSync(this.#places.holder));
  }

  #describe({ isDriven }: Daemon, jobs: Jobs): Description {
    const { prefix, root } = this.launch.config;
    const { instance, claim } = this.#settled;
    const boot = `${instance} ${bootOf(this.#places)}`;
    return {
      prefix,
      boot,
      root,
      stamp: ["0", ...rootStamp(root).slice(1)] as RootStamp,
      claim,
      isDriven,
      spawned: jobs.spawned(),
    };
  }

  /** An attached folder is a second checkout, at a path that the first leaves alone. */
  #attachedHandlers(at: string, index: number): Handlers {
    const root = join(this.launch.config.root, at);
    let ino: bigint | undefined;
    const check = (): void => {
      if (lstatIfAny(root)?.ino !== ino)
        throw new FsError("EIO", `the folder that is attached at '${at}' has been removed`);
    };
    const place = { root, drafts: `${this.#places.drafts}-${index}`, apart: [] as string[], check };
    const handlers = Object.entries(checkoutHandlers(place, NO_GUESTS));
    return {
      ...Object.fromEntries(
        handlers.map(([name, handler]) => [name.replace("checkout", `attached.${index}`), handler]),
      ),
      [`attached.${index}.root`]: (): RootStamp => {
        try {
          if (!lstatIfAny(root)?.isDirectory()) rmSync(root, { force: true });
          mkdirSync(root, { recursive: true });
        } catch (cause) {
          const cure = "attach it under /workspace, or let the machine's user write there";
          throw new FsError("ENOTSUP", `the machine has no place for the folder that is attached at '${at}'`, {
            cure,
            cause,
          });
        }
        place.apart = foldersApart(this.#places.drafts, [root]).map(() => "/");
        ino = lstatIfAny(root)?.ino;
        return rootStamp(root);
      },
    };
  }
}

function rootStamp(root: string): RootStamp {
  const stats = lstatIfAny(root);
  if (!stats) throw new FsError("EIO", "the checkout has vanished");
  return [`${stats.ino}`, `${stats.ctimeNs}`, `${stats.mtimeNs}`, Number(stats.size), Number(stats.mode)];
}

/** The address is the value of a variable of the machine's. Null if it has none. */
async function reaches({ host, port }: { host: string; port: string }): Promise<boolean | null> {
  const address = { host: process.env[host], port: Number(process.env[port]) };
  if (!address.host || !address.port) return null;
  const socket = connect(address).on("error", logCaught);
  const connected = once(socket, "connect", { signal: AbortSignal.timeout(PROBE_MS) });
  return connected
    .then(
      () => true,
      logging(() => false),
    )
    .finally(() => socket.destroy());
}
