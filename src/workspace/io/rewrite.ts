import { setImmediate } from "node:timers/promises";
import { logCaught } from "../../debug.ts";
import { type Block, decodeBlock, type Piece } from "../../storage/blocks/block.ts";
import type { Log } from "../../storage/log/log.ts";
import type { Replica } from "../../storage/log/replay/replica.ts";
import * as edits from "../../storage/namespace/edits.ts";
import type { Extent } from "../../storage/namespace/operations.ts";
import { tryFind } from "../../storage/namespace/resolve.ts";
import type { Tree } from "../../storage/namespace/tree.ts";
import type { CallContext } from "../mount/call-context.ts";
import { LARGE_WRITE_BYTES, writeInSlices } from "./large-write.ts";

/** Bytes are compared in slices of this size, with a turn of the event loop in between. */
const SLICE_BYTES = 16 * 1024 * 1024;

interface WriteOptions {
  mode?: number;
  exclusive?: boolean;
  /** Makes missing parents, in the same edit. */
  parents?: boolean;
  /** The caller waits for this write before its next, so a large one may take its time. */
  paced?: boolean;
  /** Sees the tree at the moment of the write, and may refuse it. */
  check?(tree: Tree): void;
}

/** An old chunk whose bytes are those at `position` of the new contents. */
interface Match extends Piece {
  position: number;
}

/** Writes a whole file. Of a large one, the chunks that are at hand and have not changed are kept, and not sent again. */
export function writeWholeFile(
  context: CallContext,
  path: string,
  bytes: Uint8Array,
  options: WriteOptions,
): Promise<void> {
  const { mode = edits.FILE_MODE, exclusive = false, parents, paced } = options;
  function edit(editor: edits.Editor, extents: () => Extent[]): void {
    options.check?.(editor.tree);
    if (parents) edits.makeParents(editor, path);
    edits.writeFile(editor, path, extents, mode, exclusive);
  }
  const write = (extents: (editor: edits.Editor) => Extent[]): Promise<void> =>
    context.write("open", path, (editor) => edit(editor, () => extents(editor)));

  const { log } = context;
  if (bytes.length <= log.store.tuning.blockBytes || context.policy().readonly)
    return write((editor) => editor.store(bytes));
  return context.inTurn(
    () => findMatches(log, log.view, path, bytes),
    ({ view, matches }) =>
      paced && bytes.length > LARGE_WRITE_BYTES && matches.length === 0
        ? writeInSlices(context, path, bytes, (editor, extents) => edit(editor, () => extents))
        : write((editor) => join(editor, bytes, editor.tree === view.namespace.tree ? matches : [])),
  );
}

/** Tries each old chunk where it was, and where it would be if the change of size came before it. Asks no store. */
async function findMatches(
  log: Log,
  view: Replica,
  path: string,
  bytes: Uint8Array,
): Promise<{ view: Replica; matches: Match[] }> {
  const matches: Match[] = [];
  const found = tryFind(view.namespace.tree, path, "follow");
  if (typeof found === "string" || found.inode.type !== "file") return { view, matches };
  const shifts = new Set([0, bytes.length - found.inode.size]);
  const unconfirmed = log.unconfirmedIn(view);
  let [start, matchedUpTo, compared] = [0, 0, 0];
  for (const piece of view.namespace.locations.pieces(found.inode)) {
    const { chunk, length, skip, block } = piece;
    const positions = Array.from(shifts, (shift) => start + shift).filter(
      (at) => at >= matchedUpTo && at + length <= bytes.length,
    );
    start += length;
    // Keeping scraps would only make the file's list of extents grow.
    if (positions.length === 0 || length < log.store.tuning.blockBytes / 8) continue;
    const old = block ? (await cached(log, block))?.subarray(skip, skip + length) : unconfirmed?.find(chunk);
    const position = old && positions.find((at) => Buffer.compare(old, bytes.subarray(at, at + length)) === 0);
    if (position !== undefined) {
      matches.push({ ...piece, position });
      matchedUpTo = position + length;
    }
    compared += length;
    if (compared > SLICE_BYTES) compared = await setImmediate(0);
  }
  return { view, matches };
}

async function cached({ store }: Log, block: Block): Promise<Uint8Array | undefined> {
  const held = store.cache.inMemory(block);
  if (held?.decoded) return held.bytes;
  const stored = held?.bytes ?? (await store.cache.blockOnDisk(block));
  try {
    return stored && decodeBlock(block, stored);
  } catch (error) {
    logCaught(error);
    // Damaged bytes are one more reason to write the file again.
    return undefined;
  }
}

/** The matches that some file still holds, and new chunks for the bytes between them. */
function join(editor: edits.Editor, bytes: Uint8Array, matches: Match[]): Extent[] {
  const kept = matches.filter(({ chunk, length }) => editor.tree.lengthOf(chunk) === length);
  editor.reuse(kept.map(({ chunk }) => chunk));
  let end = 0;
  const extents = kept.flatMap(({ chunk, length, position }): Extent[] => {
    const before = editor.store(bytes.subarray(end, position));
    end = position + length;
    return [...before, [chunk, length]];
  });
  return extents.concat(editor.store(bytes.subarray(end)));
}
