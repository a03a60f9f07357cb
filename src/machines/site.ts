import type { FsError } from "../errors.ts";
import type { PathRules } from "../supervisor/protocol/checkout/path-rules.ts";
import type { HeldCopies } from "./attach/held-copies.ts";
import type { Ahead, Checkout, PassOptions } from "./checkout/checkout.ts";
import type { Disk } from "./checkout/exchange.ts";
import type { Root } from "./checkout/root.ts";
import type { Listed } from "./journal/journal.ts";
import type { Sandbox } from "./sandbox/sandbox.ts";

/** A checkout is `kept` for the next process unless it is of no use to one. If `detached`, spawned processes run on. */
export type Outcome = "kept" | "removed" | "detached";

export interface Preparation extends PassOptions {
  cwd: string;
  copies: HeldCopies;
  /** A command follows at once. `alone` if no other is running. */
  command?: "alone" | "beside";
}

export interface Prepared {
  sandbox: Sandbox;
  ahead?: Ahead;
  /** What the command's stderr is to begin with. */
  notice?(): FsError | undefined;
}

/** Where a session's checkout lies and its sandbox runs: on this host, or on a remote machine. */
export interface Site {
  /** Tells this run of its machine from others. */
  readonly boot: string;
  readonly rules: PathRules;
  /** It may have died. */
  readonly sandbox: Sandbox | undefined;
  /** Its sandbox has ended by itself, and `stop` is still to clear it away. */
  readonly hasDied: boolean;
  /** It has never had a sandbox. */
  readonly isUnused: boolean;
  /** Where a read-only mount's `/tmp` lies on this host. */
  readonly privateTmp: string | undefined;
  /** Work that was on an earlier machine of this checkout's. */
  readonly loss?: FsError;
  openRoot(): Promise<Root>;
  disk(): Disk;
  /** Keeps these processes running if it can, and stops all others. Resolves to whether it has kept any. */
  inherit(processes: Listed[]): Promise<boolean>;
  /** Gives a sandbox that shows the workspace. */
  prepare(checkout: Checkout, preparation: Preparation): Promise<Prepared>;
  /** Resolves to where they were. */
  undoAttachedWrites(copies: HeldCopies): Promise<string[]>;
  /** Has a remote machine keep the home's records as they are now. The promise need not be waited for. */
  publish?(): Promise<void>;
  /** Resolves once any server could find a process that has just been added to the journal. */
  onSpawned?(id: string): Promise<void>;
  /** Removes a remote machine's logs of processes that the journal no longer has. */
  keepLogs?(): void;
  /** Resolves when every guest process is gone. */
  stop(): Promise<void>;
  /** Ends or lets go of the sandbox. `save` keeps the manifest, and is called when no guest but a spawned one can write. */
  leave(outcome: Outcome, save: () => Promise<void>): Promise<void>;
}
