import { logCaught } from "../debug.ts";
import { Folder, isGone } from "./folder.ts";

/** Reaches the folders of one tree by path, and keeps the way to the last one open. For one task at a time. */
export class Cursor {
  readonly #root: string;
  readonly #access: number;
  readonly #open: { path: string; folder: Folder }[] = [];

  constructor(root: string, access: number) {
    this.#root = root;
    this.#access = access;
  }

  /** `path` is canonical, and `/` is the root. The folder is good until the next call. */
  folder(path: string): Folder {
    const open = this.#open;
    let last = open.at(-1);
    if (last?.path === path) return last.folder;
    for (; last && !isAtOrAbove(last.path, path); last = open.at(-1)) open.pop()?.folder.close();
    if (!last) {
      last = { path: "/", folder: new Folder(this.#root, this.#access) };
      open.push(last);
    }
    while (last.path !== path) {
      const start: number = last.path === "/" ? 1 : last.path.length + 1;
      const slash: number = path.indexOf("/", start);
      const end: number = slash < 0 ? path.length : slash;
      last = { path: path.slice(0, end), folder: last.folder.open(path.slice(start, end)) };
      open.push(last);
    }
    return last.folder;
  }

  /** Undefined if it, or a folder above it, is missing or no folder. */
  folderIfAny(path: string): Folder | undefined {
    try {
      return this.folder(path);
    } catch (error) {
      logCaught(error);
      if (isGone(error)) return undefined;
      throw error;
    }
  }

  /** Closes, if that gives a folder its mode back. */
  restoreModes(): void {
    if (this.#open.some(({ folder }) => folder.isWidened)) this.close();
  }

  /** It may be used again afterwards. */
  close(): void {
    while (this.#open.length > 0) this.#open.pop()?.folder.close();
  }
}

function isAtOrAbove(folder: string, path: string): boolean {
  return folder === "/" || (path.startsWith(folder) && (path.length === folder.length || path[folder.length] === "/"));
}
