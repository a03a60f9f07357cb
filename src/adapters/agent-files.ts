import { isUtf8 } from "node:buffer";
import { buffer } from "node:stream/consumers";
import { logCaught } from "../debug.ts";
import { FsError, hasCode, pathError } from "../errors.ts";
import { LIMITS, MiB } from "../limits.ts";
import { check, rule } from "../options.ts";
import { checkText, parentPath } from "../paths.ts";
import type { WorkspaceShell } from "../shell/shell.ts";
import { unlessPathError } from "../vfs/errors.ts";
import { workspacePath } from "../vfs/host-paths.ts";
import { resolvePath } from "../vfs/resolve-path.ts";
import type { FileStatus, FolderEntry, Vfs } from "../vfs/vfs.ts";
import { type S3CachedFs, type Tags, workspaceOf } from "../workspace/index.ts";
import { changedMeanwhile, EditGuard, intent } from "./edit-guard.ts";
import { saveBackground } from "./tool-calls.ts";

/** Keeps a byte order mark, so that an edit writes it back. */
export const utf8: InstanceType<typeof TextDecoder> = new TextDecoder("utf-8", { ignoreBOM: true });

const WHOLE_BYTES = MiB;
const CONTENT = rule("a string or a Uint8Array", (data) => typeof data === "string" || ArrayBuffer.isView(data));

/** The tree that an agent's commands see, and where they start. */
export type AgentView = Pick<WorkspaceShell, "cwd" | "files">;

/** What the file tools of every framework stand on. Relative paths start from the view's `cwd`; a change is one commit. */
export class AgentFiles {
  readonly filesystem: S3CachedFs;
  readonly #view: AgentView;
  readonly #tags: () => Tags | undefined;
  readonly #guard: EditGuard;

  constructor(filesystem: S3CachedFs, view: AgentView, tags: () => Tags | undefined = () => undefined) {
    this.filesystem = filesystem;
    this.#view = view;
    this.#tags = tags;
    this.#guard = new EditGuard(workspaceOf(filesystem).mount);
  }

  /** With what processes have written. */
  async tree(): Promise<Vfs> {
    await saveBackground(this.filesystem);
    return this.#view.files();
  }

  /** The workspace's name for a path, which a command may have printed. */
  resolve(path: string): string {
    checkText(path, "the path");
    if (path === "") throw pathError("ENOENT", "open", path);
    return workspacePath(resolvePath(this.#view.cwd, path));
  }

  async read(path: string): Promise<Uint8Array> {
    const at = this.resolve(path);
    const files = await this.tree();
    // The caller may change its bytes, and the guard needs them as they were.
    return Uint8Array.prototype.slice.call(await this.#guard.read(files, at, () => files.readFile(at)));
  }

  /** A large file comes from the store as it is read, and is never held whole. */
  async readStream(path: string): Promise<ReadableStream<Uint8Array>> {
    const at = this.resolve(path);
    const files = await this.tree();
    const status = await files.stat(at);
    const stored = status.size > WHOLE_BYTES && (await files.stored(at));
    if (!stored) return new Blob([(await this.read(at)) as Uint8Array<ArrayBuffer>]).stream();
    this.#guard.noteRead(at, status);
    return stored.filesystem.readStream(stored.path);
  }

  /** Refuses a file that no string can hold, before it fetches any of it. The caller must not change the bytes. */
  async readForText(path: string): Promise<Uint8Array> {
    const at = this.resolve(path);
    const files = await this.tree();
    return this.#guard.read(files, at, async () => {
      // The read says what is wrong with a path.
      const size = (await unlessPathError(files.stat(at)))?.size ?? 0;
      if (size > LIMITS.textBytes) {
        const cure = "read a part of it with head, tail or grep";
        throw new FsError("EFBIG", `'${path}' has ${size} bytes, and text may have ${LIMITS.textBytes}`, {
          cure,
          path,
        });
      }
      const bytes = await files.readFile(at);
      if (intent() === "edit" && !isUtf8(bytes)) throw notText(path);
      return bytes;
    });
  }

  /** Creates missing parents, in the same commit. `admit` may refuse the write, while no other tool can make one. */
  async write(
    path: string,
    content: string | Uint8Array,
    admit?: (files: Vfs, at: string) => Promise<void>,
  ): Promise<void> {
    const at = this.resolve(path);
    await this.#guard.write(
      () => this.tree(),
      at,
      (expected) =>
        this.#commitOrRetry(`${intent() === "edit" ? "edit" : "write"} ${at}`, async (files) => {
          await admit?.(files, at);
          if (!intent()) await refuseDamagedText(files, at, content);
          await (expected ? replace(files, at, expected, asBytes(content)) : files.writeFile(at, asBytes(content)));
        }),
    );
  }

  /** As one commit. */
  async writeAll(list: { path: string; content: string | Uint8Array }[]): Promise<void> {
    const [only] = list;
    if (only && list.length === 1) return this.write(only.path, only.content);
    const writes = list.map(({ path, content }) => ({ at: this.resolve(path), content }));
    await this.commit(`write ${list.length} files`, async (files) => {
      for (const { at, content } of writes) await refuseDamagedText(files, at, content);
      for (const { at, content } of writes) await files.writeFile(at, asBytes(content));
    });
  }

  /** The file keeps its old bytes until the new ones are whole. */
  async writeStream(path: string, content: ReadableStream<Uint8Array>): Promise<void> {
    const at = this.resolve(path);
    async function* settled(settle: () => Promise<void>): AsyncGenerator<Uint8Array> {
      yield* content;
      await settle();
    }
    await this.#guard.writeSlowly(await this.tree(), at, (settle) =>
      this.#commitOnce(`write ${at}`, async (files) => {
        await files.mkdir(parentPath(at), { recursive: true });
        const stored = await files.stored(at);
        if (stored) await stored.filesystem.writeStream(stored.path, settled(settle));
        else await files.writeFile(at, await buffer(settled(settle)));
      }),
    );
  }

  /** Of what it leads to. */
  async stat(path: string): Promise<FileStatus> {
    return (await this.tree()).stat(this.resolve(path));
  }

  async readdir(path: string): Promise<FolderEntry[]> {
    return (await this.tree()).readdir(this.resolve(path));
  }

  /** Rejects if the store fails, which `false` would hide. */
  async exists(path: string): Promise<boolean> {
    const files = await this.tree();
    const look = async (): Promise<boolean> => files.exists(this.resolve(path));
    return (await unlessPathError(look())) ?? false;
  }

  async mkdir(path: string, options?: { recursive?: boolean }): Promise<void> {
    const at = this.resolve(path);
    await this.commit(`mkdir ${at}`, (files) => files.mkdir(at, options));
  }

  async rm(path: string, options?: { recursive?: boolean; force?: boolean }): Promise<void> {
    const at = this.resolve(path);
    this.#guard.forget(at);
    await this.commit(`rm ${at}`, async (files) => {
      // As in Node, not even an empty folder goes without `recursive`.
      const isFolder = (await unlessPathError(files.lstat(at)))?.type === "directory";
      if (isFolder && !options?.recursive) throw pathError("EISDIR", "rm", at);
      await files.rm(at, options);
    });
  }

  /** `change` may run twice, so it must itself look at all that it depends on. */
  async commit(label: string, change: (files: Vfs) => Promise<void>): Promise<void> {
    // Before the batch, whose tags are not the background's.
    await saveBackground(this.filesystem);
    await this.#commitOrRetry(label, change);
  }

  async #commitOrRetry(label: string, change: (files: Vfs) => Promise<void>): Promise<void> {
    try {
      await this.#commitOnce(label, change);
    } catch (error) {
      if (!hasCode(error, "ESTALE")) throw error;
      // Another server had a turn, and the write was not saved.
      logCaught(error);
      await this.#commitOnce(label, change);
    }
  }

  #commitOnce(label: string, change: (files: Vfs) => Promise<void>): Promise<void> {
    return this.filesystem.batch(async (fs) => change(await this.#view.files(fs)), { label, tags: this.#tags() });
  }
}

function asBytes(content: string | Uint8Array): Uint8Array {
  check<unknown>(CONTENT, content, "the content");
  return typeof content === "string" ? Buffer.from(content) : content;
}

/** Writes over a file only if it still holds `expected`, even where a command is writing it too. */
async function replace(files: Vfs, path: string, expected: Uint8Array, bytes: Uint8Array): Promise<void> {
  const stored = await files.stored(path);
  if (stored) return stored.workspace.replaceIf(stored.path, expected, bytes, () => changedMeanwhile(path));
  const present = await unlessPathError(files.readFile(path));
  if (!present || Buffer.compare(present, expected) !== 0) throw changedMeanwhile(path);
  await files.writeFile(path, bytes);
}

/**
 * For frameworks that edit by reading text and writing it back, unknown to us. Bytes that are not UTF-8 would come back
 * as replacement characters, so text with those is not written over a file with such bytes.
 */
async function refuseDamagedText(files: Vfs, path: string, content: string | Uint8Array): Promise<void> {
  if (typeof content !== "string" || !content.includes("\ufffd")) return;
  const present = await unlessPathError(files.readFile(path));
  if (present && !isUtf8(present)) throw notText(path);
}

function notText(path: string): FsError {
  const reason = `'${path}' is not valid UTF-8, and editing it as text would damage it; it was left as it is`;
  return new FsError("ENOTSUP", reason, { path });
}
