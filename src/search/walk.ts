import type { Contents, SearchEntry } from "../workspace/index.ts";
import { reasonOf, type Search } from "./search.ts";

export interface FoundFile {
  /** As it is printed. */
  name: string;
  /** Absolute; absent for standard input. */
  path: string | undefined;
  /** Whether the command line names it, rather than a folder above it. */
  isOperand: boolean;
  contents: Contents | undefined;
  /** Its place among the files that were found. */
  order: number;
}

/** What a walk takes of one folder. */
export interface WalkRules {
  /** `name` is the entry's own, and `shown` its path as it is printed. */
  admits(name: string, shown: string, isFolder: boolean): boolean;
  /** The rules for a folder that is about to be walked. */
  inside(folder: string, entries: readonly SearchEntry[]): WalkRules | Promise<WalkRules>;
}

export interface WalkOptions {
  followsLinks: boolean;
  maxDepth: number;
  maxFileBytes: number;
  /** Whether a link to a folder above it is an error, and not only a warning. */
  loopsFail: boolean;
}

/** So many files are searched together. More would cost memory; fewer would fetch shared blocks more often. */
const FILES_A_BATCH = 200_000;

/** Finds files, each folder's in the order of their names, and hands them on in large batches. */
export class Walk {
  /** Whether a folder has been entered. */
  walked = false;
  readonly #search: Search;
  readonly #options: WalkOptions;
  readonly #take: (files: FoundFile[]) => Promise<void>;
  #files: FoundFile[] = [];

  constructor(search: Search, options: WalkOptions, take: (files: FoundFile[]) => Promise<void>) {
    this.#search = search;
    this.#options = options;
    this.#take = take;
  }

  /** What a name on the command line stands for. Nothing, once the failure to find it has been noted. */
  async locate(
    name: string,
    path: string = this.#search.resolve(name),
  ): Promise<{ path: string; isFolder: boolean; size: number } | undefined> {
    const { fs } = this.#search;
    try {
      if (name === "") throw new Error("ENOENT: an empty name");
      const { isDirectory, size } = await fs.stat(path);
      if (!isDirectory && name.endsWith("/")) throw new Error("ENOTDIR: a file");
      return { path: isDirectory ? await fs.realpath(path) : path, isFolder: isDirectory, size };
    } catch (error) {
      return void this.#search.fail(name, reasonOf(error));
    }
  }

  addOperand(name: string, path?: string): void {
    this.#add(name, path, true, undefined);
  }

  /** `prefix` comes before its entries' names. `folder` and those on the way to it, `above`, are real paths. */
  async addFolder(prefix: string, folder: string, outer: WalkRules, above: string[] = []): Promise<void> {
    const search = this.#search;
    const { followsLinks, maxDepth, maxFileBytes, loopsFail } = this.#options;
    this.walked = true;
    if (above.includes(folder)) {
      return loopsFail
        ? search.fail(prefix.slice(0, -1), "file system loop found")
        : search.warn(prefix.slice(0, -1), "warning: recursive directory loop");
    }
    if (above.length >= maxDepth) return;
    await search.pause();
    const entries = (await search.fs.stored?.list(folder)) ?? (await this.#list(prefix, folder));
    const rules = await outer.inside(folder, entries);
    const way = [...above, folder];
    const base = folder === "/" ? folder : `${folder}/`;
    for (let index = 0; index < entries.length; index++) {
      const { name, type, contents } = entries[index] as SearchEntry;
      if (index % 1024 === 1023) await search.pause();
      if (type === "symlink" && !followsLinks) continue;
      const shown = prefix + name;
      const path = base + name;
      const target = type === "symlink" ? await this.locate(shown, path) : undefined;
      if (type === "symlink" && !target) continue;
      const isFolder = target?.isFolder ?? type === "directory";
      if (!rules.admits(name, shown, isFolder)) continue;
      if (isFolder) await this.addFolder(`${shown}/`, target?.path ?? path, rules, way);
      else if (
        maxFileBytes === Infinity ||
        ((contents ?? (await this.locate(shown, path)))?.size ?? Infinity) <= maxFileBytes
      ) {
        this.#add(shown, path, false, contents);
      }
    }
    if (this.#files.length >= FILES_A_BATCH) await this.flush();
  }

  flush(): Promise<void> {
    const files = this.#files;
    this.#files = [];
    return this.#take(files);
  }

  #add(name: string, path: string | undefined, isOperand: boolean, contents: Contents | undefined): void {
    this.#files.push({ name, path, isOperand, contents, order: this.#search.found++ });
  }

  async #list(prefix: string, folder: string): Promise<SearchEntry[]> {
    try {
      return (await this.#search.fs.readdirWithFileTypes(folder)).map(({ name, isDirectory, isSymbolicLink }) => ({
        name,
        type: isSymbolicLink ? "symlink" : isDirectory ? "directory" : "file",
        contents: undefined,
      }));
    } catch (error) {
      this.#search.fail(prefix || ".", reasonOf(error));
      return [];
    }
  }
}
