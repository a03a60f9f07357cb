import * as v from "valibot";
import { logCaught, logging } from "../../debug.ts";
import { FsError } from "../../errors.ts";
import { KiB } from "../../limits.ts";
import { unlessAborted } from "../../provider/process-outcome.ts";
import { signalName } from "../../provider/signals.ts";
import { followStopGrace } from "../../provider/stop-grace.ts";
import type { Channel, Peer } from "../../supervisor/protocol/peer.ts";
import { checkTerminal } from "./request.ts";

export interface JobControl {
  /** To all that it started, also after its shell has ended. */
  signal(name: string): Promise<void>;
  /** SIGTERM, then SIGKILL. Resolves when all is gone and the exit is on record. An abort gives the exit code 130. */
  stop(reason?: "stop" | "abort"): Promise<void>;
  /**
   * Its exit is on record, or the id is unknown. If it was stopped, timed out or died of our signal, all that it
   * started is gone too.
   */
  ended(options?: { signal?: AbortSignal; background?: boolean }): Promise<void>;
  /** In the order of the calls. `EINVAL` without a pipe, and `EBADF` after `end` or the exit. */
  write(bytes: Uint8Array): Promise<void>;
  end(): Promise<void>;
  /** `EINVAL` without a terminal. */
  resize(columns: number, rows: number): Promise<void>;
}

const PIECE_BYTES = 64 * KiB;

/** By job: the last call on its input that is not through yet. */
const lastInputs = new WeakMap<Peer, Map<string, Promise<unknown>>>();

/** For a spawned process, a command, or with "" the guests that belong to neither. An observer's peer will do. */
export function jobControl(peer: Peer, id: string): JobControl {
  return {
    signal: async (name) => void (await peer.call("signal", { id, name: signalName(name) })),
    stop: (reason = "stop") => stopBy(peer.open("stop", { id, reason })),
    async ended({ signal, background } = {}) {
      signal?.throwIfAborted();
      const channel = peer.open("ended", { id }, { background });
      await unlessAborted(confirmed(channel), signal).finally(() => channel.close());
    },
    write(bytes) {
      const copy = new Uint8Array(bytes);
      return inOrder(peer, id, () => deliver(peer.open("write", { id }), copy));
    },
    end: () => inOrder(peer, id, async () => void (await peer.call("endInput", { id }))),
    resize: async (columns, rows) => void (await peer.call("resize", { id, ...checkTerminal({ columns, rows }) })),
  };
}

/** Sees a request to stop through, and closes its channel. */
export async function stopBy(channel: Channel): Promise<void> {
  const unfollow = followStopGrace((graceMs) => void channel.send(graceMs).catch(logCaught));
  await confirmed(channel).finally(unfollow);
}

/** Sends all of a request's bytes, waits for its answer, and closes its channel. */
export async function deliver(channel: Channel, bytes: Uint8Array): Promise<void> {
  // If the other side has refused, its answer says why.
  await sendBytes(channel, bytes).then(() => channel.end(), logCaught);
  await confirmed(channel);
}

export async function sendBytes(channel: Channel, bytes: Uint8Array): Promise<void> {
  for (let at = 0; at < bytes.length; at += PIECE_BYTES) await channel.send(bytes.subarray(at, at + PIECE_BYTES));
}

/** Machine rule 1. */
export function checked<Schema extends v.GenericSchema>(schema: Schema, message: unknown): v.InferOutput<Schema> {
  const result = v.safeParse(schema, message, { abortEarly: true });
  if (result.success) return result.output;
  throw new FsError("EIO", "the sandbox gave an answer about its processes that makes no sense");
}

async function confirmed(channel: Channel): Promise<void> {
  try {
    checked(v.literal(true), await channel.receive());
  } finally {
    channel.close();
  }
}

function inOrder(peer: Peer, id: string, call: () => Promise<void>): Promise<void> {
  const last = lastInputs.get(peer) ?? new Map<string, Promise<unknown>>();
  lastInputs.set(peer, last);
  const result = last.get(id)?.then(call) ?? call();
  const forget = (): void => void (last.get(id) === through && last.delete(id));
  const through: Promise<void> = result.then(forget, logging(forget));
  last.set(id, through);
  return result;
}
