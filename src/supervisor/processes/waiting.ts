import { setImmediate as nextTurn, setTimeout as sleep } from "node:timers/promises";

const cell = new Int32Array(new SharedArrayBuffer(4));
const QUICK_ROUNDS = 20;
const QUICK_MS = 0.1;

/** Between two looks at processes that have been signalled. A timer takes far longer than most of them do. */
export function breathe(round: number, longestMs: number): Promise<void> {
  if (round >= QUICK_ROUNDS) return sleep(Math.min(round - QUICK_ROUNDS + 1, longestMs));
  Atomics.wait(cell, 0, 0, QUICK_MS);
  return nextTurn();
}
