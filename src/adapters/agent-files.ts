import { isUtf8 } from "node:buffer";
import { FsError, hasCode, pathError } from "../errors.ts";
import { LIMITS } from "../limits.ts";
import { checkText } from "../paths.ts";
import type { FileStatus, Files } from "../provider/contract.ts";
import type { SearchFs } from "../search/index.ts";
import type { WorkspaceShell } from "../shell/shell.ts";
// biome-ignore lint/style/noRestrictedImports: until it stands on src/vfs
import { unlessPathError } from "../simulated/fs/layer.ts";
// biome-ignore lint/style/noRestrictedImports: until it stands on src/vfs
import type { ShellFs } from "../simulated/fs/shell-fs.ts";
// biome-ignore lint/style/noRestrictedImports: until it stands on src/vfs
import { shellSearchFs } from "../simulated/host-search.ts";
import { workspacePath } from "../vfs/host-paths.ts";
import { resolvePath } from "../vfs/resolve-path.ts";
import type { S3CachedFs, Tags } from "../workspace/index.ts";

/** Keeps a byte order mark, so that an edit writes it back. */
export const utf8: InstanceType<typeof TextDecoder> = new TextDecoder("utf-8", { ignoreBOM: true });

/** The tree that an agent's commands see. */
export type Tree = Pick<WorkspaceShell, "cwd" | "files" | "searchFs">;

/** What the file tools of every framework stand on. Relative paths start from the tree's `cwd`; a change is one commit. */
export class AgentFiles {
  readonly filesystem: S3CachedFs;
  readonly #tree: Tree;
  readonly #tags: () => Tags | undefined;

  constructor(filesystem: S3CachedFs, tree: Tree, tags: () => Tags | undefined = () => undefined) {
    this.filesystem = filesystem;
    this.#tree = tree;
    this.#tags = tags;
  }

  /** The workspace's name for a path, which a command may have printed. */
  resolve(path: string): string {
    checkText(path, "the path");
    if (path === "") throw pathError("ENOENT", "open", path);
    return workspacePath(resolvePath(this.#tree.cwd, path));
  }

  async read(path: string): Promise<Uint8Array> {
    return (await this.#tree.files()).readFileBuffer(this.resolve(path));
  }

  /** Refuses a file that no string can hold, before it fetches any of it. */
  async readForText(path: string): Promise<Uint8Array> {
    // The read says what is wrong with a path.
    const size = (await this.stat(path).catch(() => undefined))?.size ?? 0;
    if (size <= LIMITS.textBytes) return this.read(path);
    const cure = "read a part of it with head, tail or grep";
    throw new FsError("EFBIG", `'${path}' has ${size} bytes, and text may have ${LIMITS.textBytes}`, { cure, path });
  }

  async readForEdit(path: string): Promise<Uint8Array> {
    const bytes = await this.readForText(path);
    if (!isUtf8(bytes)) throw notText(path);
    return bytes;
  }

  /** Creates missing parents, in the same commit. An edit passes what it read as `expected`, which must still be there. */
  async write(path: string, content: string | Uint8Array, expected?: Uint8Array): Promise<void> {
    const at = this.resolve(path);
    await this.commit(`${expected ? "edit" : "write"} ${at}`, async (files) => {
      if (expected && Buffer.compare(expected, await files.readFileBuffer(at)) !== 0) {
        const cure = "read it again";
        throw new FsError("ESTALE", `'${at}' changed during the edit, which was not made`, { cure, path: at });
      }
      await files.writeFile(at, content);
    });
  }

  /** `isSymbolicLink` is of the path itself; the other fields describe what it leads to. */
  async stat(path: string): Promise<FileStatus> {
    const at = this.resolve(path);
    const files = await this.#tree.files();
    const { isFile, isDirectory, size, mtime } = await files.stat(at);
    const { isSymbolicLink } = await files.lstat(at);
    return { isFile, isDirectory, isSymbolicLink, size, mtime };
  }

  async readdir(path: string): Promise<string[]> {
    return (await this.#tree.files()).readdir(this.resolve(path));
  }

  /** Rejects if the store fails, which `false` would hide. */
  async exists(path: string): Promise<boolean> {
    const files = await this.#tree.files();
    const look = async (): Promise<boolean> => files.exists(this.resolve(path));
    return (await unlessPathError(look())) ?? false;
  }

  async mkdir(path: string, options?: { recursive?: boolean }): Promise<void> {
    const at = this.resolve(path);
    await this.commit(`mkdir ${at}`, (files) => files.mkdir(at, options));
  }

  async rm(path: string, options?: { recursive?: boolean; force?: boolean }): Promise<void> {
    const at = this.resolve(path);
    await this.commit(`rm ${at}`, async (files) => {
      // just-bash's `rm` takes an empty folder; Node's does not.
      const isFolder = (await unlessPathError(files.lstat(at)))?.isDirectory;
      if (isFolder && !options?.recursive) throw pathError("EISDIR", "rm", at);
      await files.rm(at, options);
    });
  }

  /** The same tree, for listing and searching it fast. */
  async searchFs(): Promise<SearchFs> {
    const own = this.#tree.searchFs?.(this.filesystem);
    // Only just-bash has none, since its own grep searches the workspace itself.
    return own ?? shellSearchFs((await this.#tree.files()) as ShellFs, this.filesystem);
  }

  /** `change` may run twice, so it must itself look at all that it depends on. */
  async commit(label: string, change: (files: Files, fs: S3CachedFs) => Promise<void>): Promise<void> {
    try {
      await this.commitOnce(label, change);
    } catch (error) {
      if (!hasCode(error, "ESTALE")) throw error;
      // Another server had a turn, and the write was not saved.
      await this.commitOnce(label, change);
    }
  }

  commitOnce(label: string, change: (files: Files, fs: S3CachedFs) => Promise<void>): Promise<void> {
    return this.filesystem.batch(async (fs) => change(await this.#tree.files(fs), fs), { label, tags: this.#tags() });
  }
}

/**
 * For frameworks that edit by reading text and writing it back, unknown to us. Bytes that are not UTF-8 would come back
 * as replacement characters, so text with those is not written over a file with such bytes.
 */
export async function refuseDamagedText(files: Files, path: string, content: string | Uint8Array): Promise<void> {
  if (typeof content !== "string" || !content.includes("\ufffd")) return;
  const present = await unlessPathError(files.readFileBuffer(path));
  if (present && !isUtf8(present)) throw notText(path);
}

function notText(path: string): FsError {
  const reason = `'${path}' is not valid UTF-8, and editing it as text would damage it; it was left as it is`;
  return new FsError("ENOTSUP", reason, { path });
}
