import { logCaught } from "../../debug.ts";
import { FsError, pathError } from "../../errors.ts";
import { check } from "../../options.ts";
import { checkPath, isWithin } from "../../paths.ts";
import { addPlaces } from "../../storage/blocks/placements.ts";
import type { Replica } from "../../storage/log/replay/replica.ts";
import { compare } from "../../storage/namespace/compare.ts";
import { BaseUndo } from "../../storage/namespace/merge-bases.ts";
import { chunksIn } from "../../storage/namespace/operations.ts";
import { tryFind } from "../../storage/namespace/resolve.ts";
import { restoreTree } from "../../storage/namespace/restore.ts";
import type { Tree } from "../../storage/namespace/tree.ts";
import { aRevision } from "../arguments.ts";
import type { CallContext } from "../mount/call-context.ts";
import type { CloseHooks } from "../mount/close-hooks.ts";
import type { Revision } from "../types.ts";
import { noteUndone } from "./merge/base.ts";
import { rewrite } from "./rewrite.ts";

export async function restore(
  context: CallContext,
  hooks: CloseHooks,
  revision: Revision,
  path: string | undefined,
): Promise<void> {
  check(aRevision, revision, "the revision");
  if (path !== undefined) checkPath(path);
  if (hooks.maySave) await hooks.saveBackground("go on");
  return rewrite(
    context,
    hooks,
    () => changedPaths(context, revision, path),
    () => bringBack(context, revision, path),
  );
}

/** The files and symlinks that it would change. */
async function changedPaths(context: CallContext, revision: Revision, path: string | undefined): Promise<string[]> {
  await context.read(() => {}, "latest");
  const past = await context.log.openRevision(revision);
  try {
    return await context.read((present) => {
      const top = path === undefined ? "/" : canonical(path, [past, present]);
      return compare(present.namespace, past.namespace)
        .filter(({ before, after }) => [before, after].some((inode) => inode && inode.type !== "directory"))
        .map((difference) => difference.path)
        .filter((changed) => isWithin(changed, top));
    });
  } finally {
    past.release();
  }
}

async function bringBack(context: CallContext, revision: Revision, path: string | undefined): Promise<void> {
  const label = { text: `restore ${revision}${path === undefined ? "" : ` ${path}`}`, always: true };
  let committed: Promise<void> | undefined;
  await context.withTenure("restore", path ?? "/", ({ writer, maintenance }) =>
    // Until the plan is applied, nothing else keeps a collection from the data that it brings back.
    maintenance.exclusively(async () => {
      const past = await context.log.openRevision(revision);
      try {
        const present = writer.replica.namespace;
        committed = context.apply(
          writer,
          (editor, edit) => {
            const top = path === undefined ? "/" : canonical(path, [past, writer.replica]);
            const chunks = restoreTree(editor, present, past.namespace, top);
            const bases = new BaseUndo(present.bases).undo(present.bases, past.namespace.bases, top);
            if (top === "/") bases.push(...noteUndone(writer.replica, past.position.revision));
            for (const operation of bases) editor.apply(operation);
            addPlaces(edit, past.namespace.locations.describe(chunks.concat(chunksIn(bases))));
            if (path !== undefined) checkRestored(path, top, past.namespace.tree, editor.tree);
          },
          label,
        );
        committed?.catch(logCaught);
      } finally {
        past.release();
      }
    }),
  );
  await committed;
}

function canonical(path: string, replicas: Replica[]): string {
  for (const { namespace } of replicas) {
    const found = tryFind(namespace.tree, path, "keep");
    if (typeof found !== "string") return found.path;
  }
  throw pathError("ENOENT", "restore", path);
}

/** Through a symlink that has changed since, `path` names another place now than it did then. */
function checkRestored(path: string, top: string, past: Tree, present: Tree): void {
  const [then, now] = [past, present].map((tree) => {
    const found = tryFind(tree, path, "keep");
    return typeof found === "string" ? undefined : found.path;
  });
  if (then === now) return;
  const reason = `'${path}' leads through a symlink that has changed since that revision, so nothing was restored`;
  throw new FsError("EINVAL", reason, { cure: `restore that symlink first, or name '${top}'`, path });
}
