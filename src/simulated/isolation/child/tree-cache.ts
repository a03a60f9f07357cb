import { KiB, MiB } from "../../../limits.ts";
import type { FileKind, FileStatus } from "../../../vfs/vfs.ts";
import { PEEK_FIELDS } from "../protocol.ts";
import type { ServerLink } from "./server-link.ts";

// Reading ahead is paid for with credit, counted in entries, which questions and hits earn. So a scan soon costs one
// question a folder, and a script that jumps about, or whose writes keep emptying the cache, wastes little.
const CREDIT_A_QUESTION = 32;
const CREDIT_A_HIT = 4;
const LEAST_CREDIT = 96;
const MOST_CREDIT = 2048;
const BYTES_AN_ENTRY = 2 * KiB;
const HELD_BYTES = 32 * MiB;

export interface CachedEntry {
  readonly name: string;
  /** The first letter of its type. */
  readonly type: string;
  readonly mode: number;
  /** Its place in the folder, unless this command has written it. */
  index?: number;
  stat?: FileStatus;
  /** They are handed out once. */
  bytes?: Uint8Array;
}

export class CachedFolder {
  /** Sorted. */
  readonly listed: CachedEntry[];
  #byName: Map<string, CachedEntry> | undefined;

  constructor(names: string, types: string, modes: string) {
    this.listed =
      names === ""
        ? []
        : names
            .split("/")
            .map((name, index) => ({ name, type: types.charAt(index), mode: modes.charCodeAt(index), index }));
  }

  get byName(): Map<string, CachedEntry> {
    this.#byName ??= new Map(this.listed.map((entry) => [entry.name, entry]));
    return this.#byName;
  }

  get hasGrown(): boolean {
    return (this.#byName?.size ?? 0) > this.listed.length;
  }
}

/** What one command has read ahead of the workspace, by canonical path. Any change but its own plain writes empties it. */
export class TreeCache {
  readonly folders: Map<string, CachedFolder> = new Map();
  /** What was looked up, but for folders. */
  readonly kinds: Map<string, FileKind | "absent"> = new Map();
  /** Every path leads through these, so they outlive all changes but those to folders. */
  readonly folderKinds: Map<string, FileKind> = new Map();
  readonly #link: ServerLink;
  /** The credit that a folder is known to exceed. */
  readonly #tooLarge = new Map<string, number>();
  #credit = 0;
  #heldBytes = 0;

  constructor(link: ServerLink) {
    this.#link = link;
    link.onChange = (changed) => {
      this.#clear();
      if (changed === "folders") this.folderKinds.clear();
    };
  }

  missed(): void {
    this.#earn(CREDIT_A_QUESTION);
  }

  hit(bytes = 0): void {
    this.#heldBytes -= bytes;
    this.#earn(CREDIT_A_HIT + (2 * bytes) / BYTES_AN_ENTRY);
  }

  /** For a `readdir`: this folder whatever its size, and those under it as far as the credit goes. */
  list(path: string): CachedFolder | undefined {
    this.missed();
    return this.#list(path, true);
  }

  /** For a question about one of its entries: the folder, if it is at hand or within the credit. */
  folder(path: string): CachedFolder | undefined {
    const known = this.folders.get(path);
    if (known || this.#credit < Math.max(LEAST_CREDIT, 2 * (this.#tooLarge.get(path) ?? 0))) return known;
    const folder = this.#list(path, false);
    if (!folder) this.#tooLarge.set(path, this.#credit);
    return folder;
  }

  /** Fetches the status, and perhaps the bytes, of `first` and the entries after it, if the credit allows. */
  peek(path: string, folder: CachedFolder, first: CachedEntry, withBytes: boolean): void {
    if (first.index === undefined || this.#credit < LEAST_CREDIT) return;
    if (this.#heldBytes > HELD_BYTES) this.#clear();
    const entries = folder.listed.slice(first.index, first.index + this.#credit / 2);
    const maxBytes = withBytes ? (this.#credit / 2) * BYTES_AN_ENTRY : 0;
    const reply = this.#link.ask("peek", path, entries.map(({ name }) => name).join("/"), maxBytes);
    // The folder may be another one by now.
    if (this.folders.get(path) !== folder) return;

    let at = entries.length * PEEK_FIELDS * 8;
    const fields = new Float64Array(Uint8Array.prototype.slice.call(reply, 0, at).buffer);
    this.#credit -= entries.length + (reply.length - at) / BYTES_AN_ENTRY;
    entries.forEach((entry, index) => {
      const field = (offset: number): number => fields[index * PEEK_FIELDS + offset] as number;
      const [size, isFile, isDirectory] = [field(1), entry.type === "f", entry.type === "d"];
      const end = field(5) ? at + size : at;
      // A write to another name of the same file would go unseen.
      if (isDirectory || (isFile && field(4) === 1)) {
        const [mode, mtime, identity] = [field(0), new Date(field(2)), `inode:${field(3)}`];
        entry.stat = { type: isFile ? "file" : "directory", mode, nlink: field(4), size, mtime, identity };
        if (field(5)) entry.bytes = reply.subarray(at, end);
      }
      this.#heldBytes += end - at;
      at = end;
    });
  }

  #list(path: string, deep: boolean): CachedFolder | undefined {
    for (const [folder, names, types, modes] of this.#link.ask("list", path, this.#credit, deep)) {
      this.folders.set(folder, new CachedFolder(names, types, modes));
      if (!deep || folder !== path) this.#credit = Math.max(0, this.#credit - types.length - 1);
    }
    return this.folders.get(path);
  }

  #earn(credit: number): void {
    this.#credit = Math.min(MOST_CREDIT, this.#credit + credit);
  }

  #clear(): void {
    this.folders.clear();
    this.kinds.clear();
    this.#heldBytes = 0;
  }
}
