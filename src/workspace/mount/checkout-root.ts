import { randomUUID } from "node:crypto";
import { chmodSync, mkdirSync, readdirSync, realpathSync, renameSync, statSync } from "node:fs";
import { join, resolve } from "node:path";
import envPaths from "env-paths";
import { logCaught } from "../../debug.ts";
import { ACCESS, Folder, isGone } from "../../host/folder.ts";
import { removeTree } from "../../host/remove-tree.ts";
import { stopProcessesIn } from "../../host/stop-processes.ts";
import { GiB } from "../../limits.ts";
import { Pacer } from "../../pacer.ts";
import type { ManagerConfig } from "../types.ts";

/** The workspace's key, a hash of how it is used, and a slot. Nothing of another shape is ever removed. */
const HOME_NAME = /^[0-9a-f]{32}-[0-9a-f]{32}\.[0-9a-f]{8}\.\d+$/;
const TRASH_NAME = /^s3cfs-trash-[0-9a-f-]{36}$/;

/** The folder that holds every checkout of a manager, each in a private folder: its home. It is made on first use. */
export class CheckoutRoot {
  readonly path: string;
  /** For the idle checkouts, all together. */
  readonly maxBytes: number;

  constructor({ checkoutRoot, checkoutBytes = 10 * GiB }: ManagerConfig) {
    this.path = resolve(checkoutRoot ?? join(envPaths("s3cfs", { suffix: "" }).data, "checkouts"));
    this.maxBytes = checkoutBytes;
  }

  /** Makes a home if it is missing, and returns its real path. A guest of a root server can leave a setuid file in it. */
  makeHome(name: string): string {
    const home = join(this.path, name);
    mkdirSync(home, { recursive: true, mode: 0o700 });
    if ((statSync(home).mode & 0o777) !== 0o700) chmodSync(home, 0o700);
    return realpathSync(home);
  }

  /** The homes whose workspace's key starts with `keyPrefix`. */
  homes(keyPrefix = ""): string[] {
    const names = this.#names().filter((name) => HOME_NAME.test(name) && name.startsWith(keyPrefix));
    return names.map((name) => join(realpathSync(this.path), name));
  }

  /** Takes a home out of use at one stroke. `emptyTrash` frees its room. */
  moveToTrash(home: string): void {
    try {
      renameSync(home, join(this.path, `s3cfs-trash-${randomUUID()}`));
    } catch (error) {
      if (!isGone(error)) throw error;
      logCaught(error);
    }
  }

  /** Also finishes what a crash has cut short. */
  async emptyTrash(): Promise<void> {
    const names = this.#names().filter((name) => TRASH_NAME.test(name));
    if (names.length === 0) return;
    const root = new Folder(realpathSync(this.path), ACCESS.write);
    try {
      for (const name of names) await removeTree(root, name, new Pacer());
    } finally {
      root.close();
    }
  }

  /** Ends the processes of a place's checkouts, whoever started them, and removes those with their journals. */
  async destroy(keyPrefix: string): Promise<void> {
    for (const home of this.homes(keyPrefix)) {
      await stopProcessesIn(home);
      this.moveToTrash(home);
    }
    await this.emptyTrash();
  }

  #names(): string[] {
    try {
      return readdirSync(this.path);
    } catch (error) {
      logCaught(error);
      if (isGone(error)) return [];
      throw error;
    }
  }
}
