import * as v from "valibot";
import { logCaught, logging } from "../../debug.ts";
import { type Exit, STREAM_NUMBERS, type Stream } from "../../supervisor/protocol/jobs.ts";
import type { Channel } from "../../supervisor/protocol/peer.ts";
import { checked, sendBytes } from "./job-control.ts";

export interface Exchange {
  stdin?: Uint8Array | AsyncIterable<Uint8Array>;
  /** A promise makes the command wait. */
  onOutput(stream: Stream, bytes: Uint8Array): void | Promise<void>;
}

/** With neither, the sandbox has ended or makes no sense. */
export interface Outcome {
  exit?: Exit;
  /** Why it did not start. */
  failure?: string;
}

export const EXIT_ENTRIES: { exitCode: v.GenericSchema<number>; signal: v.GenericSchema<string | undefined> } = {
  exitCode: v.pipe(v.number(), v.integer(), v.minValue(0), v.maxValue(255)),
  signal: v.optional(v.pipe(v.string(), v.regex(/^SIG[A-Z0-9+-]{1,12}$/))),
};
const ANSWER = v.union([v.object(EXIT_ENTRIES), v.object({ failure: v.pipe(v.string(), v.maxLength(4096)) })]);

/** Sends a command its input, and passes on its output up to its end. It closes the channel. */
export async function exchange(channel: Channel, job: Exchange): Promise<Outcome> {
  const failures: unknown[] = [];
  void feed(channel, job.stdin)
    .catch(logging((error) => failures.push(error)))
    .then(() => channel.end())
    .catch(logCaught);

  let outcome: Outcome = {};
  try {
    let message = await channel.receive();
    for (; message instanceof Uint8Array; message = await channel.receive()) {
      const stream = message[0] === STREAM_NUMBERS.stdout ? "stdout" : "stderr";
      try {
        await job.onOutput(stream, message.subarray(1));
      } catch (error) {
        logCaught(error);
        if (failures.length === 0) failures.push(error);
      }
    }
    const answer = checked(ANSWER, message) as Exit | { failure: string };
    outcome = "failure" in answer ? { failure: answer.failure.replace(/\p{C}+/gu, " ") } : { exit: answer };
  } catch (error) {
    logCaught(error);
  } finally {
    channel.close();
  }
  if (failures.length > 0) throw failures[0];
  return outcome;
}

/** Rejects only if the input itself fails. A command need not read it. */
async function feed(channel: Channel, stdin: Exchange["stdin"]): Promise<void> {
  for await (const bytes of stdin instanceof Uint8Array ? [stdin] : (stdin ?? [])) {
    if (await sendBytes(channel, bytes).catch(logging(() => true))) return;
  }
}
