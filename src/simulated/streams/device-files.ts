import { pathError } from "../../errors.ts";
import { type FileKind, type FileStatus, type Vfs, virtualStatus } from "../../vfs/vfs.ts";
import { Wrapper } from "../../vfs/wrapper.ts";
import type { Shell } from "../steps/shell.ts";
import { type Channel, Device } from "./channel.ts";

/** The tree of one shell, in which `/dev/stdin`, `/dev/fd/63` and their like are its descriptors, and its umask holds. */
export class DeviceFiles extends Wrapper {
  readonly #shell: Shell;

  constructor(inner: Vfs, shell: Shell) {
    super(inner);
    this.#shell = shell;
  }

  override lookup(path: string): Promise<FileKind | undefined> {
    return this.#at(path) ? Promise.resolve({ type: "file", mode: 0o666 }) : super.lookup(path);
  }

  override stat(path: string): Promise<FileStatus> {
    return this.#at(path) ? this.#status(path) : super.stat(path);
  }

  override lstat(path: string): Promise<FileStatus> {
    return this.#at(path) ? this.#status(path) : super.lstat(path);
  }

  override readFile(path: string, maxBytes?: number): Promise<Uint8Array> {
    const channel = this.#at(path);
    return channel ? this.#readAll(path, channel) : super.readFile(path, maxBytes);
  }

  override async readRange(path: string, start: number, end: number): Promise<Uint8Array> {
    const channel = this.#at(path);
    return channel ? (await this.#peek(path, channel)).subarray(start, end) : super.readRange(path, start, end);
  }

  override writeFile(path: string, data: Uint8Array): Promise<void> {
    return this.#at(path) ? this.appendFile(path, data) : this.#masking(path, () => super.writeFile(path, data));
  }

  override async appendFile(path: string, data: Uint8Array): Promise<void> {
    const channel = this.#at(path);
    if (!channel) return this.#masking(path, () => super.appendFile(path, data));
    if (data.length > 0) await channel.write(Buffer.from(data), this.#shell.process);
  }

  override async cp(from: string, to: string, options?: { recursive?: boolean }): Promise<void> {
    if (this.#at(from) || this.#at(to)) await this.writeFile(to, await this.readFile(from));
    else await super.cp(from, to, options);
  }

  /** Makes a write that may create a file. */
  #masking(path: string, write: () => Promise<void>): Promise<void> {
    const { umask } = this.#shell;
    if (umask === 0o022) return write();
    return this.inner.lookup(path).then(async (found) => {
      await write();
      if (!found) await this.inner.chmod(path, 0o666 & ~umask);
    });
  }

  #at(path: string): Channel | undefined {
    return this.#shell.descriptors.at(path);
  }

  /** Readers take a file's size for its length, so a pipe is read to its end first. */
  async #status(path: string): Promise<FileStatus> {
    const channel = this.#at(path) as Channel;
    const size = channel.isReadable && !(channel instanceof Device) ? (await this.#peek(path, channel)).length : 0;
    return virtualStatus(path, "file", 0o666, size);
  }

  async #peek(path: string, channel: Channel): Promise<Buffer> {
    const data = await this.#readAll(path, channel);
    channel.unread(data);
    return data;
  }

  #readAll(path: string, channel: Channel): Promise<Buffer> {
    return channel.isReadable ? this.#shell.readAll(channel) : Promise.reject(pathError("EPERM", "read", path));
  }
}
