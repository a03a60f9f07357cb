import { posix } from "node:path";
import {
  type CopyOptions,
  DirectoryNotEmptyError,
  DirectoryNotFoundError,
  type FileContent,
  type FileEntry,
  FileExistsError,
  type FileStat,
  type FilesystemGrepOptions,
  type FilesystemGrepResult,
  type FilesystemInfo,
  getMimeType,
  IsDirectoryError,
  type ListOptions,
  MastraFilesystem,
  type MastraFilesystemOptions,
  NotDirectoryError,
  type ProviderStatus,
  type ReadOptions,
  type RemoveOptions,
  StaleFileError,
  type WalkEntry,
  type WalkOptions,
  WorkspaceReadOnlyError,
  type WriteOptions,
} from "@mastra/core/workspace";
import { aFunction, anything, aString, check, checkSurplus, flag, optionsOf } from "../../options.ts";
import { systemRuntime } from "../../runtime.ts";
import { baseCwd } from "../../shell/options.ts";
import { attachmentsOf } from "../../vfs/attachments.ts";
import { unlessPathError } from "../../vfs/errors.ts";
import type { Vfs } from "../../vfs/vfs.ts";
import { toolView } from "../../vfs/view.ts";
import { checkFilesystem, workspaceOf } from "../../workspace/index.ts";
import { AgentFiles } from "../agent-files.ts";
import { SANDBOX_OPTIONS, type SandboxOptions } from "../options.ts";
import { CallChain } from "../tool-calls.ts";
import { checkCall } from "./call-options.ts";
import { withMastraErrors } from "./errors.ts";
import { mastraGrep } from "./grep.ts";
import { walk } from "./walk.ts";

export interface S3CachedFilesystemOptions
  extends MastraFilesystemOptions,
    Pick<SandboxOptions, "filesystem" | "cwd" | "attach" | "tags"> {
  id?: string;
  /** Default: as the mount is. */
  readOnly?: boolean;
}

/** It takes a sandbox's options too, so that one object can be given to both. */
const OPTIONS = optionsOf({
  ...SANDBOX_OPTIONS,
  id: aString,
  readOnly: flag,
  onInit: aFunction,
  onDestroy: aFunction,
  textExtensions: anything,
});

/** Mastra's file tools on a workspace. Paths are those that commands see, and each change is one commit. */
export class S3CachedFilesystem extends MastraFilesystem {
  readonly id: string;
  readonly name = "S3CachedFilesystem";
  readonly provider = "s3-cached-fs";
  readonly readOnly: boolean;
  status: ProviderStatus = "pending";
  readonly #cwd: string;
  readonly #files: AgentFiles;
  readonly #chain = new CallChain();

  constructor(options: S3CachedFilesystemOptions, ...surplus: undefined[]) {
    checkSurplus(surplus, "new S3CachedFilesystem(options)");
    check(OPTIONS, options ?? {}, "the options of S3CachedFilesystem");
    checkFilesystem(options?.filesystem);
    super({ ...options, name: "S3CachedFilesystem" });
    const { filesystem, tags } = options;
    this.id = options.id ?? `s3-cached-fs-${systemRuntime.id().slice(0, 12)}`;
    this.readOnly = options.readOnly === true || workspaceOf(filesystem).policy.readonly;
    this.#cwd = baseCwd(options);
    const view = { cwd: this.#cwd, attachments: attachmentsOf(options.attach), takesHostPaths: true };
    const files = async (fs = filesystem): Promise<Vfs> => toolView(fs, view);
    this.#files = new AgentFiles(filesystem, { cwd: this.#cwd, files }, () => tags);
  }

  getInstructions(): string {
    return `Files are durable, and are the ones that commands see. Relative paths start from ${this.#cwd}.`;
  }

  getInfo(): FilesystemInfo {
    const { id, name, provider, status, readOnly } = this;
    return { id, name, provider, status, readOnly };
  }

  async readFile(path: string, options: ReadOptions = {}, ...surplus: undefined[]): Promise<string | Buffer> {
    checkCall("readFile", options, surplus);
    const { encoding } = options;
    return this.#read(path, "file", async (at) => {
      const { buffer, byteOffset, length } = await (encoding ? this.#files.readForText(at) : this.#files.read(at));
      const bytes = Buffer.from(buffer, byteOffset, length);
      return encoding ? bytes.toString(encoding) : bytes;
    });
  }

  async writeFile(
    path: string,
    content: FileContent,
    options: WriteOptions = {},
    ...surplus: undefined[]
  ): Promise<void> {
    checkCall("writeFile", options, surplus);
    const { recursive, overwrite, expectedMtime } = options;
    const admit = async (files: Vfs, at: string): Promise<void> => {
      const present = await unlessPathError(files.stat(at));
      if (present && overwrite === false) throw new FileExistsError(path);
      if (present && expectedMtime && present.mtime.getTime() !== expectedMtime.getTime()) {
        throw new StaleFileError(path, expectedMtime, present.mtime);
      }
      if (recursive === false && !(await files.exists(posix.dirname(at)))) {
        throw new DirectoryNotFoundError(posix.dirname(path));
      }
    };
    return this.#write("write", path, "file", (at) => this.#files.write(at, content, admit));
  }

  async appendFile(path: string, content: FileContent, ...surplus: undefined[]): Promise<void> {
    checkSurplus(surplus, "appendFile(path, content)");
    return this.#change("append", path, "file", (at, files) => files.appendFile(at, Buffer.from(content)));
  }

  async deleteFile(path: string, options: RemoveOptions = {}, ...surplus: undefined[]): Promise<void> {
    checkCall("deleteFile", options, surplus);
    const { force } = options;
    return this.#change("rm", path, "file", async (at, files) => {
      if ((await unlessPathError(files.lstat(at)))?.type === "directory") throw new IsDirectoryError(path);
      await files.rm(at, { force });
    });
  }

  async copyFile(src: string, dest: string, options: CopyOptions = {}, ...surplus: undefined[]): Promise<void> {
    checkCall("copyFile", options, surplus);
    return this.#transfer("cp", src, dest, options, async (files, from, to) => {
      await files.cp(await files.realpath(from), to, { recursive: options.recursive });
    });
  }

  async moveFile(src: string, dest: string, options: CopyOptions = {}, ...surplus: undefined[]): Promise<void> {
    checkCall("moveFile", options, surplus);
    return this.#transfer("mv", src, dest, options, (files, from, to) => files.rename(from, to));
  }

  async mkdir(path: string, options: { recursive?: boolean } = {}, ...surplus: undefined[]): Promise<void> {
    checkCall("mkdir", options, surplus);
    const { recursive = true } = options;
    return this.#change("mkdir", path, "folder", async (at, files) => {
      if ((await unlessPathError(files.stat(at)))?.type !== "directory") await files.mkdir(at, { recursive });
    });
  }

  async rmdir(path: string, options: RemoveOptions = {}, ...surplus: undefined[]): Promise<void> {
    checkCall("rmdir", options, surplus);
    const { recursive, force } = options;
    return this.#change("rmdir", path, "folder", async (at, files) => {
      if (force && !(await files.exists(at))) return;
      if ((await files.stat(at)).type !== "directory") throw new NotDirectoryError(path);
      if (!recursive && (await files.readdir(at)).length > 0) throw new DirectoryNotEmptyError(path);
      await files.rm(at, { recursive: true });
    });
  }

  async readdir(path: string, options: ListOptions = {}, ...surplus: undefined[]): Promise<FileEntry[]> {
    checkCall("readdir", options, surplus);
    const { recursive, maxDepth = Infinity, extension } = options;
    // Here a depth counts the folders below the first.
    const entries = await this.walk(path, { includeHidden: true, maxDepth: recursive ? maxDepth + 1 : 1 });
    const endings = extension && [extension].flat().map((ending) => ending.replace(/^\.?/, "."));
    return entries
      .filter(({ type, name }) => type === "directory" || !endings || endings.includes(posix.extname(name)))
      .map(({ path: name, ...entry }) => ({ ...entry, name }));
  }

  async walk(path: string, options: WalkOptions = {}, ...surplus: undefined[]): Promise<WalkEntry[]> {
    checkCall("walk", options, surplus);
    return this.#read(path, "folder", async (at) => walk(await this.#files.tree(), at, options));
  }

  async grep(options: FilesystemGrepOptions, ...surplus: undefined[]): Promise<FilesystemGrepResult[]> {
    checkCall("grep", options, surplus);
    return this.#read(options.path, "file", () => mastraGrep(this.#files, options, (name) => this.isTextFile(name)));
  }

  async exists(path: string, ...surplus: undefined[]): Promise<boolean> {
    checkSurplus(surplus, "exists(path)");
    return this.#read(path, "file", (at) => this.#files.exists(at));
  }

  async stat(path: string, ...surplus: undefined[]): Promise<FileStat> {
    checkSurplus(surplus, "stat(path)");
    return this.#read(path, "file", async (at) => {
      const { type, size, mtime } = await this.#files.stat(at);
      const isDirectory = type === "directory";
      const kind = isDirectory ? { type: "directory" as const, size: 0 } : { type: "file" as const, size };
      const mimeType = isDirectory ? undefined : getMimeType(at);
      return { name: posix.basename(at), path: at, ...kind, createdAt: mtime, modifiedAt: mtime, mimeType };
    });
  }

  async #read<T>(path: string, kind: "file" | "folder", look: (at: string) => Promise<T>): Promise<T> {
    await this.ensureReady();
    return withMastraErrors(path, kind, () => this.#chain.run(() => look(this.#files.resolve(path || "."))));
  }

  async #write(
    verb: string,
    path: string,
    kind: "file" | "folder",
    write: (at: string) => Promise<void>,
  ): Promise<void> {
    if (this.readOnly) throw new WorkspaceReadOnlyError(verb);
    await this.ensureReady();
    await withMastraErrors(path, kind, () => this.#chain.run(() => write(this.#files.resolve(path))));
  }

  #change(
    verb: string,
    path: string,
    kind: "file" | "folder",
    change: (at: string, files: Vfs) => Promise<void>,
  ): Promise<void> {
    return this.#write(verb, path, kind, (at) => this.#files.commit(`${verb} ${at}`, (files) => change(at, files)));
  }

  #transfer(
    verb: string,
    src: string,
    dest: string,
    { overwrite }: CopyOptions,
    transfer: (files: Vfs, from: string, to: string) => Promise<void>,
  ): Promise<void> {
    return this.#change(verb, src, "file", async (from, files) => {
      const to = this.#files.resolve(dest);
      await files.lstat(from);
      if (overwrite === false && (await files.exists(to))) throw new FileExistsError(dest);
      await transfer(files, from, to);
    });
  }
}
