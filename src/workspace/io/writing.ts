import { setImmediate } from "node:timers/promises";
import pLimit, { type LimitFunction } from "p-limit";
import { type Chunk, chunksOf } from "../../chunker.ts";
import { logCaught } from "../../debug.ts";
import { MiB } from "../../limits.ts";
import { Pacer } from "../../pacer.ts";
import type { Log } from "../../storage/log/log.ts";
import * as edits from "../../storage/namespace/edits.ts";
import type { Extent } from "../../storage/namespace/operations.ts";
import { tryFind } from "../../storage/namespace/resolve.ts";
import type { Tree } from "../../storage/namespace/tree.ts";
import type { CallContext } from "../mount/call-context.ts";
import { openFile } from "./reading.ts";
import { stage } from "./staging.ts";

/** Cutting and hashing more than this at once would hold up the event loop. */
const QUICK_BYTES = 2 * MiB;
/** More than this is not copied whole, if the caller can wait. */
const LARGE_WRITE_BYTES = 16 * MiB;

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

/** Makes the edit of one call. `store` gives the extents of its bytes. */
type Edit = (editor: edits.Editor, store: (appendTo?: string) => Extent[]) => void;

/** The file was found to be a reference, or no longer the same one, at the moment of the edit. */
class Misjudged extends Error {}

/** For each log, the appends to references. One at a time, since the first makes the others ordinary ones. */
const referenceAppends = new WeakMap<Log, LimitFunction>();

export function writeWholeFile(
  context: CallContext,
  path: string,
  bytes: Uint8Array,
  { mode = edits.FILE_MODE, exclusive = false, parents, paced = false, check }: WriteOptions,
): Promise<void> {
  return write(context, path, bytes, paced, (editor, store) => {
    check?.(editor.tree);
    if (parents) edits.makeParents(editor, path);
    edits.writeFile(editor, path, store, mode, exclusive);
  });
}

export async function appendToFile(
  context: CallContext,
  path: string,
  bytes: Uint8Array,
  paced = false,
): Promise<void> {
  const { log } = context;
  for (;;) {
    try {
      return await write(context, path, bytes, paced, (editor, store) => {
        if (bytes.length > 0 && referenceAt(editor, path) !== undefined) throw new Misjudged();
        edits.appendFile(editor, path, bytes.length, store);
      });
    } catch (error) {
      if (!(error instanceof Misjudged)) throw error;
      logCaught(error);
    }
    const inTurn = referenceAppends.get(log) ?? pLimit(1);
    referenceAppends.set(log, inTurn);
    if (await inTurn(() => appendToReference(context, path, bytes))) return;
  }
}

/** A referenced file's first edit stores it whole. False if it is no such file by now. */
async function appendToReference(context: CallContext, path: string, bytes: Uint8Array): Promise<boolean> {
  try {
    await stage(context, { call: "open", path }, async (staging, apply) => {
      const { view } = context;
      const chunk = referenceAt(view.namespace, path);
      if (chunk === undefined) throw new Misjudged();
      const contents = openFile(context, view, path);
      async function* joined(): AsyncGenerator<Uint8Array> {
        yield* contents.borrowed();
        yield* inSlices(bytes);
      }
      const { extents } = await staging.upload(joined());
      await apply((editor) => {
        if (referenceAt(editor, path) !== chunk) throw new Misjudged();
        edits.writeFile(editor, path, () => extents, edits.FILE_MODE, false);
      });
    });
    return true;
  } catch (error) {
    if (!(error instanceof Misjudged)) throw error;
    logCaught(error);
    return false;
  }
}

function referenceAt(
  { tree, references }: Pick<edits.Editor, "tree" | "references">,
  path: string,
): number | undefined {
  const found = tryFind(tree, path, "follow");
  return typeof found === "string" ? undefined : references.ofFile(found.inode.ino);
}

function write(context: CallContext, path: string, bytes: Uint8Array, paced: boolean, edit: Edit): Promise<void> {
  const inOneEdit = (data: edits.Data): Promise<void> =>
    context.write("open", path, (editor) => edit(editor, (appendTo) => editor.store(data, appendTo)));
  if (bytes.length <= QUICK_BYTES || context.policy().readonly) return inOneEdit(bytes);
  if (!paced || bytes.length <= LARGE_WRITE_BYTES)
    return context.inTurn(() => cut(bytes, context.log.store.tuning.blockBytes), inOneEdit);
  return stage(context, { call: "open", path }, async (staging, apply) => {
    const { extents } = await staging.upload(inSlices(bytes));
    await apply((editor) => edit(editor, () => extents));
  });
}

async function cut(bytes: Uint8Array, blockBytes: number): Promise<Chunk[]> {
  const chunks: Chunk[] = [];
  const pacer = new Pacer();
  for (const chunk of chunksOf(bytes, blockBytes)) {
    chunks.push(chunk);
    if (pacer.isDue) await pacer.pause();
  }
  return chunks;
}

async function* inSlices(bytes: Uint8Array): AsyncGenerator<Uint8Array> {
  for (let at = 0; at < bytes.length; at += QUICK_BYTES) yield setImmediate(bytes.subarray(at, at + QUICK_BYTES));
}
