export const KiB: number = 1024;
export const MiB: number = 1024 * KiB;
export const GiB: number = 1024 * MiB;

/** What users may bring. docs/reference/limits.md states the same figures. */
export const LIMITS = {
  nameBytes: 255,
  pathBytes: 4095,
  symlinkHops: 40,
  readFileBytes: 2 * GiB - 1,
  /** Just under Node's longest string, so that both runtimes refuse the same files. */
  textBytes: 500 * MiB,
  /** A larger file that a program leaves is most likely sparse, and would take hours to read. */
  scannedFileBytes: 128 * GiB,
  labelBytes: 64 * KiB,
  tags: 32,
  tagBytes: 4 * KiB,
  /** A larger file is not merged by line. */
  mergedTextBytes: 32 * MiB,
  /** A larger index of git's is compared by its bytes. */
  gitFileBytes: 512 * MiB,
  /** Of the text that `patch` returns. */
  patchBytes: 256 * MiB,
  /** A merge looks among no more added files than this for one that was renamed and changed. */
  renameCandidates: 7000,
  mountNameBytes: 4 * KiB,
  snapshotNameBytes: 255,
  services: 100,
  serviceNameBytes: 255,
  /** Of all of a workspace's services together, as JSON. They are part of its head. */
  servicesBytes: 256 * KiB,
  prefixBytes: 900,
  entries: 4_000_000,
  operationsPerCommit: 4_000_000,
} as const;

/** Sizes that trade requests against memory. No reader depends on them, so a simulation shrinks them. */
export interface Tuning {
  blockBytes: number;
  /** The size of a pack, and the most data that a commit carries inline. */
  packBytes: number;
  checkpointRecords: number;
  checkpointBytes: number;
  retainedCheckpoints: number;
  /** From this many entries on, a checkpoint is built in a thread. */
  threadEntries: number;
  /** What the undo log keeps in a small tree. */
  undoRows: number;
}

export const DEFAULT_TUNING: Tuning = {
  blockBytes: 256 * KiB,
  packBytes: 8 * MiB,
  checkpointRecords: 100,
  checkpointBytes: 32 * MiB,
  retainedCheckpoints: 32,
  threadEntries: 75_000,
  undoRows: 4096,
};
