import type { MessagePort, Worker } from "node:worker_threads";
import { type BirpcReturn, createBirpc } from "birpc";
import { FsError } from "../../../errors.ts";
import type { Disk } from "../../blocks/cache.ts";
import type { ObjectStore } from "../../store/object-store.ts";
import type { Head } from "../format/head.ts";
import type { Address } from "../workspace-store.ts";
import type { ImageBuilder } from "./image-builder.ts";

/** What the checkpoint thread may ask of its writer. It only reads. */
export type WriterSide = Pick<ObjectStore, "get" | "list"> & { cached: Disk["get"] };

export type ThreadSide = Omit<ImageBuilder, "release"> & {
  /** Builds the copy from the newest checkpoint of `head` and the records up to `seq`. */
  replay(address: Address, head: Head, seq: number): Promise<void>;
};

export function channel<Remote extends object, Local extends object>(
  port: MessagePort | Worker,
  local: Local,
): BirpcReturn<Remote, Local> {
  return createBirpc<Remote, Local>(local, {
    post: (message) => port.postMessage(message),
    on: (listener) => void port.on("message", listener),
    timeout: -1,
    // A cloned error keeps only its message.
    serialize: ({ e, ...rest }) => ({ ...rest, e: e instanceof FsError ? { ...e } : e }),
    deserialize: ({ e, ...rest }) => ({ ...rest, e: e?.reason ? new FsError(e.code, e.reason, e) : e }),
  });
}
