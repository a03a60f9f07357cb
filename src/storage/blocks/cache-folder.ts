import { createHash, randomBytes } from "node:crypto";
import {
  constants,
  type Dirent,
  existsSync,
  lstatSync,
  mkdirSync,
  readdirSync,
  renameSync,
  rmdirSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { crc32 } from "node:zlib";
import { logCaught, quietly } from "../../debug.ts";

const SCOPE = /^[0-9a-f]+-[0-9a-f]+$/;
/** An entry, or one being written. Nothing else in the folder is ours. */
const FILE = /^[0-9a-f]{40}(-[0-9a-f]{16})?\.s3cfs$/;

/** A CRC-32 of the entry's id and of all that follows, then the content's length. */
export const HEADER_BYTES = 8;

/** An entry's path below the root, or undefined for a scope that is no safe folder name. */
export function entryId(scope: string, name: string): string | undefined {
  if (!SCOPE.test(scope)) return undefined;
  return `${scope}/${createHash("sha256").update(name).digest("hex").slice(0, 40)}.s3cfs`;
}

export function scopeOf(id: string): string {
  return id.slice(0, id.indexOf("/"));
}

export function seal(id: string, content: Uint8Array): Buffer {
  const sealed = Buffer.allocUnsafe(HEADER_BYTES + content.length);
  sealed.set(content, HEADER_BYTES);
  sealed.writeUInt32LE(content.length, 4);
  sealed.writeUInt32LE(checksum(id, sealed), 0);
  return sealed;
}

function checksum(id: string, sealed: Buffer): number {
  return crc32(sealed.subarray(4), crc32(id));
}

/** The files of the disk cache. The root may hold a user's other files, and other processes work in it too. */
export class CacheFolder {
  readonly #root: string;

  constructor(root: string) {
    this.#root = root;
  }

  exists(id: string): boolean {
    return existsSync(join(this.#root, id));
  }

  /** Undefined if the entry is missing or damaged. */
  async read(id: string): Promise<Uint8Array | undefined> {
    const flag = constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK;
    const sealed = await readFile(join(this.#root, id), { flag }).catch(logCaught);
    if (!sealed || sealed.length < HEADER_BYTES) return undefined;
    const length = sealed.length - HEADER_BYTES;
    if (sealed.readUInt32LE(4) !== length || sealed.readUInt32LE(0) !== checksum(id, sealed)) return undefined;
    return new Uint8Array(sealed.buffer, sealed.byteOffset + HEADER_BYTES, length);
  }

  /** Not synced: what a power cut tears fails its checksum. */
  write(id: string, sealed: Uint8Array): void {
    const path = join(this.#root, id);
    const draft = path.replace(/\.s3cfs$/, `-${randomBytes(8).toString("hex")}.s3cfs`);
    try {
      mkdirSync(join(this.#root, scopeOf(id)), { recursive: true, mode: 0o700 });
      writeFileSync(draft, sealed, { flag: "wx", mode: 0o600 });
      renameSync(draft, path);
    } catch (error) {
      rmSync(draft, { force: true });
      throw error;
    }
  }

  remove(id: string): void {
    rmSync(join(this.#root, id), { force: true });
  }

  removeScopeIfEmpty(scope: string): void {
    quietly(() => rmdirSync(join(this.#root, scope)));
  }

  scopes(): string[] {
    return entriesOf(this.#root).flatMap((entry) => (entry.isDirectory() && SCOPE.test(entry.name) ? entry.name : []));
  }

  ids(scope: string): string[] {
    const files = entriesOf(join(this.#root, scope)).filter((entry) => entry.isFile() && FILE.test(entry.name));
    return files.map((entry) => `${scope}/${entry.name}`);
  }

  measure(id: string): { size: number; mtimeMs: number } | undefined {
    return quietly(() => lstatSync(join(this.#root, id)));
  }
}

function entriesOf(folder: string): Dirent[] {
  return quietly(() => readdirSync(folder, { withFileTypes: true })) ?? [];
}
