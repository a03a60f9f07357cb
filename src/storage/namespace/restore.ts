import { pathError } from "../../errors.ts";
import { childPath, parentPath } from "../../paths.ts";
import { sameContents } from "./compare.ts";
import { type Editor, FOLDER_MODE } from "./edits.ts";
import type { Namespace } from "./namespace.ts";
import type { Inode } from "./tree.ts";

/**
 * Makes `top`, a canonical path, what it is in `past`, and leaves alone what already is.
 * Returns the chunks that it brought back, which need their places from `past`.
 */
export function restoreTree(editor: Editor, present: Namespace, past: Namespace, top: string): number[] {
  const { tree, time } = editor;
  const wanted = [...past.tree.walk(top)];
  if (wanted.length === 0) {
    editor.apply({ op: "remove", path: top, time });
    return [];
  }
  restoreParents(editor, past, top);

  const chunks: number[] = [];
  /** For each past file, the first path that now holds it, to which its other names are linked. */
  const holders = new Map<number, string>();
  /** Present files that stand for a past one already, and so cannot stand for another. */
  const taken = new Set<number>();
  for (const [path, inode] of wanted) {
    const current = tree.lookup(path);
    const holder = holders.get(inode.ino);
    let fits = current?.type === inode.type;
    if (current && fits && inode.type !== "directory") {
      fits = holder
        ? tree.lookup(holder)?.ino === current.ino
        : !taken.has(current.ino) &&
          current.mode === inode.mode &&
          current.mtime === inode.mtime &&
          sameContents(present, current, past, inode);
    }
    if (current && !fits) editor.apply({ op: "remove", path, time });

    if (inode.type === "directory") {
      if (current && fits) removeExtras(editor, past, path, current);
      else editor.apply({ op: "mkdir", path, time, mode: inode.mode });
      continue;
    }
    if (!holder) holders.set(inode.ino, path);
    if (current && fits) {
      taken.add(current.ino);
    } else if (holder) {
      editor.apply({ op: "link", path, time, from: holder });
    } else if (inode.type === "symlink") {
      editor.apply({ op: "symlink", path, time, mtime: inode.mtime, target: inode.target });
    } else {
      const extents = past.tree.extents(inode);
      for (const [chunk] of extents) chunks.push(chunk);
      editor.apply({ op: "write", path, time, mode: inode.mode, mtime: inode.mtime, extents });
    }
  }

  for (const [path, { type, mode, mtime }] of wanted) {
    const current = type === "directory" ? tree.lookup(path) : undefined;
    if (!current || (current.mode === mode && current.mtime === mtime)) continue;
    editor.apply({ op: "attributes", path, mode: current.mode === mode ? undefined : mode, mtime });
  }
  return chunks;
}

function removeExtras(editor: Editor, past: Namespace, path: string, folder: Inode): void {
  for (const { name } of editor.tree.list(folder)) {
    const child = childPath(path, name);
    if (!past.tree.lookup(child)) editor.apply({ op: "remove", path: child, time: editor.time });
  }
}

/** What lies outside `top` is never replaced: a file or symlink where a parent was is an error. */
function restoreParents(editor: Editor, past: Namespace, top: string): void {
  const missing: string[] = [];
  let at = parentPath(top);
  for (; !editor.tree.lookup(at); at = parentPath(at)) missing.unshift(at);
  if (editor.tree.lookup(at)?.type !== "directory") throw pathError("ENOTDIR", "restore", top);
  for (const path of missing) {
    editor.apply({ op: "mkdir", path, time: editor.time, mode: past.tree.lookup(path)?.mode ?? FOLDER_MODE });
  }
}
