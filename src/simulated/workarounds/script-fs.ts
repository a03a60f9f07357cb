import type { ByteString, FileContent, FsStat, IFileSystem } from "just-bash";
import { baseName } from "../../paths.ts";
import { isPathError, unlessPathError } from "../../vfs/errors.ts";
import { LenientFiles } from "../../vfs/lenient.ts";
import { OwnerFiles } from "../../vfs/owner.ts";
import { joinPath, joinPathLeniently } from "../../vfs/resolve-path.ts";
import { type Vfs, virtualStatus } from "../../vfs/vfs.ts";
import { type EncodingOption, toBytes } from "../fs/encoding.ts";
import { JustBashFs, toFsStat } from "../fs/just-bash-fs.ts";
import type { ShellLayout } from "../fs/shell-tree.ts";
import { Devices } from "./devices.ts";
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

type ScriptFiles = Required<IFileSystem> & Pick<JustBashFs, "mkdirSync" | "writeFileSync">;

function isText(options: EncodingOption): boolean {
  const encoding = typeof options === "string" ? options : options?.encoding;
  return !encoding || encoding === "utf8" || encoding === "utf-8" || encoding === "ascii";
}

/** The filesystem as one script sees it: text keeps every byte, Linux's rules hold, and devices work. */
export class ScriptFs {
  readonly devices = new Devices();
  /** What just-bash and its commands are given. */
  readonly files: ScriptFiles;
  /** For the user's commands, which were written for just-bash's contract: parents are created, and modes not enforced. */
  readonly lenient: ScriptFiles;
  /** The files under it, without the script's devices. */
  readonly tree: OwnerFiles;
  /** The last file read as bytes, which tells `< file` from a pipe. */
  lastRead: Bytes | undefined;
  /** By the name of the file. just-bash does not say why a redirection failed. */
  readonly failedWrites = new Map<string, Error>();
  readonly #readers = new Map<string, (bytes: Bytes) => string>();
  #lastMarked: string | undefined;
  #lastSought = "";

  /** `onMissing` is told of each command that was not found. */
  constructor(files: Vfs, layout: ShellLayout, onMissing: (name: string) => void) {
    this.tree = new OwnerFiles(files, layout.recall);
    this.files = this.#withDevices(new JustBashFs(this.tree, layout, joinPath), onMissing);
    this.lenient = this.#withDevices(new JustBashFs(new LenientFiles(files), layout, joinPathLeniently), onMissing);
  }

  #withDevices(fs: JustBashFs, onMissing: (name: string) => void): ScriptFiles {
    const stat = (method: "stat" | "lstat", path: string): Promise<FsStat> =>
      this.devices.isInput(path) ? Promise.resolve(toFsStat(virtualStatus(path, "file", 0o666))) : fs[method](path);
    return {
      mkdirSync: (path) => fs.mkdirSync(path),
      writeFileSync: (path, content) => fs.writeFileSync(path, content),
      getAllPaths: () => fs.getAllPaths(),
      resolvePath: (base, name) => fs.resolvePath(base, name),
      readFile: (path, options) => (isText(options) ? this.#readText(fs, path) : fs.readFile(path, options)),
      readFileBytes: (path) => this.#readBytes(fs, path) as Promise<unknown> as Promise<ByteString>,
      readFileBuffer: async (path) => {
        const bytes = this.devices.read(path);
        return bytes === undefined ? fs.readFileBuffer(path) : toBuffer(bytes);
      },
      writeFile: (path, content, options) => this.#write(fs, "writeFile", path, content, options),
      appendFile: (path, content, options) => this.#write(fs, "appendFile", path, content, options),
      exists: async (path) => {
        // just-bash's last question before it says "command not found".
        if (path === "/usr/bin" && /\/s?bin\//.test(this.#lastSought)) onMissing(baseName(this.#lastSought));
        const found = this.devices.isInput(path) || (await unlessPathError(fs.exists(path)));
        this.#lastSought = found ? "" : path;
        return found ?? false;
      },
      stat: (path) => stat("stat", path),
      lstat: (path) => stat("lstat", path),
      realpath: (path) => fs.realpath(path),
      readlink: (path) => fs.readlink(path),
      readdir: (path) => fs.readdir(path),
      readdirWithFileTypes: (path) => fs.readdirWithFileTypes(path),
      mkdir: (path, options) => fs.mkdir(path, options),
      createExclusive: (path, options) => fs.createExclusive(path, options),
      rm: (path, options) => fs.rm(path, options),
      cp: (from, to, options) => fs.cp(from, to, options),
      mv: (from, to) => fs.mv(from, to),
      link: (from, to) => fs.link(from, to),
      symlink: (target, path) => fs.symlink(target, path),
      chmod: (path, mode) => fs.chmod(path, mode),
      utimes: (path, atime, mtime) => fs.utimes(path, atime, mtime),
    };
  }

  /** The next time that the interpreter reads `path` as text, it gets this instead. */
  readNextAs(path: string, reader: (bytes: Bytes) => string): void {
    this.#readers.set(path, reader);
  }

  async #readBytes(fs: JustBashFs, path: string): Promise<Bytes> {
    const bytes = this.devices.read(path) ?? (await fs.readFileBytes(path));
    if (!this.devices.streams) this.lastRead = bytes as Bytes;
    return bytes as Bytes;
  }

  /** just-bash's parsers count on losing the byte order mark. It comes back if the same command rewrites the file. */
  async #readText(fs: JustBashFs, path: string): Promise<string> {
    const reader = this.#readers.get(path);
    this.#readers.delete(path);
    const bytes = await this.#readBytes(fs, path);
    if (reader) return reader(bytes);
    this.#lastMarked = bytes.startsWith(BYTE_ORDER_MARK) ? path : undefined;
    return unmarkedText(bytes);
  }

  async #write(
    fs: JustBashFs,
    method: "writeFile" | "appendFile",
    path: string,
    content: FileContent,
    options: EncodingOption,
  ) {
    const data = this.#encode(path, content, options);
    if (this.devices.write(path, () => fromBuffer(data))) return;
    try {
      await fs[method](path, data);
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
