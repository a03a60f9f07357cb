import { posix } from "node:path";
import { pathError } from "../../errors.ts";
import { LIMITS } from "../../limits.ts";
import { exceeds, parentPath } from "../../paths.ts";
import { checkTarget, type Editor, FILE_MODE, FOLDER_MODE, makeParents, permissionBits } from "./edits.ts";
import type { Extent } from "./operations.ts";
import { find, type Resolved, tryFind, tryResolve } from "./resolve.ts";
import type { Inode, Tree } from "./tree.ts";

/** A file's bytes, by the chunks that hold them. Their numbers mean nothing in another tree. */
export interface Content {
  readonly tree: Tree;
  readonly size: number;
  readonly extents: Extent[];
}

/**
 * What one absolute path is to become. Missing parents are created. A file or symlink at the path is replaced and not
 * followed, and its other hard links keep what they have; a folder in the way of anything else is `EISDIR`.
 */
export type PathChange = { path: string; mode?: number; mtime?: Date } & (
  | { type: "directory" }
  | { type: "file"; content: Content }
  | { type: "symlink"; target: string }
  /** Another name of `from`, as the earlier changes have left that. */
  | { type: "link"; from: string }
  /** With all that is under it. */
  | { type: "absent" }
);

const CHUNKS_PER_STEP = 1000;
const REMOVALS_AT_ONCE = 2048;

type Attributes = Partial<Pick<Inode, "mode" | "mtime">>;

/** Applies `changes` in order, and skips those that would change nothing. `call` names the caller in errors. */
export function* changeSteps(editor: Editor, changes: PathChange[], call: string): Generator<unknown, void> {
  const { tree, time } = editor;
  const chunks = changes.flatMap((change) => (change.type === "file" ? change.content.extents.map(([id]) => id) : []));
  yield* reuseInSteps(editor, chunks, (chunk) => tree.lengthOf(chunk) !== undefined);

  const folders: [string, Attributes][] = [];
  for (const change of changes) {
    yield;
    if (change.type === "absent") {
      const found = tryFind(tree, change.path, "entry");
      if (typeof found !== "string") editor.apply({ op: "remove", path: found.path, time });
      continue;
    }
    const mode = change.mode === undefined || change.type === "symlink" ? undefined : permissionBits(change.mode);
    const attributes = { mode, mtime: change.mtime?.getTime() };
    const { path, inode } = locate(editor, change.path, call);
    if (inode?.type === "directory" && change.type !== "directory") throw pathError("EISDIR", call, change.path);
    const isShared = inode && inode.nlink > 1 && (change.type === "file" || change.type === "symlink");
    if (!inode || !isAlready(tree, inode, change, call) || (isShared && differs(inode, attributes))) {
      replace(editor, path, inode, change, attributes, call);
      if (change.type === "file") continue;
    }
    if (change.type === "directory") folders.push([path, attributes]);
    else if (change.type !== "link") setAttributes(editor, path, attributes);
  }
  // Last, since adding entries to a folder changes its mtime.
  for (const [path, attributes] of folders) yield setAttributes(editor, path, attributes);
}

/** What to remove so that these sorted paths are gone. A folder goes in one call, which for a large one cannot pause. */
export function inRemovalOrder(paths: string[]): string[] {
  const all = new Set(paths);
  return all.size > REMOVALS_AT_ONCE ? paths.toReversed() : paths.filter((path) => !all.has(parentPath(path)));
}

/** `editor.reuse` for those of `chunks` that some file has already. */
export function* reuseInSteps(
  editor: Editor,
  chunks: number[],
  isExisting: (chunk: number) => boolean,
): Generator<unknown, void> {
  for (let start = 0; start < chunks.length; start += CHUNKS_PER_STEP) {
    yield editor.reuse(chunks.slice(start, start + CHUNKS_PER_STEP).filter(isExisting));
  }
}

function locate(editor: Editor, path: string, call: string): Resolved {
  let resolved = tryResolve(editor.tree, path, "entry");
  if (resolved === "ENOENT") {
    makeParents(editor, posix.normalize(path));
    resolved = tryResolve(editor.tree, path, "entry");
  }
  if (typeof resolved === "string") throw pathError(resolved, call, path);
  if (!resolved.inode && exceeds(resolved.path, LIMITS.pathBytes)) throw pathError("ENAMETOOLONG", call, path);
  return resolved;
}

function isAlready(tree: Tree, inode: Inode, change: PathChange, call: string): boolean {
  if (change.type === "link") return find(tree, change.from, "entry", call).inode.ino === inode.ino;
  if (inode.type !== change.type) return false;
  if (change.type === "symlink") return inode.target === change.target;
  return change.type !== "file" || String(tree.extents(inode)) === String(change.content.extents);
}

function replace(
  { tree, time, apply }: Editor,
  path: string,
  old: Inode | undefined,
  change: PathChange,
  { mode, mtime }: Attributes,
  call: string,
): void {
  if (old) apply({ op: "remove", path, time });
  if (change.type === "directory") {
    apply({ op: "mkdir", path, time, mode: mode ?? FOLDER_MODE });
  } else if (change.type === "symlink") {
    checkTarget(change.target, path);
    apply({ op: "symlink", path, time, mtime, target: change.target });
  } else if (change.type === "link") {
    const source = find(tree, change.from, "entry", call);
    if (source.inode.type === "directory") throw pathError("EPERM", call, change.from, path);
    apply({ op: "link", path, time, from: source.path });
  } else if (change.type === "file") {
    const kept = old?.type === "file" ? old.mode : FILE_MODE;
    apply({ op: "write", path, time, mode: mode ?? kept, mtime, extents: change.content.extents });
  }
}

function differs(inode: Inode, { mode = inode.mode, mtime = inode.mtime }: Attributes): boolean {
  return mode !== inode.mode || mtime !== inode.mtime;
}

function setAttributes(editor: Editor, path: string, attributes: Attributes): void {
  const inode = editor.tree.lookup(path);
  if (inode && differs(inode, attributes)) editor.apply({ op: "attributes", path, ...attributes });
}
