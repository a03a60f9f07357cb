import pLimit from "p-limit";
import { logCaught } from "../../../debug.ts";
import { hasCode } from "../../../errors.ts";
import { MiB } from "../../../limits.ts";
import { type Block, blockAt, type KeySpace } from "../../blocks/block.ts";
import type { BlockReader } from "../../blocks/block-reader.ts";
import type { Namespace } from "../../namespace/namespace.ts";
import { extentsOf } from "../../namespace/operations.ts";
import { recordName } from "../format/names.ts";
import type { StoredRecord } from "../format/record.ts";

const PARALLEL_READS = 8;
const BYTES_PER_READ = 8 * MiB;

/** Reads each block once, and names the files that the damaged ones hold. A file is named where it is first met. */
export class DataCheck {
  readonly #reader: BlockReader;
  readonly #seen = new Set<string>();
  readonly #damagedBlocks = new Set<string>();
  readonly #damagedObjects = new Map<string, { scope: string; fault: string; files: Map<string, string> }>();

  constructor(reader: BlockReader) {
    this.#reader = reader;
  }

  get problems(): string[] {
    return [...this.#damagedObjects.values()].map(({ fault, files }) => {
      const affected = [...files].map(([path, where]) => `'${path}'${where}`).join(", ");
      return affected ? `${fault}; it affects ${affected}` : fault;
    });
  }

  get damaged(): Pick<Block, "scope" | "key">[] {
    return Array.from(this.#damagedObjects, ([key, { scope }]) => ({ scope, key }));
  }

  async namespace({ locations, tree }: Namespace, where: string): Promise<void> {
    if (await this.#areIntact(locations.liveBlocks())) return;
    for (const [path, inode] of tree.walk("/")) {
      if (inode.type !== "file") continue;
      for (const { block } of locations.pieces(inode)) if (block) this.#holds(block, path, where);
    }
  }

  /** The data that a commit brings, which no checkpoint need show. `lineage` ends with the workspace itself. */
  async record({ record, frameBytes }: StoredRecord, lineage: KeySpace[]): Promise<void> {
    if (record.kind !== "commit") return;
    const inline = {
      generation: lineage.length - 1,
      name: recordName(record.seq),
      blocks: record.inline.map((block) => ({ ...block, offset: frameBytes + block.offset })),
    };
    const brought = [...record.placements, inline].flatMap(({ generation, name, blocks }) =>
      blocks.map((placed) => ({
        block: blockAt(lineage[generation] as KeySpace, name, placed),
        chunks: placed.chunks,
      })),
    );
    if (await this.#areIntact(brought.map(({ block }) => block))) return;
    const blockOf = new Map(brought.flatMap(({ block, chunks }) => chunks.map(([chunk]) => [chunk, block] as const)));
    for (const operation of record.operations) {
      for (const [chunk] of extentsOf(operation)) {
        const block = blockOf.get(chunk);
        if (block) this.#holds(block, operation.path, ` in revision ${record.seq}`);
      }
    }
  }

  #holds(block: Block, path: string, where: string): void {
    const files = this.#damagedBlocks.has(block.id) ? this.#damagedObjects.get(block.key)?.files : undefined;
    if (files && !files.has(path)) files.set(path, where);
  }

  async #areIntact(blocks: Block[]): Promise<boolean> {
    const groups: Block[][] = [];
    let bytes = Number.POSITIVE_INFINITY;
    for (const block of blocks.filter(({ id }) => !this.#seen.has(id))) {
      this.#seen.add(block.id);
      if (bytes + block.raw > BYTES_PER_READ) {
        groups.push([]);
        bytes = 0;
      }
      groups.at(-1)?.push(block);
      bytes += block.raw;
    }
    await pLimit(PARALLEL_READS).map(groups, (group) => this.#read(group));
    return !blocks.some(({ id }) => this.#damagedBlocks.has(id));
  }

  /** A group that fails is halved until the damaged blocks stand alone. */
  async #read(group: Block[]): Promise<void> {
    try {
      await this.#reader.read(group, "nowhere");
    } catch (error) {
      if (!hasCode(error, "EBADMSG")) throw error;
      logCaught(error);
      const [{ id, key, scope }] = group as [Block];
      if (group.length > 1) {
        await this.#read(group.slice(0, group.length >> 1));
        await this.#read(group.slice(group.length >> 1));
        return;
      }
      this.#damagedBlocks.add(id);
      if (!this.#damagedObjects.has(key))
        this.#damagedObjects.set(key, { scope, fault: error.reason, files: new Map() });
    }
  }
}
