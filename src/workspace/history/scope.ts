import { posix } from "node:path";
import { FsError } from "../../errors.ts";
import { checkPath, isWithin, parentPath } from "../../paths.ts";
import { compileExclude, type Excluded } from "../../regex/exclude.ts";
import { type Lookup, tryResolve } from "../../storage/namespace/resolve.ts";
import { DEFAULT_PATH } from "../transfer/options.ts";
import type { Scope } from "../types.ts";

/** The paths that a call's `path` and `exclude` leave. */
export class PathScope {
  /** Canonical. */
  readonly top: string;
  readonly #patterns: string[];
  readonly #excluded: Excluded;
  readonly #folders = new Map<string, boolean>([["/", false]]);

  constructor(top: string, patterns: string[] = []) {
    this.top = top;
    this.#patterns = patterns;
    const whole = `${DEFAULT_PATH}/`;
    // People also name a path in full.
    const inFull = patterns.filter((one) => one.startsWith(whole) && one !== whole);
    this.#excluded = compileExclude([...patterns, ...inFull.map((one) => one.slice(DEFAULT_PATH.length))]);
  }

  /** `path` follows the symlinks of the first of `trees` that has it, but for one at its end. */
  static of({ path, exclude }: Scope, trees: Lookup[]): PathScope {
    if (path === undefined) return new PathScope("/", exclude);
    checkPath(path);
    const places = trees.map((tree) => tryResolve(tree, path, "keep")).filter((place) => typeof place !== "string");
    const place = places.find(({ inode }) => inode) ?? places[0];
    return new PathScope(place?.path ?? posix.resolve("/", path), exclude);
  }

  get isWhole(): boolean {
    return this.top === "/" && this.#patterns.length === 0;
  }

  has(path: string, isDirectory: boolean): boolean {
    return isWithin(path, this.top) && !this.excludes(path, isDirectory);
  }

  /** Itself, or a folder above it. */
  excludes(path: string, isDirectory: boolean): boolean {
    if (this.#patterns.length === 0 || path === "/") return false;
    const unknown: string[] = [];
    let at = parentPath(path);
    for (; !this.#folders.has(at); at = parentPath(at)) unknown.push(at);
    let isExcluded = this.#folders.get(at) as boolean;
    for (const folder of unknown.reverse()) {
      isExcluded ||= this.#matches(folder, true);
      this.#folders.set(folder, isExcluded);
    }
    return isExcluded || this.#matches(path, isDirectory);
  }

  /** For a call that writes. No glob reaches into a repository, so one that is plainly meant to is refused. */
  checkSparesGit(): void {
    const pattern = this.#patterns.find((one) => /(^|\/)\.git\/(?!\**\/*$)/.test(one));
    if (pattern === undefined) return;
    throw new FsError("EINVAL", `cannot exclude '${pattern}': a part of a repository would not fit the rest`, {
      cure: "exclude .git as a whole",
    });
  }

  #matches(path: string, isDirectory: boolean): boolean {
    if (path === DEFAULT_PATH) return false;
    return this.#excluded(
      isWithin(path, DEFAULT_PATH) ? path.slice(DEFAULT_PATH.length + 1) : `..${path}`,
      isDirectory,
    );
  }
}
