// An ephemeral machine, such as a pod, ends by itself at the time in a file. So none outlives its servers for long.

import { readFileSync, renameSync, writeFileSync } from "node:fs";
import { quietly } from "../../debug.ts";
import type { Places } from "./places.ts";

/** After its last server: with nothing to lose, and with processes or unsaved work. */
const KEPT_SECONDS = { idle: 300, holding: 24 * 3600 };
/**
 * For the answer to a retirement to leave the machine: a server that misses it does not remove the pod.
 * If that server fails to, the next one waits this out, for which `approach` has the patience.
 */
const RETIRED_SECONDS = 6;
const RETIRED = "retired\n";
const RENEW_MS = 60_000;

export function isRetired({ keep }: Places): boolean {
  return quietly(() => readFileSync(keep, "latin1").endsWith(RETIRED)) ?? false;
}

/** Moves that time on for as long as a server drives the machine. */
export class Keep {
  readonly #path: string;
  #seconds: number | undefined;

  constructor({ keep }: Places, isDriven: () => boolean) {
    this.#path = keep;
    setInterval(() => isDriven() && this.#renew(), RENEW_MS).unref();
  }

  hold(hasWork: boolean): void {
    this.#seconds = hasWork ? KEPT_SECONDS.holding : KEPT_SECONDS.idle;
    this.#renew();
  }

  retire(): void {
    this.#seconds = undefined;
    this.#write(RETIRED_SECONDS, RETIRED);
  }

  #renew(): void {
    if (this.#seconds) this.#write(this.#seconds);
  }

  #write(seconds: number, mark = ""): void {
    quietly(() => {
      writeFileSync(`${this.#path}.draft`, `${Math.floor(Date.now() / 1000) + seconds}\n${mark}`);
      renameSync(`${this.#path}.draft`, this.#path);
    });
  }
}
