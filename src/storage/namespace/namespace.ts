import { baseName, isName, isWithin, parentPath } from "../../paths.ts";
import type { KeySpace, PlacedBlock, Places } from "../blocks/block.ts";
import { Tables } from "./database.ts";
import { Hashes } from "./hashes.ts";
import { ImportReceipts } from "./import-receipts.ts";
import { Locations } from "./locations.ts";
import { MergeBases } from "./merge-bases.ts";
import type { Extent, Operation } from "./operations.ts";
import { References } from "./references.ts";
import { copySubtree, removeSubtree } from "./subtree.ts";
import { type Inode, type InodeType, Tree } from "./tree.ts";
import { UndoLog } from "./undo-log.ts";

const CHUNKS_PER_STEP = 500;
const REFERENCES_PER_STEP = 500;

/** The tree of a workspace and where its data lies. It knows nothing of the network. */
export class Namespace {
  readonly tables: Tables;
  readonly tree: Tree;
  readonly locations: Locations;
  readonly hashes: Hashes;
  readonly references: References;
  readonly bases: MergeBases;
  readonly receipts: ImportReceipts;
  readonly undo: UndoLog;
  readonly #lineage: KeySpace[];
  readonly #watchers = new Set<(operations: Operation[]) => void>();
  /** How often `atomically` and `takeOver` have run. While it stays the same, so does the tree. */
  edits = 0;
  /** The same, but it does not rise before an edit has applied an operation. */
  changes = 0;

  /** `lineage` has the workspace's ancestors, oldest first, and then itself. */
  constructor(lineage: KeySpace[], image?: Uint8Array) {
    this.#lineage = lineage;
    this.tables = new Tables(image);
    this.tree = new Tree(this.tables);
    this.references = new References(this.tables, lineage.length > 1);
    this.locations = new Locations(this.tables, lineage, this.references);
    this.hashes = new Hashes(this.tables, this.locations.generation);
    this.bases = new MergeBases(this.tables, this.tree);
    this.receipts = new ImportReceipts(this.tables);
    this.undo = new UndoLog(this.tables, this.tree, this.bases);
  }

  /**
   * The one way in which the tree changes, for live writes and for replay. Throws if the operation does not fit.
   * An append that `grows` adds to the file's last chunk, and is joined with the one before it in the log.
   */
  apply(operation: Operation, grows = false): void {
    const { tree } = this;
    const { path } = operation;
    this.changes++;
    this.undo.saveBefore(operation);
    switch (operation.op) {
      case "mkdir":
        this.#attach(path, tree.create("directory", operation.mode, operation.time), operation.time);
        break;
      case "write": {
        const mtime = operation.mtime ?? operation.time;
        if (!tree.lookup(path)) {
          const made = tree.createFile(operation.mode, mtime, operation.extents);
          this.#attach(path, made, operation.time);
          break;
        }
        const file = this.#existing(path, "file");
        tree.setExtents(file, 0, operation.extents, mtime);
        this.locations.forgetFile(file.ino);
        break;
      }
      case "append": {
        const file = this.#existing(path, "file");
        if (grows) tree.growLast(file, operation.extents[0] as Extent, operation.time);
        else tree.setExtents(file, file.size, operation.extents, operation.time);
        this.locations.forgetFile(file.ino);
        break;
      }
      case "symlink": {
        const link = tree.create("symlink", 0o777, operation.mtime ?? operation.time, operation.target);
        this.#attach(path, link, operation.time);
        break;
      }
      case "link": {
        const inode = this.#existing(operation.from);
        if (inode.type === "directory") throw new Error(`'${operation.from}' is a folder`);
        this.#attach(path, inode, operation.time);
        tree.update(inode.ino, { nlink: inode.nlink + 1 });
        break;
      }
      case "rename":
        if (isWithin(path, operation.from)) throw new Error(`'${path}' lies in '${operation.from}'`);
        this.#attach(path, this.#detach(operation.from, operation.time), operation.time);
        break;
      case "copy": {
        const source = this.#existing(operation.from);
        const ino = copySubtree(this.tables, tree, source, operation.time);
        this.#attach(path, { ino, type: source.type }, operation.time);
        break;
      }
      case "remove": {
        const inode = this.#detach(path, operation.time);
        if (inode.type === "directory") removeSubtree(this.tables, tree, inode);
        else tree.unlink(inode);
        break;
      }
      case "attributes":
        tree.update(this.#existing(path).ino, { mode: operation.mode, mtime: operation.mtime });
        break;
      case "merged":
      case "base":
        this.bases.apply(operation);
        break;
      case "undone":
        break;
      default:
        throw new Error("an operation is of no known kind");
    }
    for (const watcher of this.#watchers) watcher([operation]);
  }

  /** Says where chunks are that had no place. Their objects count as needed until `floor` reaches `seq`. */
  *place({ placements, references }: Places, seq: number): Generator<unknown, void> {
    for (const placement of placements) {
      let [blocks, count]: [PlacedBlock[], number] = [[], 0];
      for (const block of placement.blocks) {
        for (let start = 0; start === 0 || start < block.chunks.length; start += CHUNKS_PER_STEP) {
          if (count >= CHUNKS_PER_STEP) {
            yield this.locations.place({ ...placement, blocks }, seq);
            [blocks, count] = [[], 0];
          }
          const chunks = block.chunks.slice(start, start + CHUNKS_PER_STEP);
          blocks.push({ ...block, chunks });
          count += chunks.length;
        }
      }
      yield this.locations.place({ ...placement, blocks }, seq);
    }
    for (let start = 0; start < references.length; start += REFERENCES_PER_STEP)
      yield this.references.place(references.slice(start, start + REFERENCES_PER_STEP), seq);
  }

  /** Drops the rows that no revision at or above `floor` needs. */
  prune(floor: number): void {
    this.hashes.prune(floor);
    this.locations.prune(floor);
    this.receipts.prune();
  }

  /** Tells `watcher` of operations once they are applied, those that are then rolled back too, until the returned function is called. */
  watch(watcher: (operations: Operation[]) => void): () => void {
    this.#watchers.add(watcher);
    return () => void this.#watchers.delete(watcher);
  }

  /** If `work` throws, nothing has changed. */
  atomically<T>(work: () => T): T {
    const before = { ...this.tree.totals };
    this.edits++;
    try {
      return this.tables.transaction(work);
    } catch (error) {
      this.changes++;
      this.tree.totals = before;
      this.tree.forget();
      this.locations.forgetAll();
      throw error;
    }
  }

  /** Of an image of this one. For the caller to close. */
  copyFrom(image: Uint8Array): Namespace {
    const copy = new Namespace(this.#lineage, image);
    copy.undo.leastRows = this.undo.leastRows;
    return copy;
  }

  /** Becomes what `copy` is, which was made of it as it still is, and has had `operations` applied since. */
  takeOver(copy: Namespace, operations: Operation[]): void {
    const { tree } = this;
    this.edits++;
    this.changes++;
    this.tables.swapWith(copy.tables);
    this.undo.takeOver(copy.undo);
    // Uploads take chunk numbers without touching a row.
    tree.totals = { ...copy.tree.totals, nextChunk: Math.max(tree.totals.nextChunk, copy.tree.totals.nextChunk) };
    tree.forget();
    this.locations.forgetAll();
    for (const watcher of this.#watchers) watcher(operations);
  }

  image(): Uint8Array {
    this.tables.writeMeta("totals", this.tree.totals);
    this.undo.store();
    return this.tables.image();
  }

  #existing(path: string, type?: InodeType): Inode {
    const inode = this.tree.lookup(path);
    if (!inode || (type && inode.type !== type)) throw new Error(`there is no ${type ?? "entry"} at '${path}'`);
    return inode;
  }

  #attach(path: string, inode: Pick<Inode, "ino" | "type">, time: number): void {
    if (!path.startsWith("/") || !isName(baseName(path))) throw new Error(`'${path}' is no canonical path`);
    this.tree.attach(this.#existing(parentPath(path), "directory"), path, inode, time);
  }

  #detach(path: string, time: number): Inode {
    if (path === "/") throw new Error("the root cannot be moved or removed");
    const inode = this.#existing(path);
    this.tree.detach(this.#existing(parentPath(path)), path, inode, time);
    return inode;
  }
}
