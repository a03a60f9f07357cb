import { posix } from "node:path";
import { hasCode } from "../../errors.ts";
import { IgnoreList } from "../../regex/ignore-list.ts";
import { unlessPathError } from "../../vfs/errors.ts";
import type { WalkRules } from "../glob.ts";
import { reasonOf, type Search, SearchError } from "../search.ts";
import { typeFilter } from "./file-types.ts";
import type { RgOptions } from "./options.ts";

/** From the one that counts most. Among files of one name, the deepest counts most. */
const IGNORE_FILES = [".rgignore", ".ignore", ".gitignore", ".git/info/exclude"];
const FIRST_OF_GIT = 2;
const MARKERS = [".rgignore", ".ignore", ".gitignore", ".git", ".jj"];

interface IgnoreFile {
  /** Its index in `IGNORE_FILES`. */
  rank: number;
  /** The length of its folder's path in bytes, with the last slash. */
  baseLength: number;
  list: IgnoreList;
}

interface Inherited {
  files: IgnoreFile[];
  inRepository: boolean;
}

/** Which files and folders ripgrep would pass over. */
export class RgFilter {
  readonly #search: Search;
  readonly #options: RgOptions;
  readonly #globs: IgnoreList | undefined;
  readonly #needsGlob: boolean;
  readonly #types: ReturnType<typeof typeFilter>;
  readonly #showsHidden: boolean;
  /** Those of `IGNORE_FILES` that are obeyed. */
  readonly #ranks: number[];
  #extra: IgnoreList | undefined;

  private constructor(search: Search, options: RgOptions) {
    this.#search = search;
    this.#options = options;
    const globs = [...options.all("glob"), ...options.all("iglob")];
    this.#globs = globs.length > 0 ? new IgnoreList() : undefined;
    for (const { name, value } of globs) {
      const fault = this.#globs?.add(value, name === "iglob" || options.has("glob-case-insensitive"));
      if (fault) throw new SearchError(fault);
    }
    this.#needsGlob = globs.some(({ value }) => !value.startsWith("!"));
    this.#types = typeFilter(options);
    this.#showsHidden = options.isOn("hidden", "no-hidden") || options.unrestricted > 1;
    const skipped = [
      options.has("no-ignore-dot"),
      options.has("no-ignore-dot"),
      options.has("no-ignore-vcs"),
      options.has("no-ignore-vcs", "no-ignore-exclude"),
    ];
    this.#ranks = options.has("no-ignore", "unrestricted") ? [] : skipped.flatMap((skip, rank) => (skip ? [] : rank));
  }

  static async of(search: Search, options: RgOptions): Promise<RgFilter> {
    const filter = new RgFilter(search, options);
    for (const name of options.values("ignore-file")) {
      filter.#extra = await filter.#parse(name, await search.readLines(name), filter.#extra);
    }
    return filter;
  }

  /** The rules that hold where a walk starts, from the ignore files of the folders above. */
  async above(folder: string): Promise<WalkRules> {
    let inherited: Inherited = { files: [], inRepository: this.#options.has("no-require-git") };
    const segments = this.#ranks.length === 0 || folder === "/" ? [] : folder.split("/").slice(0, -1);
    for (let depth = 1; depth <= segments.length; depth++) {
      const parent = segments.slice(0, depth).join("/") || "/";
      // Asked for by name, since the folder may be huge.
      const isThere = async (name: string): Promise<string[]> =>
        (await unlessPathError(this.#search.files.stat(posix.join(parent, name)))) ? [name] : [];
      inherited = await this.#enter(inherited, parent, (await Promise.all(MARKERS.map(isThere))).flat());
    }
    return this.#rules(this.#options.has("no-ignore-parent") ? { ...inherited, files: [] } : inherited, folder);
  }

  #rules(inherited: Inherited, folder: string): WalkRules {
    const base = folder.replace(/\/?$/, "/");
    return {
      admits: (name, shown, isFolder) => this.#admits(inherited.files, base, name, shown, isFolder),
      inside: async (inner, entries) => {
        const names = entries
          .filter(({ name }) => name.startsWith(".") && MARKERS.includes(name))
          .map(({ name }) => name);
        return this.#rules(names.length === 0 ? inherited : await this.#enter(inherited, inner, names), inner);
      },
    };
  }

  async #enter(outer: Inherited, folder: string, names: string[]): Promise<Inherited> {
    const isRoot = names.includes(".git") || names.includes(".jj");
    const inRepository = isRoot || outer.inRepository;
    // A repository owes nothing to one around it.
    const files = outer.files.filter(
      ({ rank }) => rank < FIRST_OF_GIT || !isRoot || this.#options.has("no-require-git"),
    );
    for (const rank of this.#ranks) {
      const name = IGNORE_FILES[rank] as string;
      if ((rank >= FIRST_OF_GIT && !inRepository) || !names.includes(name.replace(/\/.*/, ""))) continue;
      const path = posix.join(folder, name);
      try {
        const lines = new TextDecoder().decode(await this.#search.files.readFile(path)).split("\n");
        files.unshift({
          rank,
          baseLength: Buffer.byteLength(folder.replace(/\/?$/, "/")),
          list: await this.#parse(path, lines),
        });
      } catch (error) {
        const reason = reasonOf(error);
        if (!hasCode(error, "ENOENT", "ENOTDIR", "EISDIR")) this.#search.fail(path, reason);
      }
    }
    return { files: files.sort((a, b) => a.rank - b.rank), inRepository };
  }

  async #parse(name: string, lines: string[], list = new IgnoreList()): Promise<IgnoreList> {
    for (const line of lines) {
      // In an ignore file, a bracket that is never closed is a character.
      const fault = list.add(line) && list.add(line.replace(/\[(?!.*\])/g, "\\["));
      if (fault) this.#search.warn(name, fault);
      await this.#search.pause();
    }
    return list;
  }

  #admits(files: IgnoreFile[], base: string, name: string, shown: string, isFolder: boolean): boolean {
    const fromHere = this.#globs || this.#extra ? Buffer.from(this.#fromHere(shown)) : undefined;
    const byGlob = fromHere && this.#globs?.lists(fromHere, isFolder);
    if (byGlob !== undefined) return byGlob;
    if (this.#needsGlob && !isFolder) return false;
    let ignored: boolean | undefined;
    if (files.length > 0) {
      const path = Buffer.from(base + name);
      for (const { list, baseLength } of files) ignored ??= list.lists(path.subarray(baseLength), isFolder);
    }
    ignored ??= fromHere && this.#extra?.lists(fromHere, isFolder);
    if (ignored) return false;
    const byType = isFolder ? undefined : this.#types?.(Buffer.from(name));
    return byType ?? (ignored === false || this.#showsHidden || !name.startsWith("."));
  }

  #fromHere(shown: string): string {
    const here = `${this.#search.cwd.replace(/\/$/, "")}/`;
    return shown.startsWith(here) ? shown.slice(here.length) : shown.replace(/^(\.\/)+/, "");
  }
}
