import { isWithin, parentPath } from "../../../paths.ts";
import { compileExclude } from "../../../regex/exclude.ts";

export const HOME = "/home/user";
const ALWAYS_LOCAL = [`${HOME}/.cache`, `${HOME}/.npm`];

export interface RuleSource {
  reserved: string[];
  localPaths: string[];
  cwd: string;
  /** The checkout holds nothing but a folder of the workspace, and no command runs in it. */
  isPlain?: boolean;
  /** Folders that the machine had before. They stay, and keep their own modes and times. */
  fixed?: string[];
  /** Folders that cannot be added to, so that all in them is reserved but what is `fixed`. */
  sealed?: string[];
}

/** Which paths of a checkout are not simply the workspace's. */
export interface PathRules {
  readonly source: RuleSource;
  /** The sandbox shows something else there. It is never written, scanned or removed. */
  isReserved(path: string): boolean;
  /** It stays on this machine. Like `isReserved`, this does not look at the path's parents. */
  isLocal(path: string, isDirectory: boolean): boolean;
  /** A reserved path lies under it, so it is a folder whatever is stored there. */
  holdsReserved(path: string): boolean;
  isFixed(path: string): boolean;
  /** The folders that must exist before any command, each after its parent. */
  readonly implied: string[];
}

/** A glob with a slash in it is matched from `cwd`, as `exclude` would match it, and as a whole path. */
export function pathRules(source: RuleSource): PathRules {
  const { reserved, localPaths, cwd, isPlain, fixed = [], sealed = [] } = source;
  const alwaysLocal = isPlain ? [] : ALWAYS_LOCAL;
  const isWhole = (glob: string): boolean => [cwd, "/tmp", "/home"].some((top) => top !== "/" && isWithin(glob, top));
  const fromRoot = compileExclude(localPaths.filter((glob) => glob.startsWith("/") || !dependsOnCwd([glob])));
  const fromCwd = compileExclude(localPaths.filter((glob) => dependsOnCwd([glob]) && !isWhole(glob)));
  const prefix = cwd === "/" ? "/" : `${cwd}/`;
  const reservedSet = new Set(reserved);
  const isReserved = (path: string): boolean =>
    reservedSet.has(path) || (sealed.length > 0 && sealed.includes(parentPath(path)) && !fixed.includes(path));
  const holders = new Set([...reserved.map(parentPath), ...fixed].flatMap(foldersDownTo));
  const needed = isPlain ? [] : [...["/tmp", HOME].flatMap(foldersDownTo), ...holders];
  return {
    source,
    isReserved,
    holdsReserved: (path) => holders.has(path),
    isFixed: (path) => fixed.includes(path),
    isLocal: (path, isDirectory) =>
      alwaysLocal.includes(path) ||
      fromRoot(path.slice(1), isDirectory) ||
      (path.startsWith(prefix) && fromCwd(path.slice(prefix.length), isDirectory)),
    implied: [...new Set(needed)].filter((path) => !foldersDownTo(path).some(isReserved)),
  };
}

export function dependsOnCwd(localPaths: string[]): boolean {
  return localPaths.some((glob) => glob.replace(/\/+$/, "").includes("/"));
}

/** `/a` and `/a/b` for `/a/b`. */
export function foldersDownTo(path: string): string[] {
  return path === "/" ? [] : [...foldersDownTo(parentPath(path)), path];
}
