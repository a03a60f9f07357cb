import { logCaught } from "../debug.ts";
import { asFailure, FsError, hasCode, StaleReference } from "../errors.ts";
import { isWithin } from "../paths.ts";
import { isPathError, unlessPathError } from "./errors.ts";
import { METHODS, type Method } from "./vfs.ts";
import { type Call, Wrapper } from "./wrapper.ts";

interface FailedRead {
  error: FsError;
  /** Whether it was after the contents of a file or folder, and not only its status. */
  isOfContents: boolean;
  /** Absent once it has worked. */
  retry: (() => Promise<unknown>) | undefined;
}

const OF_CONTENTS: readonly Method[] = ["readFile", "readRange", "readdir"];
/** These destroy what their path holds. */
const DESTRUCTIVE: readonly Method[] = ["writeFile", "rm", "cp", "rename"];
/** Nothing says where a script ends. After this long without a call, the one that met a failure is taken to be over. */
const SCRIPT_GAP_MS = 1000;

/**
 * For a caller that takes a failed read for an empty or missing file, and goes on to write what it has made of that.
 * While such a read still fails, every write fails with its error. Once it works again, these still do:
 *
 * - replacing or removing the file that was not read, until the caller has read it
 * - replacing a file by one that was written meanwhile, until that has been written again
 * - replacing or removing any other, for as long as the script that met the failure may be running
 */
export class FailedReads extends Wrapper {
  readonly #failed = new Map<string, FailedRead>();
  /** Files that may hold what the caller made of a failed read, each with that failure. */
  readonly #suspects = new Map<string, FsError>();
  /** A redirection opens its file, by a write of nothing, before the command runs. */
  #lastOpened: string | undefined;
  /** The failure that the running script has met. */
  #recent: FsError | undefined;
  #running = 0;
  #idleSince = 0;

  protected override async around<T>(method: Method, path: string, call: Call<T>): Promise<T> {
    if (this.#running++ === 0 && Date.now() - this.#idleSince > SCRIPT_GAP_MS) this.#recent = undefined;
    try {
      if (!METHODS[method].writes) return await this.#read(method, path, () => call(this.inner, path));
      if (this.#failed.size > 0) await this.#admitWrite(method, path);
      return await call(this.inner, path);
    } finally {
      this.#running--;
      this.#idleSince = Date.now();
    }
  }

  override async writeFile(path: string, data: Uint8Array): Promise<void> {
    await super.writeFile(path, data);
    this.#lastOpened = data.length === 0 ? path : undefined;
    if (this.#recent) this.#suspects.set(path, this.#recent);
    else this.#suspects.delete(path);
  }

  override async appendFile(path: string, data: Uint8Array): Promise<void> {
    await super.appendFile(path, data);
    this.#lastOpened = data.length === 0 ? path : undefined;
    if (this.#recent && data.length > 0) this.#suspects.set(path, this.#recent);
  }

  override async rm(path: string, options?: { recursive?: boolean; force?: boolean }): Promise<void> {
    await super.rm(path, options);
    for (const [suspect] of within(this.#suspects, path)) this.#suspects.delete(suspect);
  }

  override async cp(from: string, to: string, options?: { recursive?: boolean }): Promise<void> {
    await this.#admitSource(from, to);
    await super.cp(from, to, options);
    carry(this.#suspects, from, to, "copy");
  }

  override async rename(from: string, to: string): Promise<void> {
    await this.#admitSource(from, to);
    await super.rename(from, to);
    carry(this.#suspects, from, to, "move");
    carry(this.#failed, from, to, "move");
  }

  async #read<T>(method: Method, path: string, read: () => Promise<T>): Promise<T> {
    const earlier = this.#failed.get(path);
    const isOfContents = OF_CONTENTS.includes(method);
    try {
      const result = await read();
      if (earlier && (isOfContents || (await this.#statusSettles(earlier, path)))) this.#forget(path, earlier);
      return result;
    } catch (cause) {
      if (earlier && hasCode(cause, "ENOENT", "ENOTDIR")) this.#forget(path, earlier);
      if (!isPathError(cause))
        this.#remember(path, {
          error: asFailure(cause),
          isOfContents: isOfContents || earlier?.isOfContents === true,
          retry: read,
        });
      throw cause;
    }
  }

  #remember(path: string, failed: FailedRead): void {
    const { error } = failed;
    if (this.#lastOpened) this.#suspects.set(this.#lastOpened, error);
    this.#recent = error;
    // A fault of one file is no failure of the store, and stops no write but those that would lose data.
    const isOfOneFile = error.code === "EFBIG" || error instanceof StaleReference;
    this.#failed.set(path, isOfOneFile ? { ...failed, retry: undefined } : failed);
  }

  /** Commands ask for a file's status before they read it, so that is all that they may have been refused. */
  async #statusSettles({ isOfContents }: FailedRead, path: string): Promise<boolean> {
    return !isOfContents && (await unlessPathError(this.inner.stat(path)))?.type !== "file";
  }

  /** Not a failure that came while the read was running. */
  #forget(path: string, known: FailedRead): void {
    if (this.#failed.get(path) !== known) return;
    this.#failed.delete(path);
    if (known.error === this.#recent) this.#recent = [...this.#failed.values()].at(-1)?.error;
  }

  async #admitWrite(method: Method, path: string): Promise<void> {
    for (const failed of this.#failed.values()) {
      if (failed.retry) await orFailWith(failed.error, failed.retry());
      failed.retry = undefined;
    }
    if (!DESTRUCTIVE.includes(method)) return;
    const all = [...this.#failed];
    const atRisk = all.find(([unread]) => isWithin(unread, path));
    const [unread, failed] =
      atRisk ?? (this.#suspects.has(path) ? undefined : all.find(([, { error }]) => error === this.#recent)) ?? [];
    if (failed) await this.#keep(path, failed.error, `until '${unread}' has been read again`);
  }

  async #admitSource(from: string, to: string): Promise<void> {
    const suspects = within(this.#suspects, from);
    if (suspects.length > 0 && this.#failed.size > 0) await this.#admitWrite("rename", to);
    for (const [path, error] of suspects)
      await this.#keep(to + path.slice(from.length), error, `since '${path}' was written after that failure`);
  }

  /** Throws if `path` holds any data. */
  async #keep(path: string, error: FsError, why: string): Promise<void> {
    const status = await orFailWith(error, this.inner.stat(path));
    if (!status || (status.type === "file" && status.size === 0)) return;
    const cure = `'${path}' is kept as it is ${why}`;
    throw new FsError(error.code, error.reason, { cure, path: error.path, cause: error.cause });
  }
}

function within<T>(marks: Map<string, T>, folder: string): [string, T][] {
  return [...marks].filter(([path]) => isWithin(path, folder));
}

/** Gives `to` the marks of `from`, in place of its own. */
function carry<T>(marks: Map<string, T>, from: string, to: string, how: "copy" | "move"): void {
  const carried = within(marks, from);
  marks.delete(to);
  for (const [path, mark] of carried) {
    if (how === "move") marks.delete(path);
    marks.set(to + path.slice(from.length), mark);
  }
}

/** Undefined where the path is at fault. */
function orFailWith<T>(failure: FsError, call: Promise<T>): Promise<T | undefined> {
  return unlessPathError(call).catch((cause) => {
    logCaught(cause);
    throw failure;
  });
}
