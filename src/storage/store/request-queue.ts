/** With fewer requests than this under way, none waits for a connection. */
const CROWD = 32;
const REMEMBERED = 1024;

/** One request's place in the queue. */
export interface QueuePosition {
  /** Whether a request ahead of this one has got on, since this was last asked. */
  hasAdvanced(): boolean;
  onProgress(): void;
  leave(answered: boolean): void;
}

/**
 * The order in which requests entered one pool of connections or threads. It holds nobody back. It tells a request
 * that waits its turn from one that the store ignores: the store is still serving those ahead of the first.
 */
export class RequestQueue {
  #tickets = 0;
  #underWay = 0;
  /** A ring of the tickets that were served last. */
  readonly #served: number[] = [];
  #servings = 0;

  enter(): QueuePosition {
    const ticket = this.#tickets++;
    let seen = this.#servings;
    this.#underWay++;
    const serve = (): void => {
      this.#served[this.#servings++ % REMEMBERED] = ticket;
    };
    return {
      hasAdvanced: () => {
        const first = Math.max(seen, this.#servings - REMEMBERED);
        seen = this.#servings;
        for (let n = first; n < seen; n++) if ((this.#served[n % REMEMBERED] as number) < ticket) return true;
        return false;
      },
      onProgress: () => {
        if (this.#underWay > CROWD) serve();
      },
      leave: (answered) => {
        this.#underWay--;
        if (answered) serve();
      },
    };
  }
}

const queues = new WeakMap<object, RequestQueue>();

export function queueOf(pool: object): RequestQueue {
  const queue = queues.get(pool) ?? new RequestQueue();
  queues.set(pool, queue);
  return queue;
}
