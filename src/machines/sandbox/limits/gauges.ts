import * as v from "valibot";
import { logCaught } from "../../../debug.ts";
import { FsError } from "../../../errors.ts";
import { systemRuntime } from "../../../runtime.ts";
import type { Message } from "../../../supervisor/protocol/peer.ts";
import type { Sample } from "../../../supervisor/protocol/walls.ts";
import type { Inside } from "../inside.ts";

const Count = v.pipe(v.number(), v.safeInteger(), v.minValue(0));
const SampleShape = v.object({ threads: Count, residentBytes: Count, ownThreads: Count });
const NOTHING: Sample = { threads: 0, residentBytes: 0, ownThreads: 0 };

/** Counted in steps, so that a pause of the server itself uses up only one. */
const PATIENCE = { steps: 30, stepMs: 1000 };

/** What a watch asks of the supervisor. One that gives no proper answer costs the sandbox (machine rule 1). */
export class Gauges {
  readonly #inside: Inside;
  readonly #stopped: AbortSignal;
  readonly #onFault: (fault: string) => void;

  constructor(inside: Inside, stopped: AbortSignal, onFault: (fault: string) => void) {
    this.#inside = inside;
    this.#stopped = stopped;
    this.#onFault = onFault;
  }

  async sample(): Promise<Sample> {
    return (await this.#ask("walls.sample", null, SampleShape)) ?? NOTHING;
  }

  async removedBytes(binds: string[]): Promise<number> {
    return (await this.#ask("walls.removed", binds, Count)) ?? 0;
  }

  /** Resolves to how many guests it says that it has killed. */
  async purge(all: boolean): Promise<number> {
    return (await this.#ask("walls.purge", { all }, Count)) ?? 0;
  }

  async #ask<T>(request: string, args: Message, shape: v.GenericSchema<unknown, T>): Promise<T | undefined> {
    if (this.#stopped.aborted || !this.#inside.alive) return undefined;
    const channel = this.#inside.peer.open(request, args);
    const giveUp = (): void => channel.close(new FsError("EIO", "no answer came"));
    let cancel = (): void => {};
    const wait = (steps: number): void => {
      cancel = systemRuntime.after(PATIENCE.stepMs, () => (steps > 1 ? wait(steps - 1) : giveUp()));
    };
    wait(PATIENCE.steps);
    this.#stopped.addEventListener("abort", giveUp);
    const answer = v.safeParse(shape, await channel.receive().catch(logCaught));
    this.#stopped.removeEventListener("abort", giveUp);
    cancel();
    channel.close();
    if (answer.success) return answer.output;
    if (!this.#stopped.aborted && this.#inside.alive) this.#onFault("its supervisor did not answer");
    return undefined;
  }
}
