import { logCaught } from "../../debug.ts";
import { damaged } from "../../errors.ts";
import type { Block, Piece } from "./block.ts";
import type { BlockReader, Fetched } from "./block-reader.ts";
import type { Keep } from "./cache.ts";
import type { Hint } from "./read-ahead.ts";

/** A piece, with its bytes if it has no block yet. A range read takes `length` bytes of the chunk, `from` on. */
export type Part = Piece & { bytes?: Uint8Array; from?: number };

export const GROUPS_IN_FLIGHT = 4;

/** The bytes of each part in turn, fetched some way ahead of the consumer. Callers must not change them. */
export async function* readParts(
  reader: BlockReader,
  parts: readonly Part[],
  keep: Keep,
  hint?: Hint,
): AsyncGenerator<Uint8Array> {
  for await (const fetched of fetchParts(reader, parts, keep, hint)) {
    if (!(fetched instanceof Uint8Array)) throw fetched;
    yield fetched;
  }
}

/** The same for the parts of many files: it goes on past a stale reference. */
export async function* fetchParts(
  reader: BlockReader,
  parts: readonly Part[],
  keep: Keep,
  hint?: Hint,
): AsyncGenerator<Fetched> {
  const waiting = groups(parts, reader.groupBytes);
  const started: { parts: Part[]; blocks: Promise<Map<string, Fetched>> }[] = [];
  for (;;) {
    while (started.length < GROUPS_IN_FLIGHT) {
      const group = waiting.next().value;
      if (!group) break;
      const blocks = reader.read([...group.blocks.values()], keep, hint);
      // The failure is met in its turn, or never if the consumer stops first.
      blocks.catch(logCaught);
      started.push({ parts: group.parts, blocks });
    }
    const next = started.shift();
    if (!next) return;
    const blocks = await next.blocks;
    for (const part of next.parts) {
      const source = part.block ? blocks.get(part.block.id) : part.bytes;
      yield source instanceof Error ? source : cut(part, source);
    }
  }
}

/** The part's bytes if they are in memory. Callers must not change them. */
export function peekPart(reader: BlockReader, part: Part): Uint8Array | undefined {
  const source = part.block ? reader.peek(part.block) : part.bytes;
  return source && cut(part, source);
}

/** Joins the parts if all of them are in memory. */
export function peekParts(reader: BlockReader, parts: readonly Part[], size: number): Uint8Array | undefined {
  let whole: Uint8Array | undefined;
  let position = 0;
  for (const part of parts) {
    const bytes = peekPart(reader, part);
    if (!bytes) return undefined;
    whole ??= new Uint8Array(size);
    whole.set(bytes, position);
    position += part.length;
  }
  return whole ?? new Uint8Array(0);
}

export function cut(part: Part, source: Uint8Array | undefined): Uint8Array {
  const start = part.skip + (part.from ?? 0);
  const bytes = source?.subarray(start, start + part.length);
  if (bytes?.length !== part.length) throw damaged(part.block?.key ?? "log", `lacks chunk ${part.chunk}`);
  return bytes;
}

function* groups(
  parts: readonly Part[],
  groupBytes: number,
): Generator<{ parts: Part[]; blocks: Map<string, Block> }, undefined> {
  let group = { parts: [] as Part[], blocks: new Map<string, Block>() };
  let bytes = 0;
  for (const part of parts) {
    if (part.block && !group.blocks.has(part.block.id)) {
      if (bytes > 0 && bytes + part.block.raw > groupBytes) {
        yield group;
        group = { parts: [], blocks: new Map() };
        bytes = 0;
      }
      group.blocks.set(part.block.id, part.block);
      bytes += part.block.raw;
    }
    group.parts.push(part);
  }
  if (group.parts.length > 0) yield group;
}
