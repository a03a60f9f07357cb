import { unlessPathError } from "../../../vfs/errors.ts";
import type { FileStatus } from "../../../vfs/vfs.ts";
import { bytesToText, fromBuffer } from "../../workarounds/raw-bytes.ts";
import type { Call } from "../call.ts";

export const ENDS_IN_DOTS: RegExp = /(?:^|\/)\.\.?\/*$/;

export function withoutEndSlashes(name: string): string {
  return name.replace(/(?<=[^/])\/+$|(?<=^\/)\/+$/, "");
}

export function lastName(name: string): string {
  return withoutEndSlashes(name).replace(/^.*\/(?=.)/s, "");
}

export function folderName(name: string): string {
  return withoutEndSlashes(withoutEndSlashes(name).replace(/[^/]+$/, "")) || ".";
}

/** `a`, `a/b` and `a/b/c` for `a/b/c`. */
export function stepsOf(name: string): string[] {
  return Array.from(name.matchAll(/[^/]+/g), (step) => name.slice(0, step.index + step[0].length));
}

export function statusOf({ tree }: Call, path: string, follows: boolean): Promise<FileStatus> {
  return follows ? tree.stat(path) : tree.lstat(path);
}

/** Undefined if `name` leads nowhere. */
export async function look(call: Call, name: string, follows = true): Promise<FileStatus | undefined> {
  const path = call.path(name);
  return (await call.tree.lookup(path)) && unlessPathError(statusOf(call, path, follows));
}

export function isSameFile(a: FileStatus | undefined, b: FileStatus | undefined): boolean {
  return a !== undefined && a.identity === b?.identity;
}

/** Whether `work` went well. An error about a path is reported as `subject: reason`. */
export async function succeeds(call: Call, subject: string, work: () => Promise<unknown>): Promise<boolean> {
  return (await call.attempt(subject, () => work().then(() => true))) ?? false;
}

/** Whether `name` is one of the command's own streams, which the tree does not hold. */
export function isStream(call: Call, name: string): boolean {
  return /^\/dev\/(?:std(?:in|out|err)|fd\/\d+|null|zero|u?random)$/.test(call.path(name));
}

export async function readWhole(call: Call, name: string): Promise<Buffer> {
  if (!call.channelOf(name)) checkSize(call, (await call.tree.stat(call.path(name))).size);
  const parts: Buffer[] = [];
  let length = 0;
  for await (const part of call.chunks(name)) {
    length += part.length;
    checkSize(call, length);
    parts.push(part);
  }
  return parts.length === 1 ? (parts[0] as Buffer) : Buffer.concat(parts);
}

/** Throws if a command may not hold so many bytes at once. */
export function checkSize({ context }: Call, length: number): void {
  const { maxStringLength } = context.limits;
  if (length > maxStringLength) throw new RangeError(`size limit exceeded (${maxStringLength} bytes)`);
}

/** Writes a file or a stream. A new file gets its mode from the umask. */
export async function writeWhole(call: Call, name: string, data: Uint8Array): Promise<void> {
  const path = call.path(name);
  if (path === "/dev/stdout") return call.write(data);
  if (path === "/dev/stderr") return call.warn(bytesToText(fromBuffer(data)));
  if (isStream(call, name)) return call.save(name, fromBuffer(data));
  const needsMode = call.umask !== 0o022 && !(await call.tree.exists(path));
  await call.tree.writeFile(path, data);
  if (needsMode) await call.tree.chmod(path, 0o666 & ~call.umask);
}

/** Creates each of `folders` that is missing, in order, and tells `onMade`. */
export async function makeFolders(call: Call, folders: string[], onMade?: (name: string) => void): Promise<void> {
  for (const folder of folders) {
    if (await call.tree.exists(call.path(folder))) continue;
    await call.tree.mkdir(call.path(folder), { mode: (0o777 & ~call.umask) | 0o300 });
    onMade?.(folder);
  }
}
