import { under } from "../../paths.ts";
import type { Attachment } from "../../vfs/attachments.ts";
import type { OpenMount } from "../../workspace/index.ts";
import { linkAttached, type Shown } from "./attached-folders.ts";
import type { OwnCopies } from "./own-copies.ts";
import { SharedCopy } from "./shared-copy.ts";

/** The copies of one command's attached folders. Until their release, their mounts do not go idle and none is evicted. */
export class HeldCopies {
  readonly shown: Shown[] = [];
  /** For a remote machine, which has copies of its own. */
  readonly sources: { at: string; mount: OpenMount; folder: string }[] = [];
  readonly unreadable: { path: string; key: string }[] = [];
  readonly #copies = new Map<string, SharedCopy>();
  readonly #releases: (() => void)[] = [];
  #isReleased = false;

  /** `own` is for guests without walls on this host. */
  async take(attachments: Attachment[], own: OwnCopies | "remote" | undefined): Promise<void> {
    for (const { at, folder } of attachments) {
      await folder.check();
      await folder.withMount(async (mount) => {
        if (own === "remote") {
          if (!this.#isReleased) this.#releases.push(mount.keepOpen());
          return void this.sources.push({ at, mount, folder: folder.path });
        }
        const copy = own?.of(mount, folder.path, at) ?? SharedCopy.of(mount, folder.path);
        if (!this.#isReleased) this.#releases.push(mount.keepOpen(), copy.hold());
        this.shown.push({ at, ...(await copy.refresh(mount)) });
        for (const { path, key } of copy.unreadable) this.unreadable.push({ path: under(at, path), key });
        if (own) this.#copies.set(at, copy);
      });
    }
  }

  /** Under a provider without walls: undoes what has been written to them, or to their links in `root`. Returns where. */
  async undoWrites(root: string): Promise<string[]> {
    if (this.#copies.size === 0) return [];
    const undone = await Promise.all(
      Array.from(this.#copies, async ([at, copy]) => (await copy.undoWrites()).map((path) => under(at, path))),
    );
    return [...(await linkAttached(root, this.shown)), ...undone.flat()];
  }

  release(): void {
    this.#isReleased = true;
    for (const release of this.#releases.splice(0)) release();
  }
}
