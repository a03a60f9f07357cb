import { lateCut } from "../../chunker.ts";
import { DEFAULT_TUNING, KiB, MiB } from "../../limits.ts";
import { isWithin } from "../../paths.ts";
import { unlessPathError } from "../../vfs/errors.ts";
import type { FileStatus, Method, Vfs } from "../../vfs/vfs.ts";
import { type Call, Wrapper } from "../../vfs/wrapper.ts";
import { Refusal } from "../workarounds/notices.ts";
import { BadDescriptor, Channel, NOTHING } from "./channel.ts";

/** How much is read at once, and how much is written before it is stored. */
export const PART_BYTES: number = MiB;
/** This much unstored output is taken for the middle of a stream. Less, such as a line of a log, is stored promptly. */
export const STREAM_BYTES: number = 16 * KiB;

export const asBuffer = (data: Uint8Array): Buffer => Buffer.from(data.buffer, data.byteOffset, data.length);

/** A file that is open. */
interface Inode {
  path: string;
  /** With what is not yet stored. */
  size: number;
  identity?: string;
  /** It has lost this name, and has another that is not known. */
  isAstray?: boolean;
  /** All of it, once it has lost its name. */
  orphan?: Buffer;
  unstored: Buffer[];
  unstoredBytes: number;
  handles: Set<FileHandle>;
}

export interface OpenMode {
  reads?: boolean;
  writes?: boolean;
  appends?: boolean;
  /** A reader that keeps the bytes it began with, whatever is written to the file meanwhile. */
  isSnapshot?: boolean;
  /** So many bytes at the end are no part of the snapshot. */
  omitsLast?: number;
  /** Throws if a handle may not write so much in all. */
  checkWritten?(total: number): void;
}

/**
 * The workspace has no open files, only paths. This keeps a script's descriptors on their files while those are renamed,
 * removed or replaced, and gathers small writes, which it stores before the script's next call.
 */
export class OpenFiles extends Wrapper {
  readonly #inodes = new Map<string, Inode>();
  readonly #dirty = new Set<Inode>();
  /** Told of each rename, for the shells whose current folder has moved. */
  onRename: (from: string, to: string) => void = () => {};
  /** All that was ever gathered. */
  gatheredBytes = 0;
  readonly #onLoss: ((error: Error) => void) | undefined;
  #storing: Promise<void> | undefined;

  /**
   * Writes are gathered only with `onLoss`, which must end the script: their commands have already succeeded. Where a
   * quota may refuse one, it is stored at once.
   */
  constructor(inner: Vfs, onLoss?: (error: Error) => void) {
    super(inner);
    this.#onLoss = onLoss;
  }

  /** `path` has no symlinks, and the caller has checked its mode. Only a reader needs to know its `status`. */
  open(path: string, status: FileStatus | undefined, mode: OpenMode): Channel {
    const inode: Inode = this.#inodes.get(path) ?? {
      path,
      size: 0,
      unstored: [],
      unstoredBytes: 0,
      handles: new Set(),
    };
    if (status) [inode.size, inode.identity] = [status.size, status.identity];
    this.#inodes.set(path, inode);
    const handle = new FileHandle(this, inode, mode);
    inode.handles.add(handle);
    return handle;
  }

  get hasOpen(): boolean {
    return this.#inodes.size > 0;
  }

  get hasUnstored(): boolean {
    return this.#dirty.size > 0 || this.#storing !== undefined;
  }

  flush(): Promise<void> {
    return this.#storeDue(false);
  }

  /**
   * Like `flush`, but the end of a stream waits for what follows it. Each append ends a chunk, so a stream that was
   * stored wherever it paused would share few chunks with the same bytes in another file. A write to another file, which
   * may be a hard link, ends the wait.
   */
  flushReady(): Promise<void> {
    return this.#storeDue(true);
  }

  async readAt(inode: Inode, position: number, isSnapshot = false): Promise<Buffer> {
    if (this.hasUnstored) await (position > 0 && (await this.#isSettled(inode)) ? this.flushReady() : this.flush());
    if (inode.orphan) return inode.orphan.subarray(position);
    // A parallel command may have changed what the path means.
    const now = position > 0 || inode.size === 0 ? await unlessPathError(this.inner.stat(inode.path)) : undefined;
    if (position > 0 && now?.identity !== inode.identity) {
      if (position >= inode.size) return NOTHING;
      throw new Refusal(`reading on in ${inode.path}, which another command has replaced,`, "run the command again");
    }
    if (now && !isSnapshot) inode.size = now.size;
    if (position >= inode.size) return NOTHING;
    const isSmall = position === 0 && inode.size <= PART_BYTES;
    const { path } = inode;
    return asBuffer(
      await (isSmall ? this.inner.readFile(path) : this.inner.readRange(path, position, position + PART_BYTES)),
    );
  }

  writeAt(inode: Inode, position: number, data: Buffer): Promise<void> | undefined {
    if (inode.isAstray) throw new Refusal("writing to a removed file that has another hard link", "write by that name");
    if (position !== inode.size || inode.orphan) return this.#overwrite(inode, position, data);
    if (!this.#onLoss) return this.appendFile(inode.path, data);
    inode.size += data.length;
    inode.unstored.push(data);
    inode.unstoredBytes += data.length;
    this.gatheredBytes += data.length;
    this.#dirty.add(inode);
    return inode.unstoredBytes >= PART_BYTES ? this.flushReady() : undefined;
  }

  closed(inode: Inode, handle: FileHandle): void | Promise<void> {
    inode.handles.delete(handle);
    if (inode.handles.size === 0 && this.#inodes.get(inode.path) === inode) this.#inodes.delete(inode.path);
    if (this.hasUnstored) return this.flush();
  }

  protected override around<T>(_method: Method, path: string, call: Call<T>): Promise<T> {
    return this.hasUnstored ? this.flush().then(() => call(this.inner, path)) : call(this.inner, path);
  }

  /** Commands that save a whole file, such as `sed -i`, really put a new one in its place. */
  override writeFile(path: string, data: Uint8Array): Promise<void> {
    const inode = this.#inodes.get(path);
    if (!inode) return super.writeFile(path, data);
    return this.#orphan(inode, (mode) => mode.isSnapshot || (data.length > 0 && !mode.writes)).then(async () => {
      await super.writeFile(path, data);
      inode.size = data.length;
      for (const handle of inode.handles) handle.dropReadAhead();
    });
  }

  override async appendFile(path: string, data: Uint8Array): Promise<void> {
    await super.appendFile(path, data);
    const inode = this.#inodes.get(path);
    if (inode) inode.size += data.length;
  }

  override async cp(from: string, to: string, options?: { recursive?: boolean }): Promise<void> {
    const inode = this.#inodes.get(to);
    if (inode) await this.#orphan(inode, (mode) => !mode.writes);
    await super.cp(from, to, options);
    if (inode) inode.size = (await this.stat(to)).size;
  }

  override rm(path: string, options?: { recursive?: boolean; force?: boolean }): Promise<void> {
    return this.#unlinking(path, () => super.rm(path, options));
  }

  override async rename(from: string, to: string): Promise<void> {
    if (from === to) return super.rename(from, to);
    await this.#unlinking(to, () => super.rename(from, to));
    this.onRename(from, to);
    for (const inode of this.#within(from)) {
      this.#inodes.delete(inode.path);
      inode.path = to + inode.path.slice(from.length);
      this.#inodes.set(inode.path, inode);
    }
  }

  #within(path: string): Inode[] {
    return [...this.#inodes.values()].filter((inode) => inode.path === path || isWithin(inode.path, path));
  }

  async #unlinking(path: string, unlink: () => Promise<void>): Promise<void> {
    const inodes = this.#within(path);
    const contents: Buffer[] = [];
    const linked = new Set<Inode>();
    for (const inode of inodes) {
      const isRead = [...inode.handles].some(({ mode }) => mode.reads);
      contents.push(isRead ? asBuffer(await this.readFile(inode.path)) : NOTHING);
      if ((await unlessPathError(this.stat(inode.path)))?.nlink !== 1) linked.add(inode);
    }
    await unlink();
    for (const [index, inode] of inodes.entries()) {
      inode.orphan = contents[index] as Buffer;
      inode.isAstray = linked.has(inode);
      this.#inodes.delete(inode.path);
    }
  }

  /** Gives some of the handles a copy of the file as it is now. */
  async #orphan(inode: Inode, isChosen: (mode: OpenMode) => boolean | undefined): Promise<void> {
    const handles = new Set([...inode.handles].filter(({ mode }) => isChosen(mode)));
    if (handles.size === 0) return;
    const orphan = asBuffer(await this.readFile(inode.path));
    const copy = { ...inode, orphan, unstored: [], handles };
    for (const handle of handles) {
      inode.handles.delete(handle);
      handle.inode = copy;
    }
    if (inode.handles.size === 0) this.#inodes.delete(inode.path);
  }

  async #overwrite(inode: Inode, position: number, data: Buffer): Promise<void> {
    if (inode.orphan && ![...inode.handles].some(({ mode }) => mode.reads)) return;
    const before = inode.orphan ?? asBuffer(await this.readFile(inode.path));
    const after = Buffer.concat([before], Math.max(before.length, position + data.length));
    data.copy(after, position);
    inode.size = after.length;
    if (inode.orphan) inode.orphan = after;
    else await this.inner.writeFile(inode.path, after);
  }

  /** Whether no unstored write can be for this file, by any of its names. */
  async #isSettled(inode: Inode): Promise<boolean> {
    return (await unlessPathError(this.inner.stat(inode.path)))?.nlink === 1 && !this.#dirty.has(inode);
  }

  async #storeDue(mayKeepEnd: boolean): Promise<void> {
    for (;;) {
      while (this.#storing) await this.#storing;
      const [inode, other] = this.#dirty;
      if (!inode) return;
      const keepsEnd = mayKeepEnd && !other;
      if (keepsEnd && inode.unstoredBytes >= STREAM_BYTES && inode.unstoredBytes < PART_BYTES) return;
      this.#storing = this.#store(inode, keepsEnd).finally(() => {
        this.#storing = undefined;
      });
    }
  }

  async #store(inode: Inode, keepsEnd: boolean): Promise<void> {
    const data = Buffer.concat(inode.unstored.splice(0));
    const end = keepsEnd && data.length >= PART_BYTES ? lateCut(data, DEFAULT_TUNING.blockBytes) : data.length;
    inode.unstoredBytes = data.length - end;
    if (end < data.length) inode.unstored.push(data.subarray(end));
    else this.#dirty.delete(inode);
    try {
      await this.inner.appendFile(inode.path, data.subarray(0, end));
    } catch (error) {
      // What follows the lost bytes must not take their place.
      inode.unstored.length = inode.unstoredBytes = 0;
      this.#dirty.delete(inode);
      this.#onLoss?.(error as Error);
      throw error;
    }
  }
}

export class FileHandle extends Channel {
  readonly kind = "file";
  override readonly isReadable: boolean;
  readonly mode: OpenMode;
  inode: Inode;
  readonly #files: OpenFiles;
  readonly #sizeAtOpen: number;
  #position = 0;
  #written = 0;

  constructor(files: OpenFiles, inode: Inode, mode: OpenMode) {
    super();
    this.#files = files;
    this.inode = inode;
    this.mode = mode;
    this.isReadable = mode.reads ?? false;
    this.#sizeAtOpen = Math.max(0, inode.size - (mode.omitsLast ?? 0));
  }

  rewind(): void {
    this.#position = 0;
    this.ahead = NOTHING;
  }

  dropReadAhead(): void {
    this.#position -= this.ahead.length;
    this.ahead = NOTHING;
  }

  override write(data: Buffer): void | Promise<void> {
    if (!this.mode.writes) throw new BadDescriptor();
    this.#written += data.length;
    this.mode.checkWritten?.(this.#written);
    this.dropReadAhead();
    const position = this.mode.appends ? this.inode.size : this.#position;
    this.#position = position + data.length;
    return this.#files.writeAt(this.inode, position, data)?.catch((error: Error) => {
      this.#position = position;
      throw error;
    });
  }

  protected override async fetch(): Promise<Buffer> {
    const { reads, isSnapshot } = this.mode;
    if (!reads) throw new BadDescriptor();
    const found = await this.#files.readAt(this.inode, this.#position, isSnapshot);
    const data = isSnapshot ? found.subarray(0, this.#sizeAtOpen - this.#position) : found;
    this.#position += data.length;
    return data;
  }

  protected override close(): void | Promise<void> {
    return this.#files.closed(this.inode, this);
  }
}

/** The real path of the file that `channel` is open on. Undefined if it is no file, or one that has lost its name. */
export function pathBehind(channel: Channel | undefined): string | undefined {
  return channel instanceof FileHandle && !channel.inode.orphan ? channel.inode.path : undefined;
}
