import type { Idle } from "./format/record.ts";
import type { NamedPolicy } from "./named-policy.ts";
import type { Position } from "./replay/replica.ts";
import type { WorkspaceStore } from "./workspace-store.ts";

export interface ForkSource {
  prefix: string;
  snapshot: string;
}

export interface LogSettings {
  /** Shown to other writers. */
  name: string;
  readonly: boolean;
  /** A revision or snapshot to show instead of the present. */
  at: number | string | undefined;
  /** What a new or destroyed workspace is a fork of. */
  from: ForkSource | undefined;
  /** For a `destroy`, a prune or a copy, whose claims store no policy: the key of a workspace that remembers none. */
  kmsKeyId?: string | undefined;
  leaseMs: number;
  leaseWaitMs: number;
  /** Set by a prune, for its claim. */
  idle?: Idle;
}

/** What the log needs of whoever opens it. */
export interface Connection {
  readonly store: WorkspaceStore;
  /** Asked at each use, since limits may change while the log is open. */
  settings(): LogSettings;
  /** Goes into the next claim. */
  readonly named: NamedPolicy;
  /** Names this process, for a successor on the same cache folder. */
  instance(): string;
  /** The claims that this manager has made, as far as it remembers. */
  readonly ownClaims: { set(claim: string, made: true): void; has(claim: string): boolean };
  /** Told of each claim that may stand in the log although nobody will write under it. */
  onAbandoned(claim: string): void;
  /** Whether the lease's holder is known to be gone, whatever its lease says. */
  isGone(holder: Position): boolean;
  close(): void;
}
