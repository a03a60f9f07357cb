import { FsError } from "../../errors.ts";
import { InFlightCalls } from "../../in-flight-calls.ts";
import { Batch, type BatchLabel } from "../../storage/log/batch.ts";
import type { HandleBackend } from "./backend.ts";
import { CallContext } from "./call-context.ts";

export interface OpenBatch {
  /** Writes resolve at once. After `end` has been called, every new call gets `EBADF`. */
  readonly backend: HandleBackend;
  /** Resolves when the writes are durable, with the revision that they left. Call it exactly once. */
  end(exitCode?: number, process?: string): Promise<number>;
}

/** A batch counts as one running call of `outer` until it has ended. One inside another is part of that. */
export async function openBatch(outer: HandleBackend, label: BatchLabel): Promise<OpenBatch> {
  const { context: around, leave } = await outer.enter();
  const { log, policy } = around;
  let batch: Batch;
  try {
    batch = await around.read(() => around.batch ?? new Batch(log), policy().readonly ? "recent" : "latest");
  } catch (error) {
    leave();
    throw error;
  }
  batch.suggestLabel(label);
  const context = new CallContext(log, policy, batch);
  const calls = new InFlightCalls();
  const backend: HandleBackend = {
    ...outer,
    enter(kind) {
      calls.throwIfShut();
      return { context, leave: kind === "stream" ? () => {} : calls.enter() };
    },
    current() {
      calls.throwIfShut();
      return context;
    },
    close: () => Promise.reject(new FsError("EINVAL", "a workspace cannot be closed from inside a batch")),
  };
  async function end(exitCode?: number, process?: string): Promise<number> {
    try {
      calls.shut(() => new FsError("EBADF", "the batch or command has ended", { cure: "use the workspace itself" }));
      await calls.drain();
      return around.batch ? batch.view().position.revision : await batch.end(exitCode, process);
    } finally {
      leave();
    }
  }
  return { backend, end };
}
