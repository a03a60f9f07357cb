import { logCaught } from "../../../debug.ts";
import { hasCode } from "../../../errors.ts";

/** The problems of one check, each once. */
export class Findings {
  readonly #problems = new Set<string>();

  get problems(): string[] {
    return [...this.#problems].sort();
  }

  add(problem: string): void {
    this.#problems.add(problem);
  }

  /** Damage is noted. Any other failure ends the check, which must not pass for a clean one. */
  async note<T>(work: () => T | Promise<T>, context = ""): Promise<T | undefined> {
    try {
      return await work();
    } catch (error) {
      if (!hasCode(error, "EBADMSG")) throw error;
      logCaught(error);
      this.add(error.reason + context);
      return undefined;
    }
  }
}
