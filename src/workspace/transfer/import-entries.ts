import { isUtf8 } from "node:buffer";
import { logCaught } from "../../debug.ts";
import { FsError, hasCode, pathError } from "../../errors.ts";
import { forEachParallel, mapAhead } from "../../parallel.ts";
import type { Excluded } from "../../regex/exclude.ts";
import type { PathChange } from "../../storage/namespace/change-set.ts";
import type { Stage, TransferAccess, WalkedEntry } from "./access.ts";
import { Meter } from "./meter.ts";
import { isLarge, isSmall, LARGE_FILES_AT_ONCE, SMALL_FILES_AT_ONCE } from "./parallel.ts";
import { hasReceipt, receiptsFor } from "./receipts.ts";
import { removals } from "./removals.ts";
import type { SourceEntry, SourceFile, SourceReference } from "./source.ts";
import type { ImportOptions, TransferResult } from "./types.ts";

export type ImportSettings = ImportOptions & { to: string; label: string; excluded?: Excluded };

/** Lays `entries` over the folder `to` as one commit, fetching only what may have changed. */
export async function importEntries(
  workspace: TransferAccess,
  entries: SourceEntry[],
  { to, label, excluded = () => false, ...options }: ImportSettings,
): Promise<TransferResult> {
  const meter = new Meter(entries, options);
  const absolute = (path: string): string => under(to, path);
  let deleted: number | undefined;

  await workspace.stage(label, async (stage) => {
    const present = await presentEntries(workspace, to);
    const removed = options.delete ? removals(present.values(), entries, excluded) : undefined;
    const absent = Array.from(removed?.paths ?? [], (path): PathChange => ({ type: "absent", path }));
    deleted = removed?.files;
    const blocked = entries.find(
      ({ path, type }) => type !== "directory" && present.get(path)?.type === "directory" && !removed?.paths.has(path),
    );
    if (blocked) throw pathError("EISDIR", "import", absolute(blocked.path));

    // A destination that exists stays as it is, also if it is a symlink to a folder.
    const changes: PathChange[] = entries
      .filter((entry) => entry.type === "directory" || entry.type === "symlink")
      .filter(({ path }) => path !== "" || present.size === 0);
    const links = entries
      .filter((entry) => entry.type === "link")
      .map((link) => ({ ...link, from: absolute(link.from) }));
    meter.advance(links.length + changes.filter(({ type }) => type === "symlink").length, 0);
    const files = entries.filter((entry) => entry.type === "file" || entry.type === "reference");
    const { kept = [], changed = [] } = Object.groupBy(files, (file) =>
      isUpToDate(file, present.get(file.path), stage) ? "kept" : "changed",
    );
    const referred = changed.filter((file) => file.type === "reference");
    const fetched = changed.filter((file) => file.type === "file");
    for (const { path, size } of kept) {
      const isLink = present.get(path)?.type === "symlink";
      if (isLink) meter.discount(size);
      meter.advance(1, isLink ? 0 : size);
    }
    for (const { size } of referred) meter.advance(1, size);
    const staged = await upload(fetched, stage, meter);
    await meter.reported();

    const all = [...absent, ...changes, ...referred.map((file) => refer(file, stage)), ...staged.values(), ...links];
    await stage.apply(all.map((change) => ({ ...change, path: absolute(change.path) })));
    if (!fetched.some(({ version }) => version !== undefined)) return;
    const made = await presentEntries(workspace, to).catch(logCaught);
    if (made) await stage.keepReceipts(receiptsFor(fetched, staged, made));
  });
  return deleted === undefined ? meter.result : { ...meter.result, deleted };
}

export function under(to: string, path: string): string {
  return path === "" ? to : `${to.replace(/\/+$/, "")}/${path}`;
}

export async function presentEntries(workspace: TransferAccess, to: string): Promise<Map<string, WalkedEntry>> {
  const walked = await workspace.walk(to).catch((error) => {
    logCaught(error);
    if (hasCode(error, "ENOENT")) return [];
    throw error;
  });
  if (walked[0] && walked[0].type !== "directory") throw pathError("ENOTDIR", "import", to);
  return new Map(walked.map((entry) => [entry.path, entry]));
}

/** Equal times prove nothing: every file of every npm tarball has the same one. */
function isUpToDate(file: SourceFile | SourceReference, entry: WalkedEntry | undefined, stage: Stage): boolean {
  if (!entry) return false;
  if (file.type === "file") return hasReceipt(file, entry, stage);
  const { key, etag } = entry.reference ?? {};
  return key === file.key && etag === file.etag && entry.mtime.getTime() === file.mtime.getTime();
}

export function refer({ path, key, size, etag, mtime }: SourceReference, stage: Stage): PathChange {
  return { type: "file", path, mtime, content: stage.refer({ key, size, etag }) };
}

async function upload(files: SourceFile[], stage: Stage, meter: Meter): Promise<Map<string, PathChange>> {
  const staged = new Map<string, PathChange>();
  // Read in parallel but uploaded in path order, so that neighbours share blocks.
  const smallFiles = mapAhead(files.filter(isSmall), SMALL_FILES_AT_ONCE, async (file) => {
    const { body, ...attributes } = await file.open();
    const chunks: Uint8Array[] = [];
    for await (const chunk of body) chunks.push(chunk);
    return {
      path: file.path,
      ...attributes,
      bytes: chunks.length === 1 ? (chunks[0] as Uint8Array) : Buffer.concat(chunks),
    };
  });
  for await (const { path, mode, mtime, symlink, bytes } of smallFiles) {
    if (symlink) {
      if (!isUtf8(bytes)) throw new FsError("EINVAL", `the target of '${path}' is not UTF-8`);
      staged.set(path, { type: "symlink", path, mtime, target: Buffer.from(bytes).toString() });
      meter.discount(bytes.length);
    } else {
      staged.set(path, { type: "file", path, mode, mtime, content: await stage.upload(bytes) });
    }
    meter.advance(1, symlink ? 0 : bytes.length);
  }

  await forEachParallel(files.filter(isLarge), LARGE_FILES_AT_ONCE, async ({ path, open }) => {
    const { body, mode, mtime } = await open();
    staged.set(path, { type: "file", path, mode, mtime, content: await stage.upload(meter.counted(body)) });
    meter.advance(1, 0);
  });
  return staged;
}
