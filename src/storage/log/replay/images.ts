import { damaged, FsError } from "../../../errors.ts";
import type { KeySpace } from "../../blocks/block.ts";
import { frameCrc, frameLength, startDecoding } from "../format/frame.ts";
import type { Checkpoint, Fork, Head } from "../format/head.ts";
import type { WorkspaceStore } from "../workspace-store.ts";
import { Replica } from "./replica.ts";

/** An image to read. Its checksum is unknown when only a marker names it. */
type Wanted = { name: string; crc?: number };

export function openCheckpoint(store: WorkspaceStore, head: Head, checkpoint: Checkpoint): Promise<Replica> {
  if (checkpoint.image) {
    const build = (image: Uint8Array): Replica => Replica.fromImage(store, head, image, checkpoint.services);
    return open(store, store.keySpace(head.workspace), checkpoint.image, build);
  }
  if (!head.fork) return Promise.resolve(Replica.atOrigin(store, head, checkpoint));
  const keySpace = parentKeySpace(store, head.fork);
  return open(store, keySpace, head.fork.image, (image) => Replica.atOrigin(store, head, checkpoint, image));
}

/** One of the workspace's own images. */
export function openImage(store: WorkspaceStore, head: Head, wanted: Wanted): Promise<Replica> {
  return open(store, store.keySpace(head.workspace), wanted, (image) => Replica.fromImage(store, head, image));
}

export function parentKeySpace(store: WorkspaceStore, fork: Fork): KeySpace {
  const { prefix, workspace } = fork.ancestors.at(-1) as Fork["ancestors"][number];
  return store.at(prefix).keySpace(workspace);
}

async function open(
  store: WorkspaceStore,
  keySpace: KeySpace,
  wanted: Wanted,
  build: (image: Uint8Array) => Replica,
): Promise<Replica> {
  const { name, crc } = wanted;
  const key = keySpace.root + name;
  const cached = crc === undefined ? undefined : await store.cache.load(keySpace.scope, `${name} ${crc}`);
  const frame = cached ?? (await store.objects.get(key))?.body;
  if (!frame) throw damaged(key, "is missing");
  const decoding = startDecoding("checkpoint", key, frame);
  const isWanted = frameLength(frame) === frame.length && frameCrc(frame) === (crc ?? frameCrc(frame));
  if (isWanted && !cached && crc !== undefined) store.cache.save(keySpace.scope, `${name} ${crc}`, frame);
  const image = await decoding;
  if (!isWanted) throw damaged(key, "is not the checkpoint that was stored there");
  try {
    return build(image);
  } catch (error) {
    throw error instanceof FsError ? error : damaged(key, "holds no namespace", error);
  }
}
