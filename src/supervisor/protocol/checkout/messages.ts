import { hashOf } from "../../../chunker.ts";
import { DEFAULT_TUNING } from "../../../limits.ts";
import type { OpenFile } from "../../guests.ts";
import type { Extent } from "./manifest.ts";
import type { RuleSource } from "./path-rules.ts";
import type { Row } from "./rows.ts";
import type { InodeType } from "./stamp.ts";

// The requests about a checkout, whose channels carry records (records.ts). One runs at a time, but for `read`.
//
//   request   the server sends                  the supervisor answers
//   load      the rules, then every row
//   edit      rows
//   discard   a `DiscardRequest`                notes and rows
//   imply     an `ImplyRequest`                 rows
//   rename    a `RenameRequest`                 notes and rows
//   update    an `UpdateRequest`, then steps    wants, each answered with contents; then notes and rows
//   arrived   an `ArrivedRequest`               notes and rows
//   dirt      a `DirtRequest`                   notes
//   scan      a `ScanRequest`                   a `ScanStart`, changes, a `ScanEnd`; it lasts until the server closes it
//   recall    a `RecallRequest`                 whether its own copy of the manifest is that one
//   shut      a `Gated`                         (the gate's command will not run)
//   read      hashes, during a scan             the bytes of each, or null
//
// Rows also precede an error, since the disk has changed that far.
//
// To a remote machine, `discard`, `update`, `imply`, the command and `scan` are sent at once, and name one gate. `imply`
// opens it for the command, and the command's end lets the scan begin. Dirt or a failure spoils it: the later requests are
// refused, and the command waits until the server has prepared the checkout step by step and sent `imply` with `force`.

export interface Gated {
  gate?: string;
  force?: boolean;
}

export interface RecallRequest {
  rules: RuleSource;
  digest: string;
}

/** `stale` is with all that is under the path, and `stale entry` without. */
export type NoteKind = "delivered" | "conflict" | "dirt" | "stale" | "stale entry";
export interface Note {
  note: NoteKind;
  path: string;
}

export interface DiscardRequest extends Gated {
  depth: "known" | "folders";
  /** Folders that a sandbox may be standing on, and that are emptied and not removed. */
  keep: string[];
}

export interface ImplyRequest extends Gated {
  folders: string[];
  isQuiet: boolean;
}

export interface UpdateRequest extends Gated {
  /** No guest process exists, and none starts during the call. */
  isQuiet: boolean;
  /** It is quiet, and the checkout holds no dirt. */
  isClean: boolean;
}

export interface RenameRequest extends UpdateRequest {
  renames: [from: string, to: string][];
}

/** With `all`, a new folder is given by the files in it. */
export interface DirtRequest {
  depth: "known" | "all";
}

/** Steps that an update may have made already, though the manifest does not say so. Each folder comes before its contents. */
export interface ArrivedRequest {
  steps: StepRecord[];
}

/** What the workspace has at one path. */
export interface Wanted {
  type: InodeType;
  mode: number;
  mtime: number;
  target: string;
  extents: readonly Extent[];
  /** A reference and a chunk of format 1 have none, and are hashed as they are written. */
  hashes: readonly (string | null)[];
  linked: boolean;
}

/** One path of the checkout that must follow the workspace. Without `stored`, it must go. */
export interface StepRecord {
  path: string;
  stored?: Wanted;
  isLocal: boolean;
  /** At most its mode and time differ. */
  keepsContent?: boolean;
  /** An earlier path of the same inode. */
  linkTo?: string;
  /** It only sets a folder's mode and time, after all the others. */
  isFolderFinish?: boolean;
  /** The bytes of each extent in base64, for a small file that would otherwise be asked for. */
  contents?: string[];
}

/**
 * Asks for the contents of these steps, by their places in the request, from extent `from` on. They come in the server's
 * order: a step's number and then its pieces, or `false` in place of a piece if its referenced object has gone.
 */
export interface Want {
  want: number[];
  from: number;
}

export interface ScanRequest extends Gated {
  /** No job is about to start. */
  isAlone: boolean;
  /** Nothing is likely to have changed, so that is looked at first, with no pause. */
  looksFirst: boolean;
  /** Past these the server would refuse the scan, so it ends with `ScanStart`. */
  maxFileBytes: number;
  maxNewEntries: number;
  /** Files whose every chunk must be kept for `read`, since the workspace has lost some that the manifest names. */
  resend: string[];
  /** If the new chunks are few, they are to come with the `ScanEnd`. */
  sendsFew?: boolean;
}

export interface ScanStart {
  /** No guest existed. */
  isQuiet: boolean;
  jobs: string[];
  openFiles: OpenFile[];
  pauseMs: number;
  /** Of what is to come, about. */
  files: number;
  bytes: number;
  /** What has passed the request's bounds. */
  excess?: { fileBytes?: number; newEntries?: number };
}

/** A new chunk has the number `NO_CHUNK`. The flag says that a folder's time is only that of a change to its entries. */
export type ChangeRecord = [row: Row, hasIncidentalTime: boolean];

export const FAULTS = ["name", "target", "path", "size", "unreadable"] as const;
export type Fault = (typeof FAULTS)[number];

export interface ScanEnd {
  /** `path` has `\xff` for a byte that is not UTF-8, and `changed` moves with anything in it. */
  unsupported: { path: string; fault: Fault; changed: string }[];
  /** The unchanged files that have several names, by inode. */
  linked: [ino: string, path: string][];
  /** The folders that have an entry which the manifest will not know, and so must be listed again. */
  incomplete: string[];
  /** In base64, by hash. */
  chunks?: Record<string, string>;
}

/** Up to this much goes with an update or a scan, unasked. */
export const FEW_BYTES: number = 128 * 1024;

/** No chunk that a scan cuts is longer. */
export const CHUNK_BYTES: number = DEFAULT_TUNING.blockBytes;

let holeHash: string | undefined;

/** Whether a chunk is all zeros, as each in a long hole is. Its bytes are never sent to a checkout. */
export function isHole(length: number, hash: string | null | undefined): boolean {
  if (length !== CHUNK_BYTES) return false;
  holeHash ??= hashOf(new Uint8Array(CHUNK_BYTES));
  return hash === holeHash;
}
