import type { Work } from "../../pacer.ts";
import { isWithin, parentPath } from "../../paths.ts";
import { sqliteUnit } from "../../sqlite-files.ts";
import type { CommitBody, Label } from "../../storage/log/format/record.ts";
import { isOnBase, type Operation } from "../../storage/namespace/operations.ts";
import type { TreeView } from "../../storage/namespace/tree-view.ts";

/** A commit, and those of its labels whose work is meant. */
export interface Chosen {
  record: CommitBody;
  labels: Label[];
}

/** The operations of a commit that are not the chosen labels'. Only the background's can be told from the others. */
export function othersOperations({ record, labels }: Chosen): Operation[] {
  if (!record.labels.some(({ spans }) => spans)) return [];
  const isChosen = record.operations.map(() => labels.some(({ background }) => !background));
  for (const label of record.labels) {
    for (const [start, end] of label.spans ?? []) isChosen.fill(labels.includes(label), start, end);
  }
  return record.operations.filter((_, index) => !isChosen[index]);
}

/**
 * Machine rule 4: the paths at which some commits hold work that is not theirs. What is the background's in one of them is
 * so in all, and under each name that they gave it, since a file that is taken back in part is a state that never was.
 */
export class BackgroundPaths {
  /** With all that lies under them. */
  readonly #trees = new Set<string>();
  /** These alone. */
  readonly #entries = new Set<string>();

  /** `commits` are oldest first. */
  constructor(commits: Chosen[]) {
    for (const commit of commits) {
      for (const path of commit.record.background ?? []) this.#addTree(path);
      for (const operation of othersOperations(commit)) {
        if (isOnBase(operation)) continue;
        if (operation.op === "mkdir" || operation.op === "attributes") this.#entries.add(operation.path);
        else this.#addTree(operation.path);
        if (operation.op === "rename") this.#addTree(operation.from);
      }
    }
    if (this.isEmpty) return;
    const renames = commits.flatMap(({ record }) =>
      record.operations.flatMap((one) => (one.op === "rename" ? [one] : [])),
    );
    for (const { from, path } of renames) this.#follow(from, path);
    for (const { from, path } of renames.toReversed()) this.#follow(path, from);
  }

  get isEmpty(): boolean {
    return this.#trees.size === 0 && this.#entries.size === 0;
  }

  /** Adds the other names that its files have in `tree`. */
  *addLinks(tree: TreeView): Work<void> {
    const paths = [...this.#trees.union(this.#entries)];
    for (const top of this.#trees) yield* tree.walk(top, (path, { nlink }) => void (nlink > 1 && paths.push(path)));
    for (const names of (yield* tree.namesOf(paths)).values()) for (const path of names) this.#addTree(path);
  }

  has(path: string): boolean {
    return this.#entries.has(path) || this.hasTree(path);
  }

  /** Whether all that lies under `path` is the background's too. */
  hasTree(path: string): boolean {
    for (let at = path; !this.#trees.has(at); at = parentPath(at)) if (at === "/") return false;
    return true;
  }

  /** The folders above those of the paths that `tree` has. */
  foldersIn(tree: TreeView): Set<string> {
    const folders = new Set<string>();
    for (const path of this.#trees.union(this.#entries)) if (tree.lookup(path)) folders.add(parentPath(path));
    for (const folder of folders) folders.add(parentPath(folder));
    return folders;
  }

  #addTree(path: string): void {
    this.#trees.add(path);
    for (const file of sqliteUnit(path)) this.#entries.add(file);
  }

  #follow(from: string, to: string): void {
    if (this.hasTree(from)) this.#addTree(to);
    for (const paths of [this.#trees, this.#entries]) {
      for (const path of [...paths]) if (isWithin(path, from)) paths.add(to + path.slice(from.length));
    }
  }
}
