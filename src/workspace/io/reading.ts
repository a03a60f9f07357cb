import { logCaught } from "../../debug.ts";
import { FsError, hasCode, inContext, pathError, StaleReference } from "../../errors.ts";
import { LIMITS, MiB } from "../../limits.ts";
import type { Block, Reference } from "../../storage/blocks/block.ts";
import { type Part, peekParts, readParts } from "../../storage/blocks/piece-reader.ts";
import type { Hint } from "../../storage/blocks/read-ahead.ts";
import { closedError, type Log } from "../../storage/log/log.ts";
import type { Replica } from "../../storage/log/replay/replica.ts";
import type { Extent } from "../../storage/namespace/operations.ts";
import { find } from "../../storage/namespace/resolve.ts";
import type { Inode } from "../../storage/namespace/tree.ts";
import type { CallContext } from "../mount/call-context.ts";

/** Up to this size a read is likely one of many: of other files, or of the ranges that follow. */
const SMALL_FILE_BYTES = MiB;
const NEIGHBOURS = 512;

interface LocatedFile {
  size: number;
  parts: readonly Part[];
  /** If it is not of the view's own. */
  revision?: number | undefined;
}

/** A file's bytes as they were at one moment, whatever happens to the file afterwards. */
export class Contents {
  readonly size: number;
  readonly log: Log;
  readonly #view: Replica;
  readonly #revision: number;
  readonly path: string;
  readonly parts: readonly Part[];
  /** Of the whole file. */
  readonly #file: LocatedFile;
  /** Whether it may hold chunks that no commit has confirmed. A successor gives their numbers to other bytes. */
  readonly #provisional: boolean;

  /** `end` is exclusive. */
  constructor(log: Log, view: Replica, path: string, file: Inode | LocatedFile, start = 0, end = file.size) {
    const writer = log.unconfirmedIn(view);
    const pieces: readonly Part[] = "parts" in file ? file.parts : view.namespace.locations.pieces(file);
    this.#provisional = writer !== undefined;
    const whole: readonly Part[] = this.#provisional
      ? pieces.map((piece) => (piece.block || piece.bytes ? piece : { ...piece, bytes: writer?.find(piece.chunk) }))
      : pieces;
    this.parts = start === 0 && end >= file.size ? whole : slice(whole, start, end);
    this.#file = this.parts === whole ? this : { size: file.size, parts: whole };
    this.size = Math.max(0, Math.min(end, file.size) - start);
    this.log = log;
    this.#view = view;
    this.#revision = ("parts" in file ? file.revision : undefined) ?? view.position.revision;
    this.path = path;
  }

  get extents(): Extent[] {
    const { reference } = this;
    return reference ? [[reference.chunk, reference.size]] : this.parts.map(({ chunk, length }) => [chunk, length]);
  }

  /** The object that the file is, if it was imported by reference. */
  get reference(): Reference | undefined {
    return this.parts[0]?.block?.reference;
  }

  /** The same failure, with this file's name in it. */
  named({ key }: StaleReference): StaleReference {
    return new StaleReference(key, this.path);
  }

  all(): Uint8Array | Promise<Uint8Array> {
    return peekParts(this.log.store.reader, this.parts, this.size) ?? this.#gather();
  }

  /** The bytes from `start` up to `end`, which the consumer must not change. */
  range(start: number, end: number): AsyncGenerator<Uint8Array> {
    return this.borrowed(0, slice(this.parts, start, end));
  }

  /** Of a whole file. `end` is exclusive. */
  slice(start: number, end: number): Contents {
    const file = { size: this.size, parts: this.parts, revision: this.#revision };
    return new Contents(this.log, this.#view, this.path, file, start, end);
  }

  /** The bytes are the consumer's to keep. */
  async *stream(): AsyncGenerator<Uint8Array> {
    const { blockBytes } = this.log.store.tuning;
    let gathered: Uint8Array[] = [];
    let length = 0;
    for await (const bytes of this.borrowed()) {
      gathered.push(bytes);
      length += bytes.length;
      if (length < blockBytes / 4) continue;
      yield joined(gathered, length);
      gathered = [];
      length = 0;
    }
    if (length > 0) yield joined(gathered, length);
  }

  async #gather(): Promise<Uint8Array> {
    const whole = new Uint8Array(this.size);
    let position = 0;
    for await (const bytes of this.borrowed()) {
      whole.set(bytes, position);
      position += bytes.length;
    }
    return whole;
  }

  /** One piece for each part, from the one at `first` on. The consumer must not change them. */
  async *borrowed(first = 0, from: readonly Part[] = this.parts): AsyncGenerator<Uint8Array> {
    const log = this.log;
    const { reader, cache } = log.store;
    const keep = cache.keepFor(this.size);
    const hint = this.size > SMALL_FILE_BYTES ? undefined : this.#hint();
    for (let parts = from.slice(first), done = 0; ; done = 0) {
      try {
        if (log.isClosed) throw closedError();
        for await (const bytes of readParts(reader, parts, keep, hint)) {
          done++;
          yield bytes;
          if (log.isClosed && done < parts.length) throw closedError();
        }
        return;
      } catch (error) {
        if (log.isClosed) throw closedError();
        if (error instanceof StaleReference) throw this.named(error);
        if (!hasCode(error, "EBADMSG")) throw error;
        logCaught(error);
        parts = await this.#relocate(parts.slice(done), error);
      }
    }
  }

  /** Where its parts lie as far as the log has been read, if the present revision still has all of them. */
  partsNow(): readonly Part[] | undefined {
    return this.log.isClosed || this.log.showsPast || this.#isGone ? undefined : located(this.parts, this.log.present);
  }

  /** Whether its chunks' numbers may have been given to other bytes. */
  get #isGone(): boolean {
    const { head, position } = this.log.present;
    return (
      head.workspace !== this.#view.head.workspace ||
      position.destroyed ||
      (this.#provisional && this.log.isInvalid(this.#view))
    );
  }

  #hint(): Hint {
    const { size, parts } = this.#file;
    if (size > SMALL_FILE_BYTES || this.reference)
      return { kind: "range", around: (block) => blocksAround(parts, block) };
    // Rows of one replica mean nothing in another, and one that has been replaced may be closed.
    const isCurrent = (): boolean => this.log.view === this.#view && !this.log.isClosed;
    return {
      kind: "neighbours",
      around: (block) =>
        isCurrent() ? this.#view.namespace.locations.around(block, NEIGHBOURS) : { after: [], before: [] },
    };
  }

  /** A block that is not where we knew it may have been moved, collected or damaged. This finds out which. */
  async #relocate(parts: Part[], damage: FsError): Promise<Part[]> {
    const log = this.log;
    const path = this.path;
    const stale = new FsError("ESTALE", `revision ${this.#revision} of '${path}' has been collected`, { path });
    await log.catchUp();
    if (log.isClosed) throw closedError();
    if (this.#isGone) throw stale;

    let moved = !log.showsPast ? located(parts, log.present) : undefined;
    if (!moved) {
      const past = await log.openRevision(this.#revision).catch((error) => {
        if (!hasCode(error, "EINVAL")) throw error;
        logCaught(error);
      });
      if (!past && log.isClosed) throw closedError();
      if (past) log.renewPast(past);
      moved = located(parts, past ?? log.present);
      past?.release();
    }
    if (!moved) throw stale;
    if (moved.some((part, index) => part.block?.id !== parts[index]?.block?.id)) return moved;
    // The parts after the one that failed have not been seen either.
    log.noteDamage(parts.flatMap(({ block }) => block ?? []));
    throw inContext(`cannot read '${path}'`, damage, path);
  }
}

/** Of a part that `view` shows. Undefined for a reference, and for a chunk of format 1. */
export function hashIn(log: Log, view: Replica, chunk: number): string | undefined {
  return view.namespace.hashes.of(chunk) ?? log.unconfirmedIn(view)?.findChunk(chunk)?.hash;
}

export function openFile(context: CallContext, view: Replica, path: string, start?: number, end?: number): Contents {
  const { inode } = find(view.namespace.tree, path, "follow", "open");
  if (inode.type === "directory") throw pathError("EISDIR", "read", path);
  return new Contents(context.log, view, path, inode, start, end);
}

export async function readFile(
  context: CallContext,
  path: string,
  maxBytes: number = LIMITS.readFileBytes,
  refusal?: () => Error,
): Promise<Uint8Array> {
  const read = (view: Replica): Uint8Array | Promise<Uint8Array> => {
    const contents = openFile(context, view, path);
    if (contents.size <= maxBytes) return contents.all();
    throw (
      refusal?.() ??
      new FsError("EFBIG", `'${path}' has ${contents.size} bytes, and readFile takes ${maxBytes}`, {
        cure: "use readStream",
        path,
      })
    );
  };
  try {
    return await context.read(read);
  } catch (error) {
    // Unlike a stream, a batch or an `at` mount, this call is tied to no revision.
    if (!hasCode(error, "ESTALE") || error instanceof StaleReference || context.batch || context.log.showsPast)
      throw error;
    logCaught(error);
    return context.read(read);
  }
}

/** `parts` as they lie in `replica`, if it has them all. */
function located(parts: readonly Part[], replica: Replica): Part[] | undefined {
  const moved: Part[] = [];
  for (const part of parts) {
    const place = part.block && replica.namespace.locations.find(part.chunk);
    if (!place && !part.bytes && !part.block?.reference) return undefined;
    moved.push(place ? { ...part, block: place.block, skip: place.skip } : part);
  }
  return moved;
}

function blocksAround(parts: readonly Part[], { id }: Block): { after: Block[]; before: Block[] } {
  const at = parts.findIndex(({ block }) => block?.id === id);
  const others = (from: number, to: number): Block[] =>
    (at < 0 ? [] : parts.slice(Math.max(0, from), to)).flatMap(({ block }) => (block && block.id !== id ? block : []));
  return { after: [...new Set(others(at, at + NEIGHBOURS))], before: others(at - 1, at) };
}

function slice(parts: readonly Part[], start: number, end: number): Part[] {
  const sliced: Part[] = [];
  let position = 0;
  for (const part of parts) {
    const from = Math.max(start - position, 0);
    const to = Math.min(end - position, part.length);
    if (from < to) sliced.push({ ...part, from, length: to - from });
    position += part.length;
  }
  return sliced;
}

function joined(parts: Uint8Array[], length: number): Uint8Array {
  const whole = new Uint8Array(length);
  parts.reduce((position, part) => {
    whole.set(part, position);
    return position + part.length;
  }, 0);
  return whole;
}
