import { randomUUID } from "node:crypto";
import { chmodSync, existsSync, mkdirSync, readdirSync, realpathSync, renameSync, statSync } from "node:fs";
import { basename, join, resolve } from "node:path";
import envPaths from "env-paths";
import { allSettled, logCaught, quietly } from "../../debug.ts";
import { ACCESS, Folder, isGone } from "../../host/folder.ts";
import { holdsWork } from "../../host/holds-work.ts";
import { lockHome } from "../../host/home-lock.ts";
import { destroyRemote, readRemote, stripHome } from "../../host/remote-home.ts";
import { removeTree } from "../../host/remove-tree.ts";
import { stopProcessesIn } from "../../host/stop-processes.ts";
import { GiB } from "../../limits.ts";
import { Pacer } from "../../pacer.ts";
import { isSqliteError } from "../../sqlite.ts";
import type { OnOutcome } from "../../storage/log/background-failures.ts";
import type { ManagerConfig } from "../types.ts";
import { HomeIndex, type Idle } from "./home-index.ts";

/** The workspace's key, a hash of how it is used, and a slot. Nothing of another shape is ever removed. */
const HOME_NAME = /^[0-9a-f]{32}-[0-9a-f]{32}\.[0-9a-f]{8}\.\d+$/;
const TRASH_NAME = /^s3cfs-trash-[0-9a-f-]{36}$/;
/** With more homes than this, a root gets a folder for an index, which all its processes share, and for its trash. */
const FEW_HOMES = 32;
const INDEX_FOLDER = ".s3cfs-index";

/** The folder that holds every checkout of a manager, each in a private folder: its home. It is made on first use. */
export class CheckoutRoot {
  readonly path: string;
  /** For the idle checkouts, all together. */
  readonly maxBytes: number;
  readonly #indexFolder: string;
  readonly #onOutcome: OnOutcome | undefined;
  /** The root itself may hold trash. */
  #hasTrash = false;

  constructor({ checkoutRoot, checkoutBytes = 10 * GiB }: ManagerConfig, onOutcome?: OnOutcome) {
    this.#onOutcome = onOutcome;
    this.path = resolve(checkoutRoot ?? join(envPaths("s3cfs", { suffix: "" }).data, "checkouts"));
    this.maxBytes = checkoutBytes;
    this.#indexFolder = join(this.path, INDEX_FOLDER);
  }

  /** Makes a home if it is missing, and returns its real path. A guest of a root server can leave a setuid file in it. */
  makeHome(name: string): string {
    const home = join(this.path, name);
    if (!existsSync(home)) this.#change(name, "made", () => mkdirSync(home, { recursive: true, mode: 0o700 }));
    if ((statSync(home).mode & 0o777) !== 0o700) chmodSync(home, 0o700);
    return realpathSync(home);
  }

  /** The homes whose workspace's key starts with `keyPrefix`. */
  homes(keyPrefix = ""): string[] {
    const names = this.#ifIndexed((index) => this.#followed(index).names(keyPrefix));
    return this.#paths(names ?? this.#list(), keyPrefix);
  }

  /** Without `idle`, it is in use. */
  note(home: string, idle?: Idle): void {
    this.#ifIndexed((index) => index.note(basename(home), idle));
  }

  /** Runs `work` on the shared index. Where there is none, or that fails, it runs on one that knows only the names. */
  async withIndex<T>(work: (index: HomeIndex) => Promise<T>): Promise<T> {
    const runOn = async (path: string): Promise<T> => {
      const index = new HomeIndex(path);
      try {
        return await work(this.#followed(index));
      } finally {
        index.close();
      }
    };
    try {
      if (existsSync(this.#indexFolder)) return await runOn(join(this.#indexFolder, "homes"));
    } catch (error) {
      if (!isSqliteError(error)) throw error;
      logCaught(error);
      this.#dropIndex();
    }
    return runOn(":memory:");
  }

  /** Takes a home out of use at one stroke. `emptyTrash` frees its room. */
  moveToTrash(home: string): void {
    this.#change(basename(home), "removed", () => {
      if (!existsSync(this.#indexFolder) || !moveInto(this.#indexFolder, home)) this.#moveToOwnTrash(home);
    });
  }

  /** Moves a home to the trash, unless somebody has it, or it holds work that is nowhere else. One whose remote machine keeps a checkout is only emptied. */
  async removeIfIdle(path: string): Promise<"removed" | "in use" | "holds work"> {
    const home = lockHome(path);
    if (!home) return existsSync(path) ? "in use" : "removed";
    try {
      if (holdsWork(path)) return "holds work";
      await stopProcessesIn(path);
      const isKept = readRemote(path)?.outlasts;
      if (isKept) stripHome(path);
      else this.moveToTrash(path);
      return isKept ? "in use" : "removed";
    } finally {
      home.release();
    }
  }

  /** Also finishes what a crash has cut short. */
  async emptyTrash(): Promise<void> {
    const folders = this.#hasTrash || !existsSync(this.#indexFolder) ? [this.path] : [];
    this.#hasTrash = false;
    for (const path of [this.#indexFolder, ...folders]) {
      const names = namesIn(path).filter((name) => TRASH_NAME.test(name));
      if (names.length === 0) continue;
      const folder = new Folder(realpathSync(path), ACCESS.write);
      try {
        for (const name of names) await removeTree(folder, name, new Pacer());
      } finally {
        folder.close();
      }
    }
  }

  /** Ends the processes of a place's checkouts, whoever started them, and removes those with their journals. */
  async destroy(keyPrefix: string): Promise<void> {
    const outcomes = await allSettled(
      this.#paths(this.#list(), keyPrefix).map(async (home) => {
        await destroyRemote(home, (error) => this.#onOutcome?.(home, "checkout", error));
        await stopProcessesIn(home);
        this.moveToTrash(home);
      }),
    );
    await this.emptyTrash();
    for (const outcome of outcomes) if (outcome.status === "rejected") throw outcome.reason;
  }

  /** Removes a workspace's checkouts, but for those that are `current`. Returns the others that have to stay. */
  async erase(key: string, current: string[]): Promise<string[]> {
    const kept: string[] = [];
    for (const home of this.#paths(this.#list(), `${key}.`)) {
      // Another server may be using its machine.
      if (readRemote(home)?.destruction || readRemote(home)?.outlasts) kept.push(home);
      else if (!current.includes(home) && (await this.removeIfIdle(home)) !== "removed") kept.push(home);
    }
    await this.emptyTrash();
    return kept.sort();
  }

  #paths(names: string[], keyPrefix: string): string[] {
    return names.filter((name) => name.startsWith(keyPrefix)).map((name) => join(realpathSync(this.path), name));
  }

  #list(): string[] {
    const names = namesIn(this.path);
    this.#hasTrash ||= names.some((name) => TRASH_NAME.test(name));
    const homes = names.filter((name) => HOME_NAME.test(name));
    if (homes.length > FEW_HOMES && !names.includes(INDEX_FOLDER))
      quietly(() => mkdirSync(this.#indexFolder, { mode: 0o700 }));
    return homes;
  }

  readonly #stamp = (): string => {
    const stats = statSync(this.path, { bigint: true, throwIfNoEntry: false });
    return `${stats?.ino} ${stats?.ctimeNs} ${stats?.nlink}`;
  };

  #followed(index: HomeIndex): HomeIndex {
    index.follow(this.#stamp, () => this.#list());
    return index;
  }

  /** `act` may run twice. */
  #change(name: string, outcome: "made" | "removed", act: () => void): void {
    const isDone = this.#ifIndexed((index) => {
      index.change(name, this.#stamp, () => {
        act();
        return outcome;
      });
      return true;
    });
    if (!isDone) act();
  }

  #ifIndexed<T>(work: (index: HomeIndex) => T): T | undefined {
    if (!existsSync(this.#indexFolder)) return undefined;
    let index: HomeIndex | undefined;
    try {
      index = new HomeIndex(join(this.#indexFolder, "homes"));
      return work(index);
    } catch (error) {
      if (!isSqliteError(error)) throw error;
      logCaught(error);
      this.#dropIndex();
      return undefined;
    } finally {
      index?.close();
    }
  }

  /** It is damaged, or has missed a change. The next listing begins another. */
  #dropIndex(): void {
    quietly(() => this.#moveToOwnTrash(this.#indexFolder));
  }

  #moveToOwnTrash(path: string): void {
    this.#hasTrash = true;
    moveInto(this.path, path);
  }
}

/** As trash. False if either has gone. */
function moveInto(folder: string, path: string): boolean {
  try {
    renameSync(path, join(folder, `s3cfs-trash-${randomUUID()}`));
    return true;
  } catch (error) {
    if (!isGone(error)) throw error;
    logCaught(error);
    return false;
  }
}

function namesIn(folder: string): string[] {
  try {
    return readdirSync(folder);
  } catch (error) {
    logCaught(error);
    if (isGone(error)) return [];
    throw error;
  }
}
