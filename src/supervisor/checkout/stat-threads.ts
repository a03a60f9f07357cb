import { availableParallelism } from "node:os";
import { Worker } from "node:worker_threads";
import { logCaught, logging } from "../../debug.ts";
import type { Stamp } from "../protocol/checkout/stamp.ts";

// A scan is one `lstat` for each file and little else, so other cores can share it, as they do for `git status`.

const MOST_THREADS = Math.min(3, availableParallelism() - 1);
/** Enough to keep a thread busy until the main one next looks at its messages. */
const BATCHES_AHEAD = 5;
const IDLE_MS = 30_000;

type Answer = (differing: number[]) => void;

const threads = new Set<{ worker: Worker; waiting: Answer[] }>();
let idleTimer: NodeJS.Timeout | undefined;
let hasFailed = false;

/** False if every thread is busy. Nothing may wait for the answer, which never comes from a thread that has died. */
export function checkOnThread(
  program: string,
  root: string,
  files: { path: string; stamp: Stamp }[],
  onAnswer: Answer,
): boolean {
  const thread = [...threads].find(({ waiting }) => waiting.length < BATCHES_AHEAD) ?? start(program);
  if (!thread) return false;
  const stamps = new BigInt64Array(5 * files.length);
  let at = 0;
  for (const { stamp } of files) {
    stamps[at++] = stamp.ino;
    stamps[at++] = stamp.ctimeNs;
    stamps[at++] = stamp.mtimeNs;
    stamps[at++] = BigInt(stamp.size);
    stamps[at++] = BigInt(stamp.mode);
  }
  thread.waiting.push(onAnswer);
  thread.worker.postMessage({ root, paths: files.map(({ path }) => path).join("\0"), stamps }, [stamps.buffer]);
  clearTimeout(idleTimer);
  idleTimer = setTimeout(endAll, IDLE_MS).unref();
  return true;
}

function start(program: string): { worker: Worker; waiting: Answer[] } | undefined {
  if (hasFailed || threads.size >= MOST_THREADS) return undefined;
  const fail = (): undefined => {
    hasFailed = true;
    endAll();
  };
  try {
    const thread = { worker: new Worker(program, { execArgv: [], env: {} }), waiting: [] as Answer[] };
    thread.worker.on("message", (differing) => thread.waiting.shift()?.(differing)).on("error", logging(fail));
    thread.worker.unref();
    threads.add(thread);
    return thread;
  } catch (error) {
    logCaught(error);
    return fail();
  }
}

function endAll(): void {
  for (const { worker } of threads) void worker.terminate();
  threads.clear();
}
