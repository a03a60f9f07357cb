import { closedError } from "../../storage/log/log.ts";
import * as edits from "../../storage/namespace/edits.ts";
import { tryFind } from "../../storage/namespace/resolve.ts";
import type { Inode, Tree } from "../../storage/namespace/tree.ts";
import { toBytes } from "../arguments.ts";
import { call, type HandleBackend } from "../mount/backend.ts";
import { openFile } from "./reading.ts";
import { appendToFile, writeWholeFile } from "./writing.ts";

// The file calls that a simulated shell needs, and that node:fs has no name for.

export async function writeFileWithParents(backend: HandleBackend, path: string, data: Uint8Array): Promise<void> {
  const bytes = toBytes(data);
  return call(backend, (context) => writeWholeFile(context, path, bytes, { parents: true, paced: true }));
}

export function replaceIf(
  backend: HandleBackend,
  path: string,
  expected: Uint8Array,
  data: Uint8Array,
  refusal: () => Error,
): Promise<void> {
  /** Chunks never change, so the same extents in the same tree are the same bytes. */
  function versionIn(tree: Tree): string {
    const found = tryFind(tree, path, "follow");
    if (typeof found === "string" || found.inode.type !== "file" || found.inode.size !== expected.length)
      throw refusal();
    return JSON.stringify(tree.extents(found.inode));
  }
  return call(backend, async (context) => {
    const [tree, version, present] = await context.read((view) => {
      const { tree } = view.namespace;
      return Promise.all([tree, versionIn(tree), openFile(context, view, path).all()]);
    });
    if (Buffer.compare(present, expected) !== 0) throw refusal();
    const check = (now: Tree): void => {
      if (now !== tree || versionIn(now) !== version) throw refusal();
    };
    await writeWholeFile(context, path, toBytes(data), { check, paced: true });
  });
}

export function appendPaced(backend: HandleBackend, path: string, bytes: Uint8Array): Promise<void> {
  return call(backend, (context) => appendToFile(context, path, bytes, true));
}

export function rmdir(backend: HandleBackend, path: string): Promise<void> {
  return call(backend, (context) => context.write("rmdir", path, (editor) => edits.rmdir(editor, path)));
}

export function lookup(backend: HandleBackend, path: string): Promise<Pick<Inode, "type" | "mode"> | undefined> {
  return call(backend, (context) =>
    context.read(({ namespace }) => {
      const found = tryFind(namespace.tree, path, "keep");
      return typeof found === "string" ? undefined : { type: found.inode.type, mode: found.inode.mode };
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
