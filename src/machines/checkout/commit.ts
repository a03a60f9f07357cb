import { logCaught } from "../../debug.ts";
import { FsError } from "../../errors.ts";
import { Pacer } from "../../pacer.ts";
import { count, type Entry, NO_CHUNK, newEntry, unnamed } from "../../supervisor/protocol/checkout/manifest.ts";
import type { ScanEnd, ScanRequest, ScanStart } from "../../supervisor/protocol/checkout/messages.ts";
import { malformed } from "../../supervisor/protocol/checkout/records.ts";
import {
  type CallContext,
  checkEntries,
  type Mirror,
  mostEntries,
  type Operation,
  type Quota,
  type TransferOptions,
  type Upload,
} from "../../workspace/index.ts";
import { sameContent } from "./agreement.ts";
import { type Change, IncomingScan, type ScanSource } from "./incoming-scan.ts";
import { Intake } from "./intake.ts";
import { Merge } from "./merge.ts";
import type { StalePaths } from "./stale-paths.ts";
import type { UnreadableFiles } from "./unreadable-files.ts";

export interface CommitRequest
  extends Pick<ScanRequest, "isAlone" | "looksFirst">,
    Pick<TransferOptions, "onProgress" | "signal"> {
  quota: Quota;
  gate?: string;
  onBusy?(): void;
  /** Told of each scan, whatever becomes of it. */
  onScan(start: ScanStart): void;
  /** Runs `edit` in a batch. It is not called if there is nothing to commit. */
  inBatch(edit: (context: CallContext) => Promise<void>): Promise<void>;
  /** Whether the workspace changed this path, and the checkout followed, after the programs had begun. */
  cameLate(path: string): boolean;
  /** Machine rule 4: which of the paths that a command's commit changes are the background's. */
  background?(paths: string[]): string[];
}

export interface CommitOptions extends CommitRequest, ScanSource {
  mirror: Mirror;
  stale: StalePaths;
  unreadable: UnreadableFiles;
  /** Before each scan: carries renames to the disk, so that what programs wrote is found where it now belongs. */
  deliverRenames(): Promise<void>;
  hasRenames(): boolean;
  /** Throws if the edit must not be made after all. */
  check(): void;
  /** The manifest has taken all that was seen, and the edit, if there is one, is not confirmed yet. */
  onAdopted(committed: Committed): Promise<void>;
}

export interface Committed {
  isQuiet: boolean;
  operations: number;
  /** Of the files and symlinks that they change, and of what they remove. */
  paths: string[];
  conflicts: string[];
  /** The unreadable files in whose place programs have put something, which is not saved. */
  unseen: string[];
  unsupported: ScanEnd["unsupported"];
}

const TRIES = 8;

/** File calls have moved or replaced what the scan rests on. */
class Outdated extends Error {}

/** Scans, uploads, applies one edit, and brings the manifest up to what was seen. */
export async function commitChanges(options: CommitOptions): Promise<void> {
  const { mirror, files, manifest } = options;
  const resend = new Set<string>();
  for (let tries = 1; tries <= TRIES; tries++) {
    await options.deliverRenames();
    const scan = await IncomingScan.open(options, scanRequest(options, mirror, files, manifest, [...resend]));
    try {
      return await new Attempt(scan, options, resend).run();
    } catch (error) {
      if (!(error instanceof Outdated)) throw error;
      logCaught(error);
    } finally {
      scan.close();
    }
  }
  throw new FsError(
    "EBUSY",
    "file calls kept moving or replacing what programs had changed, so that waits for the next commit",
  );
}

export function scanRequest(
  { quota, isAlone, looksFirst }: Pick<CommitRequest, "quota" | "isAlone" | "looksFirst">,
  mirror: Mirror,
  { disk }: ScanSource["files"],
  manifest: ScanSource["manifest"],
  resend: string[] = [],
): ScanRequest {
  return {
    isAlone,
    looksFirst,
    maxFileBytes: Math.min(mirror.largestFile(quota), Number.MAX_SAFE_INTEGER),
    // A flood of files is refused before it fills the memory, whatever it may have replaced.
    maxNewEntries: Math.max(manifest.size, mostEntries(quota)),
    resend,
    sendsFew: disk.isRemote,
  };
}

class Attempt {
  readonly #scan: IncomingScan;
  readonly #options: CommitOptions;
  readonly #resend: Set<string>;
  #merge: Merge | undefined;

  constructor(scan: IncomingScan, options: CommitOptions, resend: Set<string>) {
    this.#scan = scan;
    this.#options = options;
    this.#resend = resend;
  }

  async run(): Promise<void> {
    const scan = this.#scan;
    const { mirror, quota, check } = this.#options;
    const { excess } = scan.start;
    check();
    this.#options.onScan(scan.start);
    if (excess) {
      mirror.checkSize(excess.fileBytes ?? 0, quota);
      checkEntries(excess.newEntries ?? 0, quota);
      throw malformed("a refusal for which there is no reason");
    }

    let hasNews = false;
    for (let seen = 0; !hasNews && !scan.end; seen = scan.changes.length) {
      await scan.receive();
      hasNews = scan.changes.slice(seen).some(isNews);
    }
    // Machine rule 3: what has only been looked at or touched makes no request.
    if (!hasNews && (await new Pacer().finish(this.#decide(0))).length === 0) return this.#adopt();
    await this.#options.inBatch((context) => mirror.edit(context, (upload) => this.#take(upload)));
  }

  async #take(upload: Upload): ReturnType<Parameters<Mirror["edit"]>[1]> {
    const { files, check, background } = this.#options;
    const intake = new Intake(files.disk, this.#scan, upload, this.#options);
    await intake.run();
    for (const path of intake.incomplete) this.#resend.add(path);
    if (intake.incomplete.size > 0) throw new Outdated();
    const { changes } = this.#scan;
    return {
      size: changes.reduce((total, change) => total + workOf(change), 0),
      decide: (time) => this.#decide(time, upload),
      background: background && (() => background(this.#paths())),
      check,
      onApplied: () => this.#adopt(),
    };
  }

  *#decide(time: number, upload?: Upload): Generator<unknown, Operation[]> {
    const { changes, end } = this.#scan;
    const { manifest } = this.#options;
    if (changes.length > 0 && this.#options.hasRenames()) throw new Outdated();
    const linked = end?.linked.filter(([ino, path]) => manifest.get(path)?.stamp.ino === BigInt(ino)) ?? [];
    this.#merge = new Merge({
      ...this.#options,
      linked: new Map(linked.map(([ino, path]) => [BigInt(ino), path])),
      time,
    });
    yield* this.#merge.take(changes);
    for (const operation of upload ? this.#merge.operations : []) {
      // It was to share bytes with a file that has been replaced since.
      if (operation.op === "write" && !operation.extents.every((extent) => upload?.holds(extent))) {
        this.#resend.add(operation.path);
        throw new Outdated();
      }
      yield;
    }
    return this.#merge.operations;
  }

  #paths(): string[] {
    const { operations, folders } = this.#merge as Merge;
    return operations.flatMap((operation) => {
      if (operation.op === "rename") return [operation.path, operation.from];
      return operation.op === "mkdir" || folders.has(operation.path) ? [] : operation.path;
    });
  }

  /** The edit has been made, so no signal may cut this short. */
  async #adopt(): Promise<void> {
    const { manifest, files } = this.#options;
    const { operations, conflicts, unseen } = this.#merge as Merge;
    const { unsupported } = this.#scan.end as ScanEnd;
    const paths = this.#paths();
    const first = manifest.edits.length;
    await new Pacer().finish(this.#editManifest());
    files.noteEdits(manifest.edits.slice(first));
    const { isQuiet } = this.#scan.start;
    await this.#options.onAdopted({ isQuiet, operations: operations.length, paths, conflicts, unseen, unsupported });
  }

  /** The manifest takes all that was seen. Where the workspace has not, the next update undoes it on disk. */
  *#editManifest(): Generator<unknown, void> {
    const { manifest, stale } = this.#options;
    const { rejected, folders } = this.#merge as Merge;
    const { changes, start, end } = this.#scan;
    for (const { path, before, after } of changes) {
      yield;
      if (rejected.has(path)) stale.add(path);
      if (!after) {
        manifest.delete(path);
      } else if (rejected.has(path)) {
        manifest.set(path, newEntry(after.type, after.stamp, { ...after, extents: unnamed(after.extents) }));
      } else if (after.type !== "directory") {
        manifest.set(path, after);
      } else if (!folders.has(path)) {
        const mtime = before?.mtime ?? after.mtime;
        manifest.set(path, newEntry("directory", after.stamp, { ...after, mtime }));
        // Running programs may be watching its time.
        if (start.isQuiet && mtime !== after.mtime && after.role === "tracked") stale.add(path, false);
      } else {
        manifest.set(path, folders.get(path) as Entry);
        folders.delete(path);
      }
    }
    for (const [path, entry] of folders) manifest.set(path, entry);
    for (const path of end?.incomplete ?? []) {
      const entry = manifest.get(path);
      if (entry?.children && !entry.unsettled)
        manifest.set(path, newEntry("directory", entry.stamp, { ...entry, unsettled: true }));
    }
  }
}

/** In operations. Each chunk of a large file costs about as much as one. */
function workOf({ before, after }: Change): number {
  return before && !after ? count(before) : Math.max(1, after?.extents.length ?? 0);
}

/** Whether it comes to an operation as good as surely. */
function isNews({ before, after }: Change): boolean {
  if (!after) return before?.role !== "implied";
  return !before || after.extents[0]?.[0] === NO_CHUNK || !sameContent(before, after);
}
