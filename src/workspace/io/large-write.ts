import { setImmediate } from "node:timers/promises";
import { MiB } from "../../limits.ts";
import type { Editor } from "../../storage/namespace/edits.ts";
import type { Extent } from "../../storage/namespace/operations.ts";
import type { CallContext } from "../mount/call-context.ts";
import { stage } from "./staging.ts";

/** Copying and packing more than this at once would hold up the event loop. */
export const LARGE_WRITE_BYTES: number = 16 * MiB;
const SLICE_BYTES = 2 * MiB;

/** Uploads `bytes` a slice at a time, and then applies the edit that names them, whole or not at all. */
export function writeInSlices(
  context: CallContext,
  path: string,
  bytes: Uint8Array,
  edit: (editor: Editor, extents: Extent[]) => void,
): Promise<void> {
  async function* slices(): AsyncGenerator<Uint8Array> {
    for (let at = 0; at < bytes.length; at += SLICE_BYTES) yield setImmediate(bytes.subarray(at, at + SLICE_BYTES));
  }
  return stage(context, { call: "open", path }, async (staging, apply) => {
    const { extents } = await staging.upload(slices());
    await apply((editor) => edit(editor, extents));
  });
}
