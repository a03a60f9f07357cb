import { logCaught } from "../../debug.ts";
import { lstatIfAny } from "../../host/folder.ts";
import type { Pacer } from "../../pacer.ts";
import { matches, type Stamp } from "../protocol/checkout/stamp.ts";
import { checkOnThread } from "./stat-threads.ts";

interface Known {
  path: string;
  stamp: Stamp;
}

const BATCH = 500;
/** With fewer files than this, a thread would save less than it costs to start. */
const MANY = 4000;

/** A plain path is a third quicker than a descriptor. Wherever a guest makes it lead, it can only confirm the inode on record. */
export function hasStamp(root: string, { path, stamp }: Known): boolean {
  try {
    const stats = lstatIfAny(root + path);
    return stats !== undefined && matches(stamp, stats);
  } catch (error) {
    logCaught(error);
    return false;
  }
}

/** `hasStamp` for many files, shared with other threads where those are free. */
export class QuickCheck {
  readonly #root: string;
  readonly #differing: string[] = [];
  /** The batches that a thread has, and has not answered. */
  readonly #sent = new Set<Known[]>();
  #batch: Known[] = [];
  readonly #threadFile: string | undefined;

  constructor(root: string, entries: number, threadFile: string | undefined) {
    this.#root = root;
    this.#threadFile = entries >= MANY ? threadFile : undefined;
  }

  add(file: Known): void {
    if (this.#batch.push(file) < BATCH) return;
    const batch = this.#batch;
    this.#batch = [];
    const onAnswer = (differing: number[]): void => {
      if (this.#sent.delete(batch)) this.#differing.push(...differing.map((index) => (batch[index] as Known).path));
    };
    if (this.#threadFile && checkOnThread(this.#threadFile, this.#root, batch, onAnswer)) this.#sent.add(batch);
    else this.#check(batch);
  }

  /** The paths that do not surely have their stamps. What no thread has got to yet is done here. */
  async finish(pacer: Pacer): Promise<string[]> {
    this.#check(this.#batch);
    while (this.#sent.size > 0) {
      await pacer.pause();
      const last = [...this.#sent].at(-1);
      if (last && this.#sent.delete(last)) this.#check(last);
    }
    return this.#differing.sort();
  }

  #check(batch: Known[]): void {
    for (const file of batch) if (!hasStamp(this.#root, file)) this.#differing.push(file.path);
  }
}
