import type { Tuning } from "../../../limits.ts";
import type { Piece, Placement } from "../../blocks/block.ts";
import type { Namespace } from "../../namespace/namespace.ts";
import { encodeFrame } from "../format/frame.ts";
import { newest } from "../format/head.ts";
import { seqOfRecord } from "../format/names.ts";
import type { Replica, Tail } from "../replay/replica.ts";

/** What a checkpoint does beside folding inline data into packs: it rewrites `packs`, or erases all that is not `held`. */
export type Rewrite = { packs: string[] } | { erase: true; held: Set<string> };

/** The database work of one checkpoint, on a copy that holds exactly the log up to its position. */
export interface ImageBuilder {
  /** `objects` are those whose live chunks move to new packs. `tail` is what the checkpoint takes off the log's. */
  plan(rewrite: Rewrite): Promise<{ revision: number; objects: string[]; tail: Tail; services: Replica["services"] }>;
  piecesIn(object: string): Promise<Piece[]>;
  /** The image's frame, and the objects that it needs. */
  finish(moves: Placement[], floor: number, erase: boolean): Promise<{ frame: Uint8Array; live: string[] }>;
  release(): void;
}

/** Takes over `copy`. */
export function imageBuilder(copy: Replica, { blockBytes }: Tuning): ImageBuilder {
  const { namespace, position } = copy;
  const { locations, tables, tree } = namespace;
  return {
    async plan(rewrite) {
      const { inline = [], packs = [] } = Object.groupBy(locations.liveObjects(), (name) =>
        seqOfRecord(name) === undefined ? "packs" : "inline",
      );
      const repack =
        "packs" in rewrite
          ? rewrite.packs
          : packs.filter((name) => !rewrite.held.has(name) && locations.useOf(name).hasDead);
      // An old record in which much has been found again serves as a pack, until a collection asks for it.
      const stays = (name: string): boolean =>
        "packs" in rewrite &&
        (seqOfRecord(name) as number) <= newest(copy.head).seq &&
        locations.useOf(name).live >= blockBytes;
      return {
        revision: position.revision,
        objects: [...new Set([...repack, ...inline.filter((name) => !stays(name)).sort()])],
        tail: { ...copy.tail, turnover: tree.turnover },
        services: copy.services,
      };
    },
    piecesIn: async (object) => locations.piecesIn(object),
    async finish(moves, floor, erase) {
      const live = takeUp(namespace, moves, position.seq, floor);
      tables.shrink(erase);
      return { frame: await encodeFrame("checkpoint", copy.image()), live };
    },
    release: () => copy.release(),
  };
}

/** Tells a namespace of the checkpoint at `seq`: where chunks have moved, and that it needs the objects `live`. */
export function takeUp(
  namespace: Namespace,
  moves: Placement[],
  seq: number,
  floor: number,
  live?: string[],
): string[] {
  const { tables, locations } = namespace;
  tables.transaction(() => {
    for (const placement of moves) locations.move(placement, seq + 1);
  });
  const needed = live ?? locations.liveObjects();
  locations.markUsed(needed, seq + 1);
  namespace.prune(floor);
  return needed;
}
