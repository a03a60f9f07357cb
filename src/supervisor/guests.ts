// A job is one command or one spawned process, with all that it has started. It is known by the id that the server gave it.

/** A file of the checkout that a process can write to without opening it again. */
export interface OpenFile {
  /** As the workspace knows it. */
  path: string;
  /** Empty for a process that cannot be traced to a job. */
  job: string;
  /** It is in a shared mapping that is writable, or can be made so. Otherwise it is open for writing. */
  isMapped: boolean;
}

/** The workspace's processes, as a scan needs them. */
export interface Guests {
  /** The jobs that have a live process, and "" for any other guest. It is empty only if there surely is no guest. */
  jobs(): Promise<string[]>;
  /** Not `isComplete` if the system does not show all of it. Removed files are left out. */
  openFiles(): Promise<{ files: OpenFile[]; isComplete: boolean }>;
  /**
   * Machine rule 2: runs `work` while every thread of every guest stands still, and no job starts. Rejects with `EBUSY`,
   * and does not run it, if that cannot be brought about.
   */
  whilePaused<T>(work: () => Promise<T>): Promise<T>;
}

export const NO_GUESTS: Guests = {
  jobs: async () => [],
  openFiles: async () => ({ files: [], isComplete: true }),
  whilePaused: (work) => work(),
};
