import pLimit from "p-limit";
import { listMarkers, prefixOfMarker } from "../fork.ts";
import { type Head, readHead } from "../format/head.ts";
import type { WorkspaceStore } from "../workspace-store.ts";
import type { Findings } from "./findings.ts";

const PARALLEL_MARKERS = 32;

/** A fork needs its marker, and each marker here needs its fork. */
export async function checkMarkers(store: WorkspaceStore, head: Head, findings: Findings): Promise<void> {
  if (head.fork && (await prefixOfMarker(store, { key: head.fork.marker })) !== store.prefix) {
    findings.add(`the marker '${head.fork.marker}' is missing or another's, so this fork's data may be collected`);
  }
  await pLimit(PARALLEL_MARKERS).map(await listMarkers(store), async (marker) => {
    const prefix = await prefixOfMarker(store, marker);
    if (prefix === undefined) {
      if (await store.objects.get(marker.key)) findings.add(`the marker '${marker.key}' cannot be read`);
      return;
    }
    const fork = await findings.note(async () => ({ head: await readHead(store.at(prefix)) }));
    if (!fork || fork.head?.fork?.marker === marker.key) return;
    findings.add(
      `the marker '${marker.key}' keeps data for a fork at '${prefix}' that does not exist; ` +
        "unless that fork is being created right now, delete that object from the store",
    );
  });
}
