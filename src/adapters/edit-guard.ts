import { AsyncLocalStorage } from "node:async_hooks";
import { isDeepStrictEqual } from "node:util";
import { LRUCache } from "lru-cache";
import { FsError, hasCode } from "../errors.ts";
import { unlessPathError } from "../vfs/errors.ts";
import type { FileStatus, Vfs } from "../vfs/vfs.ts";

// A framework edits by reading a file and writing it back, and locks it by name, if at all. This guards the file itself,
// whatever symlink, hard link or adapter leads to it.

const REMEMBERED_READS = 1000;

/** For each mount and file, the end of the last turn that has been asked for. */
const queues = new WeakMap<object, Map<string, Promise<void>>>();

/** A read that a write may yet turn into an edit. */
interface OpenRead {
  bytes: Uint8Array;
  identity: string;
  release(): void;
}

/** A tool call that is known to edit, or to replace, a file. An edit's read stays open until the call ends. */
type Intent = { kind: "edit"; reads: Map<string, OpenRead> } | { kind: "replace" };
const intents = new AsyncLocalStorage<Intent>();

/** Runs a tool that reads a file and writes it back. */
export async function asEdit<T>(tool: () => Promise<T>): Promise<T> {
  const reads = new Map<string, OpenRead>();
  try {
    return await intents.run({ kind: "edit", reads }, tool);
  } finally {
    for (const { release } of reads.values()) release();
  }
}

/** Runs a tool whose write owes nothing to an earlier read. */
export function asReplacement<T>(tool: () => Promise<T>): Promise<T> {
  return intents.run({ kind: "replace" }, tool);
}

export function intent(): Intent["kind"] | undefined {
  return intents.getStore()?.kind;
}

export function changedMeanwhile(path: string): FsError {
  return new FsError("ESTALE", `'${path}' changed during the edit, which was not made`, {
    cure: "read it again",
    path,
  });
}

/**
 * Edits of one file take turns. Where no tool has said what it is, a write is taken for an edit if it follows a read of
 * its path before the event loop turns. One that comes later is refused if another name has been written since that read.
 */
export class EditGuard {
  readonly #queues: Map<string, Promise<void>>;
  readonly #open = new Map<string, OpenRead>();
  /** By path: the file that was read there, and whether what was read is known to be out of date. */
  readonly #seen = new LRUCache<string, { identity: string; isStale: boolean }>({ max: REMEMBERED_READS });

  constructor(mount: object) {
    this.#queues = queues.get(mount) ?? new Map();
    queues.set(mount, this.#queues);
  }

  async read(files: Vfs, path: string, read: () => Promise<Uint8Array>): Promise<Uint8Array> {
    const current = intents.getStore();
    const reads = current?.kind === "edit" ? current.reads : this.#open;
    // An edit that reads twice would wait for itself.
    if (reads !== this.#open) take(reads, path)?.release();
    const identity = await identityOf(files, path);
    const release = await this.#takeTurn(identity);
    try {
      const open = { bytes: await read(), identity, release };
      this.#seen.set(path, { identity, isStale: false });
      take(reads, path)?.release();
      reads.set(path, open);
      if (reads === this.#open) setImmediate(() => reads.get(path) === open && take(reads, path)?.release());
      return open.bytes;
    } catch (error) {
      release();
      throw error;
    }
  }

  /** `write` is given what an edit has read, and must throw `ESTALE` unless the file still holds that. An edit does not call `tree`. */
  async write(
    tree: () => Promise<Vfs>,
    path: string,
    write: (expected: Uint8Array | undefined) => Promise<void>,
  ): Promise<void> {
    const current = intents.getStore();
    const open = current?.kind === "replace" ? undefined : take(current?.reads ?? this.#open, path);
    const identity = open?.identity ?? (await identityOf(await tree(), path));
    const release = open?.release ?? (await this.#takeTurn(identity));
    try {
      if (!current) this.#refuseIfStale(path, identity);
      await write(open?.bytes);
      this.#noteWrite(path, identity);
    } catch (error) {
      // Flue answers a failed write with a second one.
      if (open && hasCode(error, "ESTALE")) this.#seen.set(path, { identity, isStale: true });
      throw error;
    } finally {
      release();
    }
  }

  /** For a read that streams, and so takes no turn. */
  noteRead(path: string, { identity }: FileStatus): void {
    this.#seen.set(path, { identity, isStale: false });
  }

  /**
   * For a write whose bytes come slowly, and perhaps from the file itself. `write` calls `settle` once it has them all, which
   * takes the turn. That throws if the path had been read, and its file has changed since the write began.
   */
  async writeSlowly(files: Vfs, path: string, write: (settle: () => Promise<void>) => Promise<void>): Promise<void> {
    const wasRead = this.#seen.has(path);
    take(this.#open, path)?.release();
    const before = await unlessPathError(files.stat(path));
    const identity = before?.identity ?? path;
    this.#refuseIfStale(path, identity);
    let release: (() => void) | undefined;
    try {
      await write(async () => {
        release = await this.#takeTurn(identity);
        if (wasRead && before && !isDeepStrictEqual(before, await unlessPathError(files.stat(path))))
          throw changedMeanwhile(path);
      });
      this.#noteWrite(path, identity);
    } finally {
      release?.();
    }
  }

  /** The next write of `path` is no edit of what was there. */
  forget(path: string): void {
    take(this.#open, path)?.release();
    this.#seen.delete(path);
  }

  #refuseIfStale(path: string, identity: string): void {
    const seen = this.#seen.get(path);
    if (seen?.isStale && seen.identity === identity) throw changedMeanwhile(path);
  }

  #noteWrite(path: string, identity: string): void {
    this.#seen.delete(path);
    for (const other of this.#seen.values()) other.isStale ||= other.identity === identity;
  }

  async #takeTurn(identity: string): Promise<() => void> {
    const earlier = this.#queues.get(identity);
    const { promise: turn, resolve } = Promise.withResolvers<void>();
    this.#queues.set(identity, turn);
    await earlier;
    return () => {
      if (this.#queues.get(identity) === turn) this.#queues.delete(identity);
      resolve();
    };
  }
}

function take(reads: Map<string, OpenRead>, path: string): OpenRead | undefined {
  const open = reads.get(path);
  reads.delete(path);
  return open;
}

async function identityOf(files: Vfs, path: string): Promise<string> {
  return (await unlessPathError(files.stat(path)))?.identity ?? path;
}
