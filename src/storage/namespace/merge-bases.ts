import { isDeepStrictEqual } from "node:util";
import { isWithin } from "../../paths.ts";
import type { Tables } from "./database.ts";
import type { BaseEntry, BaseOperation, MergeSource } from "./operations.ts";
import type { Tree } from "./tree.ts";

interface Row extends Required<Pick<BaseEntry, "type" | "mode" | "mtime" | "target">> {
  path: string;
  ino: number;
}

/**
 * For each workspace that has been merged into this one, what it held then, at the paths where that differs from the
 * snapshot which the two have in common. A file's extents stand under an ino that has no inode, so they keep their
 * chunks as any file's do, and count against no quota.
 */
export class MergeBases {
  readonly #tables: Tables;
  readonly #tree: Tree;

  constructor(tables: Tables, tree: Tree) {
    this.#tables = tables;
    this.#tree = tree;
  }

  get isEmpty(): boolean {
    return !this.#tables.get("SELECT 1 FROM bases LIMIT 1");
  }

  /** By workspace id. */
  sources(): Map<string, MergeSource> {
    const rows = this.#tables.all<MergeSource & { source: string }>("SELECT * FROM merges");
    return new Map(rows.map(({ source, ...rest }) => [source, rest]));
  }

  /** By path. `ino` is what a file's extents stand under. */
  entries(source: string): Map<string, { entry: BaseEntry; ino: number }> {
    const rows = this.#tables.all<Row>("SELECT * FROM bases WHERE source = ?", source);
    return new Map(
      rows.map(({ path, type, mode, mtime, target, ino }) => {
        const extents = type === "file" ? this.#tree.extents({ ino }) : [];
        return [path, { entry: { type, mode, mtime, target, extents }, ino }];
      }),
    );
  }

  apply(operation: Exclude<BaseOperation, { op: "undone" }>): void {
    const tables = this.#tables;
    const { source, path } = operation;
    if (operation.op === "merged") {
      const { from } = operation;
      if (!from) this.remove(source);
      else
        tables.run(
          "INSERT OR REPLACE INTO merges VALUES (?, ?, ?, ?)",
          source,
          from.prefix,
          from.marker,
          from.revision,
        );
      return;
    }
    tables.run("DELETE FROM extents WHERE ino = (SELECT ino FROM bases WHERE source = ? AND path = ?)", source, path);
    tables.run("DELETE FROM bases WHERE source = ? AND path = ?", source, path);
    const { type, mode = 0, mtime = 0, target = "", extents = [] } = operation;
    if (!type) return;
    const ino = this.#tree.totals.nextIno++;
    tables.run("INSERT INTO bases VALUES (?, ?, ?, ?, ?, ?, ?)", source, path, type, mode, mtime, target, ino);
    this.#tree.addExtents(ino, 0, extents);
  }

  remove(source: string): void {
    this.#tables.run("DELETE FROM extents WHERE ino IN (SELECT ino FROM bases WHERE source = ?)", source);
    this.#tables.run("DELETE FROM bases WHERE source = ?", source);
    this.#tables.run("DELETE FROM merges WHERE source = ?", source);
  }

  clear(): void {
    for (const source of this.sources().keys()) this.remove(source);
  }
}

/** Works out what taking back some commits does to the bases, one span of them after another. Nothing is changed here. */
export class BaseUndo {
  readonly #present: MergeBases;
  readonly #sources: Map<string, MergeSource | undefined>;
  /** By source and path, as the operations so far leave them. */
  readonly #entries = new Map<string, Map<string, BaseEntry>>();

  constructor(present: MergeBases) {
    this.#present = present;
    this.#sources = present.sources();
  }

  /**
   * The operations that go back to `before` at and under `top`, wherever the base still is as `after` has it. A restore
   * has the present itself as `after`. The chunks that they name have their places in `before`.
   */
  undo(after: MergeBases, before: MergeBases, top = "/"): BaseOperation[] {
    const operations: BaseOperation[] = [];
    const [sourcesAfter, sourcesBefore] = [after.sources(), before.sources()];
    for (const source of new Set([...sourcesAfter.keys(), ...sourcesBefore.keys()])) {
      const now = this.#entries.get(source) ?? entriesOf(this.#present, source);
      this.#entries.set(source, now);
      const [undone, wanted] = [entriesOf(after, source), entriesOf(before, source)];
      const first = operations.length;
      for (const path of new Set([...undone.keys(), ...wanted.keys()])) {
        const entry = wanted.get(path);
        if (!isWithin(path, top) || isDeepStrictEqual(undone.get(path), entry)) continue;
        if (!isDeepStrictEqual(now.get(path), undone.get(path))) continue;
        operations.push({ op: "base", source, path, ...entry });
        if (entry) now.set(path, entry);
        else now.delete(path);
      }
      const [current, from] = [this.#sources.get(source), sourcesBefore.get(source)];
      const isWhole = top === "/" && isDeepStrictEqual(current, sourcesAfter.get(source)) && (from || now.size === 0);
      const isMissing = !current && operations.length > first;
      if (!(isWhole || isMissing) || isDeepStrictEqual(current, from)) continue;
      operations.push({ op: "merged", source, path: "/", from });
      this.#sources.set(source, from);
    }
    return operations;
  }
}

function entriesOf(bases: MergeBases, source: string): Map<string, BaseEntry> {
  return new Map(Array.from(bases.entries(source), ([path, { entry }]) => [path, entry]));
}
