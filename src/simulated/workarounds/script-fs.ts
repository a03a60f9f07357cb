import type { ByteString, FileContent } from "just-bash";
import { unlessPathError } from "../../vfs/errors.ts";
import { LenientFiles } from "../../vfs/lenient.ts";
import { OwnerFiles } from "../../vfs/owner.ts";
import { joinPath, joinPathLeniently } from "../../vfs/resolve-path.ts";
import type { Vfs } from "../../vfs/vfs.ts";
import { type EncodingOption, toBytes } from "../fs/encoding.ts";
import { JustBashFs } from "../fs/just-bash-fs.ts";
import type { ShellLayout } from "../fs/shell-tree.ts";
import { BYTE_ORDER_MARK, type Bytes, textToBytes, toBuffer, unmarkedText } from "./raw-bytes.ts";

type ScriptFiles = Omit<JustBashFs, never>;

function isText(options: EncodingOption): boolean {
  const encoding = typeof options === "string" ? options : options?.encoding;
  return !encoding || encoding === "utf8" || encoding === "utf-8" || encoding === "ascii";
}

/** The filesystem as one shell sees it: text keeps every byte, and Linux's rules hold. */
export class ScriptFs {
  readonly tree: OwnerFiles;
  /** For paths that `tree` has resolved and checked. */
  readonly real: Vfs;
  readonly #layout: ShellLayout;
  #files: ScriptFiles | undefined;
  #lenient: ScriptFiles | undefined;
  #lastMarked: string | undefined;

  constructor(files: Vfs, layout: ShellLayout) {
    this.tree = new OwnerFiles(files, layout);
    this.real = files;
    this.#layout = layout;
  }

  /** What just-bash and its commands are given. */
  get files(): ScriptFiles {
    this.#files ??= this.#keepingBytes(new JustBashFs(this.tree, this.#layout, joinPath));
    return this.#files;
  }

  /** For the user's commands, which were written for just-bash's contract: parents are created, and modes not enforced. */
  get lenient(): ScriptFiles {
    this.#lenient ??= this.#keepingBytes(new JustBashFs(new LenientFiles(this.real), this.#layout, joinPathLeniently));
    return this.#lenient;
  }

  /** just-bash copies a plain object for each command, method by method, and any other only as it is used. */
  #keepingBytes(fs: JustBashFs): ScriptFiles {
    const methods: ScriptFiles = {
      mkdirSync: (path) => fs.mkdirSync(path),
      writeFileSync: (path, content) => fs.writeFileSync(path, content),
      getAllPaths: () => fs.getAllPaths(),
      resolvePath: (base, name) => fs.resolvePath(base, name),
      readFile: (path, options) => (isText(options) ? this.#readText(fs, path) : fs.readFile(path, options)),
      readFileBytes: (path) => fs.readFileBytes(path),
      readFileBuffer: (path) => fs.readFileBuffer(path),
      writeFile: (path, content, options) => fs.writeFile(path, this.#encode(path, content, options)),
      appendFile: (path, content, options) => fs.appendFile(path, this.#encode(path, content, options)),
      exists: async (path) => (await unlessPathError(fs.exists(path))) ?? false,
      stat: (path) => fs.stat(path),
      lstat: (path) => fs.lstat(path),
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
    return Object.assign(Object.create({}), methods);
  }

  /** just-bash's parsers count on losing the byte order mark. It comes back if the same command rewrites the file. */
  async #readText(fs: JustBashFs, path: string): Promise<string> {
    const bytes = (await fs.readFileBytes(path)) as ByteString & Bytes;
    this.#lastMarked = bytes.startsWith(BYTE_ORDER_MARK) ? path : undefined;
    return unmarkedText(bytes);
  }

  #encode(path: string, content: FileContent, options: EncodingOption): Uint8Array {
    if (typeof content !== "string" || !isText(options)) return toBytes(content, options);
    const hadMark = this.#lastMarked === path && options === undefined;
    this.#lastMarked = undefined;
    const bytes = textToBytes(content);
    return toBuffer(hadMark && !bytes.startsWith(BYTE_ORDER_MARK) ? BYTE_ORDER_MARK + bytes : bytes);
  }
}
