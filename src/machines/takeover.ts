import { logCaught } from "../debug.ts";
import { hasCode } from "../errors.ts";
import { holdsWork } from "../host/holds-work.ts";
import { systemRuntime } from "../runtime.ts";
import { type CloseHook, type OpenMount, type S3CachedFs, workspaceOf } from "../workspace/index.ts";

/** File tools come in bursts, and a look reads several files. */
const LOOK_EVERY_MS = 1000;

/**
 * Machine rule 3, before a shell's first command: what saves background work first also finds the work that an earlier
 * server has left on this machine. It starts no sandbox.
 */
export class Takeover implements CloseHook {
  readonly outlastsClose = true;
  readonly #filesystem: S3CachedFs;
  readonly #takeOver: (mount: OpenMount, homes: string[]) => Promise<void>;
  #look: { at: number; done: Promise<void> } | undefined;

  constructor(filesystem: S3CachedFs, takeOver: (mount: OpenMount, homes: string[]) => Promise<void>) {
    this.#filesystem = filesystem;
    this.#takeOver = takeOver;
  }

  async saveBackground(): Promise<void> {
    const now = systemRuntime.now();
    if (!this.#look || Math.abs(now - this.#look.at) >= LOOK_EVERY_MS) this.#look = { at: now, done: this.#lookNow() };
    await this.#look.done.catch((error) => {
      this.#look = undefined;
      // The shell's handle is closed, and the caller has another.
      if (!hasCode(error, "EBADF")) throw error;
      logCaught(error);
    });
  }

  async close(): Promise<void> {
    this.#look = undefined;
  }

  #lookNow(): Promise<void> {
    return workspaceOf(this.#filesystem).withMount(async (mount) => {
      const homes = mount.closeHooks.checkoutRoot.homes(`${mount.key}.`).filter(holdsWork);
      if (homes.length > 0) await this.#takeOver(mount, homes);
    });
  }
}
