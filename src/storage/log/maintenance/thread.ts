import { Worker } from "node:worker_threads";
import { logging } from "../../../debug.ts";
import { FsError } from "../../../errors.ts";
import { ownProgram } from "../../../own-program.ts";
import type { Head } from "../format/head.ts";
import type { WorkspaceStore } from "../workspace-store.ts";
import type { Writer } from "../writer/writer.ts";
import type { ImageBuilder } from "./image-builder.ts";
import { channel, type ThreadSide, type WriterSide } from "./thread-channel.ts";

/** Past this share of changed entries, replaying them costs far more than copying the database. */
const MOST_CHANGED = 1 / 4;

const program = (): string | undefined => ownProgram("s3cfs-checkpoint.js", "storage/log/maintenance/thread-main.ts");

/** SQLite copies a database in one call, which for a large one stops every other tenant of the process. */
export function needsThread({ replica, store }: Writer): boolean {
  const { totals, turnover } = replica.namespace.tree;
  const isLarge = totals.entries >= store.tuning.threadEntries;
  return isLarge && turnover - replica.tail.turnover <= totals.entries * MOST_CHANGED && program() !== undefined;
}

/** A builder in a thread of its own, on the newest checkpoint of `head` and the records up to `seq`. */
export async function threadBuilder(store: WorkspaceStore, head: Head, seq: number): Promise<ImageBuilder> {
  // Without the server's own flags, whose preloads and loaders are not meant for it.
  const worker = new Worker(program() as string, {
    execArgv: process.versions.bun ? [] : ["--disable-warning=ExperimentalWarning"],
  });
  const thread = channel<ThreadSide, WriterSide>(worker, {
    get: (key, options) => store.objects.get(key, options),
    list: (prefix, options) => store.objects.list(prefix, options),
    cached: (scope, name) => store.cache.load(scope, name),
  });
  const lost = (cause: unknown): void =>
    thread.$close(new FsError("EIO", "the thread of a checkpoint has ended", { cause }));
  worker.on("error", logging(lost)).on("exit", lost);
  const release = (): void => void worker.terminate();
  await thread.replay(store.address, head, seq).catch((error) => {
    release();
    throw error;
  });
  return { plan: thread.plan, piecesIn: thread.piecesIn, finish: thread.finish, release };
}
