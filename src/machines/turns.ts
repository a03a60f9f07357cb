import pLimit from "p-limit";

/** Runs the work on one checkout a piece at a time. */
export class Turns {
  readonly #inTurn = pLimit(1);
  /** The chores that are waiting for their turn. */
  readonly #due = new Map<string, Promise<void>>();
  readonly #afterEach: () => void;

  constructor(afterEach: () => void) {
    this.#afterEach = afterEach;
  }

  take<T>(work: () => Promise<T>): Promise<T> {
    return this.#inTurn(() => work().finally(this.#afterEach));
  }

  isDue(name: string): boolean {
    return this.#due.has(name);
  }

  /** One turn for all who ask for the same chore before it has begun. */
  share(name: string, chore: () => Promise<void>): Promise<void> {
    const begin = (): Promise<void> => {
      this.#due.delete(name);
      return chore();
    };
    const due = this.#due.get(name) ?? this.take(begin);
    this.#due.set(name, due);
    return due;
  }
}
