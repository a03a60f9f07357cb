import { logCaught, quietly } from "../../debug.ts";
import { asFailure, FsError } from "../../errors.ts";
import { gateOf, unlessClosed } from "../gates.ts";
import type { Guests } from "../guests.ts";
import { noPipeError } from "../protocol/input-errors.ts";
import {
  type Exit,
  type RunAnswer,
  type SpawnArgs,
  STREAM_NUMBERS,
  type StartArgs,
  type StopArgs,
  type TerminalSize,
} from "../protocol/jobs.ts";
import type { Channel, Handlers } from "../protocol/peer.ts";
import { closedInput, type Job } from "./job.ts";
import { GRACE_MS, type Grace } from "./signaller.ts";
import { SpawnedRecord } from "./spawned-record.ts";

// The supervisor's side of protocol/jobs.ts.

/** What has befallen the sandbox since it was made, as lines for the log of a spawned process that has failed. */
export type News = (exitCode: number) => string;

/** As jobs.ts has them. */
interface Jobs extends Guests {
  readonly makesTerminals: boolean;
  readonly endListeners: Set<(id: string) => void>;
  readonly followNotices: (() => News) | undefined;
  add(id: string, isSpawned: boolean): Job;
  get(id: string): Job | undefined;
  signal(id: string, name: string): Promise<void>;
  stop(id: string, reason: StopArgs["reason"], grace: Grace): Promise<void>;
  stopAll(sparesSpawned: boolean, grace: Grace): Promise<void>;
}

/** For any server. */
export function controlHandlers(jobs: Jobs): Handlers {
  const piped = (id: string): Job => {
    const job = jobs.get(id);
    if (!job) throw closedInput();
    if (job.isPiped) return job;
    throw noPipeError();
  };
  return {
    signal: ({ id, name }: { id: string; name: string }) => jobs.signal(id, name),
    stop: ({ id, reason }: StopArgs, channel) => jobs.stop(id, reason, graceOn(channel)).then(() => true),
    ended: async ({ id }: { id: string }) => (await jobs.get(id)?.done) ?? true,
    write: ({ id }: { id: string }, channel) =>
      piped(id)
        .write(channel)
        .then(() => true),
    endInput: ({ id }: { id: string }) => piped(id).endInput(),
    resize: ({ id, ...size }: { id: string } & TerminalSize) => jobs.get(id)?.resize(size),
  };
}

/** For the server that drives the machine. */
export function drivingHandlers(jobs: Jobs, state: string): Handlers {
  return {
    run: (args: StartArgs, channel) => run(jobs.add(args.id, false), args, channel),
    spawn: (args: SpawnArgs, channel) => spawn(jobs, state, args, channel),
    living: () => jobs.jobs(),
    openFiles: async () => (await jobs.openFiles()).files,
    terminals: () => jobs.makesTerminals,
    stopAll: ({ spare }: { spare: boolean }, channel) => jobs.stopAll(spare, graceOn(channel)).then(() => true),
    async ends(_, channel) {
      const listener = (id: string): void => void channel.send(id).catch(logCaught);
      jobs.endListeners.add(listener);
      await channel.receive().finally(() => jobs.endListeners.delete(listener));
    },
  };
}

async function run(job: Job, args: StartArgs, channel: Channel): Promise<RunAnswer> {
  const ended = Promise.withResolvers<Exit>();
  const gate = args.gate === undefined ? undefined : gateOf(args.gate);
  if (gate && !((await unlessClosed(gate.opened.promise, channel.closed).catch(logCaught)) && !job.isCancelled)) {
    job.abandon();
    return { exitCode: 143, signal: "SIGTERM" };
  }
  try {
    await job.start(args, {
      onOutput: (stream, bytes) =>
        channel.send(Buffer.concat([Uint8Array.of(STREAM_NUMBERS[stream]), bytes])).catch(logCaught),
      onExit: ({ exitCode, signal }) => ended.resolve({ exitCode, signal }),
    });
  } catch (error) {
    logCaught(error);
    job.abandon();
    return { failure: asFailure(error).reason.slice(0, 2000) };
  }
  // Input that was cut short by a lost server is not ended, or the command would take it for whole.
  job
    .write(channel)
    .then(() => (channel.closed.aborted ? undefined : job.endInput()))
    .catch(logCaught);
  void job.done.then(() => gate?.passed.resolve());
  return ended.promise;
}

async function spawn(jobs: Jobs, state: string, args: SpawnArgs, channel: Channel): Promise<true> {
  const job = jobs.add(args.id, true);
  job.isPiped = args.isPiped;
  let made: SpawnedRecord | undefined;
  // All of it is taken first, since the process may outlive the server.
  const input: unknown[] = [];
  try {
    for await (const bytes of channel) input.push(bytes);
    channel.closed.throwIfAborted();
    const record = new SpawnedRecord(state, args.id);
    made = record;
    record.append("stderr", args.notices);
    const news = jobs.followNotices?.();
    await job.start(args, {
      onOutput: (stream, bytes) => record.output(stream, bytes),
      onExit(exit) {
        // A process that lives long sees much that befell others, so only one that has failed is told.
        const notices = exit.exitCode === 0 || exit.stopped ? "" : (quietly(() => news?.(exit.exitCode)) ?? "");
        record.finish(exit, exit.timedOut ? `bash: the command timed out after ${args.timeoutMs} ms\n` : notices);
      },
    });
  } catch (error) {
    quietly(() => made?.remove());
    job.abandon();
    throw error instanceof FsError
      ? error
      : new FsError("EIO", `the process did not start: ${asFailure(error).reason}`);
  }
  if (input.length > 0) job.write(input).catch(logCaught);
  if (!args.isPiped) job.endInput().catch(logCaught);
  return true;
}

/** The server may shorten it at any time. */
function graceOn(channel: Channel): Grace {
  const grace = { ms: GRACE_MS };
  void (async () => {
    for await (const ms of channel) grace.ms = Math.min(grace.ms, Number(ms));
  })().catch(logCaught);
  return grace;
}
