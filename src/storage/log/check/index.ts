import { isDeepStrictEqual } from "node:util";
import pLimit from "p-limit";
import { FsError, WorkspaceGone } from "../../../errors.ts";
import type { Block } from "../../blocks/block.ts";
import { audit } from "../../namespace/audit.ts";
import { type Checkpoint, endOfLog, type Head, isSameLog, newest, readExistingHead, readHead } from "../format/head.ts";
import { recordName } from "../format/names.ts";
import type { StoredRecord } from "../format/record.ts";
import { openCheckpoint, openImage } from "../replay/images.ts";
import { lineage, type Replica } from "../replay/replica.ts";
import { fetchFrame, listRecords } from "../replay/tail.ts";
import type { WorkspaceStore } from "../workspace-store.ts";
import { DataCheck } from "./data.ts";
import { Findings } from "./findings.ts";
import { checkMarkers } from "./markers.ts";
import { checkReferences } from "./references.ts";

const TRIES = 8;
const RECORDS_AT_ONCE = 64;
const PARALLEL_RECORDS_DATA = 8;

/** What is wrong with the workspace in the store. `known` is what the mount has seen of it. */
export async function check(
  cached: WorkspaceStore,
  known: Replica,
): Promise<{ problems: string[]; damaged: Pick<Block, "scope" | "key">[] }> {
  const store = cached.uncached();
  let before: string[] = [];
  for (let tries = 0; tries < TRIES; tries++) {
    const findings = new Findings();
    const data = new DataCheck(store.reader);
    const head = await findings.note(() => readExistingHead(store));
    if (head && (head.destroyed || head.workspace !== known.head.workspace)) throw new WorkspaceGone(store.description);
    if (head) await inspect({ store, head, findings, data }, isSameLog(head, known.head) ? known : undefined);
    const problems = [...findings.problems, ...data.problems];
    const result = { problems, damaged: data.damaged };
    // What a collector removed meanwhile is no damage: it changes the head, and is not missed a second time.
    if (!head || problems.length === 0 || isDeepStrictEqual(problems, before)) return result;
    if ((await findings.note(() => readHead(store)))?.etag === head.etag) return result;
    before = problems;
  }
  throw new FsError("ESTALE", `${store.description} kept being collected while it was checked`, { cure: "try again" });
}

interface Inspection {
  store: WorkspaceStore;
  head: Head;
  findings: Findings;
  data: DataCheck;
}

/** The present comes first, so that a damaged file is named where users look for it. */
async function inspect(inspection: Inspection, known: Replica | undefined): Promise<void> {
  const { store, head, findings, data } = inspection;
  const listed = [...(await listRecords(store, head.floor, endOfLog(head))).records.keys()];
  const last = listed.reduce(
    (a, b) => Math.max(a, b),
    Math.max(newest(head).seq, head.tenure, known?.position.seq ?? 0),
  );

  let snapshots = known?.snapshots() ?? [];
  await withReplica(findings, openCheckpoint(store, head, newest(head)), async (replica) => {
    if (replica) await replay(inspection, replica, newest(head), last);
    if (replica?.position.seq !== last) return known && data.namespace(known.namespace, "");
    snapshots = replica.snapshots();
    await inspectReplica(inspection, replica, "");
    await checkReferences(store, replica.namespace, findings);
  });

  const keySpaces = lineage(store, head);
  for (const [index, checkpoint] of head.checkpoints.entries()) {
    await withReplica(findings, openCheckpoint(store, head, checkpoint), async (replica) => {
      if (replica) await inspectReplica(inspection, replica, ` in revision ${checkpoint.revision}`);
      await replay(inspection, replica, checkpoint, head.checkpoints[index + 1]?.seq ?? last, (records) =>
        pLimit(PARALLEL_RECORDS_DATA).map(records, (record) => data.record(record, keySpaces)),
      );
    });
  }
  for (const { name, image } of snapshots) {
    const where = ` in snapshot '${name}'`;
    const look = (replica?: Replica): Promise<void> | undefined =>
      replica && inspectReplica(inspection, replica, where);
    await withReplica(findings, openImage(store, head, image), look, `; it affects every file${where}`);
  }
  await checkMarkers(store, head, findings);
}

async function withReplica(
  findings: Findings,
  opening: Promise<Replica>,
  work: (replica: Replica | undefined) => Promise<void> | undefined,
  context?: string,
): Promise<void> {
  const replica = await findings.note(() => opening, context);
  try {
    await work(replica);
  } finally {
    replica?.release();
  }
}

function inspectReplica({ findings, data }: Inspection, { namespace }: Replica, where: string): Promise<void> {
  for (const fault of audit(namespace)) findings.add(`the namespace${where} has ${fault}`);
  return data.namespace(namespace, where);
}

/** Reads the records after `from` up to `last`, and applies them as far as they go. */
async function replay(
  { store, findings }: Inspection,
  replica: Replica | undefined,
  from: Checkpoint,
  last: number,
  onRecords?: (records: StoredRecord[]) => Promise<unknown>,
): Promise<void> {
  const read = async (seq: number): Promise<StoredRecord | undefined> => {
    const stored = await fetchFrame(store, seq);
    if (!stored) findings.add(`the object '${store.root}${recordName(seq)}' is missing from the log`);
    return stored;
  };
  for (let first = from.seq + 1; first <= last; first += RECORDS_AT_ONCE) {
    const seqs = Array.from({ length: Math.min(RECORDS_AT_ONCE, last - first + 1) }, (_, index) => first + index);
    const page = await Promise.all(seqs.map((seq) => findings.note(() => read(seq))));
    const records = page.filter((stored) => stored !== undefined);
    // A stray key far ahead must not make us name every slot before it.
    if (records.length === 0) return;
    for (const stored of records) {
      if (replica?.position.seq === stored.record.seq - 1) await findings.note(() => replica.replay(stored));
    }
    await onRecords?.(records);
  }
}
