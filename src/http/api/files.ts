import { logCaught } from "../../debug.ts";
import { hasCode } from "../../errors.ts";
import { KiB, MiB } from "../../limits.ts";
import { DEFAULT_PATH, type FileVersion, workspaceOf } from "../../workspace/index.ts";
import type * as Api from "../api-types.ts";
import type { Query } from "../query.ts";
import type { Served } from "../served.ts";
import { textOf } from "./text.ts";

const ENTRIES = { usual: 200, most: 2000 };
/** A text up to `whole` is sent whole, and of a larger one its `start`. */
const TEXT_BYTES = { whole: MiB, start: 64 * KiB };
const BY_NAME = new Intl.Collator("en", { numeric: true });

/** What is at a path: a page of a folder's entries, a file's text, or a symlink's target. The default is /workspace, or else /. */
export async function files({ filesystem }: Served, query: Query): Promise<Api.Found> {
  const [offset = 0, limit = ENTRIES.usual] = [query.count("offset"), query.count("limit", 1, ENTRIES.most)];
  const review = await workspaceOf(filesystem).review();
  const [given, at] = [query.path(), query.revision("at")];
  const found = await review.find(given ?? DEFAULT_PATH, at, "keep").catch((error) => {
    if (given !== undefined || !hasCode(error, "ENOENT")) throw error;
    logCaught(error);
    return review.find("/", at, "keep");
  });
  const { path, revision, version } = found;
  const facts = { path, revision, ...infoOf({ ...version, mtime: found.mtime }) };
  if (version.type === "symlink") return facts;
  if (version.type === "file") return { ...facts, ...(await startOf(version)) };

  const sorted = [...found.entries].sort(
    ([a, one], [b, other]) =>
      Number(other.type === "directory") - Number(one.type === "directory") ||
      BY_NAME.compare(a, b) ||
      (a < b ? -1 : 1),
  );
  return {
    ...facts,
    entries: sorted.slice(offset, offset + limit).map(([name, inode]) => ({ name, ...infoOf(inode) })),
    total: sorted.length,
    next: offset + limit < sorted.length ? offset + limit : undefined,
  };
}

function infoOf({ type, size, mode, target, mtime }: Api.FileInfo & { mtime: number }): Omit<Api.Entry, "name"> {
  return { type, size, mode, target: type === "symlink" ? target : undefined, mtime: new Date(mtime).toISOString() };
}

async function startOf(file: FileVersion): Promise<Pick<Api.Found, "text" | "truncated">> {
  if (file.size <= TEXT_BYTES.whole) return { text: await textOf(file) };
  const start = await textOf(file, TEXT_BYTES.start);
  return start === undefined ? {} : { text: start.slice(0, start.lastIndexOf("\n") + 1) || start, truncated: true };
}
