import { createHash } from "node:crypto";
import { lstatSync } from "node:fs";
import pLimit from "p-limit";
import { logCaught } from "../../debug.ts";
import { FsError } from "../../errors.ts";
import { type PathRules, pathRules } from "../../supervisor/protocol/checkout/path-rules.ts";
import type { CloseHook, OpenMount } from "../../workspace/index.ts";
import { Checkout, type CheckoutEvents } from "../checkout/checkout.ts";
import { evict, withRoom } from "../checkout/eviction.ts";
import { claimHome, type Home } from "../checkout/home.ts";
import { recordSize } from "../checkout/home-size.ts";
import { hostDisk } from "../checkout/host-disk.ts";

/** Where a copy lies. A sandbox's bind stays on the inode, whatever becomes of the path. */
export interface CopyPlace {
  source: string;
  ino: string;
}

export const PLAIN: PathRules = pathRules({ reserved: [], localPaths: [], cwd: "/", isPlain: true });
export const UNHEARD: CheckoutEvents = { onStale() {}, onDelivered() {}, onConflict() {} };

/** Who has a copy to itself. */
export interface Owner {
  /** The same in every process, so that no other tenant gets a copy in which this one's programs may still write. */
  name: string;
  /** Tells it from others of that name. */
  id: string;
}

/** One folder of a workspace on disk, for the shells that attach it. It belongs to that workspace's mount. */
export class SharedCopy implements CloseHook {
  readonly #hooks: OpenMount["closeHooks"];
  readonly #key: string;
  readonly #folder: string;
  readonly #variant: string;
  readonly #turn = pLimit(1);
  readonly #closed = new AbortController();
  #holds = 0;
  #home: Home | undefined;
  #checkout: Checkout | undefined;

  private constructor({ closeHooks }: OpenMount, key: string, folder: string, variant: string) {
    this.#hooks = closeHooks;
    this.#key = key;
    this.#folder = folder;
    this.#variant = variant;
  }

  /** Without an `owner`, the one that all confined guests read. */
  static of(mount: OpenMount, folder: string, owner?: Owner): SharedCopy {
    const identity = JSON.stringify(["attached", folder, owner?.name ?? true]);
    const variant = createHash("sha256").update(identity).digest("hex").slice(0, 8);
    const key = identity + (owner?.id ?? "");
    return mount.closeHooks.get(key, () => new SharedCopy(mount, key, folder, variant));
  }

  /** Brings it up to date. No tenant's abort stops that, since others are waiting for it too. */
  refresh(mount: OpenMount): Promise<CopyPlace> {
    return this.#turn(() => withRoom(this.#hooks.checkoutRoot, () => this.#refresh(mount)));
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

  /** Until the returned function is called, a program may have its files open. */
  hold(): () => void {
    this.#holds++;
    return () => void this.#holds--;
  }

  erase(): Promise<string | undefined> {
    return this.#turn(async () => {
      const checkout = this.#checkout;
      if (!checkout?.isIntact || !checkout.mirror.follow()) return undefined;
      await checkout.update({ isQuiet: false, signal: this.#closed.signal });
      return (await checkout.saveAfresh()) && this.#holds === 0 ? this.#home?.path : undefined;
    });
  }

  close(): Promise<void> {
    this.#closed.abort(new FsError("EBADF", "the attached workspace has been closed"));
    return this.#turn(async () => {
      const { checkoutRoot } = this.#hooks;
      const home = this.#home;
      // This only spares the next process some work.
      if (home?.isIntact()) await recordSize(checkoutRoot, home.path, this.#checkout?.known).catch(logCaught);
      this.#letGo();
      this.#hooks.remove(this.#key, this);
      if (home) await evict(checkoutRoot).catch(logCaught);
    });
  }

  async #refresh(mount: OpenMount): Promise<CopyPlace> {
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
      const disk = hostDisk(this.#home.path);
      this.#checkout = await Checkout.open({
        home: this.#home,
        mount: source,
        rules: PLAIN,
        events: UNHEARD,
        disk: () => disk,
      });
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
