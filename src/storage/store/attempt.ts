import { logCaught } from "../../debug.ts";
import type { Runtime } from "../../runtime.ts";
import type { CallOptions } from "./object-store.ts";
import type { RequestQueue } from "./request-queue.ts";

/**
 * Silence is counted in ticks, each at the length that it was set to. So an answer that waits behind a starved event
 * loop gets this many turns of it, however late they come.
 */
const TICKS = 20;

/** `idleMs` is the part of the attempt in which the store was silent. */
export type Outcome<T> =
  | { kind: "answered"; value: T }
  | { kind: "failed"; error: unknown; idleMs: number }
  | { kind: "stalled"; idleMs: number };

/** Sends a request once, and abandons it when the store has been silent for `stallMs`. */
export function attempt<T>(
  { runtime, queue }: { runtime: Runtime; queue?: RequestQueue },
  stallMs: number,
  options: CallOptions,
  send: (options: CallOptions) => Promise<T>,
): Promise<Outcome<T>> {
  return new Promise((resolve) => {
    const { signal } = options;
    const controller = new AbortController();
    const place = queue?.enter();
    const tickMs = Math.ceil(stallMs / TICKS);
    let over = false;
    let silentMs = 0;
    let tickedAt = 0;
    let leadInMs: number | undefined;
    let cancelTick = nextTick();

    const quietMs = (): number => silentMs + Math.min(Math.max(runtime.now() - tickedAt, 0), tickMs);

    function nextTick(): () => void {
      const ms = Math.min(tickMs, stallMs - silentMs);
      tickedAt = runtime.now();
      return runtime.after(ms, () => {
        silentMs = place?.hasAdvanced() ? 0 : silentMs + ms;
        if (silentMs >= stallMs) abandon();
        else cancelTick = nextTick();
      });
    }

    function finish(outcome: Outcome<T>): void {
      if (over) return;
      over = true;
      cancelTick();
      place?.leave(outcome.kind === "answered");
      signal?.removeEventListener("abort", abandon);
      resolve(outcome);
    }

    function abandon(): void {
      finish({ kind: "stalled", idleMs: (leadInMs ?? 0) + stallMs });
      controller.abort(signal?.reason);
    }

    function onProgress(): void {
      if (over) return;
      leadInMs ??= quietMs();
      silentMs = 0;
      cancelTick();
      cancelTick = nextTick();
      place?.onProgress();
      options.onProgress?.();
    }

    async function run(): Promise<void> {
      try {
        finish({ kind: "answered", value: await send({ signal: controller.signal, onProgress }) });
      } catch (error) {
        logCaught(error);
        finish({ kind: "failed", error, idleMs: (leadInMs ?? 0) + quietMs() });
      }
    }

    signal?.addEventListener("abort", abandon);
    void run();
  });
}
