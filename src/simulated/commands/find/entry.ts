import type { FsStat } from "just-bash";

/** One file on `find`'s way. */
export interface Entry {
  /** As it is printed. */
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

/** Most are answered at once, and a promise for each would halve the speed. */
export type Test = (entry: Entry) => boolean | Promise<boolean>;
