import { logCaught } from "../debug.ts";
import { hasCode } from "../errors.ts";
import { holdsWork } from "../host/holds-work.ts";
import { systemRuntime } from "../runtime.ts";
import { type CloseHook, type OpenMount, type S3CachedFs, workspaceOf } from "../workspace/index.ts";

/** A shell that can take over a checkout of its own kind. */
export interface Successor {
  readonly filesystem: S3CachedFs;
  takeOver(mount: OpenMount, homes: string[]): Promise<void>;
}

/** File tools come in bursts, and a look reads several files. */
const LOOK_EVERY_MS = 1000;

const forgetDropped = new FinalizationRegistry<() => void>((forget) => forget());

/**
 * Machine rule 3, before a shell's first command: what saves background work first also finds the work that an earlier
 * server has left on this machine. It starts no sandbox.
 */
export class Takeover implements CloseHook {
  readonly outlastsClose = true;
  /** Weak, since a shell that has run nothing need not be closed. */
  readonly #shells = new Set<WeakRef<Successor>>();
  #look: Promise<void> | undefined;
  #lookedAt = -Infinity;

  /** It holds for as long as the caller keeps `shell`, or until the returned function is called. */
  static offer(shell: Successor): () => void {
    const takeover = workspaceOf(shell.filesystem).closeHooks.get("takeover", () => new Takeover());
    const ref = new WeakRef(shell);
    const forget = (): void => void takeover.#shells.delete(ref);
    takeover.#shells.add(ref);
    takeover.#lookedAt = -Infinity;
    forgetDropped.register(shell, forget);
    return forget;
  }

  async findWork(): Promise<void> {
    if (Math.abs(systemRuntime.now() - this.#lookedAt) < LOOK_EVERY_MS) return;
    this.#look ??= this.#lookNow().finally(() => {
      this.#look = undefined;
    });
    await this.#look;
  }

  async close(): Promise<void> {
    this.#lookedAt = -Infinity;
  }

  async #lookNow(): Promise<void> {
    let homes: string[] | undefined;
    for (const ref of this.#shells) {
      const shell = homes?.length === 0 ? undefined : ref.deref();
      if (!shell) continue;
      await workspaceOf(shell.filesystem)
        .withMount(async (mount) => {
          homes ??= mount.closeHooks.checkoutRoot.homes(`${mount.key}.`).filter(holdsWork);
          if (homes.length > 0) await shell.takeOver(mount, homes);
        })
        .catch((error) => {
          // That shell's handle is closed, and the caller has another.
          if (!hasCode(error, "EBADF")) throw error;
          logCaught(error);
        });
    }
    this.#lookedAt = systemRuntime.now();
  }
}
