export const TAG_VARIABLE = "S3CFS_COMMAND";

export interface ProcessInfo {
  pid: number;
  /** With the pid, it tells this process from all others. */
  start: number;
  name: string;
  /** Of its first thread: `R`, `S`, `D`, `T`, `t` or `Z`. */
  state: string;
  parent: number;
  group: number;
  session: number;
  threads: number;
  /** It has only to be reaped. */
  isDead: boolean;
  isOfKernel: boolean;
  /** It has not run a program of its own since it was forked. */
  isForkOnly: boolean;
  /** The same for processes that share their memory. */
  memory: string;
}

/** The system's list of processes. */
export interface ProcessTable {
  pids(): number[];
  /** Undefined if it has gone, or is not shown to this user. */
  read(pid: number): ProcessInfo | undefined;
  /** Its tag if that begins with `prefix`, or else "". Undefined if that cannot be told for now. */
  tagOf(pid: number, prefix: string): string | undefined;
  threadStates(info: ProcessInfo): string[];
  isAlive(info: ProcessInfo): boolean;
  /** Tells the pids that may have been given to a new process since the last call. */
  reusedPids(): (pid: number) => boolean;
}

export function tagIn(environment: string, prefix: string): string | undefined {
  return new RegExp(`(?:^|[\\0 ])${TAG_VARIABLE}=(${prefix}\\d*)`).exec(environment)?.[1];
}
