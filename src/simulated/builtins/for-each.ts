import { logCaught } from "../../debug.ts";
import { CommandError } from "../steps/errors.ts";
import type { Shell } from "../steps/shell.ts";

/** Runs `work` for each operand, goes on after one that throws or gives false, and returns an exit code. */
export async function forEach<T>(shell: Shell, operands: T[], work: (operand: T) => unknown): Promise<number> {
  let status = 0;
  for (const operand of operands) {
    try {
      if ((await work(operand)) === false) status = 1;
    } catch (error) {
      logCaught(error);
      if (!(error instanceof CommandError)) throw error;
      await shell.report(error.message);
      status = error.exitCode;
    }
  }
  return status;
}
