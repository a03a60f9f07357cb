import type { Chunk } from "../../../chunker.ts";
import { KiB } from "../../../limits.ts";
import type { Placement, Places, Reference } from "../../blocks/block.ts";
import { addPlaces } from "../../blocks/placements.ts";
import { type Extent, type Operation, sizeOf } from "../../namespace/operations.ts";
import type { Label, Span } from "../format/record.ts";
import type { PackBuffer } from "./pack-buffer.ts";

/** A chunk grows by appends only up to here, since each append copies it. */
const GROWING_CHUNK_BYTES = 16 * KiB;

/** What one call has changed. Its places are of data that is in the store already. */
export interface Edit extends Places {
  operations: Operation[];
  chunks: Map<number, Chunk>;
  /** Packs among its placements, which stay pinned until the commit is settled. */
  pins: string[];
  /** For an append that ends in a chunk of its own: that chunk, and whether an earlier append began it. */
  growth?: { chunk: number; hasGrown: boolean } | undefined;
  /** The paths at which a command's edit holds the background's work. */
  background?: string[] | undefined;
}

/** The next commit, while it is being put together. Its operations are already applied to the writer's replica. */
export class Draft {
  readonly buffer: PackBuffer;
  readonly operations: Operation[] = [];
  readonly labels: Label[] = [];
  readonly placements: Placement[] = [];
  readonly references: Reference[] = [];
  readonly pins: string[] = [];
  readonly background = new Set<string>();
  /**
   * It is `wanted` once somebody has waited for it to be durable. Shared with the batches that wrote in it, which need
   * not keep the draft alive.
   */
  readonly commitState: { is: "open" | "wanted" | "confirmed" | "unknown" } = { is: "open" };
  /** It is not sent before these have resolved, whoever asks. They must not wait for the store. */
  readonly holds: Promise<void>[] = [];
  /** Its place in the writer's queue, while it has one. */
  turn: Promise<void> | undefined;

  #hasUntagged = false;
  /** Whether some operation is not the background's. */
  #hasForeground = false;
  /** The operations of each background label. */
  readonly #spans = new Map<Label, Span[]>();
  /** The chunk that the last operation, an append, ends in, while nothing else holds it. */
  #growing: number | undefined;

  constructor(buffer: PackBuffer) {
    this.buffer = buffer;
  }

  get isEmpty(): boolean {
    return this.operations.length === 0 && this.labels.length === 0;
  }

  get isShared(): boolean {
    return this.#hasUntagged && this.labels.some(({ tags, background }) => tags && !background);
  }

  get isBackground(): boolean {
    return !this.#hasForeground && this.labels.every(({ background }) => background);
  }

  /** Where the background shares the commit, they tell whose each operation is. */
  get storedLabels(): Label[] {
    if (this.#spans.size === 0) return this.labels;
    const isUnnamed = this.#hasForeground && this.labels.every(({ background }) => background);
    const labels: Label[] = isUnnamed ? [{}, ...this.labels] : this.labels;
    if (labels.length === 1) return labels;
    return labels.map((label) => (label.background ? { ...label, spans: this.#spans.get(label) } : label));
  }

  /** Whether this is a small append that directly follows another to the same file. */
  goesOnAppending(path: string, length: number): boolean {
    const last = this.operations.at(-1);
    return last?.op === "append" && last.path === path && length <= GROWING_CHUNK_BYTES;
  }

  /** The chunk to which such an append may add `length` bytes. */
  growing(length: number, blockBytes: number): { chunk: number; bytes: Uint8Array } | undefined {
    const chunk = this.#growing;
    const bytes = chunk === undefined ? undefined : this.buffer.loose.get(chunk);
    const fits = bytes && bytes.length + length <= Math.min(GROWING_CHUNK_BYTES, blockBytes);
    return fits && chunk !== undefined ? { chunk, bytes } : undefined;
  }

  /** Another file is to hold `chunk` as it is now. Without one, the next append is an operation of its own. */
  stopGrowing(chunk?: number): void {
    if (chunk === undefined || this.#growing === chunk) this.#growing = undefined;
  }

  add(edit: Edit, author?: Label): void {
    const start = this.operations.length;
    if (edit.growth?.hasGrown) this.#joinAppend(edit.operations[0] as Append);
    else for (const operation of edit.operations) this.operations.push(operation);
    if (author?.background) {
      this.#spans.set(author, [...(this.#spans.get(author) ?? []), [start, this.operations.length]]);
    } else {
      this.#hasForeground = true;
      this.#hasUntagged ||= !author?.tags;
      for (const path of edit.background ?? []) this.background.add(path);
    }
    this.#growing = author?.background ? undefined : edit.growth?.chunk;
    for (const [chunk, data] of edit.chunks) this.buffer.add(chunk, data);
    addPlaces(this, edit);
    for (const pin of edit.pins) this.pins.push(pin);
    this.buffer.spill();
  }

  #joinAppend({ extents, time }: Append): void {
    const last = this.operations.at(-1) as Append;
    (last.extents.at(-1) as Extent)[1] += sizeOf(extents);
    last.time = time;
  }
}

type Append = Extract<Operation, { op: "append" }>;
