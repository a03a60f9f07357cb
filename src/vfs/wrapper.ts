import type { FileKind, FileStatus, FolderEntry, Method, StoredPath, Vfs } from "./vfs.ts";

/** One call, to be made on some tree at some path. */
export type Call<T> = (files: Vfs, path: string) => Promise<T>;

/** Passes every call on to `inner`, by way of `around`. Of a call with two paths, that sees the second. */
export class Wrapper implements Vfs {
  protected readonly inner: Vfs;

  constructor(inner: Vfs) {
    this.inner = inner;
  }

  protected around<T>(_method: Method, path: string, call: Call<T>): Promise<T> {
    return call(this.inner, path);
  }

  exists(path: string): Promise<boolean> {
    return this.around("exists", path, (files, at) => files.exists(at));
  }

  stat(path: string): Promise<FileStatus> {
    return this.around("stat", path, (files, at) => files.stat(at));
  }

  lstat(path: string): Promise<FileStatus> {
    return this.around("lstat", path, (files, at) => files.lstat(at));
  }

  lookup(path: string): Promise<FileKind | undefined> {
    return this.around("lookup", path, (files, at) => files.lookup(at));
  }

  realpath(path: string): Promise<string> {
    return this.around("realpath", path, (files, at) => files.realpath(at));
  }

  readlink(path: string): Promise<string> {
    return this.around("readlink", path, (files, at) => files.readlink(at));
  }

  readdir(path: string): Promise<FolderEntry[]> {
    return this.around("readdir", path, (files, at) => files.readdir(at));
  }

  readFile(path: string, maxBytes?: number): Promise<Uint8Array> {
    return this.around("readFile", path, (files, at) => files.readFile(at, maxBytes));
  }

  readRange(path: string, start: number, end: number): Promise<Uint8Array> {
    return this.around("readRange", path, (files, at) => files.readRange(at, start, end));
  }

  allPaths(): string[] {
    return this.inner.allPaths();
  }

  stored(path: string): Promise<StoredPath | undefined> {
    return this.around("stored", path, (files, at) => files.stored(at));
  }

  writeFile(path: string, data: Uint8Array): Promise<void> {
    return this.around("writeFile", path, (files, at) => files.writeFile(at, data));
  }

  appendFile(path: string, data: Uint8Array): Promise<void> {
    return this.around("appendFile", path, (files, at) => files.appendFile(at, data));
  }

  createFile(path: string, mode: number): Promise<void> {
    return this.around("createFile", path, (files, at) => files.createFile(at, mode));
  }

  mkdir(path: string, options?: { recursive?: boolean; mode?: number }): Promise<void> {
    return this.around("mkdir", path, (files, at) => files.mkdir(at, options));
  }

  rm(path: string, options?: { recursive?: boolean; force?: boolean }): Promise<void> {
    return this.around("rm", path, (files, at) => files.rm(at, options));
  }

  cp(from: string, to: string, options?: { recursive?: boolean }): Promise<void> {
    return this.around("cp", to, (files, at) => files.cp(from, at, options));
  }

  rename(from: string, to: string): Promise<void> {
    return this.around("rename", to, (files, at) => files.rename(from, at));
  }

  symlink(target: string, path: string): Promise<void> {
    return this.around("symlink", path, (files, at) => files.symlink(target, at));
  }

  link(existing: string, path: string): Promise<void> {
    return this.around("link", path, (files, at) => files.link(existing, at));
  }

  chmod(path: string, mode: number): Promise<void> {
    return this.around("chmod", path, (files, at) => files.chmod(at, mode));
  }

  utimes(path: string, atime: Date, mtime: Date): Promise<void> {
    return this.around("utimes", path, (files, at) => files.utimes(at, atime, mtime));
  }
}
