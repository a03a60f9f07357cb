/** What a supervisor is started with. Paths are as it sees them. It holds no variable's value. */
export interface SupervisorConfig {
  /** Every other process that it can see is a guest, and knows the checkout as `/`. Otherwise guests know it as `root`. */
  confined: boolean;
  /** The checkout, writable, and with nothing mounted inside it. */
  root: string;
  /** For files that are not finished yet. It is on the same mount as `root`, and no scan sees it. */
  drafts: string;
  /** The folders of the checkout that lie on other mounts. Each holds its own drafts. */
  apart?: string[];
  /** Where its copy of the manifest is kept for the next supervisor. */
  copy?: string;
  /** Outlasts the supervisor: the logs and exits of spawned processes. Guests can tamper with it. */
  state: string;
  /** Nine digits, new at each start, with which the tag of each guest process begins. */
  prefix: string;
  cgroups?: GuestCgroups;
}

/** The cgroups of the guests alone, as descriptors that the supervisor has inherited. No guest may inherit them. */
export interface GuestCgroups {
  /** Each command writes `0` to all of these before anything else runs. There are at most four. */
  join: number[];
  /** `state` is freezer.state or cgroup.freeze. `events` is read, from its start, to see if they are frozen: on version 1 the same file. */
  freezer?: { version: 1 | 2; state: number; events: number };
  /** The files in which the kernel counts how often it has enforced a limit. */
  counters?: { memoryBytes?: number; processes?: number };
}
