const DEGREE = 63;
const POOL_SIZE = 512;
const RANGE = 2 ** 31;

/** The numbers that gawk gives for a seed: BSD's additive generator, drawn through a shuffling pool. */
export class Random {
  #seed = 1;
  readonly #state = new Uint32Array(DEGREE);
  #rear = 0;
  /** Empty until the first number after a seed is drawn. */
  #pool: number[] = [];
  #last = 0;

  /** Returns the seed before. */
  reseed(seed: number): number {
    const before = this.#seed;
    this.#seed = seed;
    this.#pool = [];
    return before;
  }

  next(): number {
    if (this.#pool.length === 0) this.#start();
    const fraction = 0.5 + (this.#shuffled() / RANGE + this.#shuffled()) / RANGE - 0.5;
    return fraction === 1 ? this.next() : fraction;
  }

  #start(): void {
    this.#state[0] = this.#seed;
    for (let index = 1; index < DEGREE; index++) {
      const before = (this.#state[index - 1] as number) | 0 || 123_459_876;
      const next = 16_807 * (before % 127_773) - 2836 * Math.trunc(before / 127_773);
      this.#state[index] = next < 0 ? next + RANGE - 1 : next;
    }
    this.#rear = 0;
    this.#pool = Array.from({ length: POOL_SIZE }, () => this.#additive());
    this.#last = this.#additive();
    for (let count = 0; count < 10 * DEGREE; count++) this.#shuffled();
  }

  #additive(): number {
    const front = (this.#rear + 1) % DEGREE;
    const sum = ((this.#state[front] as number) + (this.#state[this.#rear] as number)) >>> 0;
    this.#state[front] = sum;
    this.#rear = front;
    return sum >>> 1;
  }

  #shuffled(): number {
    const slot = this.#last % POOL_SIZE;
    this.#last = this.#pool[slot] as number;
    this.#pool[slot] = this.#additive();
    return this.#last;
  }
}
