import type { HeadContent } from "../format/head.ts";
import type { Position, Replica } from "../replay/replica.ts";

export interface CopyOptions {
  signal?: AbortSignal;
  /** The total grows if the source is collected meanwhile. */
  onProgress?(progress: { bytes: number; totalBytes: number }): void;
}

/** A workspace that lacks only its head. */
export interface Copied {
  head: HeadContent;
  /** Where its log ends. */
  position: Position;
  /** All of its objects. */
  names: Set<string>;
}

/** Puts a source's objects into a target. After a failure it may be given a later replica, and keeps what it has done. */
export interface Copier {
  copy(replica: Replica): Promise<Copied>;
}
