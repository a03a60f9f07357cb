import pLimit from "p-limit";
import { logCaught } from "../../../debug.ts";
import { MiB } from "../../../limits.ts";
import type { Exit, Stream } from "../../../provider/contract.ts";
import { withModules } from "../../command-modules.ts";
import { interpret } from "../../interpreter.ts";
import { type Outcome, PART_BYTES, packError, type Task } from "../protocol.ts";
import { cachedWorkspace } from "./cached-workspace.ts";
import { report } from "./pipe.ts";
import { remoteFiles } from "./remote-files.ts";
import { RemoteFunctions } from "./remote-functions.ts";
import { ServerLink } from "./server-link.ts";

/** Only an interactive shell has a use for the variables that a script leaves, and they may hold whole files. */
const VARIABLE_CHARS = MiB;

let tasks = 0;

/** Runs one command against the server's files, and sends its output. */
export async function runTask(justBash: typeof import("just-bash"), task: Task): Promise<Outcome> {
  const link = new ServerLink(task.timeoutMs);
  const ownTurns = pLimit(1);
  const functions = task.functions && new RemoteFunctions(link, task.functions, justBash);
  // just-bash keeps the first settings that it sees for the whole process, and refuses any others.
  const hasOwnDefense = typeof task.bashOptions.defenseInDepth === "object";
  if (hasOwnDefense) justBash.DefenseInDepthBox.resetInstance();
  try {
    const options = await withModules(functions?.complete(task.bashOptions) ?? task.bashOptions, task.modules, ++tasks);
    const { stdout, stderr, exitCode, cwd, env, leftRunning } = await interpret(justBash.Bash, options, task.script, {
      ...cachedWorkspace(link, task.writesSucceed, task.memoryBytes),
      scratch: task.hasScratch ? remoteFiles(link, "scratch") : undefined,
      readOnly: task.readOnly,
      cancellation: link,
      canBeKilled: true,
      writesSucceed: task.writesSucceed,
      onSystemFiles: (systemFiles) => functions && Object.assign(functions, { systemFiles }),
      search: async (request) => link.ask("search", request),
      fail: (failure, stops = false) => report("failed", packError(failure), stops),
      inTurn: (work) =>
        ownTurns(() => {
          link.ask("takeTurn");
          return work().finally(() => link.order("endTurn"));
        }),
    });
    print("stdout", stdout);
    print("stderr", stderr);
    const isSmall = Object.values(env ?? {}).reduce((sum, value) => sum + value.length, 0) <= VARIABLE_CHARS;
    const exit: Exit = { exitCode, cwd, env: isSmall || task.script.binary ? env : undefined };
    return { exit, reusable: !leftRunning && !functions?.isBusy };
  } catch (error) {
    logCaught(error);
    return { rejection: packError(error), reusable: !functions?.isBusy };
  } finally {
    functions?.close();
    link.dispose();
    if (hasOwnDefense) justBash.DefenseInDepthBox.resetInstance();
  }
}

function print(stream: Stream, output: string | Uint8Array): void {
  const bytes = typeof output === "string" ? Buffer.from(output) : output;
  for (let at = 0; at < bytes.length; at += PART_BYTES) report("output", stream, bytes.subarray(at, at + PART_BYTES));
}
