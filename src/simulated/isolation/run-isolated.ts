import type { BashOptions } from "just-bash";
import { asFailure, FsError } from "../../errors.ts";
import { MiB } from "../../limits.ts";
import type { Exit, Job } from "../../provider/contract.ts";
import { inThisSpan } from "../../telemetry.ts";
import { workspaceOf } from "../../workspace/index.ts";
import type { Script, Surroundings } from "../interpreter.ts";
import { CallQueue } from "./call-queue.ts";
import type { Death } from "./interpreter-process.ts";
import { sharedPool } from "./pool.ts";
import { type Call, type Outcome, type Reports, type Task, unpackError } from "./protocol.ts";
import type { Isolation } from "./settings.ts";

/** From the stop: until then the script may end by itself, which keeps its output. */
const KILL_AFTER_MS = 450;
/** The interpreter's own deadline comes later than ours, so that it never stops a command that we take to be in time. */
const DEADLINE_SLACK_MS = 100;
const LIMIT_EXCEEDED = 126;

/** Runs a script in an interpreter of the pool, and serves it its files. */
export async function runIsolated(
  isolation: Isolation,
  bashOptions: BashOptions,
  script: Script,
  surroundings: Surroundings,
  job: Job,
): Promise<Exit> {
  const { cancellation, command } = job;
  const { mount, policy } = workspaceOf(command.fs);
  const { readonly, bytes, files } = policy;
  const { memoryBytes, modules } = isolation;
  const pool = sharedPool();
  const interpreter = await pool.acquire(isolation, mount, cancellation.signal);
  if (!interpreter) return { exitCode: 1 };

  const queue = new CallQueue(command.fs, surroundings, (reply) => interpreter.send(reply));
  const end = Promise.withResolvers<Outcome | Death | undefined>();
  const reports: Omit<Reports, "ready"> = {
    output: job.write,
    failed(failure, stops) {
      surroundings.fail(asFailure(unpackError(failure)), stops);
      if (stops) cancellation.stop();
    },
    done: end.resolve,
  };
  interpreter.onDeath = end.resolve;
  interpreter.onCall = inThisSpan((call: Call) => {
    const [kind, name, ...args] = call;
    if (kind === "report") Reflect.apply(reports[name as keyof typeof reports], undefined, args);
    else queue.add(call);
  });
  // After a stall of the server, what has arrived meanwhile is read first.
  cancellation.onStop(() => cancellation.after(KILL_AFTER_MS, () => setImmediate(end.resolve, undefined)));

  let ended: Awaited<typeof end.promise>;
  try {
    const timeoutMs = cancellation.remainingMs + DEADLINE_SLACK_MS;
    const hasScratch = surroundings.scratch !== undefined;
    const writesSucceed = !readonly && Math.min(bytes, files) === Infinity;
    const task: Task = { script, bashOptions, modules, memoryBytes, timeoutMs, hasScratch, writesSucceed };
    if (cancellation.isStopped) ended = { exit: { exitCode: 1 }, reusable: true };
    else {
      interpreter.send([task]);
      ended = await end.promise;
    }
  } finally {
    const closing = queue.close();
    pool.release(interpreter, ended !== undefined && "reusable" in ended && ended.reusable);
    await closing;
  }

  if (!ended) return { exitCode: 1 };
  if ("rejection" in ended) throw unpackError(ended.rejection);
  if ("exit" in ended) return ended.exit;
  if (ended.outOfMemory) {
    const limit = `${Math.round(memoryBytes / MiB)} MiB of memory (isolation.memoryBytes)`;
    await job.write("stderr", `bash: the command needed more than ${limit}, and was stopped; work on less at a time\n`);
    return { exitCode: LIMIT_EXCEEDED };
  }
  surroundings.fail(new FsError("EIO", `the shell's interpreter died in mid-command: ${ended.account}`), true);
  return { exitCode: 1 };
}
