import type { FileStatus } from "../../../../vfs/vfs.ts";

/** One file that `find` visits. */
export interface Entry {
  /** The path as `find` prints it. */
  shown: string;
  name: string;
  path: string;
  root: string;
  depth: number;
  /** `f`, `d` or `l`. */
  type: string;
  isPruned: boolean;
  stat(): Promise<FileStatus>;
}

/** Most tests answer synchronously, since a promise for each would halve the speed. */
export type Test = (entry: Entry) => boolean | Promise<boolean>;
