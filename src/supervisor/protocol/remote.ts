// A remote machine has a disk of its own, and the server has only streams to it. Each stream is one visit: loader.sh
// starts this program, which starts the supervisor if need be, says how that went, and then relays to its socket.
//
// The further requests of such a supervisor. An observer may make those that are marked with a star.
//
// * machine.describe                  ← a Description
//   machine.retire                    it ends, and an ephemeral machine with it
//   machine.hold     boolean          whether the machine has work that is nowhere else
//   machine.reaches  { host, port }   ← whether the address in the variables of those names can be reached, or null
//   machine.limits   OwnLimits        the supervisor is to keep these by itself
// * records.read     RecordsTip       ← the offset at which the copies part, then the bytes from there on
//   records.write    bytes: a RECORDS_WRITE, an offset (6), and what goes there
// * logs.follow      FollowArgs       ← a segment's start, then its bytes, and so on; then { exit }
//   logs.keep        ids              the logs of other ended processes are removed
//   attached.N.…                      the requests of a checkout, for the Nth attached folder, and `root` ← a RootStamp

import type { GuestCgroups } from "../config.ts";
import type { Rlimits } from "./jobs.ts";
import type { Sign } from "./walls.ts";

export const VISIT_VARIABLE = "S3CFS_VISIT";
/** The folder that holds the programs and the checkouts. */
export const BASE_VARIABLE = "S3CFS_BASE";
/** The words that start this program, from its own folder. */
export const START_VARIABLE = "S3CFS_START";
/** Begins each line of the loader's, and the visit's one. What a login prints is skipped. */
export const SAYS = "s3cfs-says ";

export interface Visit {
  /**
   * `create` makes the checkout if there is none, `open` starts a supervisor only for one that is there, and `resume`
   * starts nothing. `end` kills the supervisor that has `prefix`, or else any, with its guests. `destroy` also removes all.
   */
  purpose: "create" | "open" | "resume" | "end" | "destroy";
  /** Of the checkout. */
  name: string;
  /** Otherwise the machine is the workspace's alone, and its `/` is the checkout. */
  isShared: boolean;
  text: boolean;
  version: string;
  prefix?: string;
  /** The folders that are to be the workspace's, on a machine that is not shared. */
  folders: string[];
  /** The places of attached folders. */
  attached: string[];
  /** Descriptors that the visit has inherited. */
  cgroups?: GuestCgroups;
  /** The machine ends by itself at the time in `KEEP_FILE`, and its disk with it. */
  isEphemeral?: boolean;
}

/** After `SAYS`, as JSON. `ready` has the supervisor's prefix, and `leaving` is worth another try. */
export type Arrival = { ready: string } | "absent" | "leaving" | "done" | { reason: string; cure?: string };

/** In the base folder. Seconds since 1970; a second line marks a machine that has been retired. */
export const KEEP_FILE = "keep-until";

/** The status of a checkout's root, as a row has it. */
export type RootStamp = [ino: string, ctimeNs: string, mtimeNs: string, size: number, mode: number];

/** What of a machine's `/` is not simply the workspace's. See `RuleSource`. */
export interface Claim {
  reserved: string[];
  fixed: string[];
  sealed: string[];
}

export interface Description {
  prefix: string;
  /** Changes when the checkout is made anew, and when the machine restarts with no clean shutdown. */
  boot: string;
  root: string;
  /** Its inode is given as 0, since `boot` tells one checkout from another. */
  stamp: RootStamp;
  claim: Claim;
  isDriven: boolean;
  /** The spawned processes that are running. */
  spawned: string[];
}

/** The server's copy of the records: its length, and its last bytes in base64. */
export interface RecordsTip {
  length: number;
  tail: string;
}

/** A draft takes the place of the records with its last piece. */
export const RECORDS_WRITE = { append: 0, draft: 1, lastOfDraft: 2 } as const;

export interface FollowArgs {
  id: string;
  from: number;
  /** Otherwise it ends where the log does now. */
  untilExit: boolean;
}

export interface OwnLimits {
  signs: Sign[];
  rlimits: Rlimits;
  /** With the text of its notice. The checkout's volume holds nothing else. */
  disk?: { bytes: number; notice: string };
}
