import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { logging } from "../../debug.ts";
import { under } from "../../paths.ts";
import type { OpenMount } from "../../workspace/index.ts";
import { PLAIN, UNHEARD } from "../attach/shared-copy.ts";
import { Checkout } from "../checkout/checkout.ts";
import { checked } from "../checkout/checks.ts";
import type { Disk } from "../checkout/exchange.ts";
import type { Home } from "../checkout/home.ts";
import type { Root } from "../checkout/root.ts";
import { inTime, ROOT_STAMP, stampFrom } from "./approach.ts";
import { attachedFolder } from "./home-records.ts";

/** One attached folder on a remote machine. Nothing there can make it read-only, so writes to it are undone. */
export class AttachedCopy {
  readonly #at: string;
  readonly #home: Pick<Home, "path" | "isIntact">;
  readonly #disk: Disk;
  readonly #root: Root;
  #open: { mount: OpenMount; checkout: Checkout } | undefined;

  /** `disk` and `root` are those of the workspace's own checkout. */
  constructor(at: string, index: number, home: Home, disk: Disk, root: Root) {
    this.#at = at;
    this.#home = { path: join(home.path, attachedFolder(index)), isIntact: home.isIntact };
    this.#disk = { ...disk, prefix: `attached.${index}` };
    this.#root = root;
  }

  get unreadable(): { path: string; key: string }[] {
    return this.#open?.checkout.unreadable.list().map(({ path, key }) => ({ path: under(this.#at, path), key })) ?? [];
  }

  /** `mount` is the attached workspace's. */
  async refresh(mount: OpenMount, folder: string, signal?: AbortSignal): Promise<void> {
    const kept = this.#open?.mount === mount && this.#open.checkout.mirror.follow() ? this.#open.checkout : undefined;
    try {
      kept?.retryUnreadable();
      if (kept && !kept.isStale) return;
      const checkout = kept ?? (await this.#reopen(mount, folder));
      await (kept ? kept.update({ isQuiet: false, signal }) : checkout.prepare([], { isQuiet: false, signal }));
      await checkout.save();
    } catch (error) {
      this.close();
      throw error;
    }
  }

  /** Returns where programs have written to it. The next refresh, which comes before any command, puts that right. */
  async undoWrites(): Promise<string[]> {
    const checkout = this.#open?.checkout;
    if (!checkout?.isIntact) return [];
    const dirt = await checkout.findDirt().catch(logging(() => ["/"]));
    if (dirt.length > 0) this.close();
    return checkout.isIntact ? dirt.map((path) => under(this.#at, path)) : [];
  }

  close(): void {
    this.#open?.checkout.close();
    this.#open = undefined;
  }

  async #reopen(mount: OpenMount, folder: string): Promise<Checkout> {
    this.close();
    mkdirSync(this.#home.path, { recursive: true, mode: 0o700 });
    const stamp = stampFrom(checked(ROOT_STAMP, await inTime(this.#disk.peer.call(`${this.#disk.prefix}.root`))));
    const checkout = await Checkout.open({
      home: this.#home,
      openRoot: async () => ({ ...this.#root, stamp }),
      mount: { mirror: (onChange) => mount.mirror(onChange, folder) },
      rules: PLAIN,
      events: UNHEARD,
      disk: () => this.#disk,
    });
    this.#open = { mount, checkout };
    return checkout;
  }
}
