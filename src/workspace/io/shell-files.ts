import { closedError } from "../../storage/log/log.ts";
import * as edits from "../../storage/namespace/edits.ts";
import { tryFind } from "../../storage/namespace/resolve.ts";
import { toBytes } from "../arguments.ts";
import { call, type HandleBackend } from "../mount/backend.ts";
import { LARGE_WRITE_BYTES, writeInSlices } from "./large-write.ts";
import { writeWholeFile } from "./rewrite.ts";

// The file calls that a simulated shell needs, and that node:fs has no name for.

export async function writeFileWithParents(backend: HandleBackend, path: string, data: Uint8Array): Promise<void> {
  const bytes = toBytes(data);
  return call(backend, (context) => writeWholeFile(context, path, bytes, { parents: true, paced: true }));
}

export function appendPaced(backend: HandleBackend, path: string, bytes: Uint8Array): Promise<void> {
  return call(backend, async (context) => {
    if (bytes.length <= LARGE_WRITE_BYTES)
      return context.write("open", path, (editor) => edits.appendFile(editor, path, bytes));
    await context.read(({ namespace }) => edits.openForWriting(namespace.tree, path));
    await writeInSlices(context, path, bytes, (editor, extents) =>
      edits.appendFile({ ...editor, store: () => extents }, path, bytes),
    );
  });
}

export function rmdir(backend: HandleBackend, path: string): Promise<void> {
  return call(backend, (context) => context.write("rmdir", path, (editor) => edits.rmdir(editor, path)));
}

export function isSymlink(backend: HandleBackend, path: string): Promise<boolean> {
  return call(backend, (context) =>
    context.read(({ namespace }) => {
      const found = tryFind(namespace.tree, path, "keep");
      return typeof found !== "string" && found.inode.type === "symlink";
    }),
  );
}

/** From the local namespace as it stands. */
export function allPaths(backend: HandleBackend): string[] {
  const context = backend.current();
  if (!context) throw closedError();
  return Array.from(context.view.namespace.tree.walk("/"), ([path]) => path);
}

export function primePaths(backend: HandleBackend): void {
  const tree = backend.current()?.view.namespace.tree;
  for (const [path, inode] of tree?.walk("/") ?? [])
    if (tree?.lookup(path) && inode.type === "directory") tree.list(inode);
}
