import { setImmediate as nextTurn } from "node:timers/promises";

const SLICE_MS = 8;
/** Taken now, since just-bash hides `performance` while a script runs. */
const now = performance.now.bind(performance);

/** Work that may take long, and so yields wherever it can be paused. */
export type Work<Result> = Generator<void, Result, void>;

/** Cuts a long run of synchronous work into slices, so that the server goes on answering. */
export class Pacer {
  readonly #signal: AbortSignal | undefined;
  readonly #onPause: (() => void) | undefined;
  #sliceEnd = now() + SLICE_MS;

  constructor(signal?: AbortSignal, onPause?: () => void) {
    this.#onPause = onPause;
    this.#signal = signal;
  }

  /** Asked first, since an `await` for each file would cost as much as the work. */
  get isDue(): boolean {
    return now() >= this.#sliceEnd;
  }

  /** Runs a generator that yields wherever it may be paused. */
  async finish<T>(steps: Generator<unknown, T>): Promise<T> {
    for (let step = steps.next(); ; step = steps.next()) {
      if (step.done) return step.value;
      if (this.isDue) await this.pause();
    }
  }

  /** Rejects once the signal has been aborted. */
  async pause(): Promise<void> {
    this.#onPause?.();
    await nextTurn();
    this.#signal?.throwIfAborted();
    // Tasks that share a pacer share its slice too.
    if (this.isDue) this.#sliceEnd = now() + SLICE_MS;
  }
}

/** The same by a count of work and not by the clock, for the log and its blocks, whose simulation must repeat exactly. */
export class CountingPacer {
  readonly #perSlice: number;
  #done = 0;

  constructor(perSlice: number) {
    this.#perSlice = perSlice;
  }

  /** Counts work that is about to be done. Undefined unless a pause is due before it. */
  before(work: number): Promise<void> | undefined {
    const isDue = this.#done >= this.#perSlice;
    this.#done = (isDue ? 0 : this.#done) + work;
    return isDue ? nextTurn() : undefined;
  }

  /** Runs a generator, each of whose steps counts as one. */
  async finish<T>(steps: Generator<unknown, T>): Promise<T> {
    for (let step = steps.next(); ; step = steps.next()) {
      if (step.done) return step.value;
      const pause = this.before(1);
      if (pause) await pause;
    }
  }
}

/** For after a long call that cannot be cut. One `setImmediate` may come before the timers that are due. */
export async function wholeTurn(): Promise<void> {
  await nextTurn();
  await nextTurn();
}

/** Runs the same without a pause. */
export function finishNow<T>(steps: Generator<unknown, T>): T {
  for (let step = steps.next(); ; step = steps.next()) if (step.done) return step.value;
}
