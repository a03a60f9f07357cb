import { logCaught } from "../../debug.ts";
import { KiB } from "../../limits.ts";
import { childPath } from "../../paths.ts";
import { peekPart } from "../../storage/blocks/piece-reader.ts";
import type { Entry, Inode, Tree } from "../../storage/namespace/tree.ts";
import { call, type HandleBackend } from "../mount/backend.ts";
import { listFolder } from "./listing.ts";
import { Contents } from "./reading.ts";

// Answers in bulk, for a shell in another process. None of them costs a request, and all take canonical paths.

/** Names are joined by slashes, a type is its first letter and a mode one character, since many small values are slow to send. */
export type Listing = [folder: string, names: string, types: string, modes: string];

export function treeVersion(backend: HandleBackend): { tree: Tree; edits: number; folders: number } | undefined {
  try {
    const namespace = backend.current()?.view.namespace;
    return namespace && { tree: namespace.tree, edits: namespace.edits, folders: namespace.tree.folderChanges };
  } catch (error) {
    logCaught(error);
    // The next call meets the same failure.
    return undefined;
  }
}

export function listAhead(backend: HandleBackend, top: string, budget: number, deep: boolean): Promise<Listing[]> {
  return call(backend, async (context) => {
    try {
      // Loads a large folder a page at a time.
      if (deep) await listFolder(context, top);
    } catch (error) {
      // It is left out below, or that meets the same failure.
      logCaught(error);
    }
    return context.read(({ namespace: { tree } }) => {
      const listings: Listing[] = [];
      let left = budget;
      const waiting = [top];
      for (let path = waiting.pop(); path !== undefined && left > 0; path = waiting.pop()) {
        const folder = tree.lookup(path);
        if (folder?.type !== "directory" || (!(deep && path === top) && tree.holdsMore(folder, left))) continue;
        const entries = tree.list(folder);
        const names = entries.map(({ name }) => name).join("/");
        const modes = entries.map(({ mode }) => String.fromCharCode(mode)).join("");
        listings.push([path, names, entries.map(({ type }) => type[0]).join(""), modes]);
        left -= entries.length + 4;
        for (const { name } of deep ? entries.filter(isFolder).reverse() : []) waiting.push(childPath(path, name));
      }
      return listings;
    });
  });
}

const isFolder = ({ type }: Entry): boolean => type === "directory";

export function peekAhead(
  backend: HandleBackend,
  folder: string,
  names: string[],
  maxBytes: number,
): Promise<{ inode?: Inode; parts?: Uint8Array[] }[]> {
  return call(backend, (context) =>
    context.read((view) => {
      let left = maxBytes;
      return names.map((name) => {
        const path = childPath(folder, name);
        const inode = view.namespace.tree.lookup(path);
        if (inode?.type !== "file" || left <= 0 || inode.size > Math.min(left, 256 * KiB)) return { inode };
        const parts = borrow(new Contents(context.log, view, path, inode));
        if (parts) left -= inode.size;
        return { inode, parts };
      });
    }),
  );
}

function borrow(contents: Contents): Uint8Array[] | undefined {
  try {
    const parts = contents.parts.map((part) => peekPart(contents.log.store.reader, part));
    return parts.every((part) => part !== undefined) ? parts : undefined;
  } catch (error) {
    logCaught(error);
    // Damage fails the command that reads this file, and not one that reads its neighbour.
    return undefined;
  }
}
