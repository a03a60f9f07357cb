import { isUtf8 } from "node:buffer";
import { logCaught } from "../../debug.ts";
import { FsError, hasCode, pathError } from "../../errors.ts";
import { forEachParallel, mapAhead } from "../../parallel.ts";
import { sameBytes } from "../../storage/blocks/same-bytes.ts";
import type { PathChange } from "../../storage/namespace/change-set.ts";
import type { Stage, TransferAccess, WalkedEntry } from "./access.ts";
import type { Excluded } from "./exclude.ts";
import { Meter } from "./meter.ts";
import { isLarge, isSmall, LARGE_FILES_AT_ONCE, SMALL_FILES_AT_ONCE } from "./parallel.ts";
import { removals } from "./removals.ts";
import type { SourceEntry, SourceFile } from "./source.ts";
import type { ImportOptions, TransferResult } from "./types.ts";

/** Lays `entries` over the folder `to` as one commit, uploading only the files whose bytes differ. */
export async function importEntries(
  workspace: TransferAccess,
  entries: SourceEntry[],
  { to, label, excluded = () => false, ...options }: ImportOptions & { to: string; label: string; excluded?: Excluded },
): Promise<TransferResult> {
  const meter = new Meter(entries, options);
  const absolute = (path: string): string => (path === "" ? to : `${to.replace(/\/+$/, "")}/${path}`);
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
    const files = entries.filter((entry) => entry.type === "file");
    const staged = await uploadChanged(files, present, stage.upload, meter);
    await meter.reported();

    for (;;) {
      try {
        return await stage.apply(
          [...absent, ...changes, ...staged.values(), ...links].map((change) => ({
            ...change,
            path: absolute(change.path),
          })),
        );
      } catch (error) {
        logCaught(error);
        // A file that was found unchanged has been overwritten or removed since, so its bytes go up after all.
        const isGone = (change?: PathChange): boolean =>
          change?.type === "file" &&
          change.content === present.get(change.path)?.content &&
          !stage.holds(change.content);
        const gone = hasCode(error, "ESTALE") ? files.filter(({ path }) => isGone(staged.get(path))) : [];
        if (gone.length === 0) throw error;
        const uncounted = new Meter(gone, { signal: options.signal });
        for (const [path, change] of await uploadChanged(gone, new Map(), stage.upload, uncounted))
          staged.set(path, change);
      }
    }
  });
  return deleted === undefined ? meter.result : { ...meter.result, deleted };
}

async function presentEntries(workspace: TransferAccess, to: string): Promise<Map<string, WalkedEntry>> {
  const walked = await workspace.walk(to).catch((error) => {
    logCaught(error);
    if (hasCode(error, "ENOENT")) return [];
    throw error;
  });
  if (walked[0] && walked[0].type !== "directory") throw pathError("ENOTDIR", "import", to);
  return new Map(walked.map((entry) => [entry.path, entry]));
}

async function uploadChanged(
  files: SourceFile[],
  present: Map<string, WalkedEntry>,
  upload: Stage["upload"],
  meter: Meter,
): Promise<Map<string, PathChange>> {
  const staged = new Map<string, PathChange>();
  // Equal times prove nothing: every file of every npm tarball has the same one.
  const candidate = ({ path, size }: SourceFile): WalkedEntry | undefined => {
    const entry = present.get(path);
    return entry?.type === "file" && entry.size === size ? entry : undefined;
  };

  // Read in parallel but uploaded in path order, so that neighbours share blocks.
  const smallFiles = mapAhead(files.filter(isSmall), SMALL_FILES_AT_ONCE, async (file) => {
    const { body, ...attributes } = await file.open();
    const chunks: Uint8Array[] = [];
    for await (const chunk of body) chunks.push(chunk);
    const old = candidate(file);
    const unchanged = old !== undefined && (await sameBytes(chunks, old.read()));
    return {
      path: file.path,
      ...attributes,
      bytes: chunks.length === 1 ? (chunks[0] as Uint8Array) : Buffer.concat(chunks),
      unchanged: unchanged ? old.content : undefined,
    };
  });
  for await (const { path, mode, mtime, symlink, bytes, unchanged } of smallFiles) {
    if (symlink) {
      if (!isUtf8(bytes)) throw new FsError("EINVAL", `the target of '${path}' is not UTF-8`);
      staged.set(path, { type: "symlink", path, mtime, target: Buffer.from(bytes).toString() });
      meter.discount(bytes.length);
    } else {
      staged.set(path, { type: "file", path, mode, mtime, content: unchanged ?? (await upload(bytes)) });
    }
    meter.advance(1, symlink ? 0 : bytes.length);
  }

  await forEachParallel(files.filter(isLarge), LARGE_FILES_AT_ONCE, async (file) => {
    const count = meter.counter();
    const { body, mode, mtime } = await file.open();
    const old = candidate(file);
    const unchanged = old !== undefined && (await sameBytes(count(body), old.read()));
    const content = unchanged ? old.content : await upload(count(old ? (await file.open()).body : body));
    staged.set(file.path, { type: "file", path: file.path, mode, mtime, content });
    meter.advance(1, 0);
  });
  return staged;
}
