// The requests about a sandbox's network and limits. A server makes all of them but `walls.proxy`.
//
//   walls.dial     a port      bytes both ways, with that port of the sandbox's loopback
//   walls.listen   a port      from now on, each connection to it opens `walls.proxy`
//   walls.proxy                bytes both ways, between a guest and the server's proxy
//   walls.orders   Orders      what the supervisor needs for processes that may outlive the server
//   walls.notice   a text      for the spawned processes that are running
//   walls.sample               answers with a Sample
//   walls.removed  binds       answers with the bytes of files that are removed but still open
//   walls.purge    Purge       answers with how many guests it has killed

export type CountedLimit = "memoryBytes" | "processes";

/** A sign that the kernel has enforced a limit: a cgroup's counter has risen, or a command has ended with this code. */
export type Sign = { notice: string } & ({ limit: CountedLimit } | { exitCode: number });

export interface Orders {
  signs: Sign[];
  /** `binds` are the writable ones, as guests see them. */
  disk?: { hasRoot: boolean; binds: string[]; asked?: number; notice: string };
}

export interface Sample {
  /** Of guests, as is `residentBytes`. */
  threads: number;
  residentBytes: number;
  /** The supervisor's, with the processes that hold it and its stream. */
  ownThreads: number;
}

/** Without `all`, spawned processes are spared. */
export interface Purge {
  all: boolean;
}
