import pLimit from "p-limit";
import { damaged, FsError } from "../../errors.ts";
import { recordName } from "../../storage/log/format/names.ts";
import type { CommitBody, Label, LogRecord, Tags } from "../../storage/log/format/record.ts";
import { closedError, type Log } from "../../storage/log/log.ts";
import { fetchFrame } from "../../storage/log/replay/tail.ts";

const PARALLEL_RECORDS = 32;
const PAGE = 128;

type CommitRecord = LogRecord & CommitBody;

/**
 * The retained commits below `before`, newest first, but for those whose filter `mayMatch` turns down, and some that lack `tags`.
 * `wanted` says how
 * many more the caller expects to need. It reads further ahead each time that this proves too few.
 */
export async function* commitRecords(
  log: Log,
  before: number,
  mayMatch: (filter: Uint8Array) => boolean,
  wanted: () => number = () => PAGE,
  tags: Tags = {},
): AsyncGenerator<{ revision: number; time: number; record: CommitRecord | undefined }> {
  const { workspace } = log.present.head;
  const parallel = pLimit(PARALLEL_RECORDS);
  for (let below = Math.min(before, log.present.position.revision + 1), least = 1; ; ) {
    if (log.isClosed) throw closedError();
    if (log.present.head.workspace !== workspace) throw new FsError("ESTALE", "the workspace has been destroyed");
    const page = log.present.commits(below, PAGE, tags);
    const candidates = page.filter(({ filter }) => !filter || mayMatch(filter));
    const rows = candidates.slice(0, Math.max(least, wanted()));
    const last = (rows.length < candidates.length ? rows : page).at(-1);
    if (!last) return;
    below = last.revision;
    if (rows.length > 0) least = Math.min(2 * least, PARALLEL_RECORDS);
    yield* await parallel.map(rows, async ({ revision, time }) => ({
      revision,
      time,
      record: await readCommit(log, revision),
    }));
  }
}

export interface Authorship {
  revision: number;
  claim: string;
  labels: Label[];
  renames: [from: string, to: string][];
}

/** Who made each commit after `after`. Undefined if some have been collected, unless the `retained` will do. */
export async function commitsAfter(log: Log, after: number, which?: "retained"): Promise<Authorship[] | undefined> {
  const latest = log.present.position.revision;
  if (latest <= after) return [];
  const commits: Authorship[] = [];
  const left = (): number => (commits.at(-1)?.revision ?? latest) - after;
  for await (const { revision, record } of commitRecords(log, Infinity, () => true, left)) {
    if (revision <= after) break;
    if (!record) continue;
    const renames = record.operations.flatMap((operation): Authorship["renames"] =>
      operation.op === "rename" ? [[operation.from, operation.path]] : [],
    );
    commits.push({ revision, claim: record.claim, labels: record.labels, renames });
  }
  return which || log.present.position.horizon <= after ? commits : undefined;
}

export function hasTags(label: Pick<Label, "tags">, tags: Tags): boolean {
  return Object.entries(tags).every(([name, value]) => label.tags?.[name] === value);
}

/** The oldest retained revision can be opened, but what made it has been collected: it has no record to read. */
export async function readCommit(log: Log, revision: number): Promise<CommitRecord | undefined> {
  const isCollected = (): boolean => revision <= log.present.position.horizon;
  if (isCollected()) return undefined;
  const record = (await fetchFrame(log.store, revision))?.record;
  if (record?.kind === "commit") return record;
  await log.catchUp();
  if (isCollected() || !log.present.retains(revision)) return undefined;
  throw damaged(log.store.root + recordName(revision), "is missing from the log");
}
