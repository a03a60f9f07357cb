import type { ManagerConfig } from "../../src/index.ts";
import { systemRuntime } from "../../src/runtime.ts";
import { simulated } from "../../src/workspace/mount/manager-resources.ts";

/** A manager's clock that a test can move ahead. Its background timers, such as for idling, fire only then. */
export function testClock() {
  const timers = new Set<{ at: number; task: () => void }>();
  let ahead = 0;
  const runtime = {
    ...systemRuntime,
    now: () => Date.now() + ahead,
    after(ms, task, options) {
      if (!options?.background) return systemRuntime.after(ms, task);
      const timer = { at: ahead + ms, task };
      timers.add(timer);
      return () => void timers.delete(timer);
    },
  };
  return {
    config: { [simulated]: { runtime } } as ManagerConfig,
    advance(ms: number) {
      ahead += ms;
      for (const timer of [...timers]) if (timer.at <= ahead && timers.delete(timer)) timer.task();
    },
  };
}
