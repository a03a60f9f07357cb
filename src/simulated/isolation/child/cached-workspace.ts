import { FsError, pathError } from "../../../errors.ts";
import { KiB, LIMITS } from "../../../limits.ts";
import { baseName, exceeds, isName, parentPath } from "../../../paths.ts";
import type { FileKind, FileStatus, FolderEntry, Vfs } from "../../../vfs/vfs.ts";
import type { ShellParts } from "../../fs/shell-tree.ts";
import { CommandStopped } from "../../stopped.ts";
import { checkLength, remoteFiles } from "./remote-files.ts";
import type { ServerLink } from "./server-link.ts";
import { type CachedEntry, type CachedFolder, TreeCache } from "./tree-cache.ts";

/** How long a change by a parallel command, or a stop, may go unnoticed by a file call. */
const FRESH_MS = 5;
const UNAWAITED_BYTES = 64 * KiB;
const NEW_FILE_MODE = 0o644;
const TYPES = { f: "file", d: "directory", s: "symlink" } as const;

function kindOf({ type, mode }: CachedEntry): FileKind {
  return { type: TYPES[type as keyof typeof TYPES], mode };
}

/** The server's workspace, with the calls of scans and loops answered here. */
export function cachedWorkspace(
  link: ServerLink,
  writesSucceed: boolean,
  memoryBytes: number,
): Omit<ShellParts, "scratch" | "readOnly"> {
  const remote = remoteFiles(link, "workspace");
  const cache = new TreeCache(link);
  /** Folders that the server shows though they may not be stored, and their parents. */
  const implied = new Set<string>();
  const impliedIn = new Set<string>();
  /** Until one write has gone through, the lease may be another's. */
  let hasWritten = false;
  /** Then a status is best fetched with its bytes. */
  let readsAfterStat = false;
  let wanted: string[] = [];

  function refresh(): void {
    link.refresh(FRESH_MS);
    if (link.signal.aborted) throw new CommandStopped();
  }

  /** Undefined where only the server can tell: for a symlink, an implied folder or a name that it would refuse. */
  function find(path: string): { folder: CachedFolder; entry: CachedEntry | undefined } | undefined {
    checkLength(path);
    refresh();
    const name = baseName(path);
    const folder = name === "" ? undefined : cache.folder(parentPath(path));
    const entry = folder?.byName.get(name);
    const isPlain = entry
      ? entry.type !== "s"
      : !implied.has(path) && isName(name) && name.isWellFormed() && !exceeds(path, LIMITS.pathBytes);
    return folder && isPlain ? { folder, entry } : undefined;
  }

  function missed<T>(call: Promise<T>): Promise<T> {
    cache.missed();
    return call;
  }

  async function stat(method: "stat" | "lstat", path: string): Promise<FileStatus> {
    const found = find(path);
    if (found && !found.entry) throw pathError("ENOENT", method, path);
    if (found?.entry && !found.entry.stat) cache.peek(parentPath(path), found.folder, found.entry, readsAfterStat);
    const known = found?.entry?.stat;
    if (!known) return missed(remote[method](path));
    cache.hit();
    return { ...known, mtime: new Date(known.mtime) };
  }

  function recall(path: string): FileKind | "absent" | undefined {
    if (!link.hasNews(FRESH_MS) || link.signal.aborted) return undefined;
    const known = cache.folderKinds.get(path);
    if (known) return known;
    const entry = cache.folders.get(parentPath(path))?.byName.get(baseName(path));
    return entry ? remember(path, kindOf(entry)) : cache.kinds.get(path);
  }

  function remember(path: string, kind: FileKind): FileKind {
    if (kind.type === "directory") cache.folderKinds.set(path, kind);
    return kind;
  }

  async function lookup(path: string): Promise<FileKind | undefined> {
    refresh();
    const known = recall(path);
    if (known) return known === "absent" ? undefined : known;
    const found = find(path);
    if (found) return found.entry && remember(path, kindOf(found.entry));
    cache.missed();
    const kind = link.ask("files", "workspace", "lookup", path) as FileKind | undefined;
    // A symlink on the way may come to lead elsewhere while no folder changes.
    const isCanonical = parentPath(path) === "/" || cache.folderKinds.has(parentPath(path));
    if (isCanonical && kind?.type !== "directory") cache.kinds.set(path, kind ?? "absent");
    return kind && isCanonical ? remember(path, kind) : kind;
  }

  function takeBytes(path: string, mayPeek: boolean): Uint8Array | undefined {
    const { folder, entry } = find(path) ?? {};
    readsAfterStat ||= entry?.stat !== undefined;
    if (mayPeek && folder && entry?.type === "f" && !entry.bytes) cache.peek(parentPath(path), folder, entry, true);
    const bytes = entry?.bytes;
    if (!bytes) return undefined;
    entry.bytes = undefined;
    cache.hit(bytes.length);
    return bytes;
  }

  async function readFile(path: string, maxBytes?: number): Promise<Uint8Array> {
    const cached = takeBytes(path, true);
    if (cached) return cached;
    // Questions are asked one at a time, so reads that were begun together are announced together.
    wanted.push(path);
    await undefined;
    if (wanted.length > 1) link.order("prefetch", wanted);
    wanted = [];
    cache.missed();
    const first = takeBytes(path, false) ?? link.ask("read", path, maxBytes);
    if (typeof first !== "number") return first;
    // Every command makes a copy of what it has read.
    if (2 * first > memoryBytes) {
      const reason = `'${path}' is too large to be read whole within the command's ${memoryBytes} bytes of memory`;
      throw new FsError("EFBIG", reason, {
        cure: "raise isolation.memoryBytes, or use head, tail, wc, grep or rg",
        path,
      });
    }
    const whole = Buffer.allocUnsafeSlow(first);
    let length = 0;
    for (let part = link.ask("readMore"); part; part = link.ask("readMore")) {
      whole.set(part, length);
      length += part.length;
    }
    return whole.subarray(0, length);
  }

  async function readdir(path: string): Promise<FolderEntry[]> {
    checkLength(path);
    refresh();
    if (impliedIn.has(path) || path === "/") return missed(remote.readdir(path));
    let folder = cache.folders.get(path);
    if (folder && !folder.hasGrown) for (const _ of folder.listed) cache.hit();
    else folder = cache.list(path);
    const toEntry = ({ name, type }: CachedEntry): FolderEntry => ({ name, type: TYPES[type as keyof typeof TYPES] });
    return folder ? folder.listed.map(toEntry) : remote.readdir(path);
  }

  async function write(method: "writeFile" | "appendFile", path: string, data: Uint8Array): Promise<void> {
    const found = writesSucceed && hasWritten && data.length <= UNAWAITED_BYTES ? find(path) : undefined;
    // The server's reply would have said so, had it just been stopped.
    if (!found || found.entry?.type === "d" || link.signal.aborted) {
      await missed(remote[method](path, data));
      hasWritten = true;
      return;
    }
    link.write(method, path, data);
    cache.hit();
    const name = baseName(path);
    if (found.entry) Object.assign(found.entry, { stat: undefined, bytes: undefined, index: undefined });
    else {
      cache.kinds.delete(path);
      found.folder.byName.set(name, { name, type: "f", mode: NEW_FILE_MODE });
      const parent = parentPath(path);
      const folderEntry = cache.folders.get(parentPath(parent))?.byName.get(baseName(parent));
      if (folderEntry) folderEntry.stat = undefined;
    }
  }

  function imply(path: string): void {
    if (!implied.has(path)) link.imply(path);
    for (let folder = path; folder !== "/"; folder = parentPath(folder)) {
      implied.add(folder);
      cache.kinds.delete(folder);
      impliedIn.add(parentPath(folder));
    }
  }

  const workspace: Vfs = {
    ...remote,
    async exists(path) {
      const found = find(path);
      return found ? found.entry !== undefined : implied.has(path) || missed(remote.exists(path));
    },
    lookup,
    realpath: async (path) => (find(path)?.entry ? path : missed(remote.realpath(path))),
    stat: (path) => stat("stat", path),
    lstat: (path) => stat("lstat", path),
    readFile,
    readdir,
    writeFile: (path, data) => write("writeFile", path, data),
    appendFile: (path, data) => write("appendFile", path, data),
  };
  return { workspace, imply, recall };
}
