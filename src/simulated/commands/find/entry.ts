import type { FsStat } from "just-bash";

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
  stat(): Promise<FsStat>;
}

/** Most tests answer synchronously, since a promise for each would halve the speed. */
export type Test = (entry: Entry) => boolean | Promise<boolean>;
