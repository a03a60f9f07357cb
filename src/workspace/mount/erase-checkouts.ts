import { logCaught } from "../../debug.ts";
import { FsError } from "../../errors.ts";
import type { Collected } from "../../storage/log/maintenance/sweep.ts";
import { call, type HandleBackend } from "./backend.ts";
import type { CallContext } from "./call-context.ts";

/** Runs `collect`. Where that erases deleted data from the store, this does the same for the manager's checkouts. */
export function withCheckouts(
  backend: HandleBackend,
  keepMs: number | undefined,
  collect: (context: CallContext) => Promise<Collected>,
): Promise<Collected> {
  const { closeHooks } = backend;
  return call(backend, async (context) => {
    const { batch, log } = context;
    const erases = (): boolean => (keepMs ?? log.policy.keepMs) === 0;
    // What a process has deleted is to go too. A checkout whose work cannot be saved is named.
    if (erases() && !batch && closeHooks.maySave) await closeHooks.saveBackground().catch(logCaught);
    const collected = await collect(context);
    if (!erases()) return collected;
    const checkouts = await closeHooks.erase(log.view.keySpace.scope).catch((cause) => {
      const reason = `the store has been erased, but not all under '${closeHooks.checkoutRoot.path}': ${cause.message}`;
      throw new FsError("EIO", reason, { cause });
    });
    if (checkouts.length === 0) return collected;
    return { ...collected, heldBy: { snapshots: [], forks: [], ...collected.heldBy, checkouts } };
  });
}
