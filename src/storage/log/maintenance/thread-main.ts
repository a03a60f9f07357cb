import { type MessagePort, parentPort } from "node:worker_threads";
import { systemRuntime } from "../../../runtime.ts";
import { Cache, createMemoryCache, NO_DISK } from "../../blocks/cache.ts";
import type { ObjectStore } from "../../store/object-store.ts";
import { newest } from "../format/head.ts";
import { replayFrom } from "../replay/follower.ts";
import { WorkspaceStore } from "../workspace-store.ts";
import { type ImageBuilder, imageBuilder } from "./image-builder.ts";
import { channel, type ThreadSide, type WriterSide } from "./thread-channel.ts";

// The program of the thread that builds one large checkpoint.

let builder: ImageBuilder;

const writer = channel<WriterSide, ThreadSide>(parentPort as MessagePort, {
  async replay(address, head, seq) {
    const objects = { get: writer.get, list: writer.list } as unknown as ObjectStore;
    const cache = new Cache({ ...NO_DISK, get: writer.cached }, createMemoryCache(1), () => 0);
    const store = new WorkspaceStore(
      { ...address, objects, cache, traits: {}, runtime: systemRuntime },
      address.prefix,
    );
    builder = imageBuilder((await replayFrom(store, head, newest(head), seq)).replica, store.tuning);
  },
  plan: (rewrite) => builder.plan(rewrite),
  piecesIn: (object) => builder.piecesIn(object),
  finish: (...args) => builder.finish(...args),
});
