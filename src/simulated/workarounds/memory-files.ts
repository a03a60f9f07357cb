import type { FsStat, InMemoryFs } from "just-bash";
import { asFailure, FsError } from "../../errors.ts";
import { PATH_CODES, unlessPathError } from "../../vfs/errors.ts";
import type { FileStatus, FileType, Vfs } from "../../vfs/vfs.ts";

function typeOf({ isDirectory, isSymbolicLink }: Pick<FsStat, "isDirectory" | "isSymbolicLink">): FileType {
  return isSymbolicLink ? "symlink" : isDirectory ? "directory" : "file";
}

/** just-bash's filesystem in memory, whose errors have their code only in the message. `full` stands for its ENOSPC. */
export function memoryFiles(memory: InMemoryFs, full: (path: string) => FsError): Vfs {
  async function coded<T>(path: string, call: Promise<T>): Promise<T> {
    try {
      return await call;
    } catch (cause) {
      const [, word, reason = ""] = /^(E[A-Z]+): (.*)/s.exec((cause as Error).message) ?? [];
      const code = PATH_CODES.find((each) => each === word);
      throw code ? new FsError(code, reason, { path }) : word === "ENOSPC" ? full(path) : asFailure(cause);
    }
  }

  async function status(path: string, call: Promise<FsStat>): Promise<FileStatus> {
    const stat = await coded(path, call);
    const { mode, size, mtime, identity = path } = stat;
    return { type: typeOf(stat), mode, nlink: stat.isDirectory ? 2 : 1, size, mtime, identity };
  }

  return {
    exists: (path) => coded(path, memory.exists(path)),
    stat: (path) => status(path, memory.stat(path)),
    lstat: (path) => status(path, memory.lstat(path)),
    lookup: (path) => unlessPathError(status(path, memory.lstat(path))),
    realpath: (path) => coded(path, memory.realpath(path)),
    readlink: (path) => coded(path, memory.readlink(path)),
    readdir: async (path) =>
      (await coded(path, memory.readdirWithFileTypes(path))).map((entry) => ({
        name: entry.name,
        type: typeOf(entry),
      })),
    readFile: (path) => coded(path, memory.readFileBuffer(path)),
    readRange: async (path, start, end) => (await coded(path, memory.readFileBuffer(path))).subarray(start, end),
    allPaths: () => memory.getAllPaths(),
    stored: async () => undefined,
    writeFile: (path, data) => coded(path, memory.writeFile(path, data)),
    appendFile: (path, data) => coded(path, memory.appendFile(path, data)),
    createFile: (path, mode) => coded(path, memory.createExclusive(path, { mode })),
    mkdir: (path, { recursive, mode } = {}) =>
      coded(
        path,
        mode === undefined
          ? memory.mkdir(path, { recursive })
          : memory.createExclusive(path, { directory: true, mode }),
      ),
    rm: (path, options) => coded(path, memory.rm(path, options)),
    cp: (from, to, options) => coded(to, memory.cp(from, to, options)),
    rename: (from, to) => coded(to, memory.mv(from, to)),
    symlink: (target, path) => coded(path, memory.symlink(target, path)),
    link: (existing, path) => coded(path, memory.link(existing, path)),
    chmod: (path, mode) => coded(path, memory.chmod(path, mode)),
    utimes: (path, atime, mtime) => coded(path, memory.utimes(path, atime, mtime)),
  };
}
