import { mkdir, readdir, realpath, unlink } from "node:fs/promises";
import { basename, dirname, join, relative, sep } from "node:path";
import pLimit from "p-limit";
import { logCaught } from "../../debug.ts";
import { FsError, type FsErrorCode } from "../../errors.ts";
import { describeObject, errno, ifMissing, readObject, syncFolder } from "./directory-files.ts";
import { newFileMode, newFolderMode, PRIVATE_FOLDER } from "./directory-modes.ts";
import { putFile, removeLeftovers, SCRATCH_PREFIX, withdrawBids } from "./directory-put.ts";
import type {
  CallOptions,
  GetOptions,
  ListOptions,
  ListPage,
  ObjectStore,
  PutOptions,
  PutResult,
  StoredObject,
} from "./object-store.ts";

const PAGE_KEYS = 1000;
const PARALLEL_FILES = 16;

/** A process has few threads for files. Thousands of calls that took turns at each step would all end last. */
const inTurn = pLimit(64);

/** A folder as a store. Each object is the plain file at its key, so a synced copy of a bucket is such a folder. */
export class DirectoryStore implements ObjectStore {
  readonly #root: string;
  /** Folders that we have synced into their parents, and cleaned. */
  readonly #prepared = new Set<string>();

  /** `root` is absolute and has no symbolic link in it. It is created by the first put. */
  constructor(root: string) {
    this.#root = root;
  }

  get(key: string, options: GetOptions = {}): Promise<StoredObject | undefined> {
    return this.#explained(`get '${key}'`, options, async () => {
      const path = this.#path(key);
      const found = (await this.#isFolder(dirname(path))) ? await readObject(path, options) : undefined;
      return found && { body: found.body, etag: found.etag, modified: found.modified, now: new Date() };
    });
  }

  put(key: string, body: Uint8Array, options: PutOptions = {}): Promise<PutResult> {
    return this.#explained(`put '${key}'`, options, async () => {
      const path = this.#path(key);
      await this.#prepare(dirname(path));
      return putFile(path, body, { ...options, mode: await newFileMode(dirname(path), this.#segments(dirname(path))) });
    });
  }

  list(prefix: string, options: ListOptions = {}): Promise<ListPage> {
    return this.#explained(`list '${prefix}'`, options, () => this.#list(prefix, options));
  }

  delete(keys: string[], options: CallOptions = {}): Promise<void> {
    return this.#explained(`delete '${keys[0]}'`, options, async () => {
      const paths = keys.map((key) => this.#path(key));
      for (const [folder, doomed] of Map.groupBy(paths, (path) => dirname(path))) {
        if (!(await this.#isFolder(folder))) continue;
        const names = doomed.map((path) => basename(path));
        await withdrawBids(folder, names);
        await pLimit(PARALLEL_FILES).map(doomed, async (path) => {
          await unlink(path).catch(ifMissing);
          options.onProgress?.();
        });
        await removeLeftovers(folder);
        await syncFolder(folder);
      }
    });
  }

  async #list(prefix: string, options: ListOptions): Promise<ListPage> {
    const base = prefix.slice(0, prefix.lastIndexOf("/") + 1);
    const keys: string[] = [];
    if (await this.#isFolder(base ? this.#path(base.slice(0, -1)) : this.#root)) {
      await this.#collect(base, prefix, Buffer.from(options.after ?? ""), keys);
    }
    const page = keys.slice(0, PAGE_KEYS);
    const described = await pLimit(PARALLEL_FILES).map(page, async (key) => {
      const found = await describeObject(join(this.#root, key));
      options.onProgress?.();
      return found ? [{ key, size: found.size, etag: found.etag, modified: found.modified }] : [];
    });
    const objects = described.flat();
    const more = keys.length > PAGE_KEYS;
    if (more && objects.length === 0) return this.#list(prefix, { ...options, after: page.at(-1) });
    return { objects, more, now: new Date() };
  }

  #path(key: string): string {
    const unfit = (name: string): boolean =>
      ["", ".", ".."].includes(name) || name.includes("\0") || name.includes(sep) || name.startsWith(SCRATCH_PREFIX);
    if (key.split("/").some(unfit) || !key.isWellFormed()) {
      const cure = "choose another prefix";
      throw new FsError("EINVAL", `the key '${key}' cannot be a path inside '${this.#root}'`, { cure });
    }
    return join(this.#root, key);
  }

  #segments(folder: string): string[] {
    return relative(this.#root, folder).split(sep);
  }

  /** Refuses a folder that is really another one: through a link, or on a disk that ignores letter case. */
  async #isFolder(folder: string): Promise<boolean> {
    const real = await realpath(folder).catch(ifMissing);
    if (real === undefined && this.#prepared.has(this.#root) && !(await realpath(this.#root).catch(ifMissing))) {
      const cure = "put it back, or mount again";
      throw new FsError("ENODEV", `the folder '${this.#root}' was removed while in use`, { cure });
    }
    if (real === undefined || real === folder) return real !== undefined;
    const reason = `'${folder}' is really '${real}', through a symbolic link or on a disk that ignores letter case`;
    throw new FsError("EINVAL", reason, { cure: "use that spelling, or another prefix" });
  }

  /** Syncs each folder into its parent even if it exists, since whoever made it may have crashed before doing so. */
  async #prepare(folder: string): Promise<void> {
    if ((await this.#isFolder(folder)) && this.#prepared.has(folder)) return;
    const parent = folder === this.#root ? undefined : dirname(folder);
    if (parent) await this.#prepare(parent);
    const mode = parent ? await newFolderMode(parent, this.#segments(parent)) : PRIVATE_FOLDER;
    const firstMade = await mkdir(folder, { recursive: true, mode });
    await this.#isFolder(folder);
    for (
      let made = folder;
      made.length >= (firstMade ?? folder).length && made !== dirname(made);
      made = dirname(made)
    ) {
      // The root's parent may be one that we can pass through and not read.
      await syncFolder(dirname(made)).catch((error) => {
        if (errno(error) !== "EACCES") throw error;
        logCaught(error);
      });
    }
    await removeLeftovers(folder);
    this.#prepared.add(folder);
  }

  /** Adds keys in the order of their UTF-8 bytes, as S3 does, until there is one more than a page. */
  async #collect(base: string, prefix: string, after: Buffer, keys: string[]): Promise<void> {
    const entries = (await readdir(join(this.#root, base), { withFileTypes: true }).catch(ifMissing)) ?? [];
    const wanted = entries
      .filter((entry) => (entry.isFile() || entry.isDirectory()) && !entry.name.startsWith(SCRATCH_PREFIX))
      .map((entry) => base + entry.name + (entry.isDirectory() ? "/" : ""))
      .filter((key) => key.startsWith(prefix))
      .map((key) => ({ key, bytes: Buffer.from(key) }))
      .filter(({ key, bytes }) =>
        key.endsWith("/") ? bytes.compare(after.subarray(0, bytes.length)) >= 0 : bytes.compare(after) > 0,
      )
      .sort((a, b) => a.bytes.compare(b.bytes));
    for (const { key } of wanted) {
      if (keys.length > PAGE_KEYS) return;
      if (key.endsWith("/")) await this.#collect(key, prefix, after, keys);
      else keys.push(key);
    }
  }

  async #explained<T>(action: string, { signal }: CallOptions, work: () => Promise<T>): Promise<T> {
    signal?.throwIfAborted();
    try {
      return await inTurn(() => {
        signal?.throwIfAborted();
        return work();
      });
    } catch (error) {
      signal?.throwIfAborted();
      throw error instanceof FsError ? error : explain(error, `cannot ${action} in '${this.#root}'`);
    }
  }
}

const FAULTS: [errnos: string[], code: FsErrorCode, reason: string, cure?: string][] = [
  [["ENOSPC", "EDQUOT"], "EDQUOT", "the disk is full", "free some space"],
  [["EFBIG"], "EFBIG", "the disk or a ulimit allows no file of this size"],
  [["EACCES", "EPERM"], "EACCES", "permission denied", "check the folder's owner and mode"],
  [["EROFS"], "EACCES", "the disk is read-only", 'mount with mode "readonly"'],
  [["ENOTDIR", "EISDIR", "EEXIST", "ELOOP"], "ENODEV", "a file, folder or link is in the way", "choose another place"],
  [["ENAMETOOLONG"], "EINVAL", "a name is too long for this disk", "shorten the prefix"],
];

function explain(cause: unknown, attempt: string): FsError {
  const [, code, reason, cure] = FAULTS.find(([errnos]) => errnos.includes(errno(cause) ?? "")) ?? [];
  return new FsError(code ?? "EIO", `${attempt}: ${reason ?? (cause as Error).message}`, { cure, cause });
}
