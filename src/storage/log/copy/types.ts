import { logCaught } from "../../../debug.ts";
import { FsError, hasCode } from "../../../errors.ts";
import type { Connection } from "../connection.ts";
import { type CopyState, type HeadContent, readHead } from "../format/head.ts";
import type { PolicyChanges } from "../format/policy.ts";
import type { WorkspaceStore } from "../workspace-store.ts";
import type { TargetObjects } from "./target-objects.ts";

export interface CopyOptions {
  signal?: AbortSignal;
  /** The total grows if the source is collected meanwhile, and with what it has from a parent or by reference. */
  onProgress?(progress: { bytes: number; totalBytes: number }): void;
}

export interface CopyResult {
  revision: number;
  /** Whether an earlier copy was there. */
  updated: boolean;
}

export interface Destination {
  connection: Connection;
  /** What its configuration names. The rest is the source's. */
  policy: PolicyChanges;
}

/** The place that a copy goes to (rule 17). Nothing that is put there shows until `finish`. */
export interface Target {
  readonly store: WorkspaceStore;
  readonly objects: TargetObjects;
  /** What an earlier copy has left, with the checksum of each of its images by name. */
  readonly earlier?: { state: CopyState; images: Map<string, number>; fences: number[] };
  put(name: string, body: Uint8Array): Promise<void>;
  /** Keeps writers out. The copy's log must reach the slot that it gives, so that no earlier writer finds its next one free. */
  lock(): Promise<number>;
  checkOwned(): Promise<void>;
  /** Makes the objects `names`, which are all there, the workspace. */
  finish(content: HeadContent, names: Set<string>, revision: number): Promise<void>;
}

export function notEmpty(store: WorkspaceStore, what: string, remedy = "destroy that first"): FsError {
  const cure = `copy to another place, or ${remedy}`;
  return new FsError("EEXIST", `${store.description} is not empty: it already holds ${what}`, { cure });
}

export function overtaken(store: WorkspaceStore): FsError {
  return new FsError("ESTALE", `another copy or writer has taken over ${store.description}`);
}

/** Gives what `work` does, unless its refusal takes for a stranger's what another copy of `source` has put since the target was `seen`. */
export async function unlessOvertaken<T>(
  store: WorkspaceStore,
  source: string,
  seen: HeadContent | undefined,
  work: Promise<T>,
): Promise<T> {
  try {
    return await work;
  } catch (error) {
    logCaught(error);
    const now = hasCode(error, "EEXIST") ? (await readHead(store))?.copy : undefined;
    throw now?.source === source && now.run !== seen?.copy?.run ? overtaken(store) : error;
  }
}

/** A fenced writer deletes its last record if it finds its log replaced, unless that is a fence too. */
export function withPredecessors(fences: number[]): number[] {
  return fences.flatMap((fence) => (fence > 1 ? [fence - 1, fence] : [fence]));
}
