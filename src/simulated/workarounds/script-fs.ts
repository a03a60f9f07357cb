import type { ByteString, FileContent, IFileSystem } from "just-bash";
import { baseName } from "../../paths.ts";
import { isPathError, unlessPathError } from "../../vfs/errors.ts";
import { type Vfs, virtualStatus } from "../../vfs/vfs.ts";
import { type EncodingOption, toBytes } from "../fs/encoding.ts";
import { JustBashFs, toFsStat } from "../fs/just-bash-fs.ts";
import type { ShellLayout } from "../fs/shell-tree.ts";
import { Devices } from "./devices.ts";
import { FolderNames } from "./folder-names.ts";
import {
  BYTE_ORDER_MARK,
  type Bytes,
  fromBuffer,
  isAscii,
  isProtected,
  textToBytes,
  toBuffer,
  unmarkedText,
  unprotect,
} from "./raw-bytes.ts";

function isText(options: EncodingOption): boolean {
  const encoding = typeof options === "string" ? options : options?.encoding;
  return !encoding || encoding === "utf8" || encoding === "utf-8" || encoding === "ascii";
}

/** The filesystem as one script sees it: text keeps every byte, names mean what they spell, and devices work. */
export class ScriptFs {
  readonly devices = new Devices();
  readonly names: FolderNames;
  /** What just-bash and its commands are given. */
  readonly files: Required<IFileSystem> & Pick<JustBashFs, "mkdirSync" | "writeFileSync">;
  /** The files under it, without the script's devices. */
  readonly tree: Vfs;
  /** The last file read as bytes, which tells `< file` from a pipe. */
  lastRead: Bytes | undefined;
  /** By the name of the file. just-bash does not say why a redirection failed. */
  readonly failedWrites = new Map<string, Error>();
  readonly #fs: JustBashFs;
  readonly #readers = new Map<string, (bytes: Bytes) => string>();
  #lastMarked: string | undefined;
  #lastSought = "";

  /** `onMissing` is told of each command that was not found. */
  constructor(tree: Vfs, layout: ShellLayout, onMissing: (name: string) => void) {
    const fs = new JustBashFs(tree, layout);
    const names = new FolderNames(fs);
    const carrying = async (from: string, to: string, call: () => Promise<void>): Promise<void> => {
      const isFolder = names.mustBeFolder(to) && (await fs.stat(from)).isDirectory;
      return names.using(from, () => (isFolder ? names.using(to, call) : names.making(to, call)));
    };
    this.#fs = fs;
    this.tree = tree;
    this.names = names;
    this.files = {
      mkdirSync: (path) => fs.mkdirSync(path),
      writeFileSync: (path, content) => fs.writeFileSync(path, content),
      getAllPaths: () => fs.getAllPaths(),
      resolvePath: (base, name) => names.resolve(base, name),
      readFile: (path, options) => (isText(options) ? this.#readText(path) : fs.readFile(path, options)),
      readFileBytes: (path) => this.#readBytes(path) as Promise<unknown> as Promise<ByteString>,
      readFileBuffer: async (path) => {
        const bytes = this.devices.read(path);
        return bytes === undefined ? names.using(path, () => fs.readFileBuffer(path)) : toBuffer(bytes);
      },
      writeFile: (path, content, options) => this.#write("writeFile", path, content, options),
      appendFile: (path, content, options) => this.#write("appendFile", path, content, options),
      exists: async (path) => {
        // just-bash's last question before it says "command not found".
        if (path === "/usr/bin" && /\/s?bin\//.test(this.#lastSought)) onMissing(baseName(this.#lastSought));
        const found = this.devices.isInput(path) || (await unlessPathError(names.using(path, () => fs.exists(path))));
        this.#lastSought = found ? "" : path;
        return found ?? false;
      },
      stat: (path) =>
        this.devices.isInput(path)
          ? Promise.resolve(toFsStat(virtualStatus(path, "file", 0o666)))
          : names.using(path, () => fs.stat(path)),
      lstat: (path) =>
        names.mustBeFolder(path) || this.devices.isInput(path) ? this.files.stat(path) : fs.lstat(path),
      realpath: (path) => names.using(path, () => fs.realpath(path)),
      readlink: (path) => names.using(path, () => fs.readlink(path)),
      readdir: (path) => fs.readdir(path),
      readdirWithFileTypes: (path) => fs.readdirWithFileTypes(path),
      mkdir: (path, options) => fs.mkdir(path, options),
      createExclusive: (path, options) => fs.createExclusive(path, options),
      rm: (path, options) => names.using(path, () => fs.rm(path, options)),
      cp: (from, to, options) => carrying(from, to, () => fs.cp(from, to, options)),
      mv: (from, to) => carrying(from, to, () => fs.mv(from, to)),
      link: (from, to) => carrying(from, to, () => fs.link(from, to)),
      symlink: (target, path) => names.making(path, () => fs.symlink(target, path)),
      chmod: (path, mode) => names.using(path, () => fs.chmod(path, mode)),
      utimes: (path, atime, mtime) => names.using(path, () => fs.utimes(path, atime, mtime)),
    };
  }

  /** The next time that the interpreter reads `path` as text, it gets this instead. */
  readNextAs(path: string, reader: (bytes: Bytes) => string): void {
    this.#readers.set(path, reader);
  }

  async #readBytes(path: string): Promise<Bytes> {
    const bytes = this.devices.read(path) ?? (await this.names.using(path, () => this.#fs.readFileBytes(path)));
    if (!this.devices.streams) this.lastRead = bytes as Bytes;
    return bytes as Bytes;
  }

  /** just-bash's parsers count on losing the byte order mark. It comes back if the same command rewrites the file. */
  async #readText(path: string): Promise<string> {
    const reader = this.#readers.get(path);
    this.#readers.delete(path);
    const bytes = await this.#readBytes(path);
    if (reader) return reader(bytes);
    this.#lastMarked = bytes.startsWith(BYTE_ORDER_MARK) ? path : undefined;
    return unmarkedText(bytes);
  }

  async #write(method: "writeFile" | "appendFile", path: string, content: FileContent, options: EncodingOption) {
    const data = this.#encode(path, content, options);
    if (this.devices.write(path, () => fromBuffer(data))) return;
    try {
      await this.names.making(path, () => this.#fs[method](path, data));
    } catch (error) {
      if (isPathError(error)) this.failedWrites.set(baseName(path), error);
      throw error;
    }
  }

  #encode(path: string, content: FileContent, options: EncodingOption): Uint8Array {
    if (typeof content !== "string") return content;
    const hadMark = this.#lastMarked === path && options === undefined;
    this.#lastMarked = undefined;
    if (!hadMark && isText(options) && isAscii(content)) return toBuffer(content);
    if (isText(options)) {
      const bytes = textToBytes(content);
      return toBuffer(hadMark && !bytes.startsWith(BYTE_ORDER_MARK) ? BYTE_ORDER_MARK + bytes : bytes);
    }
    // A process substitution is encoded text.
    const isSubstitution = path.startsWith("/dev/fd/") && !this.devices.streams && isProtected(content);
    return toBytes(isSubstitution ? unprotect(content) : content, options);
  }
}
