import { systemRuntime } from "../runtime.ts";
import type { BackgroundWork } from "./background-work.ts";

const AUTOSAVE_MS = 5000;

/** Machine rule 3: the timer of the next background save, which counts from the last scan, of whatever kind. */
export class Autosave {
  readonly #ms: number;
  readonly #save: () => void;
  #timer: { cancel(): void; scans: number } | undefined;

  constructor(autosaveMs: number | undefined, save: () => void) {
    this.#ms = autosaveMs ?? AUTOSAVE_MS;
    this.#save = save;
  }

  /** Without `work`, no save is wanted for now. */
  update(work: BackgroundWork | undefined): void {
    if (work && this.#timer?.scans === work.scans) return;
    this.#timer?.cancel();
    this.#timer = undefined;
    if (!work || this.#ms === Infinity) return;
    const save = (): void => {
      this.#timer = undefined;
      this.#save();
    };
    this.#timer = {
      cancel: systemRuntime.after(work.intervalMs(this.#ms), save, { background: true }),
      scans: work.scans,
    };
  }
}
