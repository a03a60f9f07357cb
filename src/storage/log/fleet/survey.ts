import { logCaught } from "../../../debug.ts";
import { hasCode } from "../../../errors.ts";
import { pages } from "../../store/list-all.ts";
import { type Head, readHead } from "../format/head.ts";
import { checkpointOfMarker, FOLDER, seqOfRecord, tenureOfObject, USE_TRACE } from "../format/names.ts";
import type { WorkspaceStore } from "../workspace-store.ts";
import { type Activity, activityAt, PRUNER } from "./activity.ts";

/** What the keys and the head tell of one workspace, which may be a destroyed one. */
export interface Surveyed extends Activity {
  prefix: string;
  storedBytes: number;
  /** When a mount that only read last left a trace. */
  lastRead?: Date | undefined;
  /** The store's time when it was listed. */
  now: Date;
  /** That of the last record, or 0. */
  seq: number;
  markers: number;
  /** Whether it has been destroyed, and some of it is still there. */
  hasRemains: boolean;
  head?: Head;
  /** Why there is no `head`. */
  failure?: unknown;
}

interface Keys extends Pick<Surveyed, "prefix" | "storedBytes" | "now" | "markers" | "lastRead"> {
  headWritten?: Date;
  last?: { seq: number; written: Date; isLone: boolean };
  seqs: number[];
  hasData: boolean;
}

/** A small record that follows a silence may be a prune's claim. */
const CLAIM_BYTES = 512;
const SILENCE_MS = 1000;
const HEADS_AT_ONCE = 32;

/** The workspaces at and under the prefix of `place`, in the order of their keys. It keeps nothing of those it has passed. */
export async function* survey(place: WorkspaceStore): AsyncGenerator<Surveyed> {
  const ahead: Promise<Surveyed | undefined>[] = [];
  async function* yieldAllBut(count: number): AsyncGenerator<Surveyed> {
    while (ahead.length > count) {
      const found = await ahead.shift();
      if (found) yield found;
    }
  }
  try {
    for await (const keys of keysByWorkspace(place)) {
      if (keys.headWritten) ahead.push(describe(place.at(keys.prefix), keys));
      yield* yieldAllBut(HEADS_AT_ONCE);
    }
    yield* yieldAllBut(0);
  } finally {
    await Promise.all(ahead);
  }
}

/** No prefix has the segment `.s3cfs`, so the keys of one workspace are listed one after another. */
async function* keysByWorkspace(place: WorkspaceStore): AsyncGenerator<Keys> {
  let keys: Keys | undefined;
  for await (const { objects, now } of pages(place.objects, place.prefix && `${place.prefix}/`)) {
    for (const { key, size, modified } of objects) {
      const at = `/${key}`.indexOf(`/${FOLDER}/`);
      const prefix = key.slice(0, Math.max(0, at - 1));
      if (at < 0 || (at > 0 && prefix === "")) continue;
      if (keys?.prefix !== prefix) {
        if (keys) yield keys;
        keys = { prefix, storedBytes: 0, now, markers: 0, seqs: [], hasData: false };
      }
      const name = key.slice(at + FOLDER.length + 1);
      const seq = seqOfRecord(name);
      keys.storedBytes += size;
      keys.now = now;
      if (name === "head") keys.headWritten = modified;
      else if (name === USE_TRACE) keys.lastRead = modified;
      else if (checkpointOfMarker(name)) keys.markers++;
      else if (seq === undefined) keys.hasData ||= tenureOfObject(name) !== undefined;
      else {
        keys.seqs.push(seq);
        const silenceMs = modified.getTime() - (keys.last?.written.getTime() ?? 0);
        keys.last = { seq, written: modified, isLone: size < CLAIM_BYTES && silenceMs >= SILENCE_MS };
      }
    }
  }
  if (keys) yield keys;
}

/** Never rejects, so that one workspace that cannot be read does not hide the others. */
async function describe(store: WorkspaceStore, keys: Keys): Promise<Surveyed | undefined> {
  const { prefix, storedBytes, now, markers, seqs, hasData, last, lastRead } = keys;
  const [seq, lastWrite] = [last?.seq ?? 0, (last?.written ?? keys.headWritten) as Date];
  const listed = { prefix, storedBytes, now, markers, seq, lastWrite, lastRead, destroyed: false, hasRemains: false };
  try {
    const head = await readHead(store);
    if (!head) return undefined;
    if (head.destroyed) {
      const hasRecords = seqs.some((one) => one < head.floor && !head.fences.includes(one));
      return { ...listed, head, destroyed: true, hasRemains: hasData || hasRecords || head.unmark.length > 0 };
    }
    // The head names a prune one round trip after its claim.
    if (head.writer !== PRUNER && !(last?.isLone && seq > head.tenure)) return { ...listed, head };
    const activity = await activityAt(store, seq, lastWrite);
    return { ...listed, ...activity, head, hasRemains: activity.destroyed };
  } catch (failure) {
    logCaught(failure);
    return { ...listed, failure };
  }
}

export interface ListedWorkspace {
  prefix: string;
  /** When a writer last used it, on the store's clock. Taking or keeping the lease counts; reading does not. */
  lastWrite: Date;
  /** When a read-write mount last read it, to within a day. Absent unless that was after `lastWrite`. */
  lastRead?: Date;
  /** History included. What a fork shares with its parent counts for the parent. */
  storedBytes: number;
  /** The parent's prefix. */
  forkOf?: string;
}

/** One that is damaged, or of a later format, is still there and still costs. */
export async function* listWorkspaces(place: WorkspaceStore): AsyncGenerator<ListedWorkspace> {
  for await (const { prefix, lastWrite, lastRead, storedBytes, destroyed, head, failure } of survey(place)) {
    if (failure && !hasCode(failure, "EBADMSG", "ENOTSUP")) throw failure;
    const forkOf = head?.fork?.ancestors.at(-1)?.prefix;
    if (!destroyed)
      yield {
        prefix,
        lastWrite,
        ...ifLater(lastRead, lastWrite),
        storedBytes,
        ...(forkOf === undefined ? {} : { forkOf }),
      };
  }
}

export function ifLater(lastRead: Date | undefined, lastWrite: Date): { lastRead?: Date } {
  return lastRead && lastRead > lastWrite ? { lastRead } : {};
}
