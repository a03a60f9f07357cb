import { setImmediate } from "node:timers/promises";
import { logCaught } from "../../debug.ts";
import { hasCode, StaleReference } from "../../errors.ts";
import { childPath } from "../../paths.ts";
import { Scan, type Scanner } from "../../storage/blocks/scan.ts";
import { closedError } from "../../storage/log/log.ts";
import type { Replica } from "../../storage/log/replay/replica.ts";
import { tryFind } from "../../storage/namespace/resolve.ts";
import type { Inode, InodeType } from "../../storage/namespace/tree.ts";
import { call, type HandleBackend } from "../mount/backend.ts";
import type { CallContext } from "../mount/call-context.ts";
import { listFolder } from "./listing.ts";
import { Contents } from "./reading.ts";

const ENTRIES_A_TURN = 4096;
const OWNER_READS = 0o400;

export interface SearchEntry {
  name: string;
  type: InodeType;
  /** A file's, if they came with the listing. They never do if its owner may not read it. */
  contents: Contents | undefined;
}

/** What a search needs of a workspace. Where a path is not what it asks for, the answer is undefined. */
export interface SearchAccess {
  /** Goes by inode, since resolving a path for each file costs more than searching it. */
  list(folder: string): Promise<SearchEntry[] | undefined>;
  open(path: string): Promise<Contents | undefined>;
  /** Gives the scanner the bytes of `files`, with each file's index. */
  scan(files: Contents[], scanner: Scanner): Promise<void>;
}

export function searchAccess(backend: HandleBackend): SearchAccess {
  return {
    list: (folder) => call(backend, (context) => listWithContents(context, folder)),
    open: (path) =>
      call(backend, (context) =>
        context.read((view) => {
          const found = tryFind(view.namespace.tree, path, "follow");
          return typeof found === "string" || found.inode.type !== "file"
            ? undefined
            : new Contents(context.log, view, path, found.inode);
        }),
      ),
    scan: (files, scanner) => call(backend, () => scanContents(files, scanner)),
  };
}

async function listWithContents(context: CallContext, folder: string): Promise<SearchEntry[] | undefined> {
  const folderIn = ({ namespace }: Replica): Inode | undefined => {
    const found = tryFind(namespace.tree, folder, "follow");
    return typeof found !== "string" && found.inode.type === "directory" ? found.inode : undefined;
  };
  if (!(await context.read(folderIn))) return undefined;
  const entries = await listFolder(context, folder);
  const listed: SearchEntry[] = [];
  while (listed.length < entries.length) {
    if (listed.length > 0) await setImmediate();
    await context.read((view) => {
      const { tree, locations } = view.namespace;
      const inode = folderIn(view);
      // Once the folder has changed, its old entries' inodes may be gone, and its files are left to be opened by path.
      const isCurrent = inode && tree.listPage(inode) === entries;
      for (const entry of entries.slice(listed.length, listed.length + ENTRIES_A_TURN)) {
        const { name, type, mode } = entry;
        const parts = isCurrent && type === "file" && mode & OWNER_READS ? locations.pieces(entry) : undefined;
        const file = parts && { size: parts.reduce((sum, { length }) => sum + length, 0), parts };
        listed.push({ name, type, contents: file && new Contents(context.log, view, childPath(folder, name), file) });
      }
    });
  }
  return listed;
}

/** `files` are of one mount. */
async function scanContents(files: Contents[], scanner: Scanner): Promise<void> {
  const log = files[0]?.log;
  if (!log) return;
  const scan = new Scan(
    log.store,
    files.map(({ parts }) => parts),
    scanner,
  );
  for (let hasMoved = true; hasMoved; ) {
    try {
      return await scan.run();
    } catch (error) {
      if (log.isClosed) throw closedError();
      if (!hasCode(error, "EBADMSG")) throw error;
      logCaught(error);
    }
    // A checkpoint may have moved the blocks of many files at once.
    await log.catchUp();
    hasMoved = false;
    for (const [index, file] of files.entries()) {
      const parts = scan.next[index] === Infinity ? undefined : file.partsNow();
      if (!parts?.some(({ block }, at) => block?.id !== scan.files[index]?.[at]?.block?.id)) continue;
      scan.files[index] = parts;
      hasMoved = true;
    }
  }
  // Each file finds out for itself whether its revision still has it, or it is damaged.
  for (const [index, file] of files.entries()) {
    let at = scan.next[index] as number;
    if (at === Infinity) continue;
    if (file.parts.length === 0) await scanner.take(index, new Uint8Array(0), true);
    try {
      for await (const bytes of file.borrowed(at))
        if (!(await scanner.take(index, bytes, ++at === file.parts.length))) break;
    } catch (error) {
      if (!(error instanceof StaleReference)) throw error;
      logCaught(error);
      scanner.fail(index, error);
    }
  }
}
