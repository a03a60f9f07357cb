import type { Bash } from "just-bash";

/** just-bash counts each awk loop on its own, so nested ones could run for hours. All together get this many counts. */
const AWK_BUDGET = 3;

const STOP_MESSAGES =
  /(?:bash: (?:too many commands executed \(>0\).*|.* aborted|.* execution deadline.*)|awk: .*exceeded.* \(0\))\n/g;

/**
 * just-bash drops all output when it is aborted, and its awk looks at neither signal nor deadline. Both do heed limits,
 * and keep their output then, so the limits fall to zero once the script is to stop. They are private to `Bash`:
 * the result says whether they were found.
 */
export function stopByLimits(bash: Bash, isStopped: () => boolean): boolean {
  const { limits = {} } = bash as unknown as { limits?: { maxCommandCount?: number; maxAwkIterations?: number } };
  const { maxCommandCount, maxAwkIterations } = limits;
  if (typeof maxCommandCount !== "number" || typeof maxAwkIterations !== "number") return false;
  let awkTurns = 0;
  Object.defineProperties(limits, {
    maxCommandCount: { get: () => (isStopped() ? 0 : maxCommandCount) },
    // awk reads this once, and compares with it at every record and turn of a loop.
    maxAwkIterations: {
      value: {
        valueOf: () => (isStopped() || ++awkTurns > AWK_BUDGET * maxAwkIterations ? 0 : maxAwkIterations),
        toString: () => String(isStopped() ? 0 : maxAwkIterations),
      },
    },
  });
  return true;
}

/** Drops just-bash's own account of the stop, which names the wrong cause. */
export function withoutStopMessages(stderr: string): string {
  return stderr.replace(STOP_MESSAGES, "");
}
