import { FsError } from "../../../errors.ts";
import { sleep } from "../../../runtime.ts";
import { readExistingHead } from "../format/head.ts";
import { recordName } from "../format/names.ts";
import type { LogRecord } from "../format/record.ts";
import { fetchFrame } from "../replay/tail.ts";
import type { WorkspaceStore } from "../workspace-store.ts";

export type Outcome =
  | { name: "stored"; etag?: string }
  /** Another's record took the slot, and ours never stood there. */
  | { name: "taken" }
  /** Another's record is there, but ours may have been before it, and been collected. */
  | { name: "unknown" };

const VANISHED_TRIES = 8;

/** Puts a record in its slot (rule 1). `resent` says that these bytes have been sent before without an answer. */
export async function putRecord(
  store: WorkspaceStore,
  record: LogRecord,
  bytes: Uint8Array,
  resent: boolean,
): Promise<Outcome> {
  const key = store.root + recordName(record.seq);
  let unanswered = resent;
  for (let tries = 1; tries <= VANISHED_TRIES; tries++) {
    const result = await store.objects.put(key, bytes, { ifAbsent: true });
    if (result.stored) return { name: "stored", etag: result.etag };
    unanswered ||= result.resent ?? false;

    // Rule 5. A 404 proves nothing, so the same bytes go again.
    const found = await fetchFrame(store, record.seq);
    if (found?.record.id === record.id) return { name: "stored" };
    if (found) {
      const proven = !unanswered || (await readExistingHead(store)).floor < record.seq;
      return { name: proven ? "taken" : "unknown" };
    }
    await sleep(store.runtime, 10 * tries);
  }
  throw new FsError("EIO", `the store refuses to create '${key}' and yet does not have it`);
}
