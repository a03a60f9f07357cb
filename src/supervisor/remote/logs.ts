import { closeSync, constants, openSync, readdirSync, readSync, rmSync } from "node:fs";
import { join } from "node:path";
import { quietly } from "../../debug.ts";
import { KiB } from "../../limits.ts";
import type { Jobs } from "../processes/jobs.ts";
import { untilRecordGrows } from "../processes/spawned-record.ts";
import { EXIT_FILE, JOB_ID, SPAWNED_FOLDER } from "../protocol/jobs.ts";
import type { Channel, Handlers } from "../protocol/peer.ts";
import type { FollowArgs } from "../protocol/remote.ts";

const PIECE_BYTES = 256 * KiB;

/** Lets a server keep a copy of the logs and exits of spawned processes. */
export function logHandlers(state: string, jobs: Pick<Jobs, "get" | "spawned">): Handlers {
  const parent = join(state, SPAWNED_FOLDER);
  return {
    async "logs.follow"({ id, from, untilExit }: FollowArgs, channel: Channel) {
      if (!JOB_ID.test(id)) return {};
      const folder = join(parent, id);
      const tail = { position: from, segment: -1 };
      for (;;) {
        const job = jobs.get(id);
        const isRunning = job?.isDone === false;
        const growth = isRunning && untilExit ? untilRecordGrows(id, job.done, channel.closed) : undefined;
        await sendNew(folder, tail, channel);
        if (!growth) return { exit: isRunning ? undefined : readPart(join(folder, EXIT_FILE), 0, KiB).toString() };
        await growth;
        channel.closed.throwIfAborted();
      }
    },
    "logs.keep"(ids: string[]) {
      const kept = new Set([...ids, ...jobs.spawned()]);
      for (const id of namesIn(parent)) if (!kept.has(id)) rmSync(join(parent, id), { recursive: true, force: true });
    },
  };
}

/** What has been dropped while the server was slow is skipped. */
async function sendNew(folder: string, tail: { position: number; segment: number }, channel: Channel): Promise<void> {
  const starts = namesIn(folder).flatMap((name) => (/^log-\d+$/.test(name) ? Number(name.slice(4)) : []));
  starts.sort((a, b) => a - b);
  for (const start of starts.slice(
    Math.max(
      0,
      starts.findLastIndex((each) => each <= tail.position),
    ),
  )) {
    tail.position = Math.max(tail.position, start);
    for (;;) {
      const bytes = readPart(join(folder, `log-${start}`), tail.position - start, PIECE_BYTES);
      if (bytes.length === 0) break;
      if (tail.segment !== start) await channel.send({ start, position: tail.position });
      tail.segment = start;
      tail.position += bytes.length;
      await channel.send(bytes);
    }
  }
}

function namesIn(folder: string): string[] {
  return quietly(() => readdirSync(folder)) ?? [];
}

/** Empty for whatever a guest has put in its place. */
function readPart(path: string, position: number, length: number): Buffer {
  const file = quietly(() => openSync(path, constants.O_RDONLY | constants.O_NONBLOCK | constants.O_NOFOLLOW));
  if (file === undefined) return Buffer.alloc(0);
  const bytes = Buffer.allocUnsafe(length);
  const count = quietly(() => readSync(file, bytes, 0, length, position)) ?? 0;
  closeSync(file);
  return bytes.subarray(0, count);
}
