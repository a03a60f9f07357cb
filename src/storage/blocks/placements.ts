import type { PlacedBlock, Placement, Places } from "./block.ts";

/** The same places, with each object and each block named once, and its chunks in order. */
export function joinPlacements(placements: Iterable<Placement>): Placement[] {
  const objects = new Map<string, { placement: Placement; blocks: Map<number, PlacedBlock> }>();
  for (const placement of placements) {
    const key = `${placement.generation}/${placement.name}`;
    const object = objects.get(key) ?? { placement, blocks: new Map<number, PlacedBlock>() };
    objects.set(key, object);
    for (const block of placement.blocks) {
      const known = object.blocks.get(block.offset);
      if (known) for (const chunk of block.chunks) known.chunks.push(chunk);
      else object.blocks.set(block.offset, { ...block, chunks: [...block.chunks] });
    }
  }
  return Array.from(objects.values(), ({ placement, blocks }) => {
    for (const { chunks } of blocks.values()) chunks.sort(([a], [b]) => a - b);
    return { ...placement, blocks: [...blocks.values()].sort((a, b) => a.offset - b.offset) };
  });
}

export function addPlaces(to: Places, { placements = [], references = [] }: Partial<Places>): void {
  for (const placement of placements) to.placements.push(placement);
  for (const reference of references) to.references.push(reference);
}
