import { randomBytes } from "node:crypto";
import { outsideSpans } from "./telemetry.ts";

/** Time and chance. Injected, so that a seeded simulation replays exactly. */
export interface Runtime {
  /** Milliseconds since 1970. */
  now(): number;
  /** In [0, 1). */
  random(): number;
  /** 32 hex digits that nobody else will choose. */
  id(): string;
  /** Runs `task` after `ms`, unless the returned function is called first. A background timer lets the process exit. */
  after(ms: number, task: () => void, options?: { background?: boolean }): () => void;
}

const LONGEST_TIMER_MS = 2 ** 31 - 1;

export const systemRuntime: Runtime = {
  now: () => Date.now(),
  random: () => Math.random(),
  id: () => randomBytes(16).toString("hex"),
  after(ms, task, options) {
    const timer = setTimeout(options?.background ? () => outsideSpans(task) : task, Math.min(ms, LONGEST_TIMER_MS));
    if (options?.background) timer.unref();
    return () => clearTimeout(timer);
  },
};

export function sleep(runtime: Runtime, ms: number): Promise<void> {
  return new Promise((resolve) => runtime.after(ms, resolve));
}
