import { FsError, pathError } from "../../errors.ts";
import { LIMITS } from "../../limits.ts";
import { under } from "../../paths.ts";
import type { Replica } from "../../storage/log/replay/replica.ts";
import { realFolderPath } from "../../storage/namespace/resolve.ts";
import type { Entry, Inode } from "../../storage/namespace/tree.ts";
import { call, type HandleBackend } from "../mount/backend.ts";
import type { CallContext } from "../mount/call-context.ts";
import { type OpenMount, withMount } from "../mount/open-mount.ts";
import { Contents } from "./reading.ts";

/**
 * One folder of a workspace, for others to read. Its paths start at that folder with a slash, and no symlink in them is
 * followed, so nothing else of the workspace can be reached.
 */
export class SharedFolder {
  readonly path: string;
  readonly #backend: HandleBackend;

  constructor(backend: HandleBackend, path: string) {
    this.#backend = backend;
    this.path = path;
  }

  /** The same text for the same folder, in any process. */
  get identity(): string {
    return JSON.stringify([this.#backend.shows, this.path]);
  }

  lookup(path: string): Promise<Inode | undefined> {
    return this.#at(path, (inode) => inode);
  }

  list(path: string): Promise<readonly Entry[]> {
    return this.#at(path, (inode, view) => (inode ? view.namespace.tree.list(inode) : []));
  }

  /** `end` is exclusive. `shown` names the file in errors. */
  read(
    path: string,
    shown: string,
    start = 0,
    end = Infinity,
    maxBytes: number = LIMITS.readFileBytes,
  ): Promise<Uint8Array> {
    return this.#at(path, (inode, view, { log }) => {
      if (inode?.type !== "file") throw pathError(inode?.type === "directory" ? "EISDIR" : "ENOENT", "read", shown);
      const contents = new Contents(log, view, shown, inode, start, end);
      if (contents.size <= maxBytes) return contents.all();
      throw new FsError("EFBIG", `'${shown}' is too large to be read whole`, { path: shown });
    });
  }

  /** From the local namespace as it stands. */
  allPaths(): string[] {
    const tree = this.#backend.current()?.view.namespace.tree;
    const top = tree && realFolderPath(tree, this.path);
    return tree && top
      ? Array.from(tree.walk(top), ([path]) => (top === "/" ? path : path.slice(top.length) || "/"))
      : [];
  }

  /** Its workspace's mount, which stays open while `work` runs. */
  withMount<T>(work: (mount: OpenMount) => T | Promise<T>): Promise<T> {
    return withMount(this.#backend, work);
  }

  /** Throws unless the folder exists. */
  check(): Promise<void> {
    return this.#at("/", () => {});
  }

  #at<T>(
    path: string,
    use: (inode: Inode | undefined, view: Replica, context: CallContext) => T | Promise<T>,
  ): Promise<T> {
    return call(this.#backend, (context) =>
      context.read((view) => {
        const top = realFolderPath(view.namespace.tree, this.path);
        if (top) return use(view.namespace.tree.lookup(under(top, path)), view, context);
        const reason = `${context.log.store.description} has no folder '${this.path}' to attach`;
        throw new FsError("ENODEV", reason, { cure: "create it, or correct the path in attach" });
      }),
    );
  }
}
