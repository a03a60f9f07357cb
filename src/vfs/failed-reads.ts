import { logCaught } from "../debug.ts";
import { asFailure, FsError, hasCode } from "../errors.ts";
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

/**
 * For a caller that takes a failed read for an empty or missing file, and goes on to write what it has made of that.
 *
 * While such a read still fails, every write fails with its error. Once it works again, the script that met the failure
 * may still be running, so a write that would destroy data waits until the caller has read that path itself.
 */
export class FailedReads extends Wrapper {
  readonly #failed = new Map<string, FailedRead>();

  protected override async around<T>(method: Method, path: string, call: Call<T>): Promise<T> {
    if (!METHODS[method].writes) return this.#read(method, path, () => call(this.inner, path));
    if (this.#failed.size > 0) await this.#admitWrite(method, path);
    return call(this.inner, path);
  }

  async #read<T>(method: Method, path: string, read: () => Promise<T>): Promise<T> {
    const earlier = this.#failed.get(path);
    const isOfContents = OF_CONTENTS.includes(method);
    try {
      const result = await read();
      if (earlier && (isOfContents || (await this.#statusSettles(earlier, path)))) this.#forget(path, earlier);
      return result;
    } catch (error) {
      if (hasCode(error, "ENOENT", "ENOTDIR")) this.#forget(path, earlier);
      if (!isPathError(error))
        this.#failed.set(path, {
          error: asFailure(error),
          isOfContents: isOfContents || earlier?.isOfContents === true,
          retry: read,
        });
      throw error;
    }
  }

  /** Commands ask for a file's status before they read it, so that is all that they may have been refused. */
  async #statusSettles({ isOfContents }: FailedRead, path: string): Promise<boolean> {
    return !isOfContents && (await unlessPathError(this.inner.stat(path)))?.type !== "file";
  }

  /** Not a failure that came while the read was running. */
  #forget(path: string, known: FailedRead | undefined): void {
    if (this.#failed.get(path) === known) this.#failed.delete(path);
  }

  async #admitWrite(method: Method, path: string): Promise<void> {
    // A file that is too large is no failure of the store, and puts only itself at risk.
    const concerned = [...this.#failed].filter(
      ([unread, { error }]) => error.code !== "EFBIG" || (unread === path && method !== "rm"),
    );
    for (const [, failed] of concerned) {
      if (failed.retry) await orFailWith(failed.error, failed.retry());
      failed.retry = undefined;
    }
    const [first] = concerned;
    if (!first || !DESTRUCTIVE.includes(method)) return;
    const [unread, { error }] = first;
    const status = await orFailWith(error, this.inner.stat(path));
    if (!status || (status.type === "file" && status.size === 0)) return;
    const cure = `'${path}' is kept as it is until '${unread}' has been read again`;
    throw new FsError(error.code, error.reason, { cure, path: error.path, cause: error.cause });
  }
}

/** Undefined where the path is at fault. */
function orFailWith<T>(failure: FsError, call: Promise<T>): Promise<T | undefined> {
  return unlessPathError(call).catch((cause) => {
    logCaught(cause);
    throw failure;
  });
}
