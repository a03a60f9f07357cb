import { logCaught } from "../../debug.ts";
import { FsError } from "../../errors.ts";
import type { Pauser } from "./pauser.ts";
import { sendSignal, sendToAll } from "./send-signal.ts";
import type { Look, Tracer } from "./tracer.ts";
import { breathe } from "./waiting.ts";

/** Of jobs, by their ids. */
export type Selection = (job: string) => boolean;

/** From SIGTERM to SIGKILL. It may be shortened while a stop is under way. */
export interface Grace {
  readonly ms: number;
}

export const GRACE_MS = 1000;

/** For processes that SIGKILL does not end. */
const PATIENCE_MS = 10_000;
const HOLDING_ROUNDS = 8;

/** Signals guests, and never during a pause. */
export class Signaller {
  readonly #tracer: Tracer;
  readonly #pauser: Pauser;

  constructor(tracer: Tracer, pauser: Pauser) {
    this.#tracer = tracer;
    this.#pauser = pauser;
  }

  send(selection: Selection, name: string): Promise<void> {
    return this.#pauser.inTurn(() => {
      for (const guest of this.#look(selection).guests) sendSignal(guest, name);
    });
  }

  /** SIGTERM, and SIGKILL once they have had their grace, in which no pause counts. Resolves when all are gone. */
  async stop(selection: Selection, grace: Grace): Promise<void> {
    await this.send(selection, "SIGTERM");
    const began = this.#pauser.now();
    for (let round = 0; this.#pauser.now() - began < grace.ms; round++) {
      if (isEmpty(this.#look(selection))) return;
      await breathe(round, 20);
    }
    await this.kill(selection);
  }

  /** Resolves to how many it found, when they are gone. Rejects with `EIO` if some will not go. */
  async kill(selection: Selection, { atOneInstant = false }: { atOneInstant?: boolean } = {}): Promise<number> {
    const found = new Set<number>();
    const strike = (): boolean => {
      const look = this.#hold(selection);
      for (const { pid } of look.guests) found.add(pid);
      sendToAll(look.guests, "SIGKILL");
      return isEmpty(look);
    };
    if (atOneInstant && !isEmpty(this.#look(selection))) await this.#pauser.whilePaused(strike).catch(logCaught);
    const began = this.#pauser.now();
    for (let round = 0; !(await this.#pauser.inTurn(strike)); round++) {
      if (this.#pauser.now() - began > PATIENCE_MS) throw new FsError("EIO", "some processes outlast SIGKILL");
      await breathe(round, 20);
    }
    return found.size;
  }

  /** A fork bomb outruns a list, and fills each place that a kill makes. So they are stopped first. */
  #hold(selection: Selection): Look {
    const held = new Set<number>();
    for (let round = 1; ; round++) {
      const look = this.#look(selection);
      const fresh = look.guests.filter(({ pid }) => !held.has(pid));
      if (fresh.length === 0 || round === HOLDING_ROUNDS) return look;
      sendToAll(fresh, "SIGSTOP");
      for (const { pid } of fresh) held.add(pid);
    }
  }

  #look(selection: Selection): Look {
    const { guests, isCertain } = this.#tracer.look();
    return { guests: guests.filter(({ job }) => selection(job)), isCertain };
  }
}

function isEmpty({ guests, isCertain }: Look): boolean {
  return isCertain && guests.length === 0;
}
