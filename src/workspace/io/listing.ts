import { setImmediate } from "node:timers/promises";
import { pathError } from "../../errors.ts";
import { find } from "../../storage/namespace/resolve.ts";
import type { Entry } from "../../storage/namespace/tree.ts";
import type { CallContext } from "../mount/call-context.ts";

/** A folder that is not whole after this many pages keeps changing, and is then read in one go. */
const MOST_PAGES = 128;

/** A folder's entries at one moment, sorted. A large one is loaded a page at a time, with the event loop turning. */
export function listFolder(
  context: CallContext,
  path: string,
  pages = 0,
): readonly Entry[] | Promise<readonly Entry[]> {
  return context.read(({ namespace: { tree } }) => {
    const { inode } = find(tree, path, "follow", "scandir");
    if (inode.type !== "directory") throw pathError("ENOTDIR", "scandir", path);
    const entries = pages < MOST_PAGES ? tree.listPage(inode) : tree.list(inode);
    return entries ?? setImmediate().then(() => listFolder(context, path, pages + 1));
  });
}
