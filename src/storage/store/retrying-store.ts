import { logCaught } from "../../debug.ts";
import { FsError } from "../../errors.ts";
import { MiB } from "../../limits.ts";
import type { Runtime } from "../../runtime.ts";
import { noteRetry } from "../../telemetry.ts";
import { attempt } from "./attempt.ts";
import type { CallOptions, ObjectStore } from "./object-store.ts";
import { SAME_KEY_PAUSE_MS } from "./paced-store.ts";
import type { RequestQueue } from "./request-queue.ts";
import { PartlyDeleted, statusOf } from "./s3-errors.ts";

const FIRST_PAUSE_MS = 5;
const LONGEST_PAUSE_MS = 1000;
const DELETE_PAUSE_MS = 100;

export interface RetryOptions {
  timeoutMs: () => number;
  runtime: Runtime;
  /** Of all the requests that compete with these for connections. */
  queue?: RequestQueue;
}

interface Call<T> {
  /** As in "could not <action>". */
  action: string;
  uploadBytes?: number;
  options: CallOptions | undefined;
  send(options: CallOptions, resent: boolean): Promise<T>;
}

/** Repeats passing failures and stalled attempts, until a call has spent `timeoutMs` without progress. */
export function withRetries(store: ObjectStore, policy: RetryOptions): ObjectStore {
  return {
    get: (key, options) =>
      retry(policy, { action: `get '${key}'`, options, send: (own) => store.get(key, { ...options, ...own }) }),
    put: (key, body, options) =>
      retry(policy, {
        action: `put '${key}'`,
        uploadBytes: body.length,
        options,
        async send(own, resent) {
          const result = await store.put(key, body, { ...options, ...own });
          return resent && !result.stored ? { stored: false, resent } : result;
        },
      }),
    list: (prefix, options) =>
      retry(policy, {
        action: `list '${prefix}'`,
        options,
        send: (own) => store.list(prefix, { ...options, ...own }),
      }),
    async delete(keys, options) {
      // Each key counts against a store's rate, so only those that it put off go again.
      for (let left = keys; ; await pause(policy.runtime, DELETE_PAUSE_MS, options?.signal)) {
        left = await deleteSome(store, policy, left, options);
        if (left.length === 0) return;
      }
    },
  };
}

/** Resolves with the keys that are left, once they are fewer. */
function deleteSome(
  store: ObjectStore,
  policy: RetryOptions,
  keys: string[],
  options?: CallOptions,
): Promise<string[]> {
  return retry(policy, {
    action: `delete '${keys[0]}'${keys.length > 1 ? ` and ${keys.length - 1} more` : ""}`,
    options,
    async send(own) {
      try {
        await store.delete(keys, own);
        return [];
      } catch (error) {
        logCaught(error);
        if (error instanceof PartlyDeleted && error.left.length < keys.length) return error.left;
        throw error;
      }
    },
  });
}

// The budget is charged with what timers were set to, so a clock that jumps or a suspended process cannot drain it.
export async function retry<T>(policy: RetryOptions, call: Call<T>): Promise<T> {
  const { timeoutMs, runtime } = policy;
  const signal = call.options?.signal;
  const budgetMs = timeoutMs();
  let leftMs = budgetMs;
  let stallMs = firstStallMs(budgetMs, call.uploadBytes ?? 0);
  let lastError: unknown;
  for (let tries = 0; ; tries++) {
    signal?.throwIfAborted();
    const waitMs = Math.min(stallMs, Math.max(leftMs, stallMs / 4));
    const outcome = await attempt(policy, waitMs, call.options ?? {}, (own) => call.send(own, tries > 0));
    if (outcome.kind === "answered") return outcome.value;
    signal?.throwIfAborted();
    if (outcome.kind === "stalled") stallMs *= 2;
    else if (outcome.error instanceof FsError && outcome.error.code !== "EIO") throw outcome.error;
    else lastError = outcome.error;

    leftMs -= outcome.idleMs;
    if (!(leftMs > 0)) throw gaveUp(call.action, budgetMs, lastError);
    noteRetry(outcome.kind === "failed" ? outcome.error : undefined);
    const ceilingMs = Math.min(FIRST_PAUSE_MS * 2 ** tries, LONGEST_PAUSE_MS, budgetMs / 8);
    const tooSoon = outcome.kind === "failed" && call.uploadBytes !== undefined && isTooManyRequests(outcome.error);
    const leastMs = tooSoon ? Math.min(SAME_KEY_PAUSE_MS, budgetMs / 2) : 0;
    const pauseMs = Math.ceil(Math.min(leastMs + (ceilingMs * (1 + runtime.random())) / 2, leftMs));
    await pause(runtime, pauseMs, signal);
    leftMs -= pauseMs;
  }
}

/**
 * A sixth of the budget, then a third, then half: three tries at a silent store. An upload gets longer,
 * because its last megabytes drain from the socket's buffer with no sign of progress.
 */
function firstStallMs(budgetMs: number, uploadBytes: number): number {
  return Math.min(Math.max((budgetMs / 6) * (1 + uploadBytes / MiB), 1000), budgetMs / 2);
}

function isTooManyRequests(error: unknown): boolean {
  return error instanceof FsError && statusOf(error.cause) === 429;
}

function pause(runtime: Runtime, ms: number, signal: AbortSignal | undefined): Promise<void> {
  return new Promise((resolve) => {
    const cancel = runtime.after(ms, wake);
    function wake(): void {
      cancel();
      signal?.removeEventListener("abort", wake);
      resolve();
    }
    signal?.addEventListener("abort", wake);
  });
}

function gaveUp(action: string, budgetMs: number, lastError: unknown): FsError {
  const failure = lastError ?? new DOMException("the store did not answer", "TimeoutError");
  const said = failure instanceof FsError ? failure.reason : failure instanceof Error ? failure.message : failure;
  return new FsError("EIO", `could not ${action} within ${budgetMs} ms (${said})`, {
    cure: "check that the endpoint is right and the store is up, or raise storeTimeoutMs",
    cause: failure instanceof FsError ? (failure.cause ?? failure) : failure,
  });
}
