import { randomBytes } from "node:crypto";
import type { Notices } from "./notices.ts";
import { Refusal } from "./notices.ts";
import { type Bytes, fromBuffer } from "./raw-bytes.ts";

/** How much of a stream its reader takes. */
export interface Demand {
  unit: "lines" | "bytes";
  count: number;
}

const WAY_ROUND = "pipes do not stream here, so follow it with `head -n COUNT` or `head -c COUNT`";

/** Endless streams. A stage of a pipeline runs to its end, so it must be told beforehand how much will be read. */
export class EndlessInput {
  demand: Demand | undefined;
  readonly #notices: Notices;

  constructor(notices: Notices) {
    this.#notices = notices;
  }

  repeat(line: Bytes, limit: number): Bytes {
    const { unit, count } = this.#take();
    const times = unit === "lines" ? count : Math.ceil(count / line.length);
    if (times * line.length > limit) throw new Refusal(`more than ${limit} bytes in one pipe`, "write less");
    return line.repeat(times);
  }

  device(command: string, path: string): Bytes {
    if (!this.demand) this.#notices.add(`${command}: reading all of ${path} is not supported: ${WAY_ROUND}`);
    const { unit, count } = this.#take();
    return deviceBytes(path, unit === "bytes" ? count : Math.min(count * 1024, 2 ** 24));
  }

  #take(): Demand {
    const { demand } = this;
    this.demand = undefined;
    if (!demand) throw new Refusal("endless output", WAY_ROUND);
    return demand;
  }
}

export function deviceBytes(path: string, count: number): Bytes {
  if (count > 2 ** 28) throw new Refusal(`more than 256 MiB of ${path}`, "read less");
  return path === "/dev/zero" ? "\0".repeat(count) : fromBuffer(randomBytes(count));
}
