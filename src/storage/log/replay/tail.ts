import pLimit from "p-limit";
import { logCaught } from "../../../debug.ts";
import { damaged } from "../../../errors.ts";
import { KiB, MiB } from "../../../limits.ts";
import { blockAt, isIntact, type KeySpace } from "../../blocks/block.ts";
import { pages } from "../../store/list-all.ts";
import type { ListedObject } from "../../store/object-store.ts";
import { frameLength } from "../format/frame.ts";
import { recordName, seqOfRecord } from "../format/names.ts";
import { decodeRecord, type StoredRecord } from "../format/record.ts";
import type { WorkspaceStore } from "../workspace-store.ts";

const PARALLEL_RECORDS = 128;
const PARALLEL_LARGE_RECORDS = 8;
const FIRST_GUESS_BYTES = 64 * KiB;

export interface Listing {
  records: Map<number, ListedObject>;
  /** The store's time. */
  now: Date;
}

export interface FetchedRecord extends StoredRecord {
  /** Whether it is the very object that the listing showed. */
  asListed: boolean;
}

/** The records from `first` to `last`, as far as they exist. */
export async function listRecords(store: WorkspaceStore, first: number, last = Infinity): Promise<Listing> {
  const listing: Listing = { records: new Map(), now: new Date(0) };
  const after = first > 0 ? store.root + recordName(first - 1) : undefined;
  for await (const { objects, now } of pages(store.objects, `${store.root}log/`, { after })) {
    listing.now = now;
    for (const object of objects) {
      const seq = seqOfRecord(object.key.slice(store.root.length)) ?? 0;
      if (seq > 0 && seq <= last) listing.records.set(seq, object);
      if (seq >= last) return listing;
    }
  }
  return listing;
}

/** Reads the records after `position` up to `last`. What a listing misses while it races a writer is asked for too. */
export async function fetchRecords(
  store: WorkspaceStore,
  keySpace: KeySpace,
  listing: Listing,
  position: number,
  last: number,
): Promise<FetchedRecord[]> {
  const small = pLimit(PARALLEL_RECORDS);
  const large = pLimit(PARALLEL_LARGE_RECORDS);
  const fetches: Promise<FetchedRecord>[] = [];
  try {
    for (let seq = position + 1; seq <= last; seq++) {
      const listed = listing.records.get(seq);
      const fetched = (listed && listed.size > MiB ? large : small)(() => fetchRecord(store, keySpace, seq, listed));
      fetched.catch(logCaught);
      fetches.push(fetched);
      // A gap ends the replay here, however far off the next key lies.
      if (!listed) await fetched;
    }
    return await Promise.all(fetches);
  } finally {
    small.clearQueue();
    large.clearQueue();
  }
}

/** Reads a record without its inline data. */
export async function fetchFrame(store: WorkspaceStore, seq: number): Promise<StoredRecord | undefined> {
  const key = store.root + recordName(seq);
  let object = await store.objects.get(key, { range: { start: 0, end: FIRST_GUESS_BYTES - 1 } });
  if (object && object.body.length === FIRST_GUESS_BYTES && frameLength(object.body) > FIRST_GUESS_BYTES) {
    object = await store.objects.get(key, { range: { start: 0, end: frameLength(object.body) - 1 } });
  }
  return object && decodeRecord(key, seq, object.body);
}

/** The ETag is part of the name, so the cache never answers for a record that the store no longer holds. */
export function cacheRecord(
  store: WorkspaceStore,
  keySpace: KeySpace,
  seq: number,
  etag: string,
  frame: Uint8Array,
): void {
  store.cache.save(keySpace.scope, `${recordName(seq)} ${etag}`, frame);
}

async function fetchRecord(
  store: WorkspaceStore,
  keySpace: KeySpace,
  seq: number,
  listed?: ListedObject,
): Promise<FetchedRecord> {
  const name = recordName(seq);
  const key = store.root + name;
  const cached = listed && (await store.cache.load(keySpace.scope, `${name} ${listed.etag}`));
  if (cached) return { ...decodeRecord(key, seq, cached), asListed: true };

  const object = await store.objects.get(key);
  if (!object) throw damaged(key, "is missing from the log");
  const stored = decodeRecord(key, seq, object.body);
  const { record, frameBytes } = stored;
  store.noteRecord(record);
  cacheRecord(store, keySpace, seq, object.etag, new Uint8Array(object.body.subarray(0, frameBytes)));
  for (const span of record.kind === "commit" ? record.inline : []) {
    const block = blockAt(keySpace, name, { ...span, offset: frameBytes + span.offset });
    const bytes = object.body.subarray(block.offset, block.offset + block.stored);
    // A damaged block fails the reads that need it, and leaves the other files alone.
    if (!isIntact(block, bytes)) continue;
    store.cache.keepOnDisk(block, bytes);
    store.cache.keepInMemory(block, bytes, false);
  }
  return { ...stored, asListed: object.etag.replaceAll('"', "") === listed?.etag.replaceAll('"', "") };
}
