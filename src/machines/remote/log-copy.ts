import {
  closeSync,
  constants,
  existsSync,
  mkdirSync,
  openSync,
  readdirSync,
  renameSync,
  rmSync,
  statSync,
  writeFileSync,
  writeSync,
} from "node:fs";
import { join } from "node:path";
import * as v from "valibot";
import { quietly } from "../../debug.ts";
import { KiB, MiB } from "../../limits.ts";
import { malformed } from "../../supervisor/protocol/checkout/records.ts";
import { EXIT_FILE, SPAWNED_FOLDER } from "../../supervisor/protocol/jobs.ts";
import type { Peer } from "../../supervisor/protocol/peer.ts";
import type { FollowArgs } from "../../supervisor/protocol/remote.ts";
import { checked } from "../checkout/checks.ts";

/** Machine rule 1: these bound what a machine can put on this host's disk for one process. */
const SEGMENT_BYTES = 5 * MiB;
const SEGMENTS_KEPT = 8;

const POSITION = v.pipe(v.number(), v.integer(), v.minValue(0), v.maxValue(1e15 - 1));
const NEWS = v.union([
  v.object({ start: POSITION, position: POSITION }),
  v.strictObject({ exit: v.optional(v.pipe(v.string(), v.maxLength(KiB))) }),
]);

/**
 * Copies a spawned process's log and exit from its machine into the home, where they are read like those of any other, and
 * outlast the machine. Two at once do no harm. One that goes on `untilExit` keeps no server alive.
 */
export async function copyLog(peer: Peer, home: string, id: string, untilExit: boolean): Promise<void> {
  const folder = join(home, "state", SPAWNED_FOLDER, id);
  if (existsSync(join(folder, EXIT_FILE))) return;
  const last = startsIn(folder).at(-1);
  const from = last === undefined ? 0 : last + statSync(join(folder, `log-${last}`)).size;
  const channel = peer.open("logs.follow", { id, from, untilExit } satisfies FollowArgs, { background: untilExit });
  let segment: { file: number; offset: number } | undefined;
  try {
    for await (const message of channel) {
      if (message instanceof Uint8Array) {
        if (!segment || segment.offset + message.length > SEGMENT_BYTES)
          throw malformed("a log that is not cut as it must be");
        segment.offset += writeSync(segment.file, message, 0, message.length, segment.offset);
        continue;
      }
      const news = checked(NEWS, message);
      // The home must not come back after a destroy.
      if (!existsSync(home)) return;
      mkdirSync(folder, { recursive: true, mode: 0o700 });
      if (!("start" in news)) return writeExit(folder, news.exit);
      if (news.position < news.start) throw malformed("a log that is not cut as it must be");
      if (segment) closeSync(segment.file);
      segment = undefined;
      const file = openSync(join(folder, `log-${news.start}`), constants.O_WRONLY | constants.O_CREAT, 0o600);
      segment = { file, offset: news.position - news.start };
      for (const old of startsIn(folder).slice(0, -SEGMENTS_KEPT)) rmSync(join(folder, `log-${old}`), { force: true });
    }
  } finally {
    if (segment) closeSync(segment.file);
    channel.close();
  }
}

function writeExit(folder: string, text: string | undefined): void {
  if (!text) return;
  const draft = join(folder, `exit.${process.pid}`);
  writeFileSync(draft, text, { mode: 0o600 });
  renameSync(draft, join(folder, EXIT_FILE));
}

function startsIn(folder: string): number[] {
  const names = quietly(() => readdirSync(folder)) ?? [];
  return names.flatMap((name) => (name.startsWith("log-") ? Number(name.slice(4)) : [])).sort((a, b) => a - b);
}
