import type { BashOptions } from "just-bash";
import { GiB, MiB } from "../limits.ts";

type ExecutionLimits = NonNullable<BashOptions["executionLimits"]>;

/** just-bash's defaults that ordinary work runs into. docs/reference/simulated-shell.md states the same figures. */
const RAISED = {
  // What ends a runaway loop, so it is raised least.
  maxCommandCount: 1_000_000,
  // Also the budget of `seq`, `shuf`, `bc` and others.
  maxLoopIterations: 10_000_000,
  maxAwkIterations: 200_000_000,
  maxSedIterations: 10_000_000,
  maxArrayElements: 20_000_000,
  maxQueryElements: 20_000_000,
  maxCsvRows: 10_000_000,
  maxCsvCells: 100_000_000,
  maxBraceExpansionResults: 1_000_000,
  maxGlobOperations: 20_000_000,
  maxTraversalEntries: 20_000_000,
  maxTraversalWork: 100_000_000,
  maxArchiveEntries: 4_000_000,
  maxWorkUnits: 10_000_000_000,
  maxStringLength: 256 * MiB,
  maxLiveBytes: 2 * GiB,
  maxInputBytes: 64 * GiB,
} satisfies ExecutionLimits;

const HARDENED_TIME_MS = 30_000;

/** The user's own limits win, and the hardened profile is not raised. */
export function executionLimits(options: BashOptions, deadlineMs: number): ExecutionLimits {
  const hardened = options.executionLimitProfile === "hardened";
  const own = Object.entries(options.executionLimits ?? {}).filter(([, value]) => value !== undefined);
  const limits: ExecutionLimits = { ...(hardened ? {} : RAISED), ...Object.fromEntries(own) };
  if (deadlineMs !== Infinity) {
    const ceiling = limits.maxExecutionTimeMs ?? (hardened ? HARDENED_TIME_MS : Number.MAX_SAFE_INTEGER);
    limits.maxExecutionTimeMs = Math.min(Math.max(0, Math.ceil(deadlineMs)), ceiling);
  }
  return limits;
}
