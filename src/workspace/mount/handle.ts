import { logCaught, logging } from "../../debug.ts";
import { InFlightCalls } from "../../in-flight-calls.ts";
import { closedError, type Log } from "../../storage/log/log.ts";
import type { CallGuard, HandleBackend } from "./backend.ts";
import { CallContext } from "./call-context.ts";
import { type MountRequest, type Policy, policyOf } from "./mount-config.ts";
import type { SharedMount } from "./shared-mount.ts";

/** A stream that was dropped half read never leaves, and would keep its mount from going idle. */
const droppedStreams = new FinalizationRegistry<() => void>((leave) => leave());

/** What one call of `mount` gets: its own running calls, on a mount that it may share. */
export async function openHandle(
  mount: SharedMount,
  request: MountRequest,
  admit?: () => void,
): Promise<HandleBackend> {
  await mount.join(request);
  const policy = (): Policy => policyOf(mount.policy, request.readonly);
  const calls = new InFlightCalls();
  let closed: Promise<void> | undefined;

  function enter(kind?: "stream"): CallGuard | Promise<CallGuard> {
    calls.throwIfShut();
    admit?.();
    const leaveMount = mount.use(kind);
    const leaveHandle = kind === "stream" ? undefined : calls.enter();
    const leave = (): void => {
      leaveHandle?.();
      leaveMount();
    };
    const guard = (log: Log): CallGuard => ({
      context: new CallContext(log, policy),
      leave: kind === "stream" ? alsoWhenDropped(leave) : leave,
    });
    const log = mount.open(request);
    if (!(log instanceof Promise)) return guard(log);
    log.catch(logging(leave));
    return log.then(guard);
  }

  return {
    mount,
    shows: JSON.stringify([request.place, request.at]),
    prefix: request.prefix,
    closeHooks: mount.closeHooks,
    privateFolders: mount.privateFolders,
    policy,
    background: () => mount.background,
    keepOpen: () => mount.use("hold"),
    enter,
    current: () => mount.log && new CallContext(mount.log, policy),
    summary: () => mount.summary(),
    store: request.store,
    close() {
      // Only the first call reports a failure.
      if (closed) return closed.catch(logCaught);
      calls.shut(closedError);
      closed = calls.drain(mount.drainTimeout).then(() => mount.leave());
      return closed;
    },
  };
}

function alsoWhenDropped(leave: () => void): () => void {
  const byHand = (): void => {
    droppedStreams.unregister(byHand);
    leave();
  };
  droppedStreams.register(byHand, leave, byHand);
  return byHand;
}
