import { FsError } from "../../errors.ts";
import type { Work } from "../../pacer.ts";
import { isWithin, under } from "../../paths.ts";
import type { Part } from "../../storage/blocks/piece-reader.ts";
import type { Log } from "../../storage/log/log.ts";
import type { Replica } from "../../storage/log/replay/replica.ts";
import { overQuota, type Quota } from "../../storage/log/writer/apply-plan.ts";
import { reuseInSteps } from "../../storage/namespace/change-set.ts";
import { chunksIn, type Extent, isOnBase, type Operation } from "../../storage/namespace/operations.ts";
import { realFolderPath } from "../../storage/namespace/resolve.ts";
import type { Inode } from "../../storage/namespace/tree.ts";
import type { CallContext } from "../mount/call-context.ts";
import type { Pieces } from "../transfer/access.ts";
import { readMany } from "./read-many.ts";
import { Contents, hashIn } from "./reading.ts";
import { stage } from "./staging.ts";

export interface StoredEntry extends Inode {
  extents: Extent[];
}

/** Where a file's bytes lay at one moment. They can be read whatever happens to the file afterwards. */
export type Located = Contents & {
  /** Of each extent, as far as the workspace has them. */
  readonly hashes: (string | undefined)[];
};

/** A confirmed state of a workspace. The time tells it from that of a bucket which was put back from a backup. */
export interface Version {
  revision: number;
  time: number | undefined;
}

/** New data on its way to one edit. */
export interface Upload {
  /** The chunk that has these bytes, if a file or this upload has it. */
  find(hash: string, length: number): number | undefined;
  /** Uploads a copy of one chunk, unless the workspace has it. Undefined if that is not its hash. */
  add(bytes: Uint8Array, hash: string): Promise<number | undefined>;
  /** Whether the edit may name this extent. Those of the workspace's files go when the last of those does. */
  holds(extent: Extent): boolean;
  isDamaged(extents: readonly Extent[]): boolean;
  /** Refuses a file that no quota could admit, before it is read. */
  checkSize(bytes: number): void;
}

export interface Decision {
  /** About how many operations it will come to. */
  size: number;
  /** Reads the workspace as the operations will find it. Only the last run counts. It yields wherever it may be paused. */
  decide(time: number): Generator<unknown, Operation[]>;
  /** Called at the moment of the edit, which it may refuse by throwing. */
  check(): void;
  /** Called after `decide`: the paths of a command's commit that are the background's, which a revert leaves alone. */
  background?(): string[];
  /** Called once the edit is made. No other caller sends its record before this has ended. */
  onApplied?(): Promise<void>;
}

/** Told where the workspace may have changed, whether under that path too, and of a rename's target. It must only take note. */
type OnChange = (path: string, deep: boolean, movedTo?: string) => void;

/**
 * What a copy of the workspace on disk needs: its entries, a feed of this mount's changes, bulk reads and one edit.
 * It stays on one line of history, and no other writer's commit shows in it.
 */
export class Mirror {
  readonly #log: Log;
  readonly #onChange: OnChange;
  readonly #folder: string;
  /** The operations of the edit that it is making. */
  readonly #own = new Set<Operation>();
  #replica: Replica;
  #unwatch: () => void;
  /** It has shown writes that it has not seen confirmed. */
  #hasShownUnconfirmed = true;

  /**
   * A mirror of one `folder` has that as its root, and is not for edits.
   */
  constructor(log: Log, onChange: OnChange, folder = "/") {
    this.#log = log;
    this.#folder = folder;
    this.#onChange = folder === "/" ? onChange : this.#insideFolder(onChange);
    this.#replica = log.view.hold();
    this.#unwatch = this.#watch();
  }

  /** Tells this workspace from any other that has lived at its place, or at any other. */
  get key(): string {
    return this.#replica.keySpace.scope;
  }

  get description(): string {
    return this.#log.store.description;
  }

  /** Whether it still shows the workspace. It moves on to a new build of the same revision, and to nothing else. */
  follow(): boolean {
    const log = this.#log;
    const { view } = log;
    if (log.isClosed || log.isInvalid(view)) return false;
    if (view === this.#replica) return true;
    const { head, position } = this.#replica;
    const isSame = view.head.workspace === head.workspace && view.position.revision === position.revision;
    if (!isSame || view.position.destroyed || this.#hasShownUnconfirmed || log.unconfirmedIn(view)) return false;
    this.close();
    this.#replica = view.hold();
    this.#unwatch = this.#watch();
    return true;
  }

  /** Undefined while it shows unconfirmed writes, whose chunk numbers a successor might give to other bytes. */
  version(): Version | undefined {
    if (this.#log.isInvalid(this.#replica) || this.#log.unconfirmedIn(this.#replica)) return undefined;
    this.#hasShownUnconfirmed = false;
    const { revision } = this.#replica.position;
    return { revision, time: timeOf(this.#replica, revision) };
  }

  /** Whether the workspace has been at `version`, as far as can be told, so that its chunk numbers still hold. */
  hasBeenAt({ revision, time }: Version): boolean {
    const { present } = this.#log;
    if (revision <= present.position.horizon) return true;
    return revision <= present.position.revision && timeOf(present, revision) === time;
  }

  /** No larger file could be admitted, whatever it replaced. */
  largestFile({ bytes }: Quota): number {
    return Math.max(bytes, this.#replica.namespace.tree.totals.bytes);
  }

  checkSize(bytes: number, quota: Quota): void {
    if (bytes > this.largestFile(quota)) throw overQuota("bytes", bytes, quota.bytes);
  }

  /** `path` is canonical, and no symlink in it is followed. */
  entry(path: string): StoredEntry | undefined {
    const { tree } = this.#replica.namespace;
    const inode = this.#lookup(path);
    return inode && { ...inode, extents: inode.type === "file" ? tree.extents(inode) : [] };
  }

  /** Empty for anything but a folder. */
  list(path: string): Map<string, StoredEntry> {
    const { tree } = this.#replica.namespace;
    const folder = this.#lookup(path);
    return folder ? tree.listWithExtents(folder) : new Map();
  }

  /** Undefined if no file has these bytes any longer. */
  *locate(path: string, { size, extents }: StoredEntry): Work<Located | undefined> {
    const parts: Part[] = [];
    const hashes: Located["hashes"][number][] = [];
    for (const [chunk, length] of extents) {
      const pieces = this.#replica.namespace.locations.piecesOf(chunk, length);
      const bytes = pieces ? undefined : this.#log.unconfirmedIn(this.#replica)?.find(chunk);
      if (!pieces && !bytes) return undefined;
      for (const part of pieces ?? [{ chunk, length, skip: 0, block: undefined, bytes }]) parts.push(part);
      hashes.push(hashIn(this.#log, this.#replica, chunk));
      yield;
    }
    return Object.assign(new Contents(this.#log, this.#replica, path, { size, parts }), { hashes });
  }

  /** The files in the order in which they are stored, each in pieces that do not cross the end of an extent. */
  read<File extends { located: Located }>(files: File[]): AsyncIterable<[File, Pieces]> {
    return readMany(files, ({ located }) => located);
  }

  /**
   * Runs `work`, which uploads data unseen, and applies what it decides on as one edit of `context`'s batch, or nothing.
   * The feed does not hear of it.
   */
  edit(context: CallContext, work: (upload: Upload) => Promise<Decision>): Promise<void> {
    return stage(context, { call: "commit", path: "/" }, async (staging, apply, writer) => {
      this.#checkCurrent(context);
      const { tree } = this.#replica.namespace;
      const decision = await work({
        find: (hash, length) => staging.findHeld(hash, length),
        add: (bytes, hash) => staging.addIf(bytes, hash),
        holds: (extent) => staging.holds({ tree, size: extent[1], extents: [extent] }),
        isDamaged: (extents) => staging.isDamaged(extents),
        checkSize: (bytes) => this.checkSize(bytes, context.policy()),
      });
      const own = this.#own;
      const hold = Promise.withResolvers<void>();
      const applied = apply({
        operations: decision.size,
        check: () => {
          this.#checkCurrent(context);
          decision.check();
          writer.draft.holds.push(hold.promise);
        },
        *steps(editor, edit) {
          const operations = yield* decision.decide(editor.time);
          edit.background = decision.background?.();
          yield* reuseInSteps(editor, chunksIn(operations), (chunk) => !staging.provides(chunk));
          for (const operation of operations) {
            own.add(operation);
            yield editor.apply(operation);
          }
        },
      }).finally(() => own.clear());
      await applied.then(() => decision.onApplied?.()).finally(hold.resolve);
    });
  }

  close(): void {
    this.#unwatch();
    this.#replica.release();
  }

  #lookup(path: string): Inode | undefined {
    const { tree } = this.#replica.namespace;
    const top = this.#folder === "/" ? "/" : realFolderPath(tree, this.#folder);
    return top === undefined ? undefined : tree.lookup(under(top, path));
  }

  /** Through symlinks any change may concern the folder. Only a rename within it is told as it was made. */
  #insideFolder(onChange: OnChange): OnChange {
    return (from, _, to) => {
      onChange("/", true);
      const top = to && realFolderPath(this.#replica.namespace.tree, this.#folder);
      if (!top || ![from, to].every((path) => path !== top && isWithin(path, top))) return;
      const start = top === "/" ? 0 : top.length;
      onChange(from.slice(start), true, to.slice(start));
    };
  }

  #checkCurrent(context: CallContext): void {
    if (!this.follow() || context.view !== this.#replica) throw overtaken(this.description);
  }

  #watch(): () => void {
    const { namespace } = this.#replica;
    return namespace.watch(([operation, another]) => {
      this.#hasShownUnconfirmed = true;
      if (!operation || this.#own.has(operation)) return;
      if (another) return this.#onChange("/", true);
      if (isOnBase(operation)) return;
      const { op, path } = operation;
      const isInPlace = op === "write" || op === "append" || op === "attributes";
      const inode = isInPlace ? namespace.tree.lookup(path) : undefined;
      // Nothing leads from one name of a file to its others.
      if (op === "link" || (inode && inode.type !== "directory" && inode.nlink > 1)) this.#onChange("/", true);
      else this.#onChange(path, op !== "attributes");
      if (operation.op === "rename") this.#onChange(operation.from, true, path);
    });
  }
}

export function overtaken(description: string): FsError {
  const reason = `another writer changed ${description} while programs were running; their uncommitted writes were not saved`;
  return new FsError("ESTALE", reason);
}

function timeOf(replica: Replica, revision: number): number | undefined {
  const [commit] = replica.commits(revision + 1, 1);
  return commit?.revision === revision ? commit.time : undefined;
}
