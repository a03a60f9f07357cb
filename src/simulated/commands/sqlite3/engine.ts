import { Worker } from "node:worker_threads";
import { type BirpcReturn, createBirpc } from "birpc";
import { logging } from "../../../debug.ts";
import { ownProgram } from "../../../own-program.ts";
import { Refusal } from "../../workarounds/notices.ts";
import type { Call } from "../call.ts";
import type { EngineSide } from "./protocol.ts";

export type Engine = BirpcReturn<EngineSide, object>;

const CHECK_MS = 50;

/** Runs `work` with a SQLite of its own, which is ended when the script is stopped or the time limit has passed. */
export async function withEngine<T>(call: Call, work: (engine: Engine) => Promise<T>): Promise<T> {
  const program = ownProgram("s3cfs-sqlite.js", "simulated/commands/sqlite3/thread-main.ts");
  if (!program) throw new Refusal("sqlite3 in a bundle", "keep s3-bun-cached-fs out of it");
  const worker = new Worker(program, { execArgv: [], env: {} });
  const engine = createBirpc<EngineSide, object>(
    {},
    {
      post: (message) => worker.postMessage(message),
      on: (listener) => void worker.on("message", listener),
      timeout: -1,
    },
  );
  worker.on(
    "error",
    logging((error: Error) => engine.$close(error)),
  );
  const { maxSqliteTimeoutMs } = call.context.limits;
  const deadline = Date.now() + maxSqliteTimeoutMs;
  const failed = Promise.withResolvers<never>();
  const timer = setInterval(() => {
    if (Date.now() > deadline) engine.$close(new RangeError(`time limit exceeded (${maxSqliteTimeoutMs} ms)`));
    else call.drain().catch(failed.reject);
  }, CHECK_MS);
  try {
    return await Promise.race([work(engine), failed.promise]);
  } finally {
    clearInterval(timer);
    engine.$close();
    void worker.terminate();
  }
}
