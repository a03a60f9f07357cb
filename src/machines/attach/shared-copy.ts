import { createHash } from "node:crypto";
import { lstatSync } from "node:fs";
import pLimit from "p-limit";
import { logCaught } from "../../debug.ts";
import { FsError } from "../../errors.ts";
import type { CloseHook, OpenMount } from "../../workspace/index.ts";
import { Checkout } from "../checkout/checkout.ts";
import { claimHome, type Home, recordSize } from "../checkout/home.ts";
import type { PathRules } from "../checkout/path-rules.ts";

/** Where a copy lies. A sandbox's bind stays on the inode, whatever becomes of the path. */
export interface CopyPlace {
  source: string;
  ino: string;
}

const PLAIN: PathRules = { isReserved: () => false, isLocal: () => false, holdsReserved: () => false, implied: [] };
const UNHEARD = { onStale() {}, onDelivered() {}, onConflict() {} };

/** One folder of a workspace on disk, for all the shells that attach it. It belongs to that workspace's mount. */
export class SharedCopy implements CloseHook {
  readonly #folder: string;
  readonly #variant: string;
  readonly #turn = pLimit(1);
  readonly #closed = new AbortController();
  #home: Home | undefined;
  #checkout: Checkout | undefined;

  private constructor(folder: string, variant: string) {
    this.#folder = folder;
    this.#variant = variant;
  }

  /** Guests without walls can write to their copy, so they do not get the one that confined guests read. */
  static of(mount: OpenMount, folder: string, confines: boolean): SharedCopy {
    const identity = JSON.stringify(["attached", folder, confines]);
    const variant = createHash("sha256").update(identity).digest("hex").slice(0, 8);
    return mount.closeHooks.get(identity, () => new SharedCopy(folder, variant));
  }

  /** Brings it up to date. No tenant's abort stops that, since others are waiting for it too. */
  refresh(mount: OpenMount): Promise<CopyPlace> {
    return this.#turn(async () => {
      const { signal } = this.#closed;
      signal.throwIfAborted();
      const kept = this.#checkout;
      const checkout = kept?.isIntact && kept.mirror.follow() ? kept : await this.#open(mount);
      if (checkout === kept) checkout.retryUnreadable();
      if (checkout.isStale) {
        await checkout.update({ isQuiet: false, signal });
        await checkout.save();
      }
      return { source: checkout.root, ino: `${lstatSync(checkout.root, { bigint: true }).ino}` };
    });
  }

  /** Its files whose referenced objects have changed or gone. */
  get unreadable(): { path: string; key: string }[] {
    return this.#checkout?.unreadable.list() ?? [];
  }

  /** Undoes what programs have written to it, and returns where that was. */
  undoWrites(): Promise<string[]> {
    return this.#turn(async () => {
      const checkout = this.#checkout;
      if (!checkout?.isIntact || (await checkout.findDirt()).length === 0) return [];
      const dirt = await checkout.reset();
      if (checkout.mirror.follow()) await checkout.update({ isQuiet: false });
      return dirt;
    });
  }

  close(): Promise<void> {
    this.#closed.abort(new FsError("EBADF", "the attached workspace has been closed"));
    return this.#turn(async () => {
      // This only spares the next process some work.
      if (this.#home?.isIntact()) await recordSize(this.#home.path, this.#checkout?.known).catch(logCaught);
      this.#letGo();
    });
  }

  async #open(mount: OpenMount): Promise<Checkout> {
    const last = this.#home?.path;
    const name = `${mount.key}.${this.#variant}`;
    const { checkoutRoot } = mount.closeHooks;
    this.#letGo();
    // Sandboxes are bound to the last one.
    const preferred = checkoutRoot.homes(`${name}.`).filter((path) => path === last);
    this.#home = claimHome(checkoutRoot, name, preferred);
    try {
      const source: Pick<OpenMount, "mirror"> = { mirror: (onChange) => mount.mirror(onChange, this.#folder) };
      this.#checkout = await Checkout.open(this.#home, source, PLAIN, UNHEARD);
      // Only a copy that no sandbox of this server has been shown may be filled in place.
      await this.#checkout.prepare([], { isQuiet: last === undefined, signal: this.#closed.signal });
      await this.#checkout.save();
      return this.#checkout;
    } catch (error) {
      this.#letGo();
      throw error;
    }
  }

  #letGo(): void {
    this.#checkout?.close();
    this.#home?.release();
    this.#checkout = undefined;
    this.#home = undefined;
  }
}
