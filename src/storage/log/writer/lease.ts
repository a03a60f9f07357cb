import { inspect } from "node:util";
import { logCaught } from "../../../debug.ts";
import { FsError } from "../../../errors.ts";
import { sleep } from "../../../runtime.ts";
import { type Step, traced } from "../../../telemetry.ts";
import type { Connection } from "../connection.ts";
import { prepareOrigin, withdrawUnused } from "../fork.ts";
import { recordName } from "../format/names.ts";
import type { Follower } from "../replay/follower.ts";
import { claim } from "./claim.ts";
import type { Writer } from "./writer.ts";

interface LeaseRequest {
  /** Whether a workspace that turns out to be destroyed begins again. */
  recreate: boolean;
  /** Runs one step while nothing else uses the follower. It may throw, to give up. */
  exclusively<T>(step: () => Promise<T>): Promise<T>;
  /** Called before each claim. It may throw, to give up. */
  guard?(): void;
  /** Called within the step that succeeds. */
  onAcquired(writer: Writer): void;
}

const FIRST_PAUSE_MS = 25;
const LONGEST_PAUSE_MS = 1000;
/** A holder's name reaches the head one round trip after its claim. */
const PAUSES_FOR_A_NAME = 4;
const FRUITLESS_CLAIMS = 6;

/** Becomes the writer once the lease is free. The lease only says when to try (rule 7); the claim decides. */
export function acquire(connection: Connection, follower: Follower, request: LeaseRequest): Promise<void> {
  const attributes = () => ({ "s3cfs.prefix": connection.store.prefix, "s3cfs.lease.waited": false });
  return traced("lease", attributes, (step) => waitAndClaim(connection, follower, request, step));
}

async function waitAndClaim(
  connection: Connection,
  follower: Follower,
  request: LeaseRequest,
  step?: Step,
): Promise<void> {
  const { store } = connection;
  const { runtime } = store;
  const deadline = runtime.now() + connection.settings().leaseWaitMs;
  const leaseLeft = (): number =>
    follower.leaseLeftMs > 0 && !connection.isGone(follower.replica.position) ? follower.leaseLeftMs : 0;

  for (let pauses = 0, fruitless = 0; ; ) {
    const { seq } = follower.replica.position;
    const acquired = await request.exclusively(async () => {
      if (leaseLeft() > 0) await follower.catchUp();
      request.guard?.();
      const writer = leaseLeft() > 0 ? undefined : await tryClaim(connection, follower, request.recreate);
      if (writer) request.onAcquired(writer);
      return writer !== undefined;
    });
    if (acquired) return;

    const left = leaseLeft();
    if (left === 0) {
      // Whoever took the slot shows in the log, unless the store's listings lag behind its writes.
      fruitless = follower.replica.position.seq > seq ? 0 : fruitless + 1;
      if (fruitless > FRUITLESS_CLAIMS) {
        throw new FsError(
          "EIO",
          `the store refuses to create '${store.root}${recordName(seq + 1)}' and does not list it`,
        );
      }
      if (fruitless > 0) await sleep(runtime, FIRST_PAUSE_MS * 2 ** fruitless);
      continue;
    }
    step?.set({ "s3cfs.lease.waited": true });
    const { head, position } = follower.replica;
    const waitLeftMs = deadline - runtime.now();
    const named = head.tenure === position.tenure;
    if (waitLeftMs <= 0 && (named || pauses >= PAUSES_FOR_A_NAME)) {
      const holder = named && head.writer !== undefined ? `the writer ${inspect(head.writer)}` : "another writer";
      throw new FsError(
        "EBUSY",
        `${holder} holds the lease on ${store.description} for up to ${Math.ceil(left)} ms more`,
        { cure: 'wait for it with leaseWaitMs, or use mode "readonly"' },
      );
    }
    const pause = Math.min(FIRST_PAUSE_MS * 2 ** pauses++, LONGEST_PAUSE_MS) * (0.5 + runtime.random() / 2);
    await sleep(runtime, Math.ceil(Math.min(pause, left, waitLeftMs > 0 ? waitLeftMs : pause)));
  }
}

async function tryClaim(connection: Connection, follower: Follower, recreate: boolean): Promise<Writer | undefined> {
  const { store } = connection;
  if (follower.replica.head.copy?.updating) {
    const cure = "run that copy again; if its source is gone, copy this to another place. It can be read meanwhile";
    throw new FsError("EBUSY", `${store.description} is a copy whose update is unfinished`, { cure });
  }
  const origin = recreate && follower.replica.position.destroyed ? await prepareOrigin(connection) : undefined;
  const writer = await claim(connection, follower, origin);
  await withdrawUnused(store, origin?.fork, follower.replica.head);
  return writer;
}

/** Renews a writer's lease while work is running. An idle mount makes no requests, and lets its lease lapse. */
export class Renewal {
  readonly #writer: Writer;
  #cancel: (() => void) | undefined;
  #running = false;
  /** The start of the lease that `finish` last tried to extend. */
  #extended: number | undefined;

  constructor(writer: Writer) {
    this.#writer = writer;
  }

  start(): void {
    this.#running = true;
    if (this.#cancel || this.#writer.ended) return;
    const { store, terms, renewedAt, leaseLeftMs } = this.#writer;
    // The least delay spares a short command on a lapsed lease from paying for a renewal.
    const delay = Math.max(leaseLeftMs - (terms.fullMs * 2) / 3, terms.fullMs / 10);
    this.#cancel = store.runtime.after(delay, () => void this.#renew(renewedAt), { background: true });
  }

  stop(): void {
    this.#running = false;
    this.#cancel?.();
    this.#cancel = undefined;
  }

  /** The work has ended. Commands too short for the timer would let the lease lapse, and then each pay for a check. */
  finish(): void {
    this.stop();
    const { terms, renewedAt, hasLease, leaseLeftMs } = this.#writer;
    terms.noteCall();
    const due = leaseLeftMs < terms.fullMs / 3;
    if (!due || !hasLease || this.#extended === renewedAt) return;
    this.#extended = renewedAt;
    void this.#append();
  }

  /** The background's work has ended. Its commit gives back what it has borrowed, so this seldom makes a request. */
  giveBack(): void {
    this.stop();
    const writer = this.#writer;
    if (!writer.ended && !writer.inDoubt) void this.#append(() => writer.terms.mustGiveBack && writer.hasLease);
  }

  /** A takeover is for the next call that writes to report. */
  async #append(isNeeded = (): boolean => true): Promise<void> {
    const writer = this.#writer;
    try {
      await writer.append(() => (isNeeded() ? { kind: "renew" } : undefined));
      writer.store.background.succeeded("lease");
    } catch (error) {
      if (writer.ended) logCaught(error);
      else writer.store.background.failed("lease", error);
    }
  }

  async #renew(renewedAt: number): Promise<void> {
    const timer = this.#cancel;
    if (this.#writer.renewedAt === renewedAt) await this.#append();
    if (this.#cancel !== timer) return;
    this.#cancel = undefined;
    if (this.#running) this.start();
  }
}
