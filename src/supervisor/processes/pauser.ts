import { logCaught, quietly } from "../../debug.ts";
import { FsError } from "../../errors.ts";
import { type FreezerFiles, freeze, thaw } from "./freezer.ts";
import { Standstill } from "./standstill.ts";
import type { Tracer } from "./tracer.ts";
import { breathe } from "./waiting.ts";

/** A guest may be in a long call to the disk. */
const PATIENCE_MS = 3000;

/** Machine rule 2. Pauses, starts and signals take turns. */
export class Pauser {
  readonly #tracer: Tracer;
  readonly #freezer: FreezerFiles | undefined;
  #last: Promise<unknown> = Promise.resolve();
  #pausedMs = 0;
  #pausedAt: number | undefined;

  constructor(tracer: Tracer, freezer: FreezerFiles | undefined) {
    this.#tracer = tracer;
    this.#freezer = freezer;
    // An earlier supervisor may have died in a pause.
    if (freezer) quietly(() => thaw(freezer));
  }

  /** A clock in ms that stands still when the guests do. */
  now(): number {
    return (this.#pausedAt ?? performance.now()) - this.#pausedMs;
  }

  /** Runs `work` when no pause is under way, and lets none begin meanwhile. */
  inTurn<T>(work: () => T | Promise<T>): Promise<T> {
    const result = this.#last.then(work);
    this.#last = result.then(() => {}, logCaught);
    return result;
  }

  whilePaused<T>(work: () => T | Promise<T>): Promise<T> {
    return this.inTurn(async () => {
      const { guests, isCertain } = this.#tracer.look();
      if (isCertain && guests.length === 0) return work();
      const began = performance.now();
      this.#pausedAt = began;
      try {
        const freezer = this.#freezer;
        const canFreeze = freezer && quietly(() => freeze(freezer)) !== undefined;
        return await (canFreeze ? whileFrozen(freezer, work) : whileStopped(new Standstill(this.#tracer), work));
      } finally {
        this.#pausedMs += performance.now() - began;
        this.#pausedAt = undefined;
        if (this.#freezer) quietly(() => thaw(this.#freezer as FreezerFiles));
      }
    });
  }
}

async function whileFrozen<T>(freezer: FreezerFiles, work: () => T | Promise<T>): Promise<T> {
  await until(() => freeze(freezer));
  return work();
}

async function whileStopped<T>(standstill: Standstill, work: () => T | Promise<T>): Promise<T> {
  try {
    await until(() => standstill.advance() || (standstill.seemsStill && standstill.advance()));
    return await work();
  } finally {
    await standstill.resume();
  }
}

async function until(isStill: () => boolean): Promise<void> {
  const deadline = performance.now() + PATIENCE_MS;
  for (let round = 0; !isStill(); round++) {
    if (performance.now() > deadline) {
      throw new FsError("EBUSY", "the workspace's processes could not be paused, so their files were not read", {
        cure: "try again, or stop them",
      });
    }
    await breathe(round, 2);
  }
}
