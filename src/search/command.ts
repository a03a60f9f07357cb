import type { Operand } from "./glob.ts";
import type { Search } from "./search.ts";

// What the commands grep and rg have in common.

export interface Printed {
  /** Bytes, one character each. */
  stdout: string;
  exitCode: number;
}

/** `stdinLabel` is printed for `-`. */
export function operandOf(name: string, stdinLabel: string): Operand {
  return name === "-" ? { name: stdinLabel, isStdin: true } : { name, isStdin: name === "/dev/stdin" };
}

export function exitCodeOf(search: Search, succeeded: boolean, isQuiet: boolean): number {
  if (succeeded && isQuiet) return 0;
  return search.failed ? 2 : succeeded ? 0 : 1;
}
