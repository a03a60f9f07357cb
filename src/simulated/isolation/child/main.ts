import { setImmediate } from "node:timers/promises";
import { debug, logCaught } from "../../../debug.ts";
import { MiB } from "../../../limits.ts";
import { loadBash } from "../../load.ts";
import { packError, type Task } from "../protocol.ts";
import { receive, report } from "./pipe.ts";
import { runTask } from "./run-task.ts";
import { Watchdog } from "./watchdog.ts";

// An interpreter: a process that runs the server's commands, one at a time, until its pipe closes.

/** A process that has grown by more, even after a collection, is not used again. */
const KEPT_BYTES = 256 * MiB;

// A terminal or a service manager signals the whole group, and the server may still want to finish its commands.
for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(signal, () => {});
let hasStrayWork = false;
process.on("unhandledRejection", (error) => {
  logCaught(error);
  hasStrayWork = true;
});

const watchdog = new Watchdog(Number(process.argv[2]));
await loadBash({}).catch((error) => {
  logCaught(error);
  report("ready", packError(error));
  return process.exit(1);
});
const justBash = await import("just-bash");
// just-bash sets up its hooks at the first script, and they must not get the defenses of one tenant.
await new justBash.Bash({ commands: [] }).exec(":");
await watchdog.started;
const startBytes = process.memoryUsage.rss();
// The first line sets up stderr, which a script would not allow.
debug("an interpreter has started");
report("ready");

for (;;) {
  const [task] = receive() as [Task];
  watchdog.watch(task.memoryBytes);
  const outcome = await runTask(justBash, task);
  // What the command has left for the event loop runs on its own time, and not on the next one's.
  await setImmediate();
  watchdog.rest();
  hasStrayWork ||= task.modules.length > 0 && process.getActiveResourcesInfo().includes("Timeout");
  const isLean = (): boolean => process.memoryUsage.rss() - startBytes < Math.min(KEPT_BYTES, task.memoryBytes / 2);
  if (outcome.reusable && !isLean()) globalThis.gc?.();
  report("done", { ...outcome, reusable: outcome.reusable && isLean() && !hasStrayWork });
}
