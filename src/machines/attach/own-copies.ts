import { randomUUID } from "node:crypto";
import type { OpenMount } from "../../workspace/index.ts";
import { type Owner, SharedCopy } from "./shared-copy.ts";

/** Guests without walls can write to an attached folder, so each of their checkouts has copies that no other reads. */
export class OwnCopies {
  readonly #owner: Owner;
  /** By the path at which each is shown. */
  readonly #copies = new Map<string, SharedCopy>();

  /** `name` is that of the checkout's homes. */
  constructor(name: string) {
    this.#owner = { name, id: randomUUID() };
  }

  of(mount: OpenMount, folder: string, at: string): SharedCopy {
    const copy = SharedCopy.of(mount, folder, this.#owner);
    this.#copies.set(at, copy);
    return copy;
  }

  /** They are idle checkouts from then on. */
  async release(): Promise<void> {
    await Promise.all(Array.from(this.#copies.values(), (copy) => copy.close()));
  }
}
