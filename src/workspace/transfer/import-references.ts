import type { PathChange } from "../../storage/namespace/change-set.ts";
import type { Stage, TransferAccess } from "./access.ts";
import { allEntries, type EntryPage } from "./bucket-listing.ts";
import { type ImportSettings, importEntries, presentEntries, refer, under } from "./import-entries.ts";
import { Meter } from "./meter.ts";
import type { SourceEntry } from "./source.ts";
import type { TransferResult } from "./types.ts";

/** A long listing into an empty folder makes its files while it waits for each next page. It is one commit all the same. */
export async function importReferences(
  workspace: TransferAccess,
  listing: AsyncGenerator<EntryPage>,
  settings: ImportSettings,
): Promise<TransferResult> {
  const first: EntryPage = (await listing.next()).value;
  const present = first.more ? await presentEntries(workspace, settings.to) : undefined;
  if (!present || present.size > 1)
    return importEntries(workspace, first.entries.concat(await allEntries(listing)), settings);

  let result: TransferResult = { files: 0, bytes: 0 };
  async function* changes(stage: Stage): AsyncGenerator<PathChange[]> {
    const toChange = (entry: SourceEntry): PathChange => ({
      ...(entry.type === "reference" ? refer(entry, stage) : { type: "directory" }),
      path: under(settings.to, entry.path),
    });
    const all = [first.entries];
    // A destination that exists stays as it is, also if it is a symlink to a folder.
    yield first.entries.filter(({ path }) => path !== "" || present?.size === 0).map(toChange);
    for await (const { entries } of listing) {
      all.push(entries);
      yield entries.map(toChange);
    }
    const files = all.flat().filter((entry) => entry.type === "reference");
    const meter = new Meter(files, settings);
    for (const { size } of files) meter.advance(1, size);
    await meter.reported();
    result = meter.result;
  }
  await workspace.stage(settings.label, (stage) => stage.applyArriving(changes(stage)));
  return settings.delete ? { ...result, deleted: 0 } : result;
}
