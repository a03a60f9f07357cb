import { forEachParallel } from "../../../parallel.ts";
import type { ListedObject } from "../../store/object-store.ts";
import { recordName } from "../format/names.ts";
import { encodeRecord } from "../format/record.ts";
import type { WorkspaceStore } from "../workspace-store.ts";

const FENCES_AT_ONCE = 16;

/**
 * A copy puts its source's records into slots that must stay taken, as fences (rule 3). Once nothing needs such a record,
 * this leaves an empty one in its place, so that its names and data go as those of a deleted one do. Only the object that
 * had been `seen` by then is replaced.
 */
export async function emptyFences(
  { objects, root }: WorkspaceStore,
  seqs: number[],
  seen: (seq: number) => Pick<ListedObject, "size" | "etag"> | undefined,
): Promise<void> {
  await forEachParallel(seqs, FENCES_AT_ONCE, async (seq) => {
    const key = root + recordName(seq);
    const empty = await encodeRecord({ kind: "release", id: "fence", seq, tenure: 0, claim: "", time: 0, leaseMs: 0 });
    const here = seen(seq);
    // Any commit is longer.
    if (here && here.size > empty.length) await objects.put(key, empty, { ifMatch: here.etag });
  });
}
