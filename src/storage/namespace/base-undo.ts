import { isDeepStrictEqual } from "node:util";
import type { Work } from "../../pacer.ts";
import type { BaseEntry, BaseOperation, MergeSource } from "./operations.ts";
import type { TreeView } from "./tree-view.ts";

/** Works out what taking back some commits does to the bases of merges, one span of them after another. Nothing is changed here. */
export class BaseUndo {
  /** The last `undo`'s operations for entries that a later merge has replaced. They make those unknown, unless the caller knows better. */
  overtaken: { operation: Extract<BaseOperation, { op: "base" }>; entry: BaseEntry }[] = [];
  readonly #present: TreeView;
  /** As the operations so far leave them: by source, and by source and path. */
  readonly #sources = new Map<string, MergeSource | undefined>();
  readonly #entries = new Map<string, BaseEntry | undefined>();

  constructor(present: TreeView) {
    this.#present = present;
  }

  /**
   * The operations that go back to `before`, at the paths that `only` takes.
   * A restore has the present itself as `after`. The chunks that they name have their places in `before`.
   */
  *undo(after: TreeView, before: TreeView, only?: (path: string) => boolean): Work<BaseOperation[]> {
    const operations: BaseOperation[] = [];
    this.overtaken = [];
    for (const [source, paths] of candidates(after, before)) {
      const first = operations.length;
      let isExact = !only;
      for (const path of new Set(paths)) {
        yield;
        const [undone, wanted] = [after.baseEntry(source, path), before.baseEntry(source, path)];
        if (isDeepStrictEqual(undone, wanted) || (only && !only(path))) continue;
        const entry = this.#entry(source, path);
        const stands = isDeepStrictEqual(entry, undone);
        isExact &&= stands;
        if (stands) {
          operations.push({ op: "base", source, path, ...wanted });
          this.#entries.set(source + path, wanted);
        } else if (entry && undone && (entry.at ?? 0) > (undone.at ?? 0) && !entry.declined) {
          const unknown: BaseEntry = { type: "unknown", at: undone.at, seen: entry.seen };
          const operation = { op: "base" as const, source, path, ...unknown };
          operations.push(operation);
          this.overtaken.push({ operation, entry });
          this.#entries.set(source + path, unknown);
        }
      }
      const current = this.#sources.has(source) ? this.#sources.get(source) : this.#present.mergeSource(source);
      const [last, earlier] = [after.mergeSource(source), before.mergeSource(source)];
      if (operations.length === first && (only || isDeepStrictEqual(last, earlier))) continue;
      isExact &&= after === this.#present || (isDeepStrictEqual(current, last) && last?.revision !== 0);
      const known = current ?? earlier ?? last;
      const goesBack = isExact && (earlier || !(yield* this.#hasEntries(source)));
      const from = goesBack ? earlier : known && { ...known, revision: 0 };
      if (isDeepStrictEqual(current, from)) continue;
      operations.push({ op: "merged", source, path: "/", from });
      this.#sources.set(source, from);
    }
    return operations;
  }

  #entry(source: string, path: string): BaseEntry | undefined {
    return this.#entries.has(source + path) ? this.#entries.get(source + path) : this.#present.baseEntry(source, path);
  }

  *#hasEntries(source: string): Work<boolean> {
    for (const path of this.#present.basePaths(source).get(source) ?? []) {
      if (this.#entry(source, path)) return true;
      yield;
    }
    return [...this.#entries].some(([key, entry]) => entry && key.startsWith(source));
  }
}

function candidates(after: TreeView, before: TreeView): Map<string, string[]> {
  if (after.namespace === before.namespace && before.revision <= after.revision)
    return before.changedBasePaths(after.revision);
  const paths = after.basePaths();
  for (const [source, more] of before.basePaths()) paths.set(source, more.concat(paths.get(source) ?? []));
  return paths;
}
