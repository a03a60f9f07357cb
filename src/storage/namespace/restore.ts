import { FsError, pathError } from "../../errors.ts";
import type { Work } from "../../pacer.ts";
import { parentPath } from "../../paths.ts";
import { inRemovalOrder } from "./change-set.ts";
import { sameChunks } from "./compare.ts";
import { type Editor, FOLDER_MODE } from "./edits.ts";
import type { Node, TreeView } from "./tree-view.ts";

export interface Restoration {
  past: TreeView;
  /** Sorted. All that may differ, with the folders above them and the other names of their files. */
  paths: string[];
  /** Folders that hold something which is to stay. */
  needed: Set<string>;
  /** Whether a file whose contents change gets the present time, so that a build sees it. */
  touches: boolean;
}

/** Makes `paths` what they are in `past`. Returns the chunks that it brought back, which need their places from there. */
export function* restorePaths(editor: Editor, { past, paths, needed, touches }: Restoration): Work<number[]> {
  const { tree, time } = editor;
  const chunks: number[] = [];
  const folders: [string, Node][] = [];
  /** For each past file, the first path that now holds it, to which its other names are linked. */
  const holders = new Map<number, string>();
  /** Present files that stand for a past one already, and so cannot stand for another. */
  const taken = new Set<number>();
  const extras: string[] = [];
  for (const path of paths) {
    if (!needed.has(path) && !past.lookup(path) && tree.lookup(path)) extras.push(path);
    yield;
  }
  for (const path of inRemovalOrder(extras)) yield editor.apply({ op: "remove", path, time });

  for (const path of paths) {
    yield;
    const [wanted, current] = [past.lookup(path), tree.lookup(path)];
    if (!wanted) continue;
    if (needed.has(path) && wanted.type !== "directory") {
      const reason = `'${path}' was no folder then, and now holds excluded files, so nothing was restored`;
      throw new FsError("ENOTEMPTY", reason, { cure: "exclude all of it, or none", path });
    }
    if (!current) restoreParents(editor, past, path);
    if (wanted.type === "directory") {
      if (current && current.type !== "directory") editor.apply({ op: "remove", path, time });
      if (current?.type !== "directory") editor.apply({ op: "mkdir", path, time, mode: wanted.mode });
      folders.push([path, wanted]);
      continue;
    }

    const isSame = current && sameChunks({ ...current, extents: tree.extents(current) }, wanted);
    // A time goes back only if nothing but the time has changed: an earlier restore may have set this one.
    const mtime = !touches ? wanted.mtime : !isSame ? time : current.ino === wanted.ino ? wanted.mtime : current.mtime;
    const holder = holders.get(wanted.ino);
    if (!holder) holders.set(wanted.ino, path);
    const fits = holder
      ? tree.lookup(holder)?.ino === current?.ino
      : isSame && !taken.has(current.ino) && current.mode === wanted.mode && current.mtime === mtime;
    if (current && fits) {
      taken.add(current.ino);
      continue;
    }
    if (current) editor.apply({ op: "remove", path, time });
    if (holder) {
      editor.apply({ op: "link", path, time, from: holder });
      if (touches && !isSame) editor.apply({ op: "attributes", path, mtime });
    } else if (wanted.type === "symlink") {
      editor.apply({ op: "symlink", path, time, mtime, target: wanted.target });
    } else {
      for (const [chunk] of wanted.extents) chunks.push(chunk);
      editor.apply({ op: "write", path, time, mode: wanted.mode, mtime, extents: wanted.extents });
    }
  }

  for (const [path, { mode, mtime }] of folders) {
    const current = tree.lookup(path);
    if (!current || (current.mode === mode && current.mtime === mtime)) continue;
    yield editor.apply({ op: "attributes", path, mode: current.mode === mode ? undefined : mode, mtime });
  }
  return chunks;
}

/** What lies outside the restored paths is never replaced: a file or symlink where a parent was is an error. */
function restoreParents(editor: Editor, past: TreeView, path: string): void {
  const missing: string[] = [];
  let at = parentPath(path);
  for (; !editor.tree.lookup(at); at = parentPath(at)) missing.unshift(at);
  if (editor.tree.lookup(at)?.type !== "directory") throw pathError("ENOTDIR", "restore", path);
  for (const folder of missing) {
    editor.apply({ op: "mkdir", path: folder, time: editor.time, mode: past.lookup(folder)?.mode ?? FOLDER_MODE });
  }
}
