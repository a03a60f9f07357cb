import { logCaught } from "../../debug.ts";
import { FsError, StaleReference } from "../../errors.ts";
import { baseName, childPath, isWithin, parentPath } from "../../paths.ts";
import { sqliteUnit } from "../../sqlite-files.ts";
import { Contents } from "../io/reading.ts";
import { pacedEach, pacedMap } from "./pacing.ts";
import type { PathScope } from "./scope.ts";
import type { Maybe, Version } from "./version.ts";

/** What each state that takes part holds at a path. */
export type Readers = ((path: string) => Maybe)[];

const HEADER_BYTES = 100;
/** The names that git gives the entries of a repository's folder. */
const GIT_ENTRY =
  /^([A-Z_]*HEAD|(AUTO|BISECT|COMMIT|MERGE|NOTES|SQUASH|TAG)_[A-Z_]+|config(\.worktree)?|description|packed-refs|shallow|index|sharedindex\..*|gc\.(log|pid)|objects|refs|reftable|logs|hooks|info|branches|remotes|modules|worktrees|common|lfs|rr-cache|rebase-(apply|merge)|sequencer)(\.lock)?$/;

/** Whether a path under a repository's folder is a part of it. People keep worktrees, and more, in a bare one. */
export function belongsTo(root: string, path: string): boolean {
  return baseName(root) === ".git" || parentPath(path) !== root || GIT_ENTRY.test(baseName(path));
}

/** Tells the paths that only make sense together: those of a git repository, and those of a SQLite database. */
export class Units {
  readonly #readers: Readers;
  readonly #repositories = new Map<string, string | undefined>([["/", undefined]]);
  /** By the main file. */
  readonly #databases = new Map<string, boolean>();

  private constructor(readers: Readers) {
    this.#readers = readers;
  }

  /** A path that is not among `paths` is taken for a database's on its name alone. */
  static async of(paths: string[], readers: Readers): Promise<Units> {
    const units = new Units(readers);
    const suspects = new Set<string>();
    await pacedEach(paths, (path) => {
      // It is known by the folders above a path, and this may be one itself.
      if (readers.some((read) => read(path)?.type === "directory")) units.repositoryOf(childPath(path, "HEAD"));
      const [main = path, ...others] = sqliteUnit(path);
      if (!units.repositoryOf(path) && others.some((other) => readers.some((read) => read(other)?.data)))
        suspects.add(main);
      else units.#databases.set(main, false);
    });
    await pacedMap(suspects, async (main) => units.#databases.set(main, await units.#isDatabase(main)));
    return units;
  }

  /** The outermost repository's folder that `path` is, or lies in. */
  repositoryOf(path: string): string | undefined {
    const unknown: string[] = [];
    let at = parentPath(path);
    for (; !this.#repositories.has(at); at = parentPath(at)) unknown.push(at);
    let root = this.#repositories.get(at);
    for (const folder of unknown.reverse()) {
      if (!root || !belongsTo(root, folder)) root = this.isRepository(folder) ? folder : undefined;
      this.#repositories.set(folder, root);
    }
    return root && belongsTo(root, path) ? root : this.#repositories.get(path);
  }

  /** A `.git`, or what git takes for a repository under another name, on any side. */
  isRepository(folder: string): boolean {
    const isFolder = (version: Maybe): boolean => version?.type === "directory";
    return this.#readers.some((read) =>
      baseName(folder) === ".git"
        ? isFolder(read(folder))
        : read(childPath(folder, "HEAD")) &&
          ["objects", "refs"].every((name) => isFolder(read(childPath(folder, name)))),
    );
  }

  /** Refuses a scope whose top lies inside a repository, unless `standsAlone` says so of its path in there. */
  checkTop({ top }: PathScope, standsAlone?: RegExp): void {
    const root = this.repositoryOf(top);
    if (!root || root === top || standsAlone?.test(top.slice(root.length + 1))) return;
    const reason = `'${top}' is a part of a git repository, which would not fit the rest`;
    throw new FsError("EINVAL", reason, { cure: `name '${root}', or a folder above it`, path: top });
  }

  /** The main file of the database that `path` belongs to, if that has more files than one. */
  databaseOf(path: string): string | undefined {
    const [main = path] = sqliteUnit(path);
    return (this.#databases.get(main) ?? main !== path) ? main : undefined;
  }

  /** Whether `scope` has `path`. It has a unit as a whole or not at all, unless its top lies inside a repository. */
  isIn(scope: PathScope, path: string, isDirectory: boolean): boolean {
    const root = this.repositoryOf(path);
    if (root) return isWithin(path, scope.top) && !scope.excludes(root, true);
    const main = this.databaseOf(path);
    if (!main) return scope.has(path, isDirectory);
    return sqliteUnit(main).some((file) => isWithin(file, scope.top)) && !scope.excludes(main, false);
  }

  /** `notes` and `notes-journal` are two texts. */
  async #isDatabase(main: string): Promise<boolean> {
    const files = this.#readers.map((read) => read(main)).filter((one): one is Version => one?.data !== undefined);
    if (/\.(db3?|sqlite3?)$/i.test(main)) return true;
    for (const { data } of files) {
      if (!(data instanceof Contents)) continue;
      try {
        for await (const bytes of data.range(0, HEADER_BYTES)) if (bytes.includes(0)) return true;
      } catch (error) {
        if (!(error instanceof StaleReference)) throw error;
        logCaught(error);
      }
    }
    return false;
  }
}
