import { basename } from "node:path/posix";
import { FsError, pathError } from "../../errors.ts";
import type { Excluded } from "../../regex/exclude.ts";
import { FOLDER } from "../../storage/log/format/names.ts";
import type { TransferAccess, WalkedEntry } from "./access.ts";
import { asReference, listBucket } from "./bucket-listing.ts";
import { hostError, refuseAll } from "./failures.ts";
import { scanFolder } from "./folder-source.ts";
import { writeFolder } from "./folder-target.ts";
import { importEntries } from "./import-entries.ts";
import { importReferences } from "./import-references.ts";
import { Meter } from "./meter.ts";
import { checkOptions, checkPlace } from "./options.ts";
import type { ExportOptions, ImportOptions, Place, TransferResult } from "./types.ts";

export type { ExportOptions, ImportOptions, Place, TransferProgress, TransferResult } from "./types.ts";

export async function importFrom(
  workspace: TransferAccess,
  source: Place,
  options: ImportOptions = {},
): Promise<TransferResult> {
  const place = checkPlace(source);
  const { path: to, excluded } = checkOptions("to", options);
  if (workspace.readonly) throw pathError("EROFS", "import", to);

  if ("directory" in place) {
    if (options.reference) {
      const cure = "import it without reference";
      throw new FsError("EINVAL", "only objects of the workspace's own bucket can be referenced, not a folder", {
        cure,
      });
    }
    const entries = await scanFolder(place.directory, excluded, options.signal).catch(rethrowFromHost);
    return importEntries(workspace, entries, { ...options, to, excluded, label: `import ${place.directory}` });
  }
  // Loaded here, so that a program that has only folders never pays for the SDK.
  const { refuseUnlessOwn, withPlainBucket } = await import("./bucket-access.ts");
  const own = await workspace.ownStore();
  const { signal } = options;
  const settings = { ...options, to, excluded, label: `import s3://${place.bucket}/${place.prefix}` };
  if (options.reference) {
    await refuseUnlessOwn(own, place);
    const listing = listBucket({ ...place, store: own.objects }, { excluded, signal }, asReference);
    return importReferences(workspace, listing, settings);
  }
  const { scanBucket } = await import("./bucket-source.ts");
  return withPlainBucket(own, place, async (bucket) =>
    importEntries(workspace, await scanBucket(bucket, excluded, signal), settings),
  );
}

export async function exportTo(
  workspace: TransferAccess,
  target: Place,
  options: ExportOptions = {},
): Promise<TransferResult> {
  const place = checkPlace(target);
  const { path: from, excluded } = checkOptions("from", options);
  const entries = selected(await workspace.walk(from), from, excluded);
  const meter = new Meter(entries, options);

  if ("directory" in place) {
    await writeFolder(place.directory, entries, workspace.readAll, meter).catch(rethrowFromHost);
  } else {
    const [{ withPlainBucket }, { writeBucket }] = await Promise.all([
      import("./bucket-access.ts"),
      import("./bucket-target.ts"),
    ]);
    const own = await workspace.ownStore();
    await withPlainBucket(own, place, (bucket) => writeBucket(bucket, own, entries, meter, options.signal));
  }
  await meter.reported();
  return meter.result;
}

function selected(walked: WalkedEntry[], from: string, excluded: Excluded): WalkedEntry[] {
  const [top] = walked;
  const entries = top?.type === "file" ? [{ ...top, path: basename(from), read: () => top.read() }] : walked;
  const dropped = new Set<string>();
  const reserved: string[] = [];
  const kept = entries.filter(({ path, type }) => {
    if (path === "") return true;
    const parent = path.slice(0, Math.max(0, path.lastIndexOf("/")));
    if (!dropped.has(parent) && !excluded(path, type === "directory")) {
      // Written out, it could overwrite a real workspace, or pose as one. Some disks ignore letter case.
      if (basename(path).normalize("NFKC").toLowerCase() !== FOLDER) return true;
      reserved.push(`'${path}'`);
    }
    dropped.add(path);
    return false;
  });
  refuseAll(`nothing was exported, because the name ${FOLDER} is kept for workspaces; exclude or rename`, reserved);
  return kept;
}

function rethrowFromHost(error: unknown): never {
  throw hostError(error);
}
