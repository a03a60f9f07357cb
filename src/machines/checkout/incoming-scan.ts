import { FsError } from "../../errors.ts";
import { LIMITS } from "../../limits.ts";
import { Pacer } from "../../pacer.ts";
import { parentPath } from "../../paths.ts";
import { type Entry, type Manifest, NO_CHUNK, sizeOf } from "../../supervisor/protocol/checkout/manifest.ts";
import {
  CHUNK_BYTES,
  type ScanEnd,
  type ScanRequest,
  type ScanStart,
} from "../../supervisor/protocol/checkout/messages.ts";
import type { PathRules } from "../../supervisor/protocol/checkout/path-rules.ts";
import { malformed } from "../../supervisor/protocol/checkout/records.ts";
import { checked, checkedRow, SCAN_END, SCAN_START } from "./checks.ts";
import type { Exchange } from "./exchange.ts";
import type { RemoteFiles } from "./remote-files.ts";

/** What a path holds on disk, where that is not what the manifest has. Without `after` it was seen to be absent. */
export interface Change {
  path: string;
  before: Entry | undefined;
  after: Entry | undefined;
  /** A folder's time is that of the last change to its entries, and was not set on purpose. */
  hasIncidentalTime: boolean;
}

export interface ScanSource {
  files: RemoteFiles;
  manifest: Manifest;
  rules: PathRules;
  signal?: AbortSignal;
  /** That of a command which has ended by itself, and whose scan may have been asked for ahead. */
  gate?: string;
  onBusy?(): void;
}

/** About 750 GB of changed files. */
const MOST_EXTENTS = 8_000_000;

/** One scan as it arrives from a supervisor, checked against the manifest (machine rule 1). `close` must follow. */
export class IncomingScan {
  /** Those that have arrived. Each folder comes before its contents. */
  readonly changes: Change[] = [];
  /** Defined once all have. */
  end: ScanEnd | undefined;
  #start: ScanStart | undefined;
  readonly #source: ScanSource;
  readonly #exchange: Exchange;
  readonly #pacer: Pacer;
  /** Whether each changed path is a folder now. */
  readonly #isFolder = new Map<string, boolean>();
  readonly #abort = (): void => this.#exchange.close();
  #entriesLeft: number;
  #extentsLeft = MOST_EXTENTS;

  private constructor(source: ScanSource, exchange: Exchange, { maxNewEntries }: ScanRequest) {
    this.#source = source;
    this.#exchange = exchange;
    this.#pacer = new Pacer(source.signal);
    this.#entriesLeft = 2 * (source.manifest.size + maxNewEntries);
    source.signal?.addEventListener("abort", this.#abort);
  }

  static async open(source: ScanSource, request: ScanRequest): Promise<IncomingScan> {
    const scan = new IncomingScan(
      source,
      await source.files.open("scan", request, source.onBusy, source.gate),
      request,
    );
    try {
      scan.#start = checked(SCAN_START, await scan.#next());
      return scan;
    } catch (error) {
      scan.close();
      source.files.forget();
      throw error;
    }
  }

  get start(): ScanStart {
    return this.#start as ScanStart;
  }

  /** Takes in the next message's changes, or the end. */
  async receive(): Promise<void> {
    do {
      const record = await this.#next();
      if (Array.isArray(record)) this.changes.push(this.#checked(record));
      else this.end = checked(SCAN_END, record);
      if (this.#pacer.isDue) await this.#pacer.pause();
    } while (!this.end && this.#exchange.reader.hasMore);
  }

  close(): void {
    this.#source.signal?.removeEventListener("abort", this.#abort);
    this.#exchange.close();
  }

  async #next(): Promise<unknown> {
    try {
      return await this.#exchange.reader.next();
    } finally {
      this.#source.signal?.throwIfAborted();
    }
  }

  #checked([row, hasIncidentalTime]: unknown[]): Change {
    const { manifest, rules } = this.#source;
    const [path, after] = checkedRow(row);
    const before = manifest.get(path);
    const parent = parentPath(path);
    const parentEntry = manifest.get(parent);
    const hasParent =
      this.#isFolder.get(parent) ?? (parentEntry?.children !== undefined && parentEntry.role !== "local");
    // A folder that came after its contents would have taken them away.
    const isRepeated = this.#isFolder.has(path);
    if (!hasParent || isRepeated || rules.isReserved(path) || (!before && !after) || before?.role === "local") {
      throw malformed("a change that cannot have happened");
    }
    if (after && !isCutRight(after)) throw malformed("a file that is not cut as it must be");
    if (--this.#entriesLeft < 0) throw malformed("too many changes");
    this.#extentsLeft -= after?.extents.length ?? 0;
    if (this.#extentsLeft < 0)
      throw new FsError("EFBIG", `one commit takes at most ${MOST_EXTENTS} chunks of changed files`);
    this.#isFolder.set(path, after?.type === "directory");
    if (!this.#isFolder.has(parent)) this.#isFolder.set(parent, true);
    if (after) after.role = before?.type === after.type ? before.role : "tracked";
    return { path, before, after, hasIncidentalTime: hasIncidentalTime === true };
  }
}

/** It is all chunks that the workspace has named, or all new ones as the chunker makes them. */
function isCutRight({ extents }: Entry): boolean {
  if (extents.every(([chunk]) => chunk !== NO_CHUNK)) return true;
  const isNew = extents.every(([chunk, length]) => chunk === NO_CHUNK && length <= CHUNK_BYTES);
  const size = sizeOf(extents);
  return isNew && size <= LIMITS.scannedFileBytes && extents.length <= 1 + size / (CHUNK_BYTES / 8);
}
