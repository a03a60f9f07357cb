import { AsyncLocalStorage } from "node:async_hooks";
import type { BashOptions } from "just-bash";
import { asFailure, FsError } from "../../errors.ts";
import { MiB } from "../../limits.ts";
import type { Exit, Job } from "../../provider/contract.ts";
import { inThisSpan } from "../../telemetry.ts";
import { workspaceOf } from "../../workspace/index.ts";
import type { Script, Surroundings } from "../interpreter.ts";
import { CallQueue } from "./call-queue.ts";
import type { Death } from "./interpreter-process.ts";
import { optionData } from "./option-data.ts";
import { sharedPool } from "./pool.ts";
import { type Call, type Outcome, type Reports, type Task, unpackError } from "./protocol.ts";
import { holdsFunctions, justBashFor, ServerFunctions } from "./server-functions.ts";
import type { Isolation } from "./settings.ts";

/** From the stop: until then the script may end by itself, which keeps its output. */
const KILL_AFTER_MS = 450;
/** An abort may come from a signal, and the server must then commit before it is killed itself, often within 500 ms. */
const KILL_AFTER_ABORT_MS = 200;
/** The interpreter's own deadline comes later than ours, so that it never stops a command that we take to be in time. */
const DEADLINE_SLACK_MS = 100;
const LIMIT_EXCEEDED = 126;
/** Each level takes a process. */
const MOST_NESTED = 16;

/** The command whose function is running. */
const callers = new AsyncLocalStorage<{ depth: number; isRunning: boolean }>();

/** Runs a script in an interpreter of the pool, and serves it its files and the functions of `bashOptions`. */
export async function runIsolated(
  isolation: Isolation,
  bashOptions: BashOptions,
  script: Script,
  surroundings: Surroundings,
  job: Job,
): Promise<Exit> {
  const { cancellation, command } = job;
  const { mount } = workspaceOf(command.fs);
  const { memoryBytes, modules } = isolation;
  const data = optionData(bashOptions);
  const justBash = await justBashFor(bashOptions);
  const caller = callers.getStore()?.isRunning ? callers.getStore() : undefined;
  const self = { depth: (caller?.depth ?? 0) + 1, isRunning: true };
  if (self.depth > MOST_NESTED) {
    const cure = "use ctx.exec, which needs no process of its own";
    throw new FsError("ELOOP", `commands that call a shell's exec are nested more than ${MOST_NESTED} deep`, { cure });
  }
  const pool = sharedPool();
  const interpreter = await pool.acquire(isolation, mount, cancellation.signal, caller);
  if (!interpreter) return { exitCode: 1 };

  const serve = (): ServerFunctions =>
    new ServerFunctions(bashOptions, justBash, surroundings, (message) => interpreter.sendFromFunction(message));
  const functions = holdsFunctions(bashOptions) ? callers.run(self, serve) : undefined;
  const queue = new CallQueue(command.fs, surroundings, (reply) => interpreter.send(reply), functions);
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
  cancellation.onStop(() => {
    const graceMs = cancellation.interruption === "abort" ? KILL_AFTER_ABORT_MS : KILL_AFTER_MS;
    // After a stall of the server, what has arrived meanwhile is read first.
    cancellation.after(graceMs, () => setImmediate(end.resolve, undefined));
  });

  let ended: Awaited<typeof end.promise>;
  try {
    const timeoutMs = cancellation.remainingMs + DEADLINE_SLACK_MS;
    const hasScratch = surroundings.scratch !== undefined;
    const { readOnly, writesSucceed } = surroundings;
    const task: Task = {
      script,
      bashOptions: data,
      functions: functions?.offer,
      modules,
      memoryBytes,
      timeoutMs,
      hasScratch,
      readOnly,
      writesSucceed,
    };
    if (cancellation.isStopped) ended = { exit: { exitCode: 1 }, reusable: true };
    else {
      interpreter.send([task]);
      ended = await end.promise;
    }
  } finally {
    self.isRunning = false;
    functions?.close();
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
