import { appendFileSync, rmSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { logCaught, quietly } from "../../debug.ts";
import { isGone } from "../../host/folder.ts";
import { Pacer } from "../../pacer.ts";
import { type Extent, NO_CHUNK } from "../../supervisor/protocol/checkout/manifest.ts";
import type { StepRecord } from "../../supervisor/protocol/checkout/messages.ts";
import type { Step } from "./compare.ts";
import { toRecord } from "./delivery.ts";

const STEPS_PER_LINE = 500;

/**
 * What has been sent to a checkout that may hold programs' work, since its manifest was last saved. Without it, the next
 * server would take what arrived just before a crash for their work.
 */
export class DeliveryLog {
  readonly #path: string;
  #mayExist = true;

  constructor(path: string) {
    this.#path = path;
  }

  /** Before they are sent. Their chunks are left unnamed, since the writes may be unconfirmed. */
  async add(steps: Step[]): Promise<void> {
    const pacer = new Pacer();
    for (let at = 0; at < steps.length; at += STEPS_PER_LINE) {
      const records = steps.slice(at, at + STEPS_PER_LINE).map((step) => withoutChunks(toRecord(step)));
      this.#mayExist = true;
      // The break comes first, so that a line which a crash has cut short spoils no other.
      appendFileSync(this.#path, `\n${JSON.stringify(records)}`, { mode: 0o600 });
      if (pacer.isDue) await pacer.pause();
    }
  }

  async read(): Promise<StepRecord[]> {
    const text = await readFile(this.#path, "utf8").catch((error) => {
      if (!isGone(error)) throw error;
      return logCaught(error) ?? "";
    });
    return text.split("\n").flatMap((line) => (line && quietly(() => JSON.parse(line))) || []);
  }

  clear(): void {
    if (this.#mayExist) rmSync(this.#path, { force: true });
    this.#mayExist = false;
  }
}

function withoutChunks({ stored, ...step }: StepRecord): StepRecord {
  const extents = stored?.extents.map(([, length]): Extent => [NO_CHUNK, length]) ?? [];
  return { ...step, stored: stored && { ...stored, extents } };
}
