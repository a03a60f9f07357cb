import { closedError } from "../log/log.ts";
import * as edits from "../namespace/edits.ts";
import { tryFind } from "../namespace/resolve.ts";
import { toBytes } from "./arguments.ts";
import { backendKey, call, type Handle } from "./backend.ts";
import { LARGE_WRITE_BYTES, writeInSlices } from "./large-write.ts";
import { writeWholeFile } from "./rewrite.ts";

// The file calls that a simulated shell needs, and that node:fs has no name for.

/** All of it, or nothing. */
export async function writeFileWithParents(fs: Handle, path: string, data: Uint8Array): Promise<void> {
  const bytes = toBytes(data);
  return call(fs[backendKey](), (context) => writeWholeFile(context, path, bytes, { parents: true, paced: true }));
}

/** `appendFile`, which lets the event loop turn while it takes in a large one. */
export function appendPaced(fs: Handle, path: string, bytes: Uint8Array): Promise<void> {
  return call(fs[backendKey](), async (context) => {
    if (bytes.length <= LARGE_WRITE_BYTES)
      return context.write("open", path, (editor) => edits.appendFile(editor, path, bytes));
    await context.read(({ namespace }) => edits.openForWriting(namespace.tree, path));
    await writeInSlices(context, path, bytes, (editor, extents) =>
      edits.appendFile({ ...editor, store: () => extents }, path, bytes),
    );
  });
}

export function rmdir(fs: Handle, path: string): Promise<void> {
  return call(fs[backendKey](), (context) => context.write("rmdir", path, (editor) => edits.rmdir(editor, path)));
}

/** Asks without the cost of an error where the path is absent. */
export function isSymlink(fs: Handle, path: string): Promise<boolean> {
  return call(fs[backendKey](), (context) =>
    context.read(({ namespace }) => {
      const found = tryFind(namespace.tree, path, "keep");
      return typeof found !== "string" && found.inode.type === "symlink";
    }),
  );
}

/** From the local namespace as it stands. */
export function allPaths(fs: Handle): string[] {
  const context = fs[backendKey]().current();
  if (!context) throw closedError();
  return Array.from(context.view.namespace.tree.walk("/"), ([path]) => path);
}

/** Loads the namespace into the caches in memory, as far as they reach. */
export function primePaths(fs: Handle): void {
  const tree = fs[backendKey]().current()?.view.namespace.tree;
  for (const [path, inode] of tree?.walk("/") ?? [])
    if (tree?.lookup(path) && inode.type === "directory") tree.list(inode);
}
