import { KiB } from "../../../limits.ts";
import type { Placement } from "../../blocks/block.ts";
import type { Chunks } from "../../blocks/pack.ts";
import type { Extent, Operation } from "../../namespace/operations.ts";
import type { Label } from "../format/record.ts";
import type { PackBuffer } from "./pack-buffer.ts";

/** A chunk grows by appends only up to here, since each append copies it. */
const GROWING_CHUNK_BYTES = 16 * KiB;

/** What one call has changed. */
export interface Edit {
  operations: Operation[];
  chunks: Chunks;
  /** Data that is in the store already. */
  placements: Placement[];
  /** Packs among those, which stay pinned until the commit is settled. */
  pins: string[];
}

/** The next commit, while it is being put together. Its operations are already applied to the writer's replica. */
export class Draft {
  readonly buffer: PackBuffer;
  readonly operations: Operation[] = [];
  readonly labels: Label[] = [];
  readonly placements: Placement[] = [];
  readonly pins: string[] = [];
  /**
   * It is `wanted` once somebody has waited for it to be durable. Shared with the batches that wrote in it, which need
   * not keep the draft alive.
   */
  readonly commitState: { is: "open" | "wanted" | "confirmed" | "unknown" } = { is: "open" };
  /** Its place in the writer's queue, while it has one. */
  turn: Promise<void> | undefined;

  #hasUntagged = false;

  constructor(buffer: PackBuffer) {
    this.buffer = buffer;
  }

  get isEmpty(): boolean {
    return this.operations.length === 0 && this.labels.length === 0;
  }

  get isShared(): boolean {
    return this.#hasUntagged && this.labels.some(({ tags }) => tags);
  }

  /** The chunk that an append of `length` bytes to `path` may extend: that of an append just before it. */
  growing(path: string, length: number): { chunk: number; bytes: Uint8Array } | undefined {
    const last = this.operations.at(-1);
    const extent = last?.op === "append" && last.path === path ? last.extents.at(-1) : undefined;
    const bytes = extent && this.buffer.loose.get(extent[0]);
    return extent && bytes && bytes.length + length <= GROWING_CHUNK_BYTES ? { chunk: extent[0], bytes } : undefined;
  }

  add(edit: Edit, isTagged: boolean): void {
    this.#hasUntagged ||= !isTagged;
    for (const operation of edit.operations) if (!this.#merge(operation)) this.operations.push(operation);
    for (const [chunk, bytes] of edit.chunks) this.buffer.add(chunk, bytes);
    for (const placement of edit.placements) this.placements.push(placement);
    for (const pin of edit.pins) this.pins.push(pin);
    this.buffer.spill();
  }

  #merge(operation: Operation): boolean {
    const last = this.operations.at(-1);
    if (operation.op !== "append" || last?.op !== "append") return false;
    const grown = last.extents.at(-1) as Extent;
    const [chunk, length] = operation.extents[0] as Extent;
    if (chunk !== grown[0]) return false;
    grown[1] += length;
    last.time = operation.time;
    return true;
  }
}
